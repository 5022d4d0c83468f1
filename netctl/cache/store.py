"""Entries by key, with indexes that change in the same step."""

from collections.abc import Callable, Iterable
from typing import Any, TypeAlias, TypeVar

from netctl.api.model import Key
from netctl.cache.entries import Entry

T = TypeVar("T")

#: Gives the values under which an object is indexed: one, several or None.
IndexFunction: TypeAlias = Callable[[T], Iterable[str] | str | None]

#: The index that every store has. A user's index cannot have an empty name.
NAMESPACE = ""


class Index:
    """Maps values to keys. A value that no key has any more is forgotten."""

    def __init__(self) -> None:
        self.buckets: dict[str, set[Key]] = {}
        self._values: dict[Key, tuple[str, ...]] = {}

    def put(self, key: Key, values: tuple[str, ...]) -> None:
        """Replace the values of a key; none removes it."""
        old = self._values.get(key, ())
        if old == values:
            return
        for value in old:
            if bucket := self.buckets.get(value):
                bucket.discard(key)
                if not bucket:
                    del self.buckets[value]
        for value in values:
            self.buckets.setdefault(value, set()).add(key)
        if values:
            self._values[key] = values
        else:
            del self._values[key]


class Store:
    """Entries by key. The indexes change in the same step, and leave out undecodable objects."""

    def __init__(self, on_index_error: Callable[[str, Key, Exception], None]) -> None:
        self.entries: dict[Key, Entry] = {}
        self.undecodable: set[Key] = set()
        self.indexes: dict[str, Index] = {NAMESPACE: Index()}
        self._functions: dict[str, IndexFunction[Any]] = {}
        self._on_index_error = on_index_error
        self._by_controller: Index | None = None

    def put(
        self, key: Key, entry: Entry, read: Callable[[Entry], object], obj: object = None
    ) -> None:
        """Add or replace an entry. `obj` is its object if that is at hand; else it is `read`."""
        old = self.entries.get(key)
        self.entries[key] = entry
        if self._by_controller:
            self._by_controller.put(key, _controller_uid(entry))
        if entry.error:
            self._unindex(key)
            self.undecodable.add(key)
            return
        if old is None or old.error:
            self.undecodable.discard(key)
            if key.namespace:
                self.indexes[NAMESPACE].put(key, (key.namespace,))
        elif old.data == entry.data:
            return
        for name in self._functions:
            obj = read(entry) if obj is None else obj
            self._index(name, key, obj)

    def remove(self, key: Key) -> Entry | None:
        """Remove an entry and return it, if there is one."""
        self.undecodable.discard(key)
        self._unindex(key)
        if self._by_controller:
            self._by_controller.put(key, ())
        return self.entries.pop(key, None)

    def controlled_by(self, uid: str) -> Iterable[Key]:
        """Return the keys of the objects that this owner controls, undecodable ones included."""
        if self._by_controller is None:  # built on first use, since most caches never need it
            self._by_controller = Index()
            for key, entry in self.entries.items():
                self._by_controller.put(key, _controller_uid(entry))
        return self._by_controller.buckets.get(uid, ())

    def add_index(
        self, name: str, function: IndexFunction[Any], read: Callable[[Entry], object]
    ) -> None:
        """Add an index, which covers the existing entries too."""
        self._functions[name], self.indexes[name] = function, Index()
        for key, entry in self.entries.items():
            if not entry.error:
                self._index(name, key, read(entry))

    def _index(self, name: str, key: Key, obj: object) -> None:
        try:
            found = self._functions[name](obj)
            values = (found,) if isinstance(found, str) else tuple(dict.fromkeys(found or ()))
        except Exception as error:
            self._on_index_error(name, key, error)
            values = ()
        self.indexes[name].put(key, values)

    def _unindex(self, key: Key) -> None:
        for index in self.indexes.values():
            index.put(key, ())


def _controller_uid(entry: Entry) -> tuple[str, ...]:
    return (entry.controller.uid,) if entry.controller else ()
