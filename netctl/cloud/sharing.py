"""Cloud calls that concurrent callers share. A caller gives up long before its call times out."""

import asyncio
import itertools
import math
from collections.abc import Awaitable, Callable, Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from netctl.base.clock import Clock
from netctl.cloud.errors import CloudError, Failure

PATIENCE = 4.0
PAUSE = 2.0
_PROBE_PATIENCE = 0.5
_GENERAL = (Failure.UNAVAILABLE, Failure.UNAUTHENTICATED, Failure.DISABLED)


class Stamp(NamedTuple):
    """When a call began. `order` tells apart calls that began at the same time."""

    order: int
    time: float


@dataclass(eq=False)
class SharedCall:
    """One call. It is `late` once a caller has been turned away while it ran."""

    began: Stamp
    task: asyncio.Task[None] = field(init=False)
    error: CloudError | None = None
    late: bool = False


Work = Callable[[SharedCall], Awaitable[None]]


class SharedCalls:
    """Runs one call per key at a time, and fails callers at once while the cloud is failing.

    A call stores its own result, so one that outlasts its callers still serves their retries.
    After `PATIENCE` it is no longer joined, so that a dead connection cannot hide a recovery.
    """

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._order = itertools.count()
        self._newest: dict[Hashable, SharedCall] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._refused: dict[Hashable, tuple[float, CloudError]] = {}
        self._outage: CloudError | None = None
        self._paused_until = -math.inf
        self._probe: SharedCall | None = None

    def stamp(self) -> Stamp:
        """Mark the present: later than every call begun so far."""
        return Stamp(next(self._order), self._clock.now())

    def start(self, key: Hashable, work: Work) -> SharedCall:
        """Begin `work`, or join the one under way for `key`."""
        call = self._newest.get(key)
        if call is None or not self._joinable(call):
            call = self._newest[key] = SharedCall(self.stamp())
            call.task = asyncio.create_task(self._run(key, call, work))
            self._tasks.add(call.task)
            call.task.add_done_callback(self._tasks.discard)
        return call

    async def wait(self, started: Iterable[SharedCall], deadline: float) -> None:
        """Return when all of `started` have ended, or at `deadline`."""
        expired: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        timer = self._clock.call_later(
            deadline - self._clock.now(), lambda: expired.set_result(None)
        )
        try:
            for call in started:
                if not call.task.done():
                    either: list[asyncio.Future[Any]] = [call.task, expired]
                    await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        finally:
            timer.cancel()

    async def admit(self, key: Hashable) -> None:
        """Raise the recent failure that a call for `key` would probably meet again.

        In an outage one call at a time is let through, and callers wait only a moment for its
        result, which keeps workers free to report the outage.
        """
        if self._outage and self._probe and self._joinable(self._probe):
            probe = self._probe
            if self._clock.now() < probe.began.time + _PROBE_PATIENCE:
                await self.wait([probe], probe.began.time + _PROBE_PATIENCE)
            if self._outage:
                raise _copy(self._outage)
        if self._outage and self._clock.now() < self._paused_until:
            raise _copy(self._outage)
        until, error = self._refused.get(key, (0.0, None))
        if error and self._clock.now() < until:
            raise _copy(error)

    async def finish(self, call: SharedCall, deadline: float) -> None:
        """Wait for `call`; raise `CloudError` if it fails or is still running at `deadline`."""
        outage = self._outage
        if outage:
            self._probe = call
        patience = _PROBE_PATIENCE if outage else PATIENCE
        await self.wait([call], min(deadline, call.began.time + patience))
        if not call.task.done():
            call.late = True
            error = outage or CloudError(f"Google Cloud did not answer within {PATIENCE:g} s")
            self._pause(error)
            raise _copy(error)
        if call.task.cancelled():
            raise CloudError("the cloud cache is closed")
        call.task.result()
        if call.error:
            raise _copy(call.error)

    async def close(self) -> None:
        """Cancel all calls."""
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def forget_refusals(self) -> None:
        """Drop what is remembered of single keys' failures."""
        self._refused.clear()

    async def _run(self, key: Hashable, call: SharedCall, work: Work) -> None:
        try:
            await work(call)
        except CloudError as error:
            call.error = error
            if error.kind not in _GENERAL:
                self._refused[key] = (self._clock.now() + PAUSE, error)
                self._outage = None
            elif self._clock.now() < call.began.time + PATIENCE:
                # The failure of an older call is ignored: the cloud may have recovered since.
                self._pause(error)
        else:
            self._outage = None
        finally:
            if self._newest.get(key) is call:
                del self._newest[key]

    def _joinable(self, call: SharedCall) -> bool:
        return not call.task.done() and self._clock.now() < call.began.time + PATIENCE

    def _pause(self, error: CloudError) -> None:
        self._outage, self._paused_until = error, self._clock.now() + PAUSE


def _copy(error: CloudError) -> CloudError:
    """Copy an error, since raising one instance many times would grow its traceback for ever."""
    return CloudError(str(error), error.kind)
