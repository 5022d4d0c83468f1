"""What a lister returns: a snapshot whose objects are built when they are first used."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar, overload

from netctl.api.kinds import read_labels
from netctl.api.selectors import Selector
from netctl.cache.entries import Entry

T = TypeVar("T")


class Snapshot(Sequence[T]):
    """Reads like a list, and equals one. Later changes to the cache do not show in it."""

    def __init__(self, entries: list[Entry], read: Callable[[Entry], T]) -> None:
        self._entries, self._read = entries, read
        self._built: dict[int, T] = {}

    def __len__(self) -> int:
        return len(self._entries)

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> list[T]: ...
    def __getitem__(self, index: int | slice) -> T | list[T]:
        chosen = range(len(self._entries))[index]
        return list(map(self._at, chosen)) if isinstance(chosen, range) else self._at(chosen)

    def __iter__(self) -> Iterator[T]:
        return map(self._at, range(len(self._entries)))

    def __eq__(self, other: object) -> bool:
        return list(self) == list(other) if isinstance(other, list | Snapshot) else NotImplemented

    def __repr__(self) -> str:
        return repr(list(self))

    def _at(self, position: int) -> T:
        if position not in self._built:
            self._built[position] = self._read(self._entries[position])
        return self._built[position]


def matcher(selector: Selector) -> Callable[[bytes], object]:
    """Make a test of packed objects, which decodes only those that spell out a wanted label."""
    wanted = [term for term in selector.terms if term.operator == "in"]
    if not wanted:
        return lambda data: selector.matches(read_labels(data))
    key, _, values = min(wanted, key=lambda term: (len(term.values), term.key))
    # Labels hold nothing that JSON must escape, though a slash may be.
    name, choices = re.escape(key.rpartition("/")[2]), "|".join(map(re.escape, values))
    spelled = re.compile(rf'{name}"\s*:\s*"(?:{choices})"'.encode()).search
    return lambda data: spelled(data) and selector.matches(read_labels(data))
