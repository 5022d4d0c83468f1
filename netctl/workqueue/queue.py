"""The workqueue.

A key is queued at most once and held by at most one worker. Adding it while it is held causes
exactly one more run. Higher priorities go first, in order of arrival, but every tenth hand-out
takes the key that has waited longest, so none starves.
"""

import asyncio
import contextlib
from collections import OrderedDict, deque
from collections.abc import Hashable
from threading import get_ident
from typing import Generic, Self, TypeVar

from netctl.base.clock import REAL_CLOCK, Clock
from netctl.base.metrics import Registry
from netctl.base.waiting import Signal
from netctl.workqueue.delays import Delays
from netctl.workqueue.limiters import Bucket, Exponential, MaxOf, RateLimiter
from netctl.workqueue.metrics import QueueMetrics

K = TypeVar("K", bound=Hashable)

#: For keys that come from a first list or a resync, so that real changes overtake them.
LOW_PRIORITY = -100

_FAIR_TURN = 10
_TIME_SLICE = 0.01


class ShutDown(Exception):
    """The queue has been shut down and has no key left to hand out."""


class WorkQueue(Generic[K]):
    """Make it inside the event loop. `add` and `add_after` may be called from any thread."""

    def __init__(
        self,
        name: str = "",
        *,
        limiter: RateLimiter | None = None,
        metrics: Registry | None = None,
        clock: Clock = REAL_CLOCK,
    ) -> None:
        self._loop, self._thread, self._now = asyncio.get_running_loop(), get_ident(), clock.now
        self._limiter = limiter or MaxOf(Exponential(), Bucket(clock=clock))
        # The priority of each ready and each held key, and since when; the longest wait is first.
        self._ready: OrderedDict[K, tuple[int, float]] = OrderedDict()
        self._held: dict[K, tuple[int, float]] = {}
        self._lanes: dict[int, OrderedDict[K, None]] = {0: OrderedDict()}  # highest first
        self._again: dict[K, int] = {}
        self._delays: Delays[K] = Delays(clock, self.add)
        self._failures: dict[K, int] = {}
        self._consumers: deque[asyncio.Future[None]] = deque()
        self._emptied = Signal()
        self._turn, self._yield_at, self._closed = 0, 0.0, False
        self._metrics = QueueMetrics(
            metrics or Registry(),
            name,
            lambda: {priority: len(lane) for priority, lane in self._lanes.items()},
            lambda: [self._now() - since for _, since in self._held.values()],
        )

    def __len__(self) -> int:
        """The number of keys that are ready."""
        return len(self._ready)

    @property
    def idle(self) -> bool:
        """Whether no key is ready or held. Timers may still be running."""
        return not self._ready and not self._held

    def oldest(self) -> tuple[K, float] | None:
        """Return the ready key that has waited longest, and for how many seconds."""
        first = next(iter(self._ready.items()), None)
        return first and (first[0], self._now() - first[1][1])

    def timers(self) -> list[tuple[K, float]]:
        """Return each delayed key, and the seconds until it is due."""
        now = self._now()
        return [(key, due - now) for key, (due, _) in self._delays.pending.items()]

    def add(self, key: K, priority: int = 0) -> None:
        """Make a key ready now, dropping its timer. A second add can only raise its priority."""
        if get_ident() != self._thread:
            self._loop.call_soon_threadsafe(self.add, key, priority)
            return
        if self._closed:
            return
        if self._delays.pending and key in self._delays.pending:
            priority = max(priority, self._delays.pending.pop(key)[1])
        if key in self._held:
            self._metrics.adds.value += key not in self._again
            self._again[key] = max(priority, self._again.get(key, priority))
        elif (queued := self._ready.get(key)) is None:
            self._metrics.adds.value += 1
            self._push(key, priority, self._now())
        elif priority > queued[0]:
            del self._lanes[queued[0]][key]
            self._push(key, priority, queued[1])

    def add_after(self, key: K, delay: float, priority: int | None = None) -> None:
        """Add a key after `delay` seconds, unless it is due sooner.

        The priority defaults to the one that the key is running with, or 0.
        """
        if get_ident() != self._thread:
            self._loop.call_soon_threadsafe(self.add_after, key, delay, priority)
            return
        if self._closed:
            return
        if priority is None:
            priority = self._held.get(key, (0,))[0]
        self._metrics.retries.value += 1
        if not delay > 0 or key in self._ready or key in self._again:
            self.add(key, priority)
        else:
            self._delays.set(key, delay, priority)

    def retry(self, key: K) -> float:
        """Count a failure and add the key after the limiter's delay, which is returned."""
        failures = self._failures.get(key, 0)
        self._failures[key] = failures + 1
        delay = self._limiter.delay(key, failures)
        self.add_after(key, delay)
        return delay

    def failures(self, key: K) -> int:
        """Return how often the key has been retried since it was last forgotten."""
        return self._failures.get(key, 0)

    def forget(self, key: K) -> None:
        """Reset the key's failures. It stays queued if it is."""
        self._failures.pop(key, None)

    async def get(self) -> K:
        """Wait for a key, which is yours until `done`. Cancelling the wait loses no key.

        After `shut_down`, it hands out the keys that were ready and then raises `ShutDown`.
        """
        now = self._now()
        if not self._ready or now > self._yield_at:
            await self._wait()
            now = self._now()
        self._turn += 1
        if self._turn % _FAIR_TURN:
            for lane in self._lanes.values():
                if lane:
                    break
            key = lane.popitem(False)[0]
            priority, since = self._ready.pop(key)
        else:
            key, (priority, since) = self._ready.popitem(False)
            del self._lanes[priority][key]
        self._held[key] = (priority, now)
        self._metrics.waited.observe(now - since)
        return key

    def done(self, key: K) -> None:
        """Give back a key from `get`. This does not reset its failures; `forget` does."""
        held = self._held.pop(key, None)
        if held is None:
            raise ValueError(f"done({key!r}) without a get that handed it out")
        now = self._now()
        self._metrics.worked.observe(now - held[1])
        if key in self._again:
            self._push(key, self._again.pop(key), now)
        elif self._closed:
            self._emptied.notify()

    def shut_down(self) -> None:
        """Ignore further adds, drop the timers and wake idle consumers."""
        self._closed = True
        self._delays.clear()
        while self._consumers:
            self._wake_one()

    async def drain(self, timeout: float | None = None) -> bool:
        """Shut down, then wait for the ready and held keys to be done; False on timeout."""
        self.shut_down()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await self._emptied.until(lambda: self.idle)
        return self.idle

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> K:
        try:
            return await self.get()
        except ShutDown:
            raise StopAsyncIteration from None

    def _push(self, key: K, priority: int, since: float) -> None:
        if priority not in self._lanes:
            self._open_lane(priority)
        self._ready[key] = (priority, since)
        self._lanes[priority][key] = None
        if self._consumers:
            self._wake_one()

    def _open_lane(self, priority: int) -> None:
        usual = (0, LOW_PRIORITY)
        lanes = {level: lane for level, lane in self._lanes.items() if lane or level in usual}
        lanes[priority] = OrderedDict()
        self._lanes = {level: lanes[level] for level in sorted(lanes, reverse=True)}

    def _wake_one(self) -> None:
        while self._consumers:
            consumer = self._consumers.pop()
            if not consumer.done():
                consumer.set_result(None)
                return

    async def _wait(self) -> None:
        if self._ready:
            # Consumers that never await anything else must not keep the event loop to themselves.
            await asyncio.sleep(0)
        while not self._ready:
            if self._closed:
                raise ShutDown
            consumer = self._loop.create_future()
            self._consumers.append(consumer)
            try:
                await consumer
            except asyncio.CancelledError:
                with contextlib.suppress(ValueError):
                    self._consumers.remove(consumer)
                if self._ready:
                    self._wake_one()
                raise
        if (now := self._now()) > self._yield_at:
            self._yield_at = now + _TIME_SLICE
