import asyncio

import pytest

from netctl.base.metrics import Registry
from netctl.runtime.events.recorder import EventRecorder, EventSettings, ObjectReference
from netctl.testing import FakeClock
from tests.support import transports
from tests.support.transports import config_for, pass_wait, until

connect = transports.connect


class Rig:
    """A recorder on a fake clock, which records about a ConfigMap."""

    def __init__(self, plane, transport, namespace, controller, busy, settings):
        self.clock, self._metrics, self._plane = FakeClock(), Registry(), plane
        self.regarding = ObjectReference("v1", "ConfigMap", "thing", namespace, f"uid-{namespace}")
        self.recorder = EventRecorder(
            transport,
            controller,
            metrics=self._metrics,
            clock=self.clock,
            settings=EventSettings(**settings),
            busy=busy,
        )
        self.task = asyncio.create_task(self.recorder.run())

    def record(self, reason="Broken", note="note"):
        self.recorder.record(self.regarding, "Warning", reason, note)

    async def events(self):
        """Wait for the writer, and return the stored Events."""
        await until(lambda: self.recorder.idle)
        path = f"/apis/events.k8s.io/v1/events?fieldSelector=regarding.uid%3D{self.regarding.uid}"
        return self._plane.request("GET", path)["items"]

    async def counts(self):
        return [event.get("series", {"count": 1})["count"] for event in await self.events()]

    def dropped(self, cause):
        return self._metrics.value("netctl_events_dropped_total", cause=cause)


@pytest.fixture
async def start(control_plane, relay, connect, namespace):
    rigs = []

    def start(controller="example.com/things", busy=None, **settings):
        transport = connect(config_for(control_plane, relay))
        rigs.append(Rig(control_plane, transport, namespace, controller, busy, settings))
        return rigs[-1]

    yield start
    for rig in rigs:
        rig.task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await rig.task


async def test_an_event_names_its_object_and_its_note_is_cut(start, namespace):
    rig = start()
    rig.recorder.record(rig.regarding, "Normal", "R" * 128, "a" + "é" * 600, action="Publish")
    assert not rig.recorder.idle
    [event] = await rig.events()
    assert event["regarding"] == {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "name": "thing",
        "namespace": namespace,
        "uid": rig.regarding.uid,
    }
    assert (event["type"], event["reason"], event["action"]) == ("Normal", "R" * 128, "Publish")
    assert event["note"] == "a" + "é" * 511
    assert event["reportingController"] == "example.com/things"
    assert event["metadata"]["namespace"] == namespace


async def test_any_cluster_scoped_name_gives_an_event_in_default(start):
    rig = start("My Operator!")
    names = ["system:Node", "2001:db8::", "a." * 126 + "a", "日本", "-", "a" * 199 + ".b"]
    for name in names:
        rig.recorder.record(rig.regarding._replace(name=name, namespace=None), "Normal", "R", "")
    events = await rig.events()
    assert sorted(event["regarding"]["name"] for event in events) == sorted(names)
    assert {event["metadata"]["namespace"] for event in events} == {"default"}


@pytest.mark.parametrize(
    "mistake", [{"reason": "r" * 129}, {"reason": ""}, {"action": "é" * 65}, {"type": "Error"}]
)
async def test_a_mistake_in_the_call_raises(start, mistake):
    rig = start()
    with pytest.raises(ValueError, match=next(iter(mistake))):
        rig.recorder.record(rig.regarding, **{"type": "Normal", "reason": "R"} | mistake, note="")


async def test_repeats_raise_the_count_of_one_event(start, relay):
    rig = start()
    for expected in (1, 2, 2, 2):
        rig.record()
        assert await rig.counts() == [expected]
    await rig.clock.elapse(370)
    assert await rig.counts() == [4]
    assert [request.method for request in relay.requests] == ["POST", "PATCH", "PATCH"]


async def test_repeats_that_come_before_the_write_share_it(start, relay):
    rig = start()
    for _ in range(100):
        rig.record()
    assert (await rig.counts(), len(relay.requests)) == ([100], 1)


async def test_a_repeat_during_the_first_write_is_not_missed(start, relay):
    rig = start()
    relay.delay(999)
    rig.record()
    await until(lambda: relay.requests)
    rig.record()
    relay.delay(0)
    assert await rig.counts() == [2]


async def test_an_expired_event_is_created_again(start, control_plane, namespace):
    rig = start()
    rig.record()
    await rig.events()
    control_plane.request("DELETE", f"/apis/events.k8s.io/v1/namespaces/{namespace}/events")
    rig.record()
    assert await rig.counts() == [2]


async def test_folded_notes_stay_within_the_servers_limit(start):
    rig = start()
    for number in range(15):
        rig.record(note=f"{number:<1024}")
    combined = [event for event in await rig.events() if event["note"].startswith("(combined")]
    assert [event["series"]["count"] for event in combined] == [6]
    assert len(await rig.events()) == 10


async def test_a_noisy_reason_is_limited_and_hides_no_other(start):
    rig = start(fold_from=100)
    for number in range(30):
        rig.record(note=str(number))
    rig.record("Other")
    assert (len(await rig.events()), rig.dropped("rate_limited")) == (26, 5)
    await rig.clock.elapse(301)
    rig.record(note="allowed")
    rig.record(note="limited")
    assert (len(await rig.events()), rig.dropped("rate_limited")) == (27, 6)


async def test_overflow_is_dropped(start, relay):
    rig = start()
    relay.cut()
    for number in range(1005):
        rig.record(f"Reason{number}")
    assert rig.dropped("overflow") == 5
    await rig.recorder.flush()
    assert (rig.dropped("shutdown"), rig.recorder.idle) == (1000, True)


async def test_a_failure_to_reach_the_server_gets_twelve_attempts(start, relay):
    rig = start(sweep_period=999)
    relay.fail(503, times=12)
    rig.record()
    rig.record("Next")
    for _ in range(12):
        await pass_wait(rig.clock, 10)
    assert [event["reason"] for event in await rig.events()] == ["Next"]
    assert (len(relay.requests), rig.dropped("unreachable")) == (13, 1)


async def test_a_lost_reply_makes_no_second_event(start, relay):
    rig = start(sweep_period=999)
    relay.lose_reply()
    rig.record()
    await until(lambda: rig.clock.waits == [10])
    rig.record()
    await pass_wait(rig.clock, 10)
    assert await rig.counts() == [2]


async def test_a_rejection_is_not_retried_and_is_logged_once(start, relay, caplog):
    rig = start()
    relay.fail(403)
    rig.record()
    rig.record("Other")
    assert (await rig.events(), len(relay.requests), rig.dropped("rejected")) == ([], 2, 2)
    assert caplog.text.count("dropped an Event") == 1


async def test_a_flush_writes_final_counts_after_the_writer_has_stopped(start):
    rig = start(busy=lambda: True)
    rig.task.cancel()
    for _ in range(2):
        rig.record()
        rig.record()
        await rig.recorder.flush()
    assert await rig.counts() == [4]


async def test_a_flush_gives_up_after_two_seconds(start, relay):
    rig = start()
    relay.delay(999)
    rig.record()
    flushing = asyncio.create_task(rig.recorder.flush())
    await pass_wait(rig.clock, 2)
    await flushing
    assert rig.dropped("shutdown") == 1


@pytest.mark.parametrize("release", ["time", "calm", "half-full"])
async def test_a_busy_program_holds_writes_back_for_a_while(start, release):
    busy = [True]
    rig = start(busy=lambda: busy[0], buffer=4)
    rig.record()
    await rig.clock.elapse(1.8)
    assert rig.clock.waits[0] <= 0.05, "it is still polling, not writing"
    if release == "half-full":
        rig.record("Other")
        await until(lambda: len(rig.recorder._queue) == 1)
    else:
        busy[0] = release == "time"
        await rig.clock.elapse(0.21 if busy[0] else 0.06)
        assert len(await rig.events()) == 1
