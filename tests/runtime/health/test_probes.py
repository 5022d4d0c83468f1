"""/healthz, /readyz and /metrics of a running manager."""

import asyncio
import contextlib
import re
import socket
import time
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

import netctl
from netctl.runtime.manifests import crd_for
from tests.support import gadgets
from tests.support.gadgets import STEADY, ConfigMap, http_get, records
from tests.support.transports import until

rig = gadgets.rig


@pytest.mark.parametrize("probe", ["/healthz", "/readyz"])
async def test_the_forms_of_a_probe(rig, probe):
    problems = {}
    rig.manager.add_check("mine", lambda: problems.get("mine"), liveness=probe == "/healthz")
    await rig.start(probes=True)
    assert await rig.get(probe) == (200, "ok")
    status, text = await rig.get(f"{probe}?verbose")
    assert status == 200
    assert {"[+]event-loop ok", "[+]mine ok"} < set(text.splitlines())
    problems["mine"] = "out of\nink"
    assert await rig.get(f"{probe}/mine") == (500, "[-]mine failed: out of\\nink\n")
    statuses = {
        "": 500,
        "/": 500,
        "/event-loop": 200,
        "/absent": 404,
        "?exclude=mine": 200,
        "?exclude=event-loop": 500,
        "?exclude=event-loop&exclude=mine": 200,
    }
    assert {form: (await rig.get(probe + form))[0] for form in statuses} == statuses


@pytest.mark.parametrize(
    ("sent", "start", "end"),
    [
        pytest.param(b"GET /healthz HTTP/1.0\r\n\r\n", b"HTTP/1.1 200", b"\nok", id="get"),
        pytest.param(b"HEAD /healthz HTTP/1.1\r\n\r\n", b"HTTP/1.1 200", b"\r\n\r\n", id="head"),
        pytest.param(b"\xff\x00\r\n\r\n", b"HTTP/1.1 404", b"/status\n", id="nonsense"),
        pytest.param(b"GET /healthz", b"", b"", id="cut-short"),
    ],
)
async def test_any_request_gets_a_fitting_answer_beside_a_silent_client(
    rig, caplog, sent, start, end
):
    await rig.start(probes=True)
    with socket.create_connection(("127.0.0.1", rig.port)):
        reader, writer = await asyncio.open_connection("127.0.0.1", rig.port)
        writer.write(sent)
        writer.write_eof()
        reply = await reader.read()
        writer.close()
        rig.manager.stop()
        await rig.ended()
    assert (reply[: len(start)], reply[len(reply) - len(end) :]) == (start, end)
    assert not gadgets.errors(caplog)


def test_an_async_check_is_refused():
    with pytest.raises(netctl.ConfigError, match="plain function"):
        netctl.Manager("checked").add_check("mine", asyncio.sleep)


async def test_an_unfilled_cache_that_needs_our_conversion_is_named_and_passes(rig):
    informer = rig.manager.informer(netctl.kind("absent.netctl.test/v1", "Absent"))
    rig.manager.program.converted.add((informer.kind.group, informer.kind.name))
    rig.launch(probes=True)
    assert "Absent" in await rig.answers("/readyz", 200)


async def test_a_check_that_raises_has_failed(rig):
    rig.manager.add_check("mine", lambda: str(1 / 0))
    await rig.start(probes=True)
    assert await rig.get("/readyz/mine") == (500, "[-]mine failed: division by zero\n")


async def test_not_ready_until_the_servers_listen(rig):
    listening = asyncio.Event()

    class Webhooks:
        @contextlib.asynccontextmanager
        async def serve(self, settings):
            await listening.wait()
            yield

    rig.manager.add_server(Webhooks())
    rig.launch(probes=True)
    await rig.answers("/readyz", 500, "[-]running failed: starting")
    assert await rig.get("/healthz") == (200, "ok")
    listening.set()
    await rig.answers("/readyz", 200)


async def test_a_missing_permission_is_named_and_granting_it_heals(rig, client, caplog):
    account = {"name": "bare", "namespace": rig.namespace}
    await client.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": account})
    rig.renew(sync_timeout=0.05)
    names = rig.recording()
    await rig.add()
    rig.launch(probes=True, user=f"system:serviceaccount:{rig.namespace}:bare")
    text = await rig.answers("/readyz", 500, "forbidden")
    assert f"cannot list gadgets.runtime.netctl.test in namespace {rig.namespace}" in text
    await until(lambda: len(records(caplog, "is not filled: cannot list")) > 1)
    assert await rig.get("/healthz") == (200, "ok")
    binding = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "RoleBinding"}
    binding["roleRef"] = {"kind": "ClusterRole", "name": "cluster-admin"}
    binding["subjects"] = [{"kind": "ServiceAccount"} | account]
    await client.create(binding | {"metadata": account})
    await rig.answers("/readyz", 200)
    assert await until(lambda: names) == ["a"]


async def test_a_missing_crd_is_named_unless_it_is_optional(rig, control_plane):
    class Late(netctl.Resource, api_version=f"{rig.namespace}.netctl.test/v1", crd=True):
        pass

    class Extra(netctl.Resource, api_version="never.netctl.test/v1"):
        pass

    rig.recording(reads=[Late, rig.manager.informer(Extra, optional=True)])
    rig.launch(probes=True)
    await until(lambda: rig.manager.informer(Extra, optional=True).synced)
    text = await rig.answers("/readyz/informers", 500, "CRD")
    assert "Late" in text
    assert "Extra" not in text
    await asyncio.to_thread(control_plane.install_crds, crd_for(Late))
    await rig.answers("/readyz", 200)
    await rig.manager.started(60)


async def test_a_long_outage_fails_readiness_and_never_liveness(rig, relay):
    rig.recording()
    await rig.start(probes=True, election=STEADY, unready_after=0.2)
    relay.cut()
    await rig.answers("/readyz/informers", 500, "gadgets.runtime.netctl.test")
    await rig.answers("/readyz/leader-election", 500)
    assert await rig.get("/healthz") == (200, "ok")
    relay.restore()
    await rig.answers("/readyz", 200)


async def test_a_short_outage_does_not_fail_readiness(rig, relay, caplog):
    rig.recording()
    await rig.start(probes=True, election=STEADY)
    relay.cut()
    await until(lambda: records(caplog, " gadgets.") and records(caplog, "write the Lease"))
    assert await rig.get("/readyz") == (200, "ok")


async def test_a_blocked_loop_fails_liveness_and_its_cause_is_logged(rig, caplog):
    answers = []

    async def hog(gadget, ctx):
        deadline = time.monotonic() + 60
        while time.monotonic() < deadline and http_get(rig.port, "/healthz")[0] == 200:
            time.sleep(0.02)  # noqa: ASYNC251
        answers.append(http_get(rig.port, "/healthz"))

    rig.controller(hog)
    await rig.start(probes=True, blocking_after=0.2, stalled_after=0.4)
    await rig.add()
    await until(lambda: answers)
    assert "[-]event-loop failed: blocked" in answers[0][1]
    assert any(record["at"].endswith(" in hog") for record in records(caplog, "blocking"))
    await rig.answers("/healthz", 200)


@pytest.mark.parametrize("check", ["tasks", "leader-election"])
async def test_work_that_will_not_end_fails_liveness(rig, check, caplog):
    working, released = asyncio.Event(), asyncio.Event()

    async def stubborn(gadget, ctx):
        working.set()
        while not released.is_set():
            with contextlib.suppress(asyncio.CancelledError):
                await released.wait()

    @rig.manager.task
    async def trouble():
        await working.wait()
        if check == "tasks":
            raise netctl.NetctlError("it died")
        rig.stall(STEADY.lease_duration + 21)

    rig.controller(stubborn)
    await rig.add()
    rig.launch(probes=True, election=STEADY)
    try:
        await rig.answers(f"/healthz/{check}", 500, "it died" if check == "tasks" else "expired")
        await rig.answers("/readyz", 500, "shutting down")
        assert records(caplog, "of a failure" if check == "tasks" else "no longer the leader")
    finally:
        released.set()
    with pytest.raises(netctl.NetctlError):
        await rig.ended()


# The parts that declare these are not running here, or have yet to use them.
ABSENT = re.compile("webhook|certwatcher|netctl_cloud|netctl_shard|gkenetwork|request_retries")


def documented():
    """Return the type and labels of each metric in the manual's table."""
    page = (Path(netctl.__file__).parents[1] / "docs/monitoring.md").read_text()
    rows = re.findall(r"^\| (`.*`) \| (counter|gauge|histogram) \|(.*?)\|", page, re.MULTILINE)
    return {
        name: (kind, sorted(re.findall(r"\w+", labels)))
        for names, kind, labels in rows
        for name in re.findall(r"\w+", names)
        if not ABSENT.search(name)
    }


async def scrape(rig):
    """Return the served families by their full names."""
    families = text_string_to_metric_families(await rig.answers("/metrics", 200))
    return {f.name + "_total" * (f.type == "counter"): f for f in families}


async def test_metrics_are_those_of_the_manual_and_start_at_zero(rig):
    rig.recording()
    await rig.start(probes=True, election=STEADY)
    # Not the parser of the scrape, which would add `_total` to a counter that is served without.
    found = {
        family.name if family.type == "histogram" else sample.name: (
            family.type,
            sorted(sample.labels.keys() - {"le"}),
        )
        for family in rig.manager.metrics.collect()
        for sample in family.samples[:1]
        if not ABSENT.search(family.name)
    }
    assert found == documented()
    assert '\nworkqueue_dropped_objects{name="gadget"} 0' in await rig.answers("/metrics", 200)
    served = await scrape(rig)
    own = [s for f in served.values() for s in f.samples if "gadget" in s.labels.values()]
    assert {s.name for s in own if s.value} == {"controller_runtime_max_concurrent_reconciles"}
    results = [s.labels["result"] for s in served["controller_runtime_reconcile_total"].samples]
    assert sorted(results) == ["error", "requeue", "requeue_after", "success"]

    def bounds(name):
        found = (sample.labels.get("le") for sample in served[name].samples)
        return " ".join(dict.fromkeys(filter(None, found)))

    assert bounds("workqueue_work_duration_seconds") == (
        "1e-08 1e-07 1e-06 1e-05 0.0001 0.001 0.01 0.1 1 10 100 1000 +Inf"
    )
    assert bounds("controller_runtime_reconcile_time_seconds") == (
        "0.005 0.01 0.025 0.05 0.1 0.15 0.2 0.25 0.3 0.35 0.4 0.45 0.5 0.6 0.7 0.8 0.9 1 1.25 1.5 "
        "1.75 2 2.5 3 3.5 4 4.5 5 6 7 8 9 10 15 20 25 30 40 50 60 +Inf"
    )
    assert bounds("rest_client_request_duration_seconds") == (
        "0.005 0.025 0.1 0.25 0.5 1 2 4 8 15 30 60 +Inf"
    )


async def test_metrics_follow_the_work_and_name_no_object(rig, relay):
    async def reconcile(gadget, ctx):
        await ctx.client.find(ConfigMap, gadget.name, gadget.namespace)
        await ctx.client.patch(gadget, {"spec": {"size": 1}})

    rig.controller(reconcile)
    await rig.start(probes=True)
    relay.fail(429, path="/configmaps", times=1, headers={"Retry-After": "0"})
    relay.lose_reply(method="PATCH")
    await rig.add("unmistakable")
    await rig.settled()
    assert "unmistakable" not in await rig.answers("/metrics", 200)
    value, host = rig.manager.metrics.value, f"127.0.0.1:{relay.port}"
    assert value("rest_client_requests_total", code="<error>", method="PATCH", host=host) == 1
    assert value("rest_client_requests_total", code="429", method="GET", host=host) == 1
    [retry] = (await scrape(rig))["rest_client_request_retries_total"].samples
    assert (sorted(retry.labels), retry.value) == (["code", "host", "verb"], 1)
    assert value("netctl_informer_cached_objects", kind="Gadget.runtime.netctl.test", informer="0")
    runs = rig.results("success") + rig.results("error")
    assert rig.count("controller_runtime_reconcile_time_seconds_count") == runs
    before, extra = value("netctl_tasks"), asyncio.create_task(asyncio.sleep(0))
    assert value("netctl_tasks") == before + 1
    await extra
