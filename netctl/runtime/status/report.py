"""A running manager's report on itself. It names objects, and holds none of their contents."""

from typing import Literal, TypeAlias

from netctl.api.model import Model

State: TypeAlias = Literal[
    "running",
    "retrying",
    "failed",  # it waits for a change
    "unreadable",  # it does not fit the model
    "slowed",  # only its own writes wake it
    "parked",  # a cache cannot be read in its namespace
    "queued",
    "idle",
    "elsewhere",  # another replica holds it
]


class ObjectReport(Model):
    """One key of one controller, or one of its daemons. Durations are in seconds."""

    namespace: str
    name: str
    state: State
    daemon: str = ""
    #: The last error, as `Type: text`.
    error: str = ""
    hint: str = ""
    attempts: int = 0
    retry_in: float | None = None
    woken_by: str = ""
    running_for: float | None = None
    #: The author's calls that a running reconcile is in, outermost first.
    waiting_at: list[str] = []
    slowed_by: str = ""
    holder: str = ""


class ControllerReport(Model):
    """One controller. Durations are in seconds."""

    name: str
    group: str
    kind: str
    #: Other names by which a user may know the kind.
    aliases: list[str] = []
    started: bool = False
    queued: int = 0
    running: int = 0
    oldest_queued: float | None = None
    oldest_key: str = ""
    #: Until the soonest `requeue_after` timer.
    next_timer: float | None = None
    reconciles: int = 0
    daemons: int = 0
    #: The keys that are running or in trouble, and those that were asked about by name.
    objects: list[ObjectReport] = []


class Report(Model):
    """What one replica of a manager is doing."""

    name: str
    #: Why the controllers are not all at work; empty once they are.
    waiting: str = ""
    #: What is left to do, apart from timers and retries; empty if nothing is.
    busy: str = ""
    #: The line that is blocking the event loop. The rest of the report is then missing.
    blocked_at: str = ""
    #: What is wrong with the caches.
    problems: list[str] = []
    controllers: list[ControllerReport] = []
    #: With sharding: this replica, the leader, and each replica's fraction of the keys.
    identity: str = ""
    leader: str = ""
    shares: dict[str, float] = {}
