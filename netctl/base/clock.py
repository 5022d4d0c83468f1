"""Monotonic time, passed in so that a test can move it."""

import asyncio
import math
import time
from collections.abc import Callable
from typing import Protocol


class Timer(Protocol):
    """A pending call."""

    def cancel(self) -> None: ...


class Clock:
    """The real clock. `netctl.testing.FakeClock` is the one that tests step."""

    # Not the loop's time: uvloop reads that once per pass, so it stands still while code blocks.
    now: Callable[[], float] = staticmethod(time.monotonic)

    def call_later(self, delay: float, callback: Callable[[], object]) -> Timer:
        """Call `callback` on the event loop after about `delay` seconds."""
        return asyncio.get_running_loop().call_later(delay, callback)

    async def sleep(self, delay: float) -> None:
        """Wait for `delay` seconds."""
        await asyncio.sleep(delay)


REAL_CLOCK = Clock()


class Moments:
    """Readings of a clock, each later than the last even if the clock is coarse or stands still."""

    def __init__(self, clock: Clock) -> None:
        self._now, self._last = clock.now, -math.inf

    def next(self) -> float:
        """Return the present moment."""
        self._last = max(self._now(), math.nextafter(self._last, math.inf))
        return self._last
