"""Cloud calls that callers share, and stop waiting for long before the calls give up."""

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
class Flight:
    """One call. It is `late` once a caller has been turned away while it ran."""

    began: Stamp
    task: asyncio.Task[None] = field(init=False)
    error: CloudError | None = None
    late: bool = False


Call = Callable[[Flight], Awaitable[None]]


class Flights:
    """Runs one call per key at a time, and sheds callers while the cloud is failing.

    A call stores its own result, so one that outlasts its callers still serves their retries.
    After `PATIENCE` it is no longer joined, so that a dead connection cannot hide a recovery.
    """

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._order = itertools.count()
        self._newest: dict[Hashable, Flight] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._refused: dict[Hashable, tuple[float, CloudError]] = {}
        self._outage: CloudError | None = None
        self._paused_until = -math.inf
        self._probe: Flight | None = None

    def stamp(self) -> Stamp:
        """Mark the present: later than every call begun so far."""
        return Stamp(next(self._order), self._clock.now())

    def start(self, key: Hashable, call: Call) -> Flight:
        """Begin `call`, or join the one under way for `key`."""
        flight = self._newest.get(key)
        if flight is None or not self._young(flight):
            flight = self._newest[key] = Flight(self.stamp())
            flight.task = asyncio.create_task(self._fly(key, flight, call))
            self._tasks.add(flight.task)
            flight.task.add_done_callback(self._tasks.discard)
        return flight

    async def wait(self, flights: Iterable[Flight], deadline: float) -> None:
        """Return when all of `flights` have ended, or at `deadline`."""
        expired: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        timer = self._clock.call_later(
            deadline - self._clock.now(), lambda: expired.set_result(None)
        )
        try:
            for flight in flights:
                if not flight.task.done():
                    either: list[asyncio.Future[Any]] = [flight.task, expired]
                    await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        finally:
            timer.cancel()

    async def admit(self, key: Hashable) -> None:
        """Raise the recent failure that a call for `key` would probably meet again.

        In an outage one call at a time is let through, and callers wait only a moment for its
        news, which keeps workers free to report the outage.
        """
        if self._outage and self._probe and self._young(self._probe):
            probe = self._probe
            if self._clock.now() < probe.began.time + _PROBE_PATIENCE:
                await self.wait([probe], probe.began.time + _PROBE_PATIENCE)
            if self._outage:
                raise _again(self._outage)
        if self._outage and self._clock.now() < self._paused_until:
            raise _again(self._outage)
        until, error = self._refused.get(key, (0.0, None))
        if error and self._clock.now() < until:
            raise _again(error)

    async def finish(self, flight: Flight, deadline: float) -> None:
        """Wait for `flight`; raise `CloudError` if it fails or is still running at `deadline`."""
        outage = self._outage
        if outage:
            self._probe = flight
        patience = _PROBE_PATIENCE if outage else PATIENCE
        await self.wait([flight], min(deadline, flight.began.time + patience))
        if not flight.task.done():
            flight.late = True
            error = outage or CloudError(f"Google Cloud did not answer within {PATIENCE:g} s")
            self._pause(error)
            raise _again(error)
        if flight.task.cancelled():
            raise CloudError("the cloud cache is closed")
        flight.task.result()
        if flight.error:
            raise _again(flight.error)

    async def close(self) -> None:
        """Cancel all calls."""
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def forget_refusals(self) -> None:
        """Drop what is remembered of single keys' failures."""
        self._refused.clear()

    async def _fly(self, key: Hashable, flight: Flight, call: Call) -> None:
        try:
            await call(flight)
        except CloudError as error:
            flight.error = error
            if error.kind not in _GENERAL:
                self._refused[key] = (self._clock.now() + PAUSE, error)
                self._outage = None
            elif self._clock.now() < flight.began.time + PATIENCE:
                # A call that was given up on long ago says nothing about the present.
                self._pause(error)
        else:
            self._outage = None
        finally:
            if self._newest.get(key) is flight:
                del self._newest[key]

    def _young(self, flight: Flight) -> bool:
        return not flight.task.done() and self._clock.now() < flight.began.time + PATIENCE

    def _pause(self, error: CloudError) -> None:
        self._outage, self._paused_until = error, self._clock.now() + PAUSE


def _again(error: CloudError) -> CloudError:
    """Copy an error, since raising one instance many times would grow its traceback for ever."""
    return CloudError(str(error), error.kind)
