"""The token bucket behind every rate limit."""

from netctl.base.clock import REAL_CLOCK, Clock


class TokenBucket:
    """Gains `rate` tokens a second and holds at most `burst`. It starts full."""

    def __init__(self, rate: float, burst: int, clock: Clock = REAL_CLOCK) -> None:
        if rate <= 0 or burst < 1:
            raise ValueError(f"a token bucket needs rate > 0 and burst >= 1, not {rate}, {burst}")
        self._rate, self._burst, self._now = rate, burst, clock.now
        self._tokens, self._filled_at = float(burst), clock.now()

    def reserve(self) -> float:
        """Take a token, on credit if need be, and return the seconds until it may be used."""
        self._refill()
        self._tokens -= 1
        return max(0.0, -self._tokens / self._rate)

    def take(self) -> bool:
        """Take a token if there is one now."""
        self._refill()
        if self._tokens < 1:
            return False
        self._tokens -= 1
        return True

    def _refill(self) -> None:
        now = self._now()
        self._tokens = min(self._burst, self._tokens + (now - self._filled_at) * self._rate)
        self._filled_at = now
