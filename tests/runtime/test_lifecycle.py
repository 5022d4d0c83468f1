"""How a manager starts, leads and stops."""

import asyncio
import contextlib
import socket
import threading

import pytest

import netctl
from tests.support import gadgets
from tests.support.gadgets import STEADY, ConfigMap, Gadget, errors, records
from tests.support.transports import until

rig = gadgets.rig


class Held:
    """A reconciler that stays at work until it is released or cancelled."""

    def __init__(self):
        self.names, self.ended, self.release = [], [], asyncio.Event()

    async def __call__(self, gadget, ctx):
        self.names.append(gadget.name)
        try:
            await self.release.wait()
        except asyncio.CancelledError:
            self.ended.append("cancelled")
            raise
        self.ended.append("finished")


async def at_work(rig, **settings):
    """Start a leader with one Gadget in hand and another in its queue."""
    rig.controller(held := Held())
    await rig.add("a")
    await rig.add("b")
    await rig.start(election=STEADY, **settings)
    await until(lambda: held.names)
    return held


@pytest.mark.parametrize("cancel", [False, True], ids=["stopped", "cancelled"])
async def test_the_order_of_a_shutdown(rig, cancel):
    steps, cache = [], rig.manager.informer(Gadget)

    async def note(step):
        steps.append((step, cache.synced, (await rig.get("/readyz"))[0], bool(rig.holder())))

    class Webhooks:
        @contextlib.asynccontextmanager
        async def serve(self, settings):
            try:
                yield
            finally:
                await note("server")

    @rig.manager.lifespan
    async def resource():
        yield
        await note("resource")

    rig.manager.add_server(Webhooks())
    held = await at_work(rig, probes=True)
    await note("running")
    rig.task.cancel() if cancel else rig.manager.stop()
    await rig.answers("/readyz", 500, "shutting down")
    await note("draining")
    held.release.set()
    with pytest.raises(asyncio.CancelledError) if cancel else contextlib.nullcontext():
        await rig.ended()
    await note("ended")
    assert (len(held.names), held.ended) == (1, ["finished"])
    assert steps == [
        ("running", True, 200, True),
        ("draining", True, 500, True),
        ("server", False, 500, True),
        ("resource", False, 500, True),
        ("ended", False, 0, False),
    ]


async def test_a_reconcile_that_outlasts_the_grace_is_cancelled_and_no_error(rig, caplog):
    held = await at_work(rig, shutdown_grace=0.05)
    queue = rig.manager.program.controllers[0].queue
    rig.manager.stop()
    await rig.ended()
    assert (held.ended, rig.results("error"), errors(caplog)) == (["cancelled"], 0, [])
    assert records(caplog, "outlasted the grace period")
    with pytest.raises(ValueError, match="without a get"):  # it has been marked done
        queue.done(netctl.Key(rig.namespace, held.names[0]))


async def test_events_are_flushed_at_shutdown(rig):
    async def reconcile(gadget, ctx):
        ctx.event(gadget, "Leaving", "the last word")
        rig.manager.stop()

    rig.controller(reconcile)
    await rig.add()
    rig.launch(election=STEADY)
    await rig.ended()
    assert [path.rpartition("/")[2] for path in rig.writes()] == ["events"]


@pytest.mark.parametrize("phase", ["leading", "standing-by", "unreachable", "starting"])
async def test_nothing_is_left_behind(rig, relay, phase):
    rig.recording(owns=[ConfigMap])
    await rig.add()
    if phase == "standing-by":
        rig.give_lease("rival")
    if phase == "unreachable":
        relay.cut()
    tasks, threads = asyncio.all_tasks(), set(threading.enumerate())
    rig.launch(election=STEADY, probes=True)
    await asyncio.sleep(0)
    if phase != "starting":
        await rig.answers("/readyz/running", 200)
    if phase == "leading":
        await rig.settled()
    rig.manager.stop()
    await rig.ended()
    assert asyncio.all_tasks() <= tasks
    # The loop's own pool of threads is not the manager's to close.
    assert not [t for t in set(threading.enumerate()) - threads if "asyncio_" not in t.name]
    assert (await rig.get("/healthz"))[0] == 0
    await until(lambda: not relay._proxy._server.connections)
    assert rig.holder() in (("rival",) if phase == "standing-by" else ("", None))


@pytest.mark.parametrize(
    ("death", "message"),
    [
        pytest.param(OSError("disk full"), "disk full", id="raises"),
        pytest.param(asyncio.CancelledError(), "was cancelled", id="cancelled"),
    ],
)
async def test_a_task_that_dies_ends_the_run_and_the_lease_is_released(rig, death, message):
    doom = asyncio.Event()

    @rig.manager.task
    async def doomed():
        await doom.wait()
        raise death

    held = await at_work(rig, shutdown_grace=3600)
    doom.set()
    with pytest.raises((OSError, RuntimeError), match=message):
        await rig.ended()
    assert (held.ended, rig.holder()) == (["cancelled"], "")


async def test_a_task_may_finish(rig):
    finished = asyncio.Event()

    @rig.manager.task
    async def once():
        finished.set()

    names = rig.recording()
    await rig.start()
    await finished.wait()
    await rig.add()
    await rig.settled()
    assert names == ["a"]


async def test_a_hook_that_fails_at_the_start_gives_the_lease_back(rig):
    @rig.manager.lifespan
    async def database():
        await until(rig.holder)
        raise ConnectionError("no database")
        yield

    rig.recording()
    rig.launch(election=STEADY)
    with pytest.raises(ConnectionError, match="no database"):
        await rig.ended()
    assert rig.holder() == ""


async def test_the_lease_is_kept_until_cancelled_work_has_ended(rig, relay):
    cleaning, cleaned = asyncio.Event(), asyncio.Event()

    async def reconcile(gadget, ctx):
        rig.manager.stop()
        try:
            await asyncio.Future()
        finally:
            cleaning.set()
            await cleaned.wait()

    rig.controller(reconcile)
    await rig.add()
    rig.launch(election=STEADY, shutdown_grace=0)
    await cleaning.wait()
    relay.requests.clear()
    await until(lambda: sum(request.method == "PUT" for request in relay.requests) > 2)
    assert rig.holder()
    cleaned.set()
    await rig.ended()
    assert rig.holder() == ""


async def test_losing_the_lease_cancels_reconciles_with_no_grace(rig):
    held = await at_work(rig, shutdown_grace=3600)
    rig.give_lease("rival")
    with pytest.raises(netctl.LeadershipLost, match='held by "rival"'):
        await rig.ended()
    assert (held.ended, rig.results("error"), rig.holder()) == (["cancelled"], 0, "rival")


async def test_a_reconcile_that_swallows_its_cancellation_does_not_keep_the_run_going(rig):
    async def reconcile(gadget, ctx):
        rig.give_lease("rival")
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.Future()

    rig.controller(reconcile)
    await rig.add()
    rig.launch(election=STEADY)
    with pytest.raises(netctl.LeadershipLost):
        await rig.ended()


async def test_after_a_stall_no_write_event_or_reconcile_is_begun(rig):
    names, refused = [], []

    async def reconcile(gadget, ctx):
        names.append(gadget.name)
        ctx.event(gadget, "Stalling", "recorded while leading")
        rig.stall(STEADY.renew_deadline)
        try:
            await ctx.client.patch(gadget, {"spec": {"size": 1}})
        except netctl.LeadershipLost:
            refused.append(gadget.name)

    rig.controller(reconcile)
    await rig.add("a")
    await rig.add("b")
    rig.launch(election=netctl.ElectionSettings(120, STEADY.renew_deadline, 60))
    with pytest.raises(netctl.LeadershipLost):
        await rig.ended()
    assert (len(names), rig.writes()) == (1, [])
    assert refused == names
    assert rig.manager.metrics.value("netctl_events_dropped_total", cause="shutdown") == 1
    assert rig.holder()  # left to expire


async def test_a_standby_is_warm_and_takes_over_with_a_current_cache(rig, relay):
    seen = []

    async def reconcile(gadget, ctx):
        seen.append(("reconcile", gadget.spec.size))

    controller = rig.controller(reconcile)
    maps = rig.manager.informer(ConfigMap)

    @rig.manager.task
    async def report():
        seen.append(("task", len(maps.lister)))

    await rig.add()
    rig.give_lease("rival")
    rig.launch(election=STEADY, probes=True)
    await rig.answers("/readyz", 200)
    await rig.answers("/metrics", 200, 'leader_election_master_status{name="rig"} 0')
    assert (len(controller.lister), seen) == (1, [])
    relay.delay(3600, watches_only=True)
    await rig.patch({"spec": {"size": 7}})
    await rig.add("late", ConfigMap)
    rig.give_lease("")
    await until(lambda: len(seen) == 2)
    assert sorted(seen) == [("reconcile", 7), ("task", 1)]
    await rig.answers("/metrics", 200, 'leader_election_master_status{name="rig"} 1')


async def test_a_port_that_is_taken_is_found_before_the_lease_is_touched(rig):
    rig.recording()
    with socket.create_server(("127.0.0.1", rig.port)):
        rig.launch(election=STEADY, probes=True)
        with pytest.raises(netctl.ConfigError, match=f"cannot listen on 127.0.0.1:{rig.port}"):
            await rig.ended()
    assert rig.holder() is None
