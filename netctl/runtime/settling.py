"""Knowing, without a sleep, that a manager has started, or has nothing left to do."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable

from netctl.api.model import Key
from netctl.runtime.lifecycle import Run
from netctl.runtime.program import Program

_POLL = 0.005
# With the default back-off, this many more failures take over half a second.
_HOPELESS = 7


class Progress:
    """One wait on a manager. A timeout says what was left."""

    def __init__(self, program: Program, current: Callable[[], Run | None]) -> None:
        self._program, self._current = program, current
        self._left = ""
        self._failures_at_first: dict[tuple[str, Key], int] = {}

    async def started(self, timeout: float) -> None:
        """Return once every controller is at work."""
        async with self._within(timeout, "started"):
            await self._until_none(self._unstarted)

    async def settled(self, timeout: float) -> None:
        """Return once a fresh list of every kind has given the controllers nothing to do."""
        async with self._within(timeout, "settled"):
            while True:
                await self._until_none(self._unfinished)
                before, self._left = (
                    self._reconciles(),
                    "objects keep changing, or cannot be listed",
                )
                await asyncio.gather(*(found.refresh() for found in self._program.informers))
                if not self._unfinished() and self._reconciles() == before:
                    return

    @contextlib.asynccontextmanager
    async def _within(self, timeout: float, goal: str) -> AsyncIterator[None]:
        await asyncio.sleep(0)  # so that a wait can follow `create_task(manager.run())` at once
        try:
            async with asyncio.timeout(timeout):
                yield
        except TimeoutError:
            raise TimeoutError(f"not {goal} after {timeout:g} s: {self._left}") from None

    async def _until_none(self, left: Callable[[], str]) -> None:
        while found := left():
            self._left = found
            await asyncio.sleep(_POLL)

    @property
    def _run(self) -> Run:
        if (run := self._current()) is None:
            raise RuntimeError("the manager is not running")
        return run

    def _reconciles(self) -> int:
        return sum(sum(workers.outcomes.duration.counts) for workers in self._run.workers)

    def _unstarted(self) -> str:
        if not self._run.started:
            return "the manager is starting"
        for informer in self._program.informers:
            if not informer.synced:
                return str(informer.not_synced())
        for workers in self._run.workers:
            if not workers.started:
                return f"the controller {workers.name} is waiting; is another replica leading?"
        return ""

    def _unfinished(self) -> str:
        if left := self._unstarted():
            return left
        for workers in self._run.workers:
            for key, cause in workers.outcomes.mistakes.items():
                count = workers.queue.failures(key)
                first = self._failures_at_first.setdefault((workers.name, key), count)
                if count - first >= _HOPELESS:
                    raise AssertionError(
                        f"the controller {workers.name} keeps failing on {key}: {cause}"
                    )
            for key, cause in workers.outcomes.failing.items():
                return f"the controller {workers.name} is retrying {key}: {cause}"
            if not workers.queue.idle:
                return f"the controller {workers.name} is still reconciling"
        if any(informer.backlog for informer in self._program.informers):
            return "a handler is still at work"
        return "" if self._run.recorder.idle else "Events are still being written"
