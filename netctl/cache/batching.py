"""Reading a busy watch in batches, since waking up costs more CPU than an event does."""

import asyncio

from netctl.base.bucket import TokenBucket
from netctl.base.clock import REAL_CLOCK, Clock

_BURST = 50
# A batch this large may have filled a new socket's receive window, with more right behind it.
_FULL = 60 << 10


class ReadBatching:
    """Spaces out the reads of one watch, by at most `pause` seconds, and only while it is busy."""

    def __init__(self, pause: float, clock: Clock = REAL_CLOCK) -> None:
        self._pause, self._clock = pause, clock
        self._waiter: asyncio.Future[None] | None = None
        self.hurry()

    def hurry(self) -> None:
        """Read the next events as they come: this process has written, and may wait to see it."""
        self._reads = TokenBucket(1 / self._pause, _BURST, self._clock) if self._pause else None
        self._end_wait()

    def pause_after(self, batch: list[bytes]) -> float:
        """Return how long to wait, while events collect, before the next read."""
        if self._reads is None or sum(map(len, batch)) >= _FULL:
            return 0
        return min(self._reads.reserve(), self._pause)

    async def wait(self, seconds: float) -> None:
        """Sleep between two reads. `hurry` ends the sleep."""
        loop = asyncio.get_running_loop()
        self._waiter = loop.create_future()
        timer = loop.call_later(seconds, self._end_wait)
        try:
            await self._waiter
        finally:
            timer.cancel()

    def _end_wait(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)
