"""What the end of a reconcile means for its key, the log and the metrics."""

from netctl.api.model import Key
from netctl.base.errors import ConfigError, NetctlError
from netctl.base.logs import get_logger
from netctl.base.metrics import Registry, Value
from netctl.base.text import describe
from netctl.client.errors import Conflict, Forbidden, NotFound
from netctl.runtime.controller.context import Result, TerminalError
from netctl.runtime.controller.declaration import Limits
from netctl.workqueue.queue import WorkQueue

log = get_logger(__name__)

_BUCKETS = (
    0.005, 0.01, 0.025, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5, 0.6, 0.7, 0.8, 0.9,
    1, 1.25, 1.5, 1.75, 2, 2.5, 3, 3.5, 4, 4.5, 5, 6, 7, 8, 9, 10, 15, 20, 25, 30, 40, 50, 60,
)  # fmt: skip
_QUIET_CONFLICTS = 5
_MISTAKES = (AttributeError, ConfigError, LookupError, NameError, TypeError)
_PERMISSION = (
    "declare it with controller.allow(kind, verb), or writes_status=True for the controller's own "
    "status, and apply `manifests` again"
)


class ReconcileTimeout(NetctlError):
    """A reconcile ran for longer than its controller's `timeout`, and was cancelled."""


class CacheBehind(NetctlError):
    """A cache has not shown this process's own writes in time, so nothing was run."""


class Outcomes:
    """Applies each outcome of one controller. All its series exist, at 0, from the start."""

    def __init__(self, name: str, limits: Limits, queue: WorkQueue[Key], metrics: Registry) -> None:
        self._queue, self._max_attempts = queue, limits.max_attempts
        #: The last error of each key that is waiting for a retry.
        self.failing: dict[Key, str] = {}
        #: Those of them that look like mistakes in the program, which waiting will not mend.
        self.mistakes: dict[Key, str] = {}
        self._attempts: dict[Key, int] = {}
        labels = ["controller"]

        def counter(metric: str, summary: str) -> Value:
            return metrics.counter(f"{metric}_total", summary, labels).labels(name)

        def gauge(metric: str, summary: str) -> Value:
            return metrics.gauge(f"controller_runtime_{metric}", summary, labels).labels(name)

        stem = "controller_runtime_reconcile"
        totals = metrics.counter(f"{stem}_total", "Reconciles, by result.", [*labels, "result"])
        self._success, self._error, self._requeue, self._requeue_after = (
            totals.labels(name, result)
            for result in ("success", "error", "requeue", "requeue_after")
        )
        self._errors = counter(f"{stem}_errors", "Reconciles that failed.")
        self._panics = counter(f"{stem}_panics", "Reconciles that raised an unexpected exception.")
        self._timeouts = counter(f"{stem}_timeouts", "Reconciles that ran out of time.")
        self._terminal = counter(
            "controller_runtime_terminal_reconcile_errors", "Errors that are not retried."
        )
        self._dropped = metrics.counter(
            "workqueue_dropped_objects", "Keys given up after max_attempts.", ["name"]
        ).labels(name)
        self.waits = counter("netctl_own_write_waits", "Reconciles that waited for a cache.")
        self._behind = counter("netctl_own_write_timeouts", "Such waits that ran out of time.")
        self.duration = metrics.histogram(
            f"{stem}_time_seconds", "Time taken by reconciles.", labels, _BUCKETS
        ).labels(name)
        self.active = gauge("active_workers", "Workers that are reconciling.")
        gauge("max_concurrent_reconciles", "Workers in all.").value = limits.workers

    def succeeded(self, key: Key, result: Result | None) -> None:
        """Forget the key's failures, and set its timer if asked to."""
        self._forget(key)
        if result is None:
            self._success.value += 1
        else:
            self._requeue_after.value += 1
            self._queue.add_after(key, result.requeue_after, 0)

    def failed(self, key: Key, error: BaseException) -> None:
        """Retry the key with back-off, unless that cannot help."""
        while isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:
            error = error.exceptions[0]  # as a TaskGroup wraps it
        earlier, cause = self._queue.failures(key), describe(error)
        if isinstance(error, Conflict | CacheBehind):
            # Losing a race is no fault of the reconciler's, and uses up none of its attempts.
            self._requeue.value += 1
            self._behind.value += isinstance(error, CacheBehind)
            quiet = isinstance(error, Conflict) and earlier < _QUIET_CONFLICTS
            (log.debug if quiet else log.warning)(
                "retrying", cause=cause, **self._retry(key, cause)
            )
            return
        attempts = self._attempts[key] = self._attempts.get(key, 0) + 1
        self._error.value += 1
        self._errors.value += 1
        self._timeouts.value += isinstance(error, ReconcileTimeout)
        details: dict[str, object] = {"error": cause}
        if not isinstance(error, NetctlError):
            self._panics.value += 1
            details["exc_info"] = error
        elif isinstance(error, Forbidden) and " cannot " in error.message:
            details["hint"] = _PERMISSION
        if isinstance(error, TerminalError):
            self._terminal.value += 1
            self._forget(key)
            log.error("reconcile failed, and waits for a change", **details)
        elif self._max_attempts and attempts >= self._max_attempts:
            self._dropped.value += 1
            self._forget(key)
            log.error("reconcile failed, and is given up", attempts=attempts, **details)
        else:
            # An object that is deleted in mid-reconcile fails once, and that is routine.
            routine = isinstance(error, NotFound) and attempts == 1
            details |= self._retry(key, cause)
            if isinstance(error, _MISTAKES) or "hint" in details:
                self.mistakes[key] = f"{type(error).__name__}: {cause}"
            (log.info if routine else log.error)("reconcile failed", **details)

    def _retry(self, key: Key, cause: str) -> dict[str, float]:
        self.failing[key] = cause
        self.mistakes.pop(key, None)
        return {"retry_in": round(self._queue.retry(key), 3)}

    def _forget(self, key: Key) -> None:
        self._attempts.pop(key, None)
        self.mistakes.pop(key, None)
        if self.failing.pop(key, None) is not None:
            self._queue.forget(key)
