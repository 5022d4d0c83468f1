"""Two forms of `asyncio.timeout`: on a clock that tests can replace, and for many short jobs."""

import asyncio
import time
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


class JobTimeout:
    """Cancels the body of each `with` that outlasts `seconds`, in the task that made it.

    One timer serves all the task's jobs, as a timer each would cost as much as a short job does.
    The `CancelledError` is let out: `expired` says that this caused it. `close` it at the end.
    """

    def __init__(self, seconds: float) -> None:
        task = asyncio.current_task()
        assert task
        self._seconds, self._task = seconds, task
        self._began: float | None = None
        self._timer: asyncio.TimerHandle | None = None
        self.expired = False

    def __enter__(self) -> None:
        self._began, self.expired = time.monotonic(), False
        if self._timer is None:
            self._timer = self._task.get_loop().call_later(self._seconds, self._check)

    def __exit__(self, *_: object) -> None:
        self._began = None
        if self.expired:
            self._task.uncancel()

    def close(self) -> None:
        """Drop the timer."""
        if self._timer:
            self._timer.cancel()

    def _check(self) -> None:
        self._timer = None
        if self._began is None:
            return
        if (left := self._began + self._seconds - time.monotonic()) > 0.001:
            self._timer = self._task.get_loop().call_later(left, self._check)
        else:
            self.expired = True
            self._task.cancel()
