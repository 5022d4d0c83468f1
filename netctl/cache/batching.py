"""Reading a busy watch in batches, since waking up costs more CPU than an event does."""

from netctl.base.bucket import TokenBucket
from netctl.base.clock import REAL_CLOCK, Clock

_BURST = 50
# A batch this large may have more right behind it, held back by flow control.
_FULL = 32 << 10


class ReadBatching:
    """Spaces out the reads of one watch, by at most `pause` seconds, and only while it is busy."""

    def __init__(self, pause: float, clock: Clock = REAL_CLOCK) -> None:
        self._pause, self._clock = pause, clock
        self.hurry()

    def hurry(self) -> None:
        """Read the next events as they come: this process has written, and may wait to see it."""
        self._reads = TokenBucket(1 / self._pause, _BURST, self._clock) if self._pause else None

    def pause_after(self, batch: list[bytes]) -> float:
        """Return how long to wait, while events collect, before the next read."""
        if self._reads is None or sum(map(len, batch)) >= _FULL:
            return 0
        return min(self._reads.reserve(), self._pause)
