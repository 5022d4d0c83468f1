"""Work that lasts as long as an object."""

import asyncio
import threading

import pytest

import netctl
from tests.support import gadgets
from tests.support.gadgets import NEVER, STEADY, Gadget, records
from tests.support.transports import until

rig = gadgets.rig

FINALIZER = "runtime.netctl.test/clean"


def idling(controller):
    """Give a controller a daemon that takes a while to stop, and return what it has done."""
    steps = []

    @controller.daemon
    async def idle(gadget, ctx):
        steps.append("start")
        try:
            await asyncio.Future()
        finally:
            await asyncio.sleep(0.01)
            steps.append("stop")

    return steps


async def test_a_daemon_runs_between_the_finalizer_and_the_clean_up(rig, client):
    controller = rig.manager.controller(Gadget)
    steps = idling(controller)

    @controller.daemon
    async def second(gadget, ctx):
        steps.append(gadget.metadata.finalizers)

    @controller.finalize(FINALIZER)
    async def clean_up(gadget, ctx):
        steps.append("clean")

    gadget = await rig.add()
    await rig.start()
    await rig.patch({"spec": {"size": 1}})
    await rig.settled()
    assert (steps, rig.count("netctl_daemons")) == (["start", [FINALIZER]], 1)
    await client.delete(gadget)
    await rig.settled()
    assert (steps[2:], rig.count("netctl_daemons")) == (["stop", "clean"], 0)


@pytest.mark.parametrize("ending", ["deleted", "terminating", "deselected", "shutdown", "deposed"])
async def test_what_stops_a_daemon_whatever_the_filter(rig, client, ending):
    controller = rig.manager.controller(
        Gadget, when=lambda change: change.type == "added", only=lambda found: not found.spec.size
    )
    steps = idling(controller)
    gadget = await rig.add(finalizers=["other.test/keep"] * (ending == "terminating"))
    await rig.start(election=STEADY)
    await until(lambda: steps)
    if ending == "deselected":
        await rig.patch({"spec": {"size": 1}})
    elif ending == "shutdown":
        rig.manager.stop()
        await rig.ended()
    elif ending == "deposed":
        rig.give_lease("rival")
        with pytest.raises(netctl.LeadershipLost):
            await rig.ended()
    else:
        await client.delete(gadget)
    await until(lambda: not rig.count("netctl_daemons"))
    assert steps == ["start", "stop"] or ending == "deposed"  # which allows no time to clean up


async def test_a_standby_runs_no_daemon(rig):
    controller = rig.manager.controller(Gadget)
    steps = idling(controller)
    rig.give_lease("rival")
    await rig.add()
    rig.launch(election=STEADY)
    await until(lambda: controller.informer.synced)
    assert not steps
    rig.give_lease("")
    await until(lambda: steps)


async def test_a_namesake_gets_a_new_daemon_once_the_old_has_ended(rig, relay, client):
    steps = idling(rig.manager.controller(Gadget))
    gadget = await rig.add()
    relay.delay(3600, watches_only=True)
    await rig.start()
    await until(lambda: steps)
    await client.delete(gadget)
    await rig.add()
    await rig.settled()
    assert steps == ["start", "stop", "start"]


async def test_the_clean_up_waits_for_a_daemons_thread(rig, client):
    controller, began, release = (
        rig.manager.controller(Gadget),
        threading.Event(),
        threading.Event(),
    )
    cleaned = []

    @controller.daemon
    async def blocking(gadget, ctx):
        await asyncio.to_thread(lambda: began.set() or release.wait())

    @controller.finalize(FINALIZER)
    async def clean_up(gadget, ctx):
        cleaned.append(release.is_set())

    gadget = await rig.add()
    await rig.start()
    try:
        await until(began.is_set)
        await rig.settled()
        await client.delete(gadget)
        await until(lambda: rig.count("controller_runtime_active_workers"))
    finally:
        release.set()
    await rig.settled()
    assert cleaned == [True]


async def test_a_daemon_sees_the_latest_object_and_can_wake_it(rig):
    sizes, go = [], asyncio.Event()

    async def reconcile(gadget, ctx):
        sizes.append("reconcile")

    @rig.controller(reconcile, when=lambda change: change.initial).daemon
    async def watcher(gadget, ctx):
        await go.wait()
        sizes.append((gadget.spec.size, ctx.latest().spec.size))
        ctx.enqueue()

    await rig.add()
    await rig.start()
    await rig.settled()
    await rig.patch({"spec": {"size": 5}})
    await rig.settled()
    go.set()
    await until(lambda: len(sizes) == 3)
    assert sizes == ["reconcile", (0, 5), "reconcile"]


async def test_a_failing_daemon_is_restarted_with_back_off_and_reported(rig, caplog):
    class Limiter:
        def delay(self, key, failures):
            return 0.001 if failures < 3 else 3600

    @rig.manager.controller(Gadget, limiter=Limiter()).daemon
    async def tail(gadget, ctx):
        raise SystemExit("hunter2")

    await rig.add()
    await rig.start()
    await until(lambda: rig.count("netctl_daemon_errors_total") == 4)
    await rig.settled()
    [row] = (await rig.manager.status()).controllers[0].objects
    assert (row.daemon, row.state, row.attempts) == ("tail", "retrying", 4)
    assert [(e["reason"], "hunter2" in e["note"]) for e in await rig.warnings()] == [
        ("DaemonFailed", False)
    ]
    last = records(caplog, "a daemon failed")[-1]
    assert (last["name"], last["daemon"], "reconcile_id" in last) == ("a", "tail", False)


async def test_after_a_terminal_error_a_daemon_waits_for_a_new_spec(rig):
    sizes = []

    @rig.manager.controller(Gadget).daemon
    async def picky(gadget, ctx):
        sizes.append(gadget.spec.size)
        raise netctl.TerminalError("no")

    await rig.add()
    await rig.start()
    await rig.patch({"status": {"note": "not the spec"}}, status=True)
    await rig.settled()
    await rig.patch({"spec": {"size": 1}})
    await until(lambda: 1 in sizes)
    assert sizes == [0, 1]


async def test_a_daemon_that_returns_a_result_runs_again(rig):
    runs = []

    @rig.manager.controller(Gadget, limiter=NEVER).daemon
    async def tick(gadget, ctx):
        runs.append(gadget.name)
        return netctl.Result(requeue_after=0) if len(runs) < 3 else None

    await rig.add()
    await rig.start()
    await until(lambda: runs and not rig.count("netctl_daemons"))
    await rig.patch({"spec": {"size": 1}})
    await rig.settled()
    assert runs == ["a"] * 3
