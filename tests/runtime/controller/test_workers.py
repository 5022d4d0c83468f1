"""When reconciles run, and what each way of ending one leads to."""

import asyncio
import io
import json
import logging

import pytest
import structlog

import netctl
from netctl.base import logs
from tests.support import gadgets
from tests.support.gadgets import NEVER, ConfigMap, Gadget, errors, records
from tests.support.transports import until

rig = gadgets.rig

ERRORS = "controller_runtime_reconcile_errors_total"
PANICS = "controller_runtime_reconcile_panics_total"


class Noting:
    """A limiter that notes how many failures went before each retry."""

    def __init__(self):
        self.failures = []

    def delay(self, key, failures):
        self.failures.append(failures)
        return 0.001


def scripted(*steps):
    """Make a reconciler that raises or returns each of `steps` in turn, and then succeeds."""
    left = list(steps)

    async def reconcile(gadget, ctx):
        reconcile.runs += 1
        step = left.pop(0) if left else None
        if isinstance(step, BaseException):
            raise step
        return step

    reconcile.runs = 0
    return reconcile


async def test_workers_wait_for_every_cache_and_its_first_keys(rig, relay):
    await rig.add("a")
    await rig.add("b", ConfigMap)
    seen = []

    async def reconcile(key, ctx):
        seen.append((key.name, len(controller.queue)))

    controller = rig.manager.controller(Gadget, watches={ConfigMap: lambda found: found.name})
    controller.reconcile_key(reconcile)
    with relay.fail(500, path="/configmaps") as fault:
        rig.launch()
        await until(lambda: fault.hits > 2 and controller.informer.synced)
        assert not seen
    await rig.settled()
    assert seen == [("a", 1), ("b", 0)]


async def test_a_key_is_also_reconciled_when_its_object_is_gone(rig, client):
    found = []

    async def reconcile(key, ctx):
        found.append(ctx.get(Gadget, key.name) is not None)

    rig.manager.controller(Gadget).reconcile_key(reconcile)
    gadget = await rig.add()
    await rig.start()
    await rig.settled()
    await client.delete(gadget)
    await rig.settled()
    assert found == [True, False]


@pytest.mark.parametrize(
    ("declared", "flag", "expected"),
    [
        pytest.param({}, None, 1, id="one-by-default"),
        pytest.param({"workers": 3}, None, 3, id="declared"),
        pytest.param({"workers": 3}, 2, 2, id="overridden"),
    ],
)
async def test_the_number_of_workers(rig, declared, flag, expected):
    release, active = asyncio.Event(), "controller_runtime_active_workers"

    async def reconcile(gadget, ctx):
        await release.wait()

    controller = rig.controller(reconcile, **declared)
    for name in "abcd":
        await rig.add(name)
    await rig.start(workers=flag)
    await until(lambda: rig.count(active))
    assert (rig.count(active), len(controller.queue)) == (expected, 4 - expected)
    assert rig.count("controller_runtime_max_concurrent_reconciles") == expected
    release.set()
    await rig.settled()
    assert rig.count(active) == 0


def test_controller_names_are_unique_in_a_manager():
    manager = netctl.Manager("one")
    manager.controller(Gadget)
    netctl.Manager("other").controller(Gadget)
    with pytest.raises(netctl.ConfigError, match="already a controller named 'gadget'"):
        manager.controller(Gadget)


def test_a_plain_function_is_no_reconciler():
    with pytest.raises(netctl.ConfigError, match=r"asyncio\.to_thread"):
        netctl.Manager("one").controller(Gadget).reconcile(lambda gadget, ctx: None)


@pytest.mark.parametrize(
    ("ending", "result"),
    [
        pytest.param(None, "success", id="success"),
        pytest.param(netctl.Result(requeue_after=3600), "requeue_after", id="requeue-after"),
        pytest.param(netctl.TerminalError("no"), "error", id="terminal"),
    ],
)
async def test_failures_back_off_until_they_are_forgotten(rig, ending, result):
    failure, limiter = netctl.NetctlError("not yet"), Noting()
    reconcile = scripted(*[failure] * 20, ending, failure)
    rig.controller(reconcile, limiter=limiter)
    await rig.add()
    await rig.start()
    await rig.settled()
    assert reconcile.runs == 21
    assert rig.results(result) == (21 if result == "error" else 1)
    await rig.patch({"spec": {"size": 1}})
    await rig.settled()
    assert limiter.failures == [*range(20), 0]


async def test_requeue_after_runs_the_key_again(rig):
    rig.controller(scripted(netctl.Result(requeue_after=0.01)))
    await rig.add()
    await rig.start()
    await until(lambda: rig.results("success"))
    assert rig.results("requeue_after") == 1


async def test_a_key_past_its_limit_is_dropped_and_conflicts_do_not_count(rig, caplog):
    conflict, failure = netctl.Conflict(409, "Conflict", "lost"), netctl.NetctlError("broken")
    reconcile = scripted(conflict, conflict, conflict, *[failure] * 6)
    rig.controller(reconcile, max_attempts=3, limiter=Noting())
    await rig.add()
    await rig.start()
    await rig.settled()
    assert reconcile.runs == 6
    await rig.patch({"spec": {"size": 1}})
    await rig.settled()
    assert reconcile.runs == 9
    assert rig.manager.metrics.value("workqueue_dropped_objects", name="gadget") == 2
    assert [record["attempts"] for record in records(caplog, "given up")] == [3, 3]


async def test_a_terminal_error_is_logged_and_counted(rig, caplog):
    rig.controller(scripted(netctl.TerminalError("hopeless")))
    await rig.add()
    await rig.start()
    await rig.settled()
    assert rig.count("controller_runtime_terminal_reconcile_errors_total") == 1
    assert (rig.count(ERRORS), rig.count(PANICS), rig.results("success")) == (1, 0, 0)
    assert [record["error"] for record in records(caplog, "waits for a change")] == ["hopeless"]


async def test_conflicts_are_retried_and_are_no_errors(rig, caplog):
    conflict = netctl.Conflict(409, "Conflict", "lost")
    rig.controller(scripted(*[conflict] * 7, ExceptionGroup("", [conflict])), limiter=Noting())
    await rig.add()
    await rig.start()
    await rig.settled()
    assert (rig.results("requeue"), rig.results("success"), rig.count(ERRORS)) == (8, 1, 0)
    assert not errors(caplog)


@pytest.mark.parametrize(
    "step",
    [
        pytest.param(KeyError("x"), id="a-bug"),
        pytest.param(asyncio.CancelledError(), id="someone-else's-cancellation"),
        pytest.param(TimeoutError(), id="someone-else's-timeout"),
        pytest.param(True, id="a-wrong-result"),
    ],
)
async def test_no_exception_kills_a_worker(rig, step):
    rig.controller(scripted(step))
    await rig.add()
    await rig.start()
    await rig.settled()
    assert (rig.count(PANICS), rig.count(ERRORS), rig.results("success")) == (1, 1, 1)
    assert rig.count("controller_runtime_reconcile_timeouts_total") == 0


async def test_a_failing_task_group_does_not_kill_its_worker(rig):
    child = scripted(KeyError("x"), KeyError("y"))

    async def reconcile(gadget, ctx):
        async with asyncio.TaskGroup() as group:
            group.create_task(child(gadget, ctx))

    rig.controller(reconcile)
    await rig.add()
    await rig.start()
    await rig.settled()
    assert (rig.results("error"), rig.results("success")) == (2, 1)


async def test_a_slow_reconcile_is_cancelled_counted_and_retried(rig, caplog):
    async def reconcile(gadget, ctx):
        if not rig.count(ERRORS):
            await asyncio.Future()

    rig.controller(reconcile, timeout=0.05)
    await rig.add()
    await rig.start()
    await rig.settled()
    assert rig.count("controller_runtime_reconcile_timeouts_total") == 1
    assert (rig.results("error"), rig.results("success"), rig.count(PANICS)) == (1, 1, 0)
    assert records(caplog, "reconcile failed")[0]["error"] == "cancelled after 0.05 s"


async def test_reading_an_undeclared_kind_fails_and_starts_no_watch(rig, relay, caplog):
    async def reconcile(gadget, ctx):
        ctx.get(ConfigMap, "a")

    rig.controller(reconcile, limiter=NEVER)
    await rig.add()
    await rig.start()
    [failure] = await until(lambda: records(caplog, "reconcile failed"))
    assert "reads=[...]" in failure["error"]
    assert not [request for request in relay.requests if "configmaps" in request.path]


async def test_every_record_of_a_reconcile_says_which_it_is(rig):
    async def reconcile(gadget, ctx):
        assert not structlog.contextvars.get_contextvars(), "left over from another reconcile"
        structlog.contextvars.bind_contextvars(order=gadget.name)
        ctx.log.warning("from the context")
        logging.getLogger("library").warning("from a library")
        await asyncio.to_thread(netctl.get_logger("mine").warning, "from a thread")
        raise netctl.TerminalError("from the runtime")

    handler = logs._Handler(stream := io.StringIO())
    rig.controller(reconcile)
    await rig.start()
    logging.root.addHandler(handler)
    try:
        await rig.add("a")
        await rig.add("b")
        await rig.settled()
    finally:
        logging.root.removeHandler(handler)
    lines = [json.loads(line) for line in stream.getvalue().splitlines()]
    assert [(line["controller"], line["namespace"], line["name"]) for line in lines] == [
        ("gadget", rig.namespace, name) for name in "aaaabbbb"
    ]
    assert [line["order"] for line in lines] == list("aaaabbbb")
    first, second = lines[0]["reconcile_id"], lines[4]["reconcile_id"]
    assert first != second
    assert [line["reconcile_id"] for line in lines] == [first] * 4 + [second] * 4
