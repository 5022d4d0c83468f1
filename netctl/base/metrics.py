"""Metrics that cost an attribute update to record, rendered by prometheus-client when scraped.

prometheus-client's own metric classes take a lock for each update, which alone would cost more
than a workqueue cycle, and they spell bucket bounds unlike Go. These cells take no lock, so update
them from the event loop only.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Generic, Literal, TypeVar

if TYPE_CHECKING:
    from prometheus_client import Metric

POWERS_OF_TEN = tuple(float(f"1e{power}") for power in range(-8, 4))

Readings = Mapping[tuple[str, ...], float]
_Type = Literal["counter", "gauge", "histogram"]


class Value:
    """One series of a counter or gauge: add to `value`, or set it."""

    __slots__ = ("value",)

    def __init__(self) -> None:
        self.value: float = 0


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


Cell = TypeVar("Cell", Value, Histogram)


@dataclass
class Family(Generic[Cell]):
    """All series of one metric."""

    type: _Type
    help: str
    label_names: Sequence[str]
    new_cell: Callable[[], Cell]
    cells: dict[tuple[str, ...], Cell] = field(default_factory=dict)
    readers: dict[str, Callable[[], Readings]] = field(default_factory=dict)

    def labels(self, *values: str) -> Cell:
        """Return the series with these label values. It exists, at zero, from this call on."""
        cell = self.cells.get(values)
        if cell is None:
            if len(values) != len(self.label_names):
                raise ValueError(f"this metric has the labels {self.label_names}, not {values}")
            cell = self.cells[values] = self.new_cell()
        return cell

    def read_with(self, owner: str, reader: Callable[[], Readings]) -> None:
        """At each scrape, ask `reader` for values by labels. It replaces `owner`'s last reader."""
        self.readers[owner] = reader


class Registry:
    """A set of metrics. Asking for a name again gives the same family. None is process-wide."""

    def __init__(self) -> None:
        self._values: dict[str, Family[Value]] = {}
        self._histograms: dict[str, Family[Histogram]] = {}

    def counter(self, name: str, summary: str, labels: Sequence[str] = ()) -> Family[Value]:
        """Declare a counter. Its name ends in `_total`."""
        return self._values.setdefault(name, Family("counter", summary, labels, Value))

    def gauge(self, name: str, summary: str, labels: Sequence[str] = ()) -> Family[Value]:
        """Declare a gauge."""
        return self._values.setdefault(name, Family("gauge", summary, labels, Value))

    def histogram(
        self, name: str, summary: str, labels: Sequence[str], bounds: Sequence[float]
    ) -> Family[Histogram]:
        """Declare a histogram with these upper bounds."""
        family = Family("histogram", summary, labels, lambda: Histogram(bounds))
        return self._histograms.setdefault(name, family)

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

        for name, family in self._values.items():
            stem = name.removesuffix("_total") if family.type == "counter" else name
            metric = Metric(stem, family.help, family.type)
            readings = {values: cell.value for values, cell in family.cells.items()}
            for reader in family.readers.values():
                readings.update(reader())
            for values, value in readings.items():
                metric.add_sample(name, dict(zip(family.label_names, values, strict=True)), value)
            yield metric
        for name, histograms in self._histograms.items():
            metric = Metric(name, histograms.help, "histogram")
            for values, cell in histograms.cells.items():
                labels = dict(zip(histograms.label_names, values, strict=True))
                bounds = [*map(_spell, cell.bounds), "+Inf"]
                seen = 0
                for bound, count in zip(bounds, cell.counts, strict=True):
                    seen += count
                    metric.add_sample(f"{name}_bucket", labels | {"le": bound}, seen)
                metric.add_sample(f"{name}_sum", labels, cell.total)
                metric.add_sample(f"{name}_count", labels, seen)
            yield metric


def _spell(bound: float) -> str:
    """Give `1`, not `1.0`, and every digit that the bound needs."""
    short = f"{bound:g}"
    return short if float(short) == bound else repr(float(bound)).removesuffix(".0")
