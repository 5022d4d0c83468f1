"""`asyncio.timeout`, on a clock that tests can replace."""

import asyncio
from types import TracebackType

from netctl.base.clock import Clock


class Deadline:
    """Cancels the body of its `async with` after `seconds`, and then raises TimeoutError."""

    __slots__ = ("_clock", "_seconds", "_timeout", "_timer")

    def __init__(self, clock: Clock, seconds: float) -> None:
        self._clock, self._seconds = clock, seconds
        self._timeout = asyncio.timeout(None)

    async def __aenter__(self) -> None:
        await self._timeout.__aenter__()
        self._timer = self._clock.call_later(self._seconds, self._expire)

    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        self._timer.cancel()
        await self._timeout.__aexit__(kind, error, trace)

    def expired(self) -> bool:
        """Say whether the time ran out, as against the body raising a TimeoutError of its own."""
        return self._timeout.expired()

    def _expire(self) -> None:
        self._timeout.reschedule(0)
