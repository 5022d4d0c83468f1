"""/healthz, /readyz and /metrics of a running manager."""

import asyncio
import contextlib
import time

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


QUEUE, CONTROLLER = "controller name", "controller"
METRICS = {
    "workqueue_depth": ("gauge", f"{QUEUE} priority"),
    "workqueue_adds_total": ("counter", QUEUE),
    "workqueue_retries_total": ("counter", QUEUE),
    "workqueue_queue_duration_seconds": ("histogram", QUEUE),
    "workqueue_work_duration_seconds": ("histogram", QUEUE),
    "workqueue_unfinished_work_seconds": ("gauge", QUEUE),
    "workqueue_longest_running_processor_seconds": ("gauge", QUEUE),
    "controller_runtime_reconcile_total": ("counter", "controller result"),
    "controller_runtime_reconcile_errors_total": ("counter", CONTROLLER),
    "controller_runtime_terminal_reconcile_errors_total": ("counter", CONTROLLER),
    "controller_runtime_reconcile_panics_total": ("counter", CONTROLLER),
    "controller_runtime_reconcile_timeouts_total": ("counter", CONTROLLER),
    "controller_runtime_reconcile_time_seconds": ("histogram", CONTROLLER),
    "controller_runtime_max_concurrent_reconciles": ("gauge", CONTROLLER),
    "controller_runtime_active_workers": ("gauge", CONTROLLER),
    "leader_election_master_status": ("gauge", "name"),
    "leader_election_slowpath_total": ("counter", "name"),
    "rest_client_requests_total": ("counter", "code host method"),
    "rest_client_request_duration_seconds": ("histogram", "host verb"),
    "rest_client_rate_limiter_duration_seconds": ("histogram", "host verb"),
    "netctl_informer_relists_total": ("counter", "kind"),
    "netctl_informer_watch_errors_total": ("counter", "kind"),
    "netctl_informer_handler_errors_total": ("counter", "kind"),
    "netctl_informer_seconds_since_contact": ("gauge", "informer kind"),
    "netctl_informer_cached_objects": ("gauge", "informer kind"),
    "netctl_informer_undecodable_objects": ("gauge", "informer kind"),
    "netctl_informer_handler_backlog": ("gauge", "informer kind"),
    "netctl_own_write_waits_total": ("counter", CONTROLLER),
    "netctl_own_write_timeouts_total": ("counter", CONTROLLER),
    "netctl_events_dropped_total": ("counter", "cause"),
    "netctl_event_loop_lag_seconds": ("gauge", ""),
    "netctl_tasks": ("gauge", ""),
}


async def scrape(rig):
    """Return the served families by their full names."""
    families = text_string_to_metric_families(await rig.answers("/metrics", 200))
    return {f.name + "_total" * (f.type == "counter"): f for f in families}


async def test_metrics_have_their_usual_names_and_start_at_zero(rig):
    rig.recording()
    await rig.start(probes=True, election=STEADY)
    served = await scrape(rig)
    assert {
        name: (served[name].type, " ".join(sorted(served[name].samples[0].labels.keys() - {"le"})))
        for name in METRICS
    } == METRICS
    own = [s for f in served.values() for s in f.samples if "gadget" in s.labels.values()]
    assert {s.name for s in own if s.value} == {"controller_runtime_max_concurrent_reconciles"}
    assert "workqueue_dropped_objects" in {s.name.removesuffix("_total") for s in own}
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
