"""One timer per key, all on a single alarm of the clock."""

import heapq
import itertools
import math
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

from netctl.base.clock import Clock, Timer

K = TypeVar("K", bound=Hashable)

_BATCH = 2000  # timers fired before the event loop gets a turn


class Delays(Generic[K]):
    """Calls `fire(key, priority)` when a key is due. Its earliest time and top priority win."""

    def __init__(self, clock: Clock, fire: Callable[[K, int], None]) -> None:
        self._clock, self._fire = clock, fire
        #: Each waiting key's time and priority. Heap entries that disagree with it are stale.
        self.pending: dict[K, tuple[float, int]] = {}
        self._heap: list[tuple[float, int, K]] = []
        self._order = itertools.count()
        self._alarm: Timer | None = None
        self._alarm_at = math.inf

    def set(self, key: K, delay: float, priority: int) -> None:
        """Start the key's timer, or bring it forward."""
        due = self._clock.now() + delay
        earlier, higher = self.pending.get(key, (math.inf, priority))
        self.pending[key] = (min(due, earlier), max(priority, higher))
        if due < earlier:
            heapq.heappush(self._heap, (due, next(self._order), key))
            if len(self._heap) > 2 * len(self.pending) + 64:
                self._heap = [entry for entry in self._heap if self._live(entry)]
                heapq.heapify(self._heap)
            self._arm(due)

    def clear(self) -> None:
        """Drop every timer."""
        self.pending.clear()
        self._heap.clear()
        if self._alarm:
            self._alarm.cancel()
        self._alarm_at = math.inf

    def _live(self, entry: tuple[float, int, K]) -> bool:
        timer = self.pending.get(entry[2])
        return timer is not None and timer[0] == entry[0]

    def _arm(self, due: float) -> None:
        if due < self._alarm_at:
            if self._alarm:
                self._alarm.cancel()
            self._alarm_at = due
            self._alarm = self._clock.call_later(due - self._clock.now(), self._ring)

    def _ring(self) -> None:
        # Timers of the event loop can be a little early by this clock; they still count.
        now, self._alarm_at = max(self._clock.now(), self._alarm_at), math.inf
        for _ in range(_BATCH):
            if not self._heap or self._heap[0][0] > now:
                break
            entry = heapq.heappop(self._heap)
            if self._live(entry):
                self._fire(entry[2], self.pending.pop(entry[2])[1])
        if self._heap:
            self._arm(self._heap[0][0])
