"""Kubernetes Events, written in the background. They are best effort: losses are counted."""

import asyncio
import functools
import os
import re
import socket
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Literal
from urllib.parse import quote

import msgspec

from netctl.api.names import is_label_key
from netctl.base.clock import REAL_CLOCK, Clock
from netctl.base.deadline import Deadline
from netctl.base.errors import NetctlError
from netctl.base.logs import get_logger
from netctl.base.metrics import Registry
from netctl.base.text import quoted
from netctl.base.waiting import Signal
from netctl.client.errors import AlreadyExists, ApiError, NotFound
from netctl.client.http.transport import Transport
from netctl.runtime.election.lease import micro_time
from netctl.runtime.events.series import EventSettings, ObjectReference, Series, SeriesTable, Topic

__all__ = ["EventRecorder", "EventSettings", "ObjectReference"]

log = get_logger(__name__)

_DEFAULTS = EventSettings()
_FIELD_BYTES = 128
_BUSY_POLL = 0.05
_WARNING_PERIOD = 60
_DROP_CAUSES = ("overflow", "rate_limited", "rejected", "unreachable", "shutdown")
# These say that the server could not be asked, not that it refused the Event.
_TRANSIENT_CODES = (429, 502, 503, 504)


def _slug(text: str, limit: int) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower())[:limit].strip("-") or "unnamed"


def event_name(object_name: str, when: float) -> str:
    """Make a unique name that is valid whatever the object is called, as `system:node` or `::1`."""
    return f"{_slug(object_name, 200)}.{int(when * 1e6):x}{os.urandom(4).hex()}"


class EventRecorder:
    """Folds repeats and similar notes together, and writes them one at a time while `run` runs.

    While `busy()` is true, each write is held back for up to `max_hold` seconds, unless the buffer
    is half full. `guard` is called before each write, and raises a `NetctlError` to stop it. Use a
    recorder from its event loop only.
    """

    def __init__(
        self,
        transport: Transport,
        controller: str,
        *,
        instance: str | None = None,
        metrics: Registry | None = None,
        clock: Clock = REAL_CLOCK,
        settings: EventSettings = _DEFAULTS,
        busy: Callable[[], bool] | None = None,
        guard: Callable[[], None] | None = None,
    ) -> None:
        self._clock, self._settings, self._busy = clock, settings, busy
        self._request = functools.partial(transport.request, retry=False, before_send=guard)
        # The server would reject every Event of a controller whose name is not a qualified name.
        self._controller = controller if is_label_key(controller) else _slug(controller, 63)
        instance = instance or f"{self._controller}-{socket.gethostname()}"
        self._instance = instance.encode()[:_FIELD_BYTES].decode(errors="ignore")
        self._table = SeriesTable(settings, clock, self._enqueue)
        self._queue: OrderedDict[Series, float] = OrderedDict()  # With the time each was added.
        self._queued = Signal()
        self._writing = asyncio.Lock()
        self._failures = 0
        self._quiet_until = clock.now()
        dropped = (metrics or Registry()).counter(
            "netctl_events_dropped_total", "Writes of Events that were given up.", ("cause",)
        )
        self._dropped = {cause: dropped.labels(cause) for cause in _DROP_CAUSES}

    @property
    def idle(self) -> bool:
        """Whether no write is waiting or under way. A series may still have a count to report."""
        return not self._queue

    def record(
        self,
        regarding: ObjectReference,
        type: Literal["Normal", "Warning"],  # noqa: A002
        reason: str,
        note: str,
        *,
        action: str = "Reconcile",
    ) -> None:
        """Note that something happened. It never waits, and raises only for a mistake in the call.

        `reason` and `action` are short words for programs. `note` is cut to 1,024 bytes.
        """
        if type not in ("Normal", "Warning"):
            raise ValueError(f'an Event\'s type is "Normal" or "Warning", not {quoted(type)}')
        for what, word in (("reason", reason), ("action", action)):
            if not 0 < len(word.encode()) <= _FIELD_BYTES:
                raise ValueError(f"an Event's {what} takes 1 to 128 bytes, unlike {quoted(word)}")
        self._table.add(Topic(regarding, type, reason), action, note)

    async def run(self) -> None:
        """Write Events until cancelled."""
        clock, settings = self._clock, self._settings
        sweep_at = clock.now() + settings.sweep_period
        while True:
            if clock.now() >= sweep_at:
                self._table.sweep()
                sweep_at = clock.now() + settings.sweep_period
            if not self._queue:
                await self._wait(lambda: self._queue, sweep_at - clock.now())
            elif hold := self._hold():
                await self._wait(self._half_full, min(hold, _BUSY_POLL))
            elif not await self._write_next():
                await clock.sleep(settings.retry_delay)

    async def flush(self, timeout: float = 2) -> None:
        """At shutdown, write what waits, with or without `run`. What is left then is dropped."""
        with suppress(TimeoutError):
            async with Deadline(self._clock, timeout):
                # New Events go first, and make room for the final counts of old ones.
                if await self._drain():
                    self._table.settle_all()
                    await self._drain()
        for series in list(self._queue):
            self._drop(series, "shutdown")

    async def _drain(self) -> bool:
        while self._queue:
            # One failure can be a stale connection. After two, waiting would only delay the exit.
            if not (await self._write_next() or await self._write_next()):
                return False
        return True

    async def _wait(self, condition: Callable[[], object], seconds: float) -> None:
        with suppress(TimeoutError):
            async with Deadline(self._clock, seconds):
                await self._queued.until(condition)

    def _half_full(self) -> bool:
        return 2 * len(self._queue) >= self._settings.buffer

    def _hold(self) -> float:
        if self._half_full() or not (self._busy and self._busy()):
            return 0
        oldest = next(iter(self._queue.values()))
        return max(0, oldest + self._settings.max_hold - self._clock.now())

    def _enqueue(self, series: Series) -> None:
        if series in self._queue:
            return
        if len(self._queue) >= self._settings.buffer:
            self._drop(series, "overflow")
        elif not series.bucket.take():
            self._drop(series, "rate_limited")
        else:
            self._queue[series] = self._clock.now()
            self._queued.notify()

    def _drop(self, series: Series, cause: str) -> None:
        self._queue.pop(series, None)
        self._dropped[cause].value += 1
        # An Event that was never made gets another chance with each repeat.
        if series.exists or series.count == 1:
            series.written = series.count

    async def _write_next(self) -> bool:
        """Make one attempt at the oldest write, and say whether the server was reached."""
        async with self._writing:
            if (series := next(iter(self._queue), None)) is None:
                return True
            count = series.count
            try:
                await self._write(series)
            except NetctlError as error:
                rejected = isinstance(error, ApiError) and error.code not in _TRANSIENT_CODES
                self._failures += 1
                if rejected or self._failures >= self._settings.attempts:
                    self._failures = 0
                    self._drop(series, "rejected" if rejected else "unreachable")
                    self._warn(series, error)
                return rejected
            self._failures, series.written = 0, count
            self._queue.pop(series, None)
            if count == 1 < series.count:
                self._enqueue(series)
            return True

    async def _write(self, series: Series) -> None:
        regarding = series.topic.regarding
        namespace = quote(regarding.namespace or "default", safe="")
        path = f"/apis/events.k8s.io/v1/namespaces/{namespace}/events"
        series.name = series.name or event_name(regarding.name, series.first_time)
        repeats = {}
        if series.count > 1:
            last = micro_time(series.last_time)
            repeats = {"series": {"count": series.count, "lastObservedTime": last}}
        if series.exists:
            with suppress(NotFound):  # It has expired.
                return await self._patch(f"{path}/{series.name}", repeats)
        body = msgspec.json.encode(self._event(series) | repeats)
        try:
            await self._request("POST", path, body=body)
        except AlreadyExists:  # An earlier attempt landed, and its reply was lost.
            if repeats:
                await self._patch(f"{path}/{series.name}", repeats)
        series.exists = True
        return None

    async def _patch(self, path: str, patch: dict[str, Any]) -> None:
        body, media = msgspec.json.encode(patch), "application/merge-patch+json"
        await self._request("PATCH", path, body=body, content_type=media)

    def _event(self, series: Series) -> dict[str, Any]:
        regarding = series.topic.regarding
        return {
            "apiVersion": "events.k8s.io/v1",
            "kind": "Event",
            "metadata": {"name": series.name},
            "eventTime": micro_time(series.first_time),
            "reportingController": self._controller,
            "reportingInstance": self._instance,
            "type": series.topic.type,
            "reason": series.topic.reason,
            "action": series.action,
            "note": series.note,
            "regarding": {
                "apiVersion": regarding.api_version,
                "kind": regarding.kind,
                "name": regarding.name,
                "namespace": regarding.namespace or "",
                "uid": regarding.uid,
            },
        }

    def _warn(self, series: Series, error: NetctlError) -> None:
        # A missing permission fails every Event alike, and would flood the log.
        if self._clock.now() >= self._quiet_until:
            self._quiet_until = self._clock.now() + _WARNING_PERIOD
            name, reason = series.topic.regarding.name, series.topic.reason
            log.warning("dropped an Event", regarding=name, reason=reason, error=str(error))
