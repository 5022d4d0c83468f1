import asyncio
import math
import threading

import pytest

from netctl import Bucket, Capped, Exponential, FastThenSlow, MaxOf, Registry, ShutDown, WorkQueue
from netctl.testing import FakeClock
from netctl.workqueue.queue import LOW_PRIORITY


@pytest.fixture
def clock():
    return FakeClock()


@pytest.fixture
def metrics():
    return Registry()


@pytest.fixture
async def queue(clock, metrics):
    return WorkQueue("q", clock=clock, metrics=metrics)


async def take(queue, count=None):
    """Run that many keys, or all that are ready, and return them in order."""
    keys = []
    while len(queue) and len(keys) != count:
        keys.append(await queue.get())
        queue.done(keys[-1])
    return keys


async def start(work):
    task = asyncio.create_task(work)
    await asyncio.sleep(0)
    return task


async def test_a_key_is_queued_once_and_held_by_one_worker(queue):
    for key in "aba":
        queue.add(key)
    assert (len(queue), await queue.get()) == (2, "a")
    queue.add("a")
    assert await take(queue) == ["b"]


async def test_adds_during_a_run_cause_exactly_one_more(queue):
    queue.add("a")
    await queue.get()
    for _ in range(3):
        queue.add("a")
    queue.done("a")
    assert await take(queue) == ["a"]
    assert queue.idle


async def test_priority_then_arrival_decide_and_a_second_add_only_raises(queue):
    adds = [("low", LOW_PRIORITY), ("raised", -1), ("a", 0), ("b", 0), ("a", -5), ("raised", 7)]
    for key, priority in adds:
        queue.add(key, priority)
    assert await take(queue) == ["raised", "a", "b", "low"]


async def test_a_retry_keeps_its_priority(queue, clock):
    queue.add("low", LOW_PRIORITY)
    queue.retry(await queue.get())
    queue.done("low")
    clock.advance(1)
    queue.add("usual")
    assert await take(queue) == ["usual", "low"]


async def test_every_tenth_key_is_the_one_that_waited_longest(queue):
    queue.add("first", -200)
    queue.add("second", -100)
    for key in range(30):
        queue.add(key)
    order = await take(queue)
    assert (order.index("first"), order.index("second")) == (9, 19)


async def test_a_key_has_one_timer_and_the_earliest_wins(queue, clock):
    for delay in 5, 2, 9:
        queue.add_after("a", delay)
    clock.advance(1.999)
    assert not len(queue)
    clock.advance(0.002)
    assert await take(queue) == ["a"]
    clock.advance(60)
    assert not len(queue)


@pytest.mark.parametrize("delay", [None, 0, -1, math.nan])
async def test_an_add_without_a_delay_drops_the_timer(queue, clock, delay):
    queue.add_after("a", 5)
    queue.add("a") if delay is None else queue.add_after("a", delay)
    assert await take(queue) == ["a"]
    clock.advance(60)
    assert not len(queue)


async def test_many_timers_need_one_alarm_and_share_the_loop():
    clock, count = FakeClock(), 100_000
    queue, sizes, alarm = WorkQueue(clock=clock), [0], clock.call_later
    before = asyncio.all_tasks(), threading.active_count()
    clock.call_later = lambda delay, ring: alarm(delay, lambda: (ring(), sizes.append(len(queue))))
    for key in range(count):
        queue.add_after(key, 1)
    assert clock.waits == [1]
    assert (asyncio.all_tasks(), threading.active_count()) == before
    clock.advance(1)
    assert sizes[-1] == count
    assert max(map(int.__sub__, sizes[1:], sizes)) <= 2000


@pytest.mark.parametrize(
    ("limiter", "failures", "expected"),
    [
        pytest.param(Exponential(), 0, 0.005, id="first"),
        pytest.param(Exponential(), 17, 655.36, id="last-below-the-cap"),
        pytest.param(Exponential(), 18, 1000, id="capped"),
        pytest.param(Exponential(), 10**6, 1000, id="no-overflow"),
        pytest.param(FastThenSlow(1, 9, attempts=2), 1, 1, id="last-fast"),
        pytest.param(FastThenSlow(1, 9, attempts=2), 2, 9, id="first-slow"),
        pytest.param(MaxOf(Exponential(), FastThenSlow(1, 9, 2)), 0, 1, id="max-of"),
        pytest.param(Capped(Exponential(), 3), 50, 3, id="cap-of"),
    ],
)
def test_limiters(limiter, failures, expected):
    assert limiter.delay("a", failures) == expected


def test_the_overall_limit_is_ten_a_second_after_a_hundred(clock):
    bucket = Bucket(clock=clock)
    assert [bucket.delay(key, 0) for key in range(102)] == [0] * 100 + [0.1, 0.2]
    clock.advance(3600)
    assert [bucket.delay(key, 0) for key in range(101)][-2:] == [0, 0.1]


async def test_a_bare_queue_takes_the_longer_of_both_limits(queue):
    assert [queue.retry(key) for key in range(101)] == [0.005] * 100 + [0.1]


async def test_a_limiter_can_be_your_own(clock):
    class ByLength:
        def delay(self, key, failures):
            return len(key) + failures

    queue = WorkQueue(limiter=ByLength(), clock=clock)
    assert [queue.retry("abc"), queue.retry("abc"), clock.waits] == [3, 4, [3]]


async def test_forget_resets_failures_and_done_does_not(queue, clock):
    assert [queue.retry("a"), queue.retry("a")] == [0.005, 0.01]
    clock.advance(1)
    await take(queue)
    assert queue.failures("a") == 2
    queue.add("a")
    queue.forget("a")
    assert (queue.failures("a"), len(queue), queue._failures) == (0, 1, {})


async def test_shutdown_hands_out_only_what_was_ready(queue, clock):
    queue.add("ready")
    queue.add_after("timed", 1)
    queue.shut_down()
    queue.add("late")
    queue.add_after("later", 1)
    assert clock.waits == []
    assert [key async for key in queue] == ["ready"]


async def test_shutdown_wakes_idle_workers(queue):
    workers = [await start(queue.get()) for _ in range(3)]
    queue.shut_down()
    for worker in workers:
        with pytest.raises(ShutDown):
            await worker


async def test_a_drain_waits_for_held_keys_ready_keys_and_reruns(queue):
    queue.add("held")
    await queue.get()
    queue.add("held")
    queue.add("ready")
    assert await queue.drain(timeout=0) is False
    drain = await start(queue.drain())
    queue.done("held")
    for key in "ready", "held":
        await asyncio.sleep(0)
        assert not drain.done()
        assert await take(queue, 1) == [key]
    assert await drain is True


async def test_cancelling_a_consumer_that_was_just_woken_loses_no_key(queue):
    survivor, cancelled = await start(queue.get()), await start(queue.get())
    queue.add("a")
    cancelled.cancel()
    assert await asyncio.wait_for(survivor, 30) == "a"
    assert cancelled.cancelled()


async def test_done_needs_a_held_key(queue):
    queue.add("a")
    with pytest.raises(ValueError, match="without a get"):
        queue.done("a")
    assert await take(queue) == ["a"]


async def test_other_threads_can_add():
    queue = WorkQueue()

    def produce(thread):
        for n in range(100):
            queue.add((thread, n)) if n % 2 else queue.add_after((thread, n), 0.001)

    producing = asyncio.gather(*(asyncio.to_thread(produce, thread) for thread in range(4)))
    async with asyncio.timeout(60):
        assert len({await queue.get() for _ in range(400)}) == 400
    await producing


async def test_a_worker_that_never_waits_still_shares_the_loop(queue, clock):
    runs = 0

    async def work():
        nonlocal runs
        async for key in queue:
            runs += 1
            clock.advance(0.001)
            queue.done(key)

    for key in range(1000):
        queue.add(key)
    queue.shut_down()
    worker = await start(work())
    while not worker.done():
        before = runs
        await asyncio.sleep(0)
        assert runs - before <= 20
    assert runs == 1000


async def test_metrics(queue, clock, metrics):
    def read(name, **labels):
        return metrics.value(f"workqueue_{name}", name="q", controller="q", **labels)

    names = "adds_total retries_total unfinished_work_seconds work_duration_seconds_count"
    assert {read(name) for name in names.split()} == {read("depth", priority="0")} == {0}
    for key in "abab":
        queue.add(key)
    queue.add("low", LOW_PRIORITY)
    queue.add_after("timed", 100)
    queue.add_after("timed", 200)
    assert (read("depth", priority="0"), read("depth", priority="-100")) == (2, 1)
    assert (read("adds_total"), read("retries_total")) == (3, 2)
    for _ in "ab":
        clock.advance(1)
        await queue.get()
    queue.add("a")
    queue.add("a")
    clock.advance(4)
    assert (read("adds_total"), read("depth", priority="0")) == (4, 0)
    assert (read("unfinished_work_seconds"), read("longest_running_processor_seconds")) == (9, 5)
    queue.done("a")
    assert (read("queue_duration_seconds_sum"), read("work_duration_seconds_sum")) == (3, 5)
    assert [read("work_duration_seconds_bucket", le=le) for le in ("1", "10")] == [0, 1]
