"""Whether a process's memory, tasks and sockets are flat."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple


class Usage(NamedTuple):
    """What a process holds. Memory is resident, in MiB."""

    memory: float
    tasks: float
    sockets: float

    def __str__(self) -> str:
        return f"{self.memory:.1f} MiB, {self.tasks:g} tasks, {self.sockets:g} sockets"


# Watches that are backing off hold no socket, and the table of recent Events is still filling.
_SLACK = Usage(memory=6, tasks=6, sockets=6)
# Pools are still filling, and idle connections have not timed out: only gross growth can show.
_SLACK_WHILE_WARMING = Usage(memory=20, tasks=30, sockets=50)
_WARM_AFTER = 240
_FEWEST = 4


def floors(samples: Sequence[Usage]) -> tuple[Usage, Usage]:
    """Return the least use in the second quarter of the samples, and in the last.

    Bursts come and go, but a leak lifts the floor. The first quarter is for warming up.
    """
    quarter = len(samples) // 4
    early, late = samples[quarter : 2 * quarter], samples[-quarter:]
    return _least(early), _least(late)


def growth(samples: Sequence[Usage]) -> Iterator[str]:
    """Name what has grown, in samples taken about a second apart."""
    if len(samples) < _FEWEST or not all(sample.tasks and sample.memory for sample in samples):
        yield "its use of memory and tasks could not be measured"
        return
    slack = _SLACK if len(samples) >= _WARM_AFTER else _SLACK_WHILE_WARMING
    for name, early, late, allowed in zip(Usage._fields, *floors(samples), slack, strict=True):
        if late - early > allowed:
            yield f"its {name} grew from {early:g} to {late:g}"


def _least(samples: Sequence[Usage]) -> Usage:
    return Usage(*(min(column) for column in zip(*samples, strict=True)))
