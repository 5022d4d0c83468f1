"""How an informer lists, watches and retries."""

from dataclasses import asdict, dataclass

from netctl.base.errors import ConfigError
from netctl.client.lists import PAGE_SIZE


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
    #: The longest that a busy watch waits between reads, to save CPU. 0 reads each as it comes.
    gather: float = 0.05
    backoff: float = 0.8
    backoff_cap: float = 30
    backoff_reset: float = 120
    discovery_retry: float = 10
    sync_timeout: float = 120
    #: Past this backlog, a handler's pending updates to one object merge.
    backlog_limit: int = 10_000

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if not (value > 0 or (value == 0 and name in ("resync", "gather"))):
                raise ConfigError(f"an informer's {name} must be more than 0, not {value}")
        if self.resync and self.resync < 1:
            raise ConfigError("resync must be 0, which turns it off, or at least 1 second")
        if self.watch_silence <= self.watch_timeout:
            raise ConfigError("watch_silence must be longer than watch_timeout")
