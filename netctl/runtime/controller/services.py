"""What one run of a manager lends to each of its controllers."""

from collections.abc import Callable
from dataclasses import dataclass, field

from netctl.base.clock import Clock
from netctl.base.metrics import Registry
from netctl.runtime.controller.threads import Stragglers
from netctl.runtime.events.recorder import EventRecorder


@dataclass(frozen=True, kw_only=True)
class Services:
    """Shared by all controllers."""

    recorder: EventRecorder
    metrics: Registry
    clock: Clock
    cache_wait: float
    #: Told of each exception that the author's code raises. It stops the run if that is fatal.
    on_error: Callable[[BaseException], None]
    stragglers: Stragglers = field(default_factory=Stragglers)
