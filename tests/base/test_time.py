import asyncio
import time

import pytest

from netctl.base.bucket import TokenBucket
from netctl.base.clock import Moments
from netctl.base.deadline import JobTimeout
from netctl.base.waiting import Signal
from netctl.testing import FakeClock


def test_a_bucket_refills_up_to_its_burst():
    clock = FakeClock()
    bucket = TokenBucket(rate=2, burst=2, clock=clock)
    clock.advance(100)
    assert [bucket.take() for _ in range(3)] == [True, True, False]
    assert [bucket.reserve(), bucket.reserve()] == [0.5, 1]
    clock.advance(1.5)
    assert [bucket.take(), bucket.take()] == [True, False]
    with pytest.raises(ValueError, match="rate > 0"):
        TokenBucket(0, 1)


def test_moments_are_in_order_even_if_the_clock_stands_still():
    clock = FakeClock()
    moments = Moments(clock)
    assert 0 == moments.next() < moments.next() < 1e-9
    clock.advance(5)
    assert moments.next() == 5


async def test_a_signal_releases_only_those_whose_condition_holds():
    signal, level = Signal(), 0
    low, high = (asyncio.create_task(signal.until(lambda n=n: level >= n)) for n in (1, 2))
    await asyncio.sleep(0)
    level = 1
    signal.notify()
    await low
    assert not high.done()
    high.cancel()
    level = 2
    signal.notify()
    await asyncio.wait([high])
    assert high.cancelled()


async def test_each_job_gets_its_whole_timeout():
    timeout = JobTimeout(0.05)
    with timeout:
        pass
    for pause in 0.03, 0.06:  # the first job's timer is still pending, and then none is
        await asyncio.sleep(pause)
        began = time.monotonic()
        with pytest.raises(asyncio.CancelledError), timeout:
            await asyncio.Future()
        assert time.monotonic() - began > 0.048
        assert (timeout.expired, asyncio.current_task().cancelling()) == (True, 0)
    with timeout:
        assert not timeout.expired
    await asyncio.sleep(0.06)  # with no job in hand, nothing is cancelled
