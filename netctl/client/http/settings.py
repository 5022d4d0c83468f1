"""The transport's durations and limits."""

from dataclasses import asdict, dataclass

from netctl.base.errors import ConfigError


@dataclass(frozen=True)
class TransportSettings:
    """Durations are in seconds."""

    qps: float = 0
    """Requests a second, with 0 for no limit. Watches are never throttled."""
    burst: int = 10
    max_requests: int = 100
    """How many requests may be in flight. Watches do not count."""
    request_timeout: float = 65
    """For one attempt: a little over the 60 s after which the server gives up itself."""
    connect_timeout: float = 30
    handshake_timeout: float = 10
    tcp_keepalive: float = 30
    idle_connection_timeout: float = 15
    max_retries: int = 10
    retry_delay: float = 1
    """After a reset, and after a 429 that names no delay."""
    max_retry_after: float = 300
    """A reply that asks for a longer wait than this is raised instead."""
    max_event_bytes: int = 64 << 20
    token_file_period: float = 60
    certificate_period: float = 300
    exec_timeout: float = 60

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if name in ("qps", "max_retries", "retry_delay"):
                if not value >= 0:
                    raise ConfigError(f"the API client's {name} must be 0 or more, not {value}")
            elif not value > 0:
                raise ConfigError(f"the API client's {name} must be more than 0, not {value}")


DEFAULT_SETTINGS = TransportSettings()
