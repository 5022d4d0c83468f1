"""Rate limiters: how long a key waits before it is tried again."""

from dataclasses import dataclass
from typing import Protocol

from netctl.base.backoff import Backoff
from netctl.base.bucket import TokenBucket
from netctl.base.clock import REAL_CLOCK, Clock


class RateLimiter(Protocol):
    """Supply your own by writing this one method. The queue counts the failures."""

    def delay(self, key: object, failures: int) -> float:
        """Return the seconds to wait, given how often the key had failed before this time."""


@dataclass(frozen=True)
class Exponential:
    """Waits `base` seconds, and twice as long after each further failure, up to `cap`."""

    base: float = 0.005
    cap: float = 1000.0

    def delay(self, key: object, failures: int) -> float:
        return Backoff(self.base, self.cap).delay(failures)


@dataclass(frozen=True)
class FastThenSlow:
    """Waits `fast` seconds for the first `attempts` retries, then `slow`."""

    fast: float
    slow: float
    attempts: int

    def delay(self, key: object, failures: int) -> float:
        return self.fast if failures < self.attempts else self.slow


class Bucket:
    """Limits the retries of all keys together to `rate` a second, after a `burst`."""

    def __init__(self, rate: float = 10, burst: int = 100, clock: Clock = REAL_CLOCK) -> None:
        self._bucket = TokenBucket(rate, burst, clock)

    def delay(self, key: object, failures: int) -> float:
        return self._bucket.reserve()


class MaxOf:
    """Waits as long as the slowest of its limiters."""

    def __init__(self, first: RateLimiter, *others: RateLimiter) -> None:
        self._limiters = (first, *others)

    def delay(self, key: object, failures: int) -> float:
        return max(limiter.delay(key, failures) for limiter in self._limiters)


@dataclass(frozen=True)
class Capped:
    """Waits as `limiter` does, but never more than `cap` seconds."""

    limiter: RateLimiter
    cap: float

    def delay(self, key: object, failures: int) -> float:
        return min(self.limiter.delay(key, failures), self.cap)
