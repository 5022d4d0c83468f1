"""A clock that moves only when a test says so."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from netctl.base.clock import Clock, Timer

_PASSES = 20


@dataclass(eq=False)
class _Alarm:
    due: float
    callback: Callable[[], object]
    pending: list["_Alarm"]

    def cancel(self) -> None:
        if self in self.pending:
            self.pending.remove(self)


class FakeClock(Clock):
    """Pass it wherever a `clock` is taken, then `advance` it."""

    def __init__(self) -> None:
        self._time = 0.0
        self._alarms: list[_Alarm] = []
        self.now = lambda: self._time

    @property
    def waits(self) -> list[float]:
        """The time left on each pending timer and sleep, shortest first."""
        return sorted(alarm.due - self._time for alarm in self._alarms)

    def call_later(self, delay: float, callback: Callable[[], object]) -> Timer:
        alarm = _Alarm(self._time + max(delay, 0), callback, self._alarms)
        self._alarms.append(alarm)
        return alarm

    async def sleep(self, delay: float) -> None:
        woken = asyncio.Event()
        alarm = self.call_later(delay, woken.set)
        try:
            await woken.wait()
        finally:
            alarm.cancel()

    def advance(self, seconds: float) -> None:
        """Move time on and fire the timers that fall due. Tasks run at the next `await`."""
        end = self._time + seconds
        while self._fire_next(end):
            pass
        self._time = end

    async def elapse(self, seconds: float) -> None:
        """Like `advance`, but let woken tasks run after each timer. It does not wait for I/O."""
        end = self._time + seconds
        while True:
            for _ in range(_PASSES):
                await asyncio.sleep(0)
            if not self._fire_next(end):
                break
        self._time = end

    def _fire_next(self, end: float) -> bool:
        alarm = min(self._alarms, key=lambda alarm: alarm.due, default=None)
        if alarm is None or alarm.due > end:
            return False
        alarm.cancel()
        self._time = alarm.due
        alarm.callback()
        return True
