"""An informer's settings, back-off, logs and metrics: how it fails without going quiet."""

import random
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

from netctl.api.kinds import Kind
from netctl.api.model import Key
from netctl.base.clock import Clock
from netctl.base.errors import ConfigError, NetctlError
from netctl.base.logs import get_logger
from netctl.base.metrics import Registry, Value
from netctl.base.text import describe
from netctl.client.lists import PAGE_SIZE

log = get_logger(__name__)


@dataclass(frozen=True, kw_only=True)
class InformerSettings:
    """An informer's limits and durations, in seconds."""

    page_size: int = PAGE_SIZE
    #: How often the cache is replayed to handlers, give or take a tenth. 0 turns it off.
    resync: float = 10 * 3600
    #: The server ends each watch after about this long, so a quiet one is known to be alive.
    watch_timeout: float = 30
    #: A watch is replaced after this long without a byte.
    watch_silence: float = 40
    #: A watch that ends sooner than this, with no event, has failed.
    shortest_watch: float = 1
    #: The longest that a busy watch lets events gather, to save CPU. 0 reads each as it comes.
    gather: float = 0.02
    backoff: float = 0.8
    backoff_cap: float = 30
    backoff_reset: float = 120
    discovery_retry: float = 10
    sync_timeout: float = 120
    #: Past this backlog, a handler's pending updates to one object merge.
    backlog_limit: int = 10_000

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if name != "resync" and not value > 0:
                raise ConfigError(f"an informer's {name} must be more than 0, not {value}")
        if self.resync and self.resync < 1:
            raise ConfigError("resync must be 0, which turns it off, or at least 1 second")
        if self.watch_silence <= self.watch_timeout:
            raise ConfigError("watch_silence must be longer than watch_timeout")


class Failures:
    """One run of failures: when it began, its last cause, and how long to wait before retrying."""

    def __init__(self, settings: InformerSettings, clock: Clock) -> None:
        self._settings, self._now = settings, clock.now
        self._delay, self._delayed_at = 0.0, 0.0
        self.since: float | None = None
        self.cause = ""

    def record(self, cause: str) -> float:
        """Note a failure, and return how long to back off."""
        now, settings = self._now(), self._settings
        self.since, self.cause = now if self.since is None else self.since, cause
        fresh = not self._delay or now - self._delayed_at > settings.backoff_reset
        self._delay = settings.backoff if fresh else min(2 * self._delay, settings.backoff_cap)
        self._delayed_at = now
        return self._delay * (1 + random.random())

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
        self.log = log.bind(kind=label)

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

    def failed(self, failures: Failures, action: str, error: Exception) -> float:
        """Report a failed request, and return how long to back off."""
        self._watch_errors.value += 1
        delay = failures.record(f"cannot {action}: {describe(error)}")
        trace = None if isinstance(error, NetctlError) else error
        self.log.warning(failures.cause, retry_in=round(delay, 1), exc_info=trace)
        return delay

    def undecodable(self, key: Key, cause: str) -> None:
        """Report an object that is set aside."""
        self._decode_errors.value += 1
        self.log.error("an object does not fit its model", object=str(key), error=cause)

    def index_failed(self, name: str, key: Key, error: Exception) -> None:
        """Report an exception in an index function."""
        self._index_errors.value += 1
        self.log.error("an index function failed", index=name, object=str(key), exc_info=error)

    def handler_failed(self, key: Key, error: BaseException) -> None:
        """Report an exception in a handler."""
        self._handler_errors.value += 1
        self.log.error("a handler failed", object=str(key), exc_info=error)
