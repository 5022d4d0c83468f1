"""Exponential back-off, for everything that waits longer after each failure."""

import random
from dataclasses import dataclass

_MAX_DOUBLINGS = 100  # more would overflow a float long before it mattered


@dataclass(frozen=True)
class Backoff:
    """Waits `base` seconds, and twice as long after each further failure, up to `cap`.

    `jitter` lengthens each wait by a random share of itself, up to that fraction, so that clients
    which failed together do not retry together. The caller counts the failures.
    """

    base: float
    cap: float
    jitter: float = 0

    def delay(self, failures: int) -> float:
        """Return the seconds to wait, given how many failures came before the present one."""
        delay = min(self.base * 2.0 ** min(failures, _MAX_DOUBLINGS), self.cap)
        return delay * (1 + self.jitter * random.random())
