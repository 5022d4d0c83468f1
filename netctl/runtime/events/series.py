"""Which occurrences become which Events, and when each is worth a write. No I/O."""

import time
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from netctl.base.bucket import TokenBucket
from netctl.base.clock import Clock

COMBINED = "(combined from similar events): "
_NOTE_BYTES = 1024


class ObjectReference(NamedTuple):
    """The object that an Event is about. A cluster-scoped one has no `namespace`."""

    api_version: str
    kind: str
    name: str
    namespace: str | None
    uid: str


@dataclass(frozen=True)
class EventSettings:
    """Durations are in seconds."""

    buffer: int = 1000
    attempts: int = 12
    retry_delay: float = 10
    max_hold: float = 2
    """The longest that a write waits for the program to be less busy."""
    series_refresh: float = 1800
    series_quiet: float = 360
    sweep_period: float = 10
    """How often series are checked for the two times above."""
    fold_from: int = 10
    fold_gap: float = 600
    burst: int = 25
    refill_period: float = 300
    table_size: int = 4096


class Topic(NamedTuple):
    """What notes are folded by, and writes limited by."""

    regarding: ObjectReference
    type: str
    reason: str


@dataclass(eq=False, slots=True)
class Series:
    """One Event and its repeats. A `_time` is a Unix time, and an `_at` is monotonic."""

    topic: Topic
    action: str
    note: str
    bucket: TokenBucket
    first_time: float
    last_time: float = 0
    seen_at: float = 0
    offered_at: float = 0
    count: int = 0
    written: int = 0
    """The count that the server has, or that the writer has given up on."""
    name: str = ""
    exists: bool = False


@dataclass(slots=True)
class _History:
    bucket: TokenBucket
    seen_at: float
    notes: set[int] = field(default_factory=set)


def cut_note(note: str) -> str:
    """Cut a note to what the server accepts, at a character boundary."""
    return note[:_NOTE_BYTES].encode(errors="replace")[:_NOTE_BYTES].decode(errors="ignore")


class SeriesTable:
    """Counts occurrences, and calls `write` with each series that should be sent. It is bounded."""

    def __init__(
        self, settings: EventSettings, clock: Clock, write: Callable[[Series], None]
    ) -> None:
        self._settings, self._clock, self._write = settings, clock, write
        self._series: OrderedDict[tuple[Topic, str, str | None], Series] = OrderedDict()
        self._histories: OrderedDict[Topic, _History] = OrderedDict()

    def add(self, topic: Topic, action: str, note: str) -> None:
        """Count one occurrence."""
        now, settings = self._clock.now(), self._settings
        note = cut_note(note)
        history = self._history(topic, now)
        if len(history.notes) < settings.fold_from - 1:
            history.notes.add(hash(note))
        key: tuple[Topic, str, str | None] = (topic, action, note)
        if hash(note) not in history.notes:
            key, note = (topic, "", None), cut_note(COMBINED + note)

        series = self._series.pop(key, None)
        if series and now - series.seen_at >= settings.series_quiet:
            self._settle(series)
            series = None
        wall = time.time()
        series = self._series[key] = series or Series(topic, action, note, history.bucket, wall)
        series.count += 1
        series.seen_at, series.last_time = now, wall
        if series.written < 2:
            self._offer(series)
        if len(self._series) > settings.table_size:
            self._settle(self._series.popitem(last=False)[1])

    def sweep(self) -> None:
        """End the series that have gone quiet, and refresh those that have lasted long."""
        now = self._clock.now()
        for key, series in list(self._series.items()):
            if now - series.seen_at >= self._settings.series_quiet:
                self._settle(self._series.pop(key))
            elif now - series.offered_at >= self._settings.series_refresh:
                self._settle(series)

    def settle_all(self) -> None:
        """Offer every count that has not been written."""
        for series in self._series.values():
            self._settle(series)

    def _settle(self, series: Series) -> None:
        if series.count > series.written:
            self._offer(series)

    def _offer(self, series: Series) -> None:
        series.offered_at = self._clock.now()
        self._write(series)

    def _history(self, topic: Topic, now: float) -> _History:
        settings = self._settings
        if (history := self._histories.get(topic)) is None:
            bucket = TokenBucket(1 / settings.refill_period, settings.burst, self._clock)
            history = self._histories[topic] = _History(bucket, now)
        self._histories.move_to_end(topic)
        if now - history.seen_at >= settings.fold_gap:
            history.notes.clear()
        history.seen_at = now
        if len(self._histories) > settings.table_size:
            self._histories.popitem(last=False)
        return history
