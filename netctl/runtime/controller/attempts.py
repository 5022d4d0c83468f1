"""When a key that was woken runs: at once for someone else's change, with care for its own.

An echo can arrive before the reply to its write does, so the changes to a key that is being
reconciled are held until the reconcile has ended. Then:

- Someone else's change queues the key at once, whatever its back-off.
- After a failure, echoes are dropped: they would cut the back-off short.
- After a success, all echoes together queue the key once, so that a reconciler can step through
  its own status. A key that nothing else wakes is slowed down.
"""

import asyncio
from collections import OrderedDict
from typing import Any, NamedTuple

from netctl.api.model import Key
from netctl.base.clock import Clock
from netctl.base.logs import get_logger
from netctl.base.metrics import Registry
from netctl.cache.changes import Change
from netctl.runtime.controller import echoes, threads
from netctl.workqueue.queue import LOW_PRIORITY, WorkQueue

log = get_logger(__name__)

#: Asking to run again sooner than this counts as the key waking itself.
AT_ONCE = 0.01
# How long an attempt's writes are kept for late echoes. It must exceed the longest delay.
_MEMORY = 120
# Past this many held changes more than there were writes, some cannot be echoes.
_MAX_HELD = 1000
_MAX_LOGGED = 100


class Cause(NamedTuple):
    """What woke a key: an event, and the kind and key of the object that it happened to."""

    event: str
    kind: str = ""
    key: Key | None = None
    own_write: bool = False

    def __str__(self) -> str:
        what = f"{self.kind} {self.key} {self.event}" if self.kind else self.event
        return f"its own write ({what})" if self.own_write else what


_AGAIN = Cause("asking to run again at once")


class Attempt:
    """One reconcile of one key."""

    __slots__ = (
        "again", "began", "cause", "ended", "failed", "held", "key", "requeued", "streak", "task",
        "threads", "writes",
    )  # fmt: skip

    def __init__(self, key: Key, cause: Cause | None, streak: int, task: asyncio.Task[Any]) -> None:
        self.key, self.cause = key, cause
        #: The worker, or None once the attempt only waits for its threads.
        self.task: asyncio.Task[Any] | None = task
        #: How many times the key has woken itself since anything else did.
        self.streak = streak
        self.writes, self.threads = echoes.Writes(), threads.Threads()
        self.held: list[tuple[str, Change[Any]]] = []
        self.began = self.ended = 0.0
        #: True until the reconciler has returned.
        self.failed = True
        #: Whether the reconciler has asked to run again at once.
        self.again = False
        #: Whether the key has been woken since, so that further echoes add nothing.
        self.requeued = False


class Attempts:
    """The attempts of one controller that are running, or whose echoes may still come."""

    def __init__(self, name: str, queue: WorkQueue[Key], metrics: Registry, clock: Clock) -> None:
        self._name, self._queue, self._now = name, queue, clock.now
        self.running: dict[Key, Attempt] = {}
        #: Why each queued key was queued, unless by a timer.
        self.causes: dict[Key, Cause] = {}
        #: What keeps changing, for each key that is being slowed down.
        self.slowed: dict[Key, str] = {}
        self._ended: OrderedDict[Key, Attempt] = OrderedDict()
        self._logged: set[str] = set()
        self._slowed_total = metrics.counter(
            "netctl_reconciles_slowed_total",
            "Reconciles that were put off because their key keeps waking itself.",
            ["controller"],
        ).labels(name)

    def changed(self, key: Key, kind: str, change: Change[Any]) -> None:
        """Wake a key for a change to an object of this kind."""
        if attempt := self.running.get(key):
            if len(attempt.held) <= len(attempt.writes) + _MAX_HELD:
                attempt.held.append((kind, change))
                return
        elif (attempt := self._ended.get(key)) and self._take_echo(attempt, kind, change):
            return
        self._wake_for(key, kind, change)

    def enqueue(self, key: Key, after: float, cause: Cause, priority: int = 0) -> None:
        """Wake a key because the program asks for it."""
        attempt = self.running.get(key)
        # The reconcile's own tasks and threads inherit `threads.current`, and nothing else has it.
        if attempt and after < AT_ONCE and threads.current.get() is attempt.threads:
            attempt.again = True
        elif after > 0:
            self._queue.add_after(key, after)
        else:
            self.causes[key] = cause
            self._queue.add(key, priority)

    def begin(self, key: Key, task: asyncio.Task[Any]) -> Attempt:
        """Start to hold the changes to a key that a worker has taken."""
        cause, last = self.forget(key)
        attempt = self.running[key] = Attempt(key, cause, last.streak if last else 0, task)
        return attempt

    def end(self, attempt: Attempt) -> None:
        """Act on the changes that were held, now that the outcome is known."""
        key = attempt.key
        del self.running[key]
        if attempt.writes or attempt.again:
            now = attempt.ended = self._now()
            self._ended[key] = attempt
            while next(iter(self._ended.values())).ended < now - _MEMORY:
                self._ended.popitem(last=False)
        for kind, change in attempt.held:
            if not self._take_echo(attempt, kind, change):
                self._wake_for(key, kind, change)
        attempt.held.clear()
        if attempt.again and not attempt.failed:
            self._wake_itself(attempt, _AGAIN, None)

    def forget(self, key: Key) -> tuple[Cause | None, Attempt | None]:
        """Drop what is known of a key. Return why it was queued, and its last attempt."""
        if self.slowed:
            self.slowed.pop(key, None)
        return self.causes.pop(key, None), self._ended.pop(key, None)

    def _wake_for(self, key: Key, kind: str, change: Change[Any]) -> None:
        if last := self._ended.get(key):
            last.streak, last.requeued = 0, True
        replayed = change.initial or change.resync
        self.causes[key] = Cause("listed" if replayed else change.type, kind, change.key)
        self._queue.add(key, LOW_PRIORITY if replayed else 0)

    def _take_echo(self, attempt: Attempt, kind: str, change: Change[Any]) -> bool:
        """Deal with a change if it is an echo of the attempt, and say whether it was."""
        parts = attempt.writes.behind(change)
        if parts is None:
            return False
        if not (attempt.failed and echoes.explains(parts, change)):
            self._wake_itself(attempt, Cause(change.type, kind, change.key, own_write=True), change)
        return True

    def _wake_itself(self, attempt: Attempt, cause: Cause, change: Change[Any] | None) -> None:
        if attempt.requeued:
            return
        key, delay = attempt.key, echoes.self_wake_delay(attempt.streak)
        attempt.streak, attempt.requeued = attempt.streak + 1, True
        self.causes.setdefault(key, cause)
        if not delay:
            self._queue.add(key)
            return
        self._queue.add_after(key, delay, 0)
        self._slowed_total.value += 1
        what = f"{cause.kind}: {echoes.changed_fields(change)}" if change else "requeue_after=0"
        self.slowed[key] = what
        if what not in self._logged and len(self._logged) < _MAX_LOGGED:
            self._logged.add(what)
            log.warning(
                "a reconcile keeps waking itself, and is slowed down: write only what has changed, "
                "and poll with Result(requeue_after=SECONDS)",
                controller=self._name,
                **key._asdict(),
                keeps_changing=what,
            )
