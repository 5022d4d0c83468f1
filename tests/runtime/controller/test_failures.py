"""No failure is silent: Events, exceptions that are no `Exception`, and threads left running."""

import asyncio
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import netctl
from tests.support import gadgets
from tests.support.gadgets import API_VERSION, NEVER, STEADY, records
from tests.support.transports import until

rig = gadgets.rig


class Abort(BaseException):
    pass


def raising(error, times=10**9):
    async def reconcile(gadget, ctx):
        reconcile.runs += 1
        if reconcile.runs <= times:
            raise error

    reconcile.runs = 0
    return reconcile


@pytest.mark.parametrize(
    ("error", "times", "notes"),
    [
        pytest.param(netctl.NetctlError("no quota"), 2, [], id="a-passing-failure"),
        pytest.param(netctl.NetctlError("no quota"), 3, ["gadget: no quota"], id="netctl's-own"),
        pytest.param(netctl.TerminalError("too big"), 1, ["gadget: too big"], id="terminal"),
        pytest.param(
            OSError("https://user:hunter2@db"),
            3,
            ["gadget: OSError (the controller's log has the details)"],
            id="any-other",
        ),
        pytest.param(netctl.Conflict(409, "Conflict", "lost"), 5, [], id="a-few-conflicts"),
    ],
)
async def test_a_failing_reconcile_leaves_an_event(rig, error, times, notes):
    rig.controller(raising(error, times))
    gadget = await rig.add()
    await rig.start()
    await rig.settled()
    events = await rig.warnings()
    assert [event["note"] for event in events] == notes
    assert all(event["regarding"]["uid"] == gadget.metadata.uid for event in events)


async def test_an_object_that_does_not_fit_says_so_also_when_it_is_deleted(rig, client):
    class Spec(netctl.Model):
        size: str

    class Strict(netctl.Resource, api_version=API_VERSION, kind="Gadget"):
        spec: Spec

    rig.manager.controller(Strict).finalize("a.test/b")(raising(Abort()))
    gadget = await rig.add(finalizers=["a.test/b"])
    await rig.patch({"spec": {"size": 1}})
    await rig.start()
    await rig.settled()
    await client.delete(gadget)
    await rig.settled()
    first, second = sorted(event["note"] for event in await rig.warnings())
    assert "cannot be cleaned up" in first
    assert "is not reconciled" in second
    assert "size" in second
    [row] = (await rig.manager.status()).controllers[0].objects
    assert (row.name, row.state) == ("a", "unreadable")


@pytest.mark.parametrize("error", [Abort("boom"), SystemExit(0)], ids=repr)
async def test_any_exception_in_a_reconciler_is_a_failure_like_another(rig, caplog, error):
    rig.controller(raising(error, 1))
    await rig.add()
    await rig.start()
    await rig.settled()
    assert (rig.results("error"), rig.results("success")) == (1, 1)
    assert len(records(caplog, "reconcile failed")) == 1


async def test_a_fatal_error_stops_the_manager_and_reaches_the_test(rig):
    rig.manager.program.fatal_errors = (Abort,)
    rig.controller(raising(Abort("its own words")))
    await rig.start()
    await rig.add()
    with pytest.raises(Abort, match="its own words"):
        await rig.settled()
    with pytest.raises(Abort):
        await rig.ended()


@pytest.mark.parametrize(
    ("action", "raised", "text"),
    [
        pytest.param(lambda: sys.exit(), RuntimeError, "called sys.exit", id="exit"),
        pytest.param(lambda: pytest.fail("mine"), pytest.fail.Exception, "mine", id="fail"),
    ],
)
async def test_any_exception_in_a_task_fails_the_run(rig, action, raised, text):
    @rig.manager.task
    async def task():
        action()

    rig.launch()
    with pytest.raises(raised, match=text):
        await rig.ended()


@pytest.mark.parametrize("own_pool", [False, True], ids=["to_thread", "own-executor"])
async def test_a_key_is_held_until_its_threads_end_and_others_go_on(rig, own_pool):
    release, runs = threading.Event(), []

    async def reconcile(gadget, ctx):
        runs.append(gadget.name)
        if gadget.name == "a" and not release.is_set():
            loop = asyncio.get_running_loop()
            call = (
                loop.run_in_executor(pool, release.wait)
                if own_pool
                else asyncio.to_thread(release.wait)
            )
            await call

    with ThreadPoolExecutor(1) as pool:
        try:
            rig.controller(reconcile, timeout=0.5)
            await rig.add()
            await rig.start()
            await until(lambda: rig.results("error"))
            await rig.patch({"spec": {"size": 1}})
            await rig.add("b")
            await until(lambda: rig.results("success"))
            assert runs == ["a", "b"]
        finally:
            release.set()
    await rig.settled()
    assert runs == ["a", "b", "a"]


async def test_the_lease_is_left_to_expire_while_a_thread_is_still_at_work(rig):
    began, release = threading.Event(), threading.Event()

    async def reconcile(gadget, ctx):
        await asyncio.to_thread(lambda: began.set() or release.wait())

    rig.controller(reconcile, limiter=NEVER)
    await rig.add()
    await rig.start(election=STEADY, shutdown_grace=0.01)
    try:
        await until(began.is_set)
        rig.manager.stop()
        await rig.ended()
    finally:
        release.set()
    assert rig.holder()


@pytest.mark.parametrize("order", ["stop-first", "run-first"])
async def test_a_stop_before_the_run_has_begun_counts_once(rig, order):
    rig.recording()
    if order == "stop-first":
        rig.manager.stop()
    rig.launch()
    if order == "run-first":
        rig.manager.stop()
    await rig.ended()
    rig.manager.stop()  # nothing is running, or about to
    await rig.start()


async def test_an_exception_that_cannot_be_printed_is_a_failure_like_another(rig):
    class Faulty(Exception):
        def __str__(self):
            return self.never_set

    async def reconcile(gadget, ctx):
        raise Faulty

    rig.controller(reconcile)
    await rig.add()
    await rig.start()
    await until(lambda: rig.results("error") >= 2 or rig.task.done())
    assert not rig.task.done()


async def test_a_fault_beside_a_busy_worker_fails_the_run(rig):
    class Faulty:
        def delay(self, key, failures):
            raise LookupError("no delay")

    async def reconcile(gadget, ctx):
        await asyncio.Future()

    @rig.controller(reconcile, limiter=Faulty()).daemon
    async def daemon(gadget, ctx):
        raise ValueError

    await rig.add()
    rig.launch()
    with pytest.raises(LookupError, match="no delay"):
        await rig.ended()
