"""Watches an event loop from another thread, and names the code that blocks it."""

import asyncio
import inspect
import sys
import threading
import time
from types import FrameType

from netctl.base.logs import get_logger
from netctl.base.metrics import Registry

log = get_logger(__name__)

_TICKS_TO_BLOCKED = 2
_ADVICE = (
    "a call is blocking the event loop, and with it every controller: "
    "use an async library, or run it with `await asyncio.to_thread(...)`"
)


class Watchdog:
    """Make it on the loop to watch, and `run` it on another."""

    def __init__(self, blocking_after: float, metrics: Registry) -> None:
        self._loop, self._thread = asyncio.get_running_loop(), threading.get_ident()
        self._period = blocking_after / _TICKS_TO_BLOCKED
        # Ticks are counted, not timed, so a process that was suspended does not look blocked.
        self._missed = 0
        self._answered = threading.Event()
        self._lag = metrics.gauge(
            "netctl_event_loop_lag_seconds", "How long the event loop last took to answer."
        ).labels()

    @property
    def stalled_for(self) -> float:
        """For about how long the loop has not answered."""
        return 0 if self._answered.is_set() else max(self._missed - 1, 0) * self._period

    def blocked_at(self) -> str:
        """Name the line that the loop is running."""
        return _culprit(sys._current_frames().get(self._thread))

    async def run(self) -> None:
        """Watch until cancelled."""
        while True:
            self._missed = 1 if self._answered.is_set() else self._missed + 1
            if self._missed == 1:
                self._answered.clear()
                self._loop.call_soon_threadsafe(self._answer, time.monotonic())
            elif self._missed == 1 + _TICKS_TO_BLOCKED:
                # The blocked call may be a write to the log, which the probes must not wait for.
                fields = {"at": self.blocked_at()}
                threading.Thread(
                    target=log.warning, args=[_ADVICE], kwargs=fields, daemon=True
                ).start()
            await asyncio.sleep(self._period)

    def _answer(self, asked_at: float) -> None:
        self._lag.value = time.monotonic() - asked_at
        self._answered.set()


def _culprit(innermost: FrameType | None) -> str:
    """Name the line of the innermost coroutine, which is where an `await` is missing."""
    frame = innermost
    while frame and not frame.f_code.co_flags & inspect.CO_COROUTINE:
        frame = frame.f_back
    frame = frame or innermost
    if frame is None:
        return "unknown"
    return f"{frame.f_code.co_filename}:{frame.f_lineno} in {frame.f_code.co_name}"
