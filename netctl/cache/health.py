"""An informer's failures: how long it backs off, and what it logs and counts."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from netctl.api.kinds import Kind
from netctl.api.model import Key
from netctl.base.backoff import Backoff
from netctl.base.clock import Clock
from netctl.base.errors import NetctlError
from netctl.base.logs import get_logger
from netctl.base.metrics import Registry, Value
from netctl.base.text import describe
from netctl.cache.settings import InformerSettings

if TYPE_CHECKING:
    from structlog.stdlib import BoundLogger

log = get_logger(__name__)


class Failures:
    """One run of failures: when it began, its last cause, and how long to wait before retrying."""

    def __init__(self, settings: InformerSettings, clock: Clock) -> None:
        self._backoff = Backoff(settings.backoff, settings.backoff_cap, jitter=1)
        self._reset_after, self._now = settings.backoff_reset, clock.now
        self._delays, self._delayed_at = 0, 0.0
        self.since: float | None = None
        self.cause = ""

    def record(self, cause: str) -> float:
        """Note a failure, and return how long to back off."""
        self.since, self.cause = self._now() if self.since is None else self.since, cause
        return self.next_delay()

    def next_delay(self) -> float:
        """Return how long to wait now. Each call makes the next wait longer."""
        now = self._now()
        earlier = 0 if now - self._delayed_at > self._reset_after else self._delays
        self._delays, self._delayed_at = earlier + 1, now
        return self._backoff.delay(earlier)

    def clear(self) -> None:
        """Note a success. The back-off resets only with time, so flapping cannot defeat it."""
        self.since, self.cause = None, ""


class Readings(NamedTuple):
    """The present values of an informer's gauges."""

    cached: int
    undecodable: int
    backlog: int
    silence: float


_GAUGES = {
    "cached": ("cached_objects", "Objects in the cache."),
    "undecodable": ("undecodable_objects", "Objects set aside, as they do not fit their model."),
    "backlog": ("handler_backlog", "Changes that handlers have yet to finish with."),
    "silence": ("seconds_since_contact", "Time since the API server last answered."),
}


class Reporter:
    """Logs and counts what goes wrong in one informer."""

    def __init__(self, kind: Kind[Any], registry: Registry, read: Callable[[], Readings]) -> None:
        label = f"{kind.name}.{kind.group}".removesuffix(".")
        self._label = label

        def gauge(field: str, name: str, summary: str) -> None:
            family = registry.gauge(f"netctl_informer_{name}", summary, ["kind", "informer"])
            # Several informers of one kind, with other selectors or models, are numbered.
            number = str(sum(owner.startswith(f"{label}/") for owner in family.readers))
            series = (label, number)
            family.read_with("/".join(series), lambda: {series: getattr(read(), field)})

        for field, (name, summary) in _GAUGES.items():
            gauge(field, name, summary)

        def counter(name: str, summary: str) -> Value:
            return registry.counter(f"netctl_{name}_total", summary, ["kind"]).labels(label)

        self.relists = counter("informer_relists", "Lists after the first.")
        self._watch_errors = counter("informer_watch_errors", "Failed lists and watches.")
        self._decode_errors = counter("informer_decode_errors", "Versions that did not decode.")
        self._index_errors = counter("informer_index_errors", "Exceptions in index functions.")
        self._handler_errors = counter("informer_handler_errors", "Exceptions in handlers.")

    @functools.cached_property
    def log(self) -> "BoundLogger":
        """Made on first use, so that declaring a cache does not import structlog."""
        return log.bind(kind=self._label)

    def failed(self, failures: Failures, action: str, error: Exception) -> float:
        """Report a failed request, and return how long to back off."""
        self._watch_errors.inc()
        delay = failures.record(f"cannot {action}: {describe(error)}")
        trace = None if isinstance(error, NetctlError) else error
        self.log.warning(failures.cause, retry_in=round(delay, 1), exc_info=trace)
        return delay

    def undecodable(self, key: Key, cause: str) -> None:
        """Report an object that is set aside."""
        self._decode_errors.inc()
        self.log.error("an object does not fit its model", object=str(key), error=cause)

    def index_failed(self, name: str, key: Key, error: Exception) -> None:
        """Report an exception in an index function."""
        self._index_errors.inc()
        self.log.error("an index function failed", index=name, object=str(key), exc_info=error)

    def handler_failed(self, key: Key, error: BaseException) -> None:
        """Report an exception in a handler."""
        self._handler_errors.inc()
        self.log.error("a handler failed", object=str(key), exc_info=error)
