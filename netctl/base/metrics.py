"""Metrics that cost an attribute update to record, rendered by prometheus-client when scraped.

prometheus-client's own metric classes take a lock for each update, which alone would cost more
than a workqueue cycle, and they spell bucket bounds unlike Go. These cells take no lock, so update
them from the event loop only.
"""

import contextlib
import math
import re
import time
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar

if TYPE_CHECKING:
    from prometheus_client import Metric

POWERS_OF_TEN = tuple(float(f"1e{power}") for power in range(-8, 4))
_DEFAULT_BOUNDS = (0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10)
_METRIC_NAME = re.compile("[a-zA-Z_:][a-zA-Z0-9_:]*")
_LABEL_NAME = re.compile("(?!__)[a-zA-Z_][a-zA-Z0-9_]*")

Readings = Mapping[tuple[str, ...], float]
_Type = Literal["counter", "gauge", "histogram"]


class Value:
    """One series of a counter, and the base of a gauge's. `value` may be changed directly."""

    __slots__ = ("value",)

    def __init__(self) -> None:
        self.value: float = 0

    def inc(self, amount: float = 1) -> None:
        """Add to the counter."""
        if not amount >= 0:
            raise ValueError(f"a counter can only go up, not by {amount}: use a gauge")
        self.value += amount


class Gauge(Value):
    """One series of a gauge."""

    __slots__ = ()

    def inc(self, amount: float = 1) -> None:
        """Add to the gauge."""
        self.value += amount

    def dec(self, amount: float = 1) -> None:
        """Subtract from the gauge."""
        self.value -= amount

    def set(self, value: float) -> None:
        """Give the gauge a new value."""
        self.value = float(value)


class Histogram:
    """One series of a histogram."""

    __slots__ = ("bounds", "counts", "total")

    def __init__(self, bounds: Sequence[float]) -> None:
        self.bounds = bounds
        self.counts = [0] * (len(bounds) + 1)
        self.total = 0.0

    def observe(self, value: float) -> None:
        """Count one measurement."""
        self.counts[bisect_left(self.bounds, value)] += 1
        self.total += value

    @contextlib.contextmanager
    def time(self) -> Iterator[None]:
        """Observe how many seconds a `with` block takes."""
        started = time.monotonic()
        try:
            yield
        finally:
            self.observe(time.monotonic() - started)


Cell = TypeVar("Cell", Value, Gauge, Histogram)


@dataclass
class Family(Generic[Cell]):
    """All series of one metric. If it has no labels, record on the family itself."""

    name: str
    type: _Type
    help: str
    label_names: tuple[str, ...]
    new_cell: Callable[[], Cell]
    cells: dict[tuple[Any, ...], Cell] = field(default_factory=dict)
    readers: dict[str, Callable[[], Readings]] = field(default_factory=dict)

    def labels(self, /, *values: object, **named: object) -> Cell:
        """Return the series with these label values. It exists, at zero, from this call on."""
        if named:
            if values or named.keys() != set(self.label_names):
                raise ValueError(f"{self.name} has the labels {self.label_names}, not {(*named,)}")
            values = tuple(named[name] for name in self.label_names)
        return self.cells.get(values) or self._series(tuple(map(str, values)))

    def remove(self, *values: object) -> None:
        """Drop the series with these label values, as when its object has been deleted."""
        self.cells.pop(tuple(map(str, values)), None)

    def inc(self: "Family[Value] | Family[Gauge]", amount: float = 1) -> None:
        """Add to a counter or gauge that has no labels."""
        self.labels().inc(amount)

    def dec(self: "Family[Gauge]", amount: float = 1) -> None:
        """Subtract from a gauge that has no labels."""
        self.labels().dec(amount)

    def set(self: "Family[Gauge]", value: float) -> None:
        """Set a gauge that has no labels."""
        self.labels().set(value)

    def observe(self: "Family[Histogram]", value: float) -> None:
        """Count one measurement in a histogram that has no labels."""
        self.labels().observe(value)

    def time(self: "Family[Histogram]") -> contextlib.AbstractContextManager[None]:
        """Observe how many seconds a `with` block takes, in a histogram that has no labels."""
        return self.labels().time()

    def read_with(self, owner: str, reader: Callable[[], Readings]) -> None:
        """At each scrape, ask `reader` for values by labels. It replaces `owner`'s last reader."""
        self.readers[owner] = reader

    def _series(self, values: tuple[str, ...]) -> Cell:
        if len(values) != len(self.label_names):
            raise ValueError(f"{self.name} has the labels {self.label_names}, not {values}")
        return self.cells.setdefault(values, self.new_cell())


class Registry:
    """A set of metrics. Asking for a name again gives the same family. None is process-wide.

    A name or label that Prometheus would reject raises `ValueError` when it is declared.
    """

    def __init__(self) -> None:
        #: By the name of each sample that a family gives.
        self._taken: dict[str, Family[Any]] = {}
        self._families: list[Family[Any]] = []

    def counter(
        self, name: str, summary: str, labels: Sequence[str] = (), *, exact: bool = False
    ) -> Family[Value]:
        """Declare a counter. `_total` is added to a name that lacks it, unless it is `exact`."""
        if name and not exact:
            name = name.removesuffix("_total") + "_total"
        return self._declare(name, "counter", summary, labels, Value)

    def gauge(self, name: str, summary: str, labels: Sequence[str] = ()) -> Family[Gauge]:
        """Declare a gauge."""
        return self._declare(name, "gauge", summary, labels, Gauge)

    def histogram(
        self,
        name: str,
        summary: str,
        labels: Sequence[str] = (),
        bounds: Sequence[float] = _DEFAULT_BOUNDS,
    ) -> Family[Histogram]:
        """Declare a histogram with these upper bounds, which by default suit seconds."""
        finite = [bound for bound in bounds if bound != math.inf]
        if finite != sorted(set(finite)):
            raise ValueError(f"the bounds of {name} must increase, unlike {finite}")
        if "le" in tuple(labels):
            raise ValueError(f"{name} cannot have the label 'le', which names its buckets")
        return self._declare(name, "histogram", summary, labels, partial(Histogram, finite))

    def _declare(
        self, name: str, kind: _Type, summary: str, labels: Sequence[str], new: Callable[[], Cell]
    ) -> Family[Cell]:
        _check_names(name, labels)
        family = Family(name, kind, summary, tuple(labels), new)
        suffixes = ("", "_bucket", "_sum", "_count") if kind == "histogram" else ("",)
        for suffix in suffixes:
            if other := self._taken.get(name + suffix):
                if (other.name, other.type, other.label_names) == (name, kind, family.label_names):
                    return other
                raise ValueError(
                    f"{name} clashes with the {other.type} {other.name}, "
                    f"already declared with the labels {other.label_names}"
                )
        self._taken.update({name + suffix: family for suffix in suffixes})
        self._families.append(family)
        if not labels:
            family.labels()
        return family

    def value(self, name: str, /, **labels: str) -> float | None:
        """Return one sample as a scrape would show it, or None if there is none."""
        samples = (sample for metric in self.collect() for sample in metric.samples)
        return next((s.value for s in samples if s.name == name and s.labels == labels), None)

    def render(self) -> bytes:
        """Return everything in Prometheus's text format."""
        from prometheus_client import generate_latest

        return generate_latest(self)

    def collect(self) -> Iterator["Metric"]:
        """Serve as a prometheus-client collector, to be registered in another registry."""
        from prometheus_client import Metric

        for family in self._families:
            stem = family.name.removesuffix("_total") if family.type == "counter" else family.name
            metric = Metric(stem, family.help, family.type)
            samples = _histogram_samples if family.type == "histogram" else _value_samples
            for name, labels, value in samples(family):
                metric.add_sample(name, labels, value)
            yield metric


def _check_names(name: str, labels: Sequence[str]) -> None:
    rule = "use letters, digits and underscores, and start with a letter"
    if not _METRIC_NAME.fullmatch(name):
        raise ValueError(f"{name!r} cannot be the name of a metric: {rule}")
    if isinstance(labels, str) or len(set(labels)) < len(labels):
        raise ValueError(f"the labels of {name} must be a list of distinct names, not {labels!r}")
    for label in labels:
        if not _LABEL_NAME.fullmatch(label):
            raise ValueError(f"{label!r} cannot be a label of {name}: {rule}")


def _value_samples(family: Family[Any]) -> Iterator[tuple[str, dict[str, str], float]]:
    readings = {values: cell.value for values, cell in family.cells.items()}
    for reader in family.readers.values():
        readings.update(reader())
    for values, value in readings.items():
        yield family.name, dict(zip(family.label_names, values, strict=True)), value


def _histogram_samples(family: Family[Any]) -> Iterator[tuple[str, dict[str, str], float]]:
    for values, cell in family.cells.items():
        labels = dict(zip(family.label_names, values, strict=True))
        seen = 0
        for bound, count in zip([*map(_spell, cell.bounds), "+Inf"], cell.counts, strict=True):
            seen += count
            yield f"{family.name}_bucket", labels | {"le": bound}, seen
        yield f"{family.name}_sum", labels, cell.total
        yield f"{family.name}_count", labels, seen


def _spell(bound: float) -> str:
    """Give `1`, not `1.0`, and every digit that the bound needs."""
    short = f"{bound:g}"
    return short if float(short) == bound else repr(float(bound)).removesuffix(".0")
