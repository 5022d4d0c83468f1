"""What the end of a reconcile means for its key, the log and the metrics."""

from netctl.api.model import Key
from netctl.base.clock import Clock
from netctl.base.errors import NetctlError
from netctl.base.logs import get_logger
from netctl.base.metrics import Registry, Value
from netctl.client.errors import Conflict, Forbidden, NotFound
from netctl.runtime.controller.attempts import AT_ONCE, Attempt
from netctl.runtime.controller.context import Result, TerminalError
from netctl.runtime.controller.declaration import Limits
from netctl.runtime.controller.failures import WARN_FROM, Failure, Warnings, sole_cause
from netctl.workqueue.queue import WorkQueue

log = get_logger(__name__)

_BUCKETS = (
    0.005, 0.01, 0.025, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5, 0.6, 0.7, 0.8, 0.9,
    1, 1.25, 1.5, 1.75, 2, 2.5, 3, 3.5, 4, 4.5, 5, 6, 7, 8, 9, 10, 15, 20, 25, 30, 40, 50, 60,
)  # fmt: skip
_QUIET_CONFLICTS = 5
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

    def __init__(
        self,
        name: str,
        limits: Limits,
        queue: WorkQueue[Key],
        warnings: Warnings,
        metrics: Registry,
        clock: Clock,
    ) -> None:
        self._queue, self._max_attempts = queue, limits.max_attempts
        self._warnings, self._now = warnings, clock.now
        #: The keys whose last reconcile failed.
        self.failures: dict[Key, Failure] = {}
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
            "workqueue_dropped_objects", "Keys given up after max_attempts.", ["name"], exact=True
        ).labels(name)
        self.waits = counter("netctl_own_write_waits", "Reconciles that waited for a cache.")
        self._behind = counter("netctl_own_write_timeouts", "Such waits that ran out of time.")
        self.duration = metrics.histogram(
            f"{stem}_time_seconds", "Time taken by reconciles.", labels, _BUCKETS
        ).labels(name)
        self.active = gauge("active_workers", "Workers that are reconciling.")
        gauge("max_concurrent_reconciles", "Workers in all.").value = limits.workers

    def succeeded(self, attempt: Attempt, result: Result | None) -> None:
        """Forget the key's failures, and set its timer if asked to."""
        attempt.failed = False
        if attempt.key in self.failures:
            self.forget(attempt.key)
        if result is None:
            self._success.value += 1
            return
        self._requeue_after.value += 1
        if result.requeue_after < AT_ONCE:
            attempt.again = True
        else:
            self._queue.add_after(attempt.key, result.requeue_after, 0)

    def failed(self, attempt: Attempt, error: BaseException) -> None:
        """Retry the key with back-off, unless that cannot help."""
        key, error = attempt.key, sole_cause(error)
        last = self.failures.get(key)
        attempts = last.attempts if last and last.retry_at is not None else 0
        failure = self.failures[key] = Failure.of(error, attempts)
        failure.woken_by = str(attempt.cause or (last.woken_by if last else "its timer"))
        if isinstance(error, Conflict | CacheBehind):
            self._lost_race(key, failure)
            return
        failure.attempts += 1
        self._error.value += 1
        self._errors.value += 1
        self._timeouts.value += isinstance(error, ReconcileTimeout)
        details: dict[str, object] = {"error": failure.text}
        if not isinstance(error, NetctlError):
            self._panics.value += 1
            details["exc_info"] = error
        elif isinstance(error, Forbidden) and " cannot " in error.message:
            details["hint"] = failure.hint = _PERMISSION
        if isinstance(error, TerminalError):
            self._terminal.value += 1
            self._queue.forget(key)
            log.error("reconcile failed, and waits for a change", **details)
        elif self._max_attempts and failure.attempts >= self._max_attempts:
            self._dropped.value += 1
            self._queue.forget(key)
            log.error("reconcile failed, and is given up", attempts=failure.attempts, **details)
        else:
            # An object that is deleted in mid-reconcile fails once, and that is routine.
            routine = isinstance(error, NotFound) and failure.attempts == 1
            details["retry_in"] = self._retry(key, failure)
            (log.info if routine else log.error)("reconcile failed", **details)
        # The first retry after a timeout is minutes away, so a timeout is reported at once.
        urgent = failure.retry_at is None or isinstance(error, ReconcileTimeout)
        if urgent or failure.attempts >= WARN_FROM:
            self._warnings.failed(key, "ReconcileFailed", failure)

    def forget(self, key: Key) -> None:
        """Drop a key's failures."""
        self.failures.pop(key, None)
        self._queue.forget(key)

    def _lost_race(self, key: Key, failure: Failure) -> None:
        """Retry a key without using up one of its attempts, as the reconciler is not at fault."""
        behind, earlier = failure.type is CacheBehind, self._queue.failures(key)
        self._requeue.value += 1
        self._behind.value += behind
        report = log.warning if behind or earlier >= _QUIET_CONFLICTS else log.debug
        report("retrying", cause=failure.text, retry_in=self._retry(key, failure))
        if earlier >= 2 * _QUIET_CONFLICTS:
            self._warnings.failed(key, "ReconcileFailed", failure)

    def _retry(self, key: Key, failure: Failure) -> float:
        delay = self._queue.retry(key)
        failure.retry_at = self._now() + delay
        return round(delay, 3)
