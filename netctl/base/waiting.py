"""Waiting for a condition, and sharing the event loop."""

import asyncio
import time
from collections.abc import Callable

_TIME_SLICE = 0.01


class Signal:
    """Wakes those who wait for a condition to check it again. It belongs to no one event loop."""

    def __init__(self) -> None:
        self._waiters: dict[asyncio.Future[None], Callable[[], object]] = {}

    def notify(self) -> None:
        """Call this after changing anything that a waiter's condition reads."""
        for waiter, condition in self._waiters.items():
            if not waiter.done() and condition():
                waiter.set_result(None)

    async def until(self, condition: Callable[[], object]) -> None:
        """Return once `condition()` is true."""
        while not condition():
            waiter = asyncio.get_running_loop().create_future()
            self._waiters[waiter] = condition
            try:
                await waiter
            finally:
                del self._waiters[waiter]


class Pacer:
    """Breaks up a long computation: `if pacer.due(): await pacer.pause()`."""

    def __init__(self) -> None:
        self._until = time.monotonic() + _TIME_SLICE

    def due(self) -> bool:
        """Say whether the computation has used up its turn."""
        return time.monotonic() > self._until

    async def pause(self) -> None:
        """Let other tasks run."""
        await asyncio.sleep(0)
        self._until = time.monotonic() + _TIME_SLICE
