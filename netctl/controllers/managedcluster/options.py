"""What an operator, or a test, can set."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True)
class Timing:
    """In seconds. Polls and retries start at the first figure and slow down to the second."""

    #: How long a new cluster waits for more objects, so that one `kubectl apply` is seen whole.
    steady: float = 5
    #: How long an edit waits for more, for the same reason.
    steady_edit: float = 2
    poll: float = 0.5
    slow_poll: float = 15
    retry: float = 2
    slow_retry: float = 300
    resync: float = 180
    #: How long a creation that got no answer may still take effect.
    doubt: float = 120


@dataclass(frozen=True, kw_only=True)
class Options:
    """`token_kubeconfig` gives the controller's cloud rights to whoever can read that Secret."""

    watch_filter: str = ""
    token_kubeconfig: bool = False
    timing: Timing = field(default_factory=Timing)
    #: Seconds since the epoch. The record holds such times, so they must compare across processes.
    clock: Callable[[], float] = time.time
