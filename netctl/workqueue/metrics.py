"""A queue's metrics, under the names that client-go dashboards use."""

from collections.abc import Callable, Mapping, Sequence

from netctl.base.metrics import POWERS_OF_TEN, Registry

_LABELS = ("name", "controller")


class QueueMetrics:
    """`depths` gives the ready keys by priority; `ages`, how long each held key has been held."""

    def __init__(
        self,
        registry: Registry,
        name: str,
        depths: Callable[[], Mapping[int, int]],
        ages: Callable[[], Sequence[float]],
    ) -> None:
        own = (name, name)
        self.adds = registry.counter(
            "workqueue_adds_total", "Keys added, less duplicates.", _LABELS
        ).labels(*own)
        self.retries = registry.counter(
            "workqueue_retries_total", "Keys added with a delay.", _LABELS
        ).labels(*own)
        self.waited = registry.histogram(
            "workqueue_queue_duration_seconds", "Time ready and waiting.", _LABELS, POWERS_OF_TEN
        ).labels(*own)
        self.worked = registry.histogram(
            "workqueue_work_duration_seconds", "Time held by a worker.", _LABELS, POWERS_OF_TEN
        ).labels(*own)
        registry.gauge("workqueue_depth", "Keys that are ready.", (*_LABELS, "priority")).read_with(
            name, lambda: {(*own, str(priority)): depth for priority, depth in depths().items()}
        )
        registry.gauge(
            "workqueue_unfinished_work_seconds", "Time spent on all keys now held.", _LABELS
        ).read_with(name, lambda: {own: sum(ages())})
        registry.gauge(
            "workqueue_longest_running_processor_seconds", "Age of the oldest held key.", _LABELS
        ).read_with(name, lambda: {own: max(ages(), default=0)})
