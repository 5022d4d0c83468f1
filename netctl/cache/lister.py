"""Reads from an informer's cache. They never wait, and every object returned is a private copy."""

import builtins
from collections.abc import AsyncIterator, Callable, Container, Iterable, Sequence
from typing import Generic, TypeVar

from netctl.api.codec import DecodeError
from netctl.api.model import Key
from netctl.api.selectors import Labels, Selector
from netctl.base.errors import ConfigError, NetctlError
from netctl.base.waiting import Pacer
from netctl.cache.entries import Entry, EntryCodec
from netctl.cache.results import Snapshot, matcher
from netctl.cache.store import NAMESPACE, Index, Store

T = TypeVar("T")


class NotSynced(NetctlError):
    """The cache is not filled, or its kind is not served, so it cannot say what exists."""


class Lister(Generic[T]):
    """Results are sorted by key. Objects that do not fit the model are left out of them."""

    def __init__(
        self,
        codec: EntryCodec[T],
        indexes: Container[str],
        stores: Callable[[str], builtins.list[Store]],
        namespaced: Callable[[], bool | None],
    ) -> None:
        self._codec, self._indexes = codec, indexes
        self._find_stores, self._namespaced = stores, namespaced

    def __len__(self) -> int:
        return sum(len(store.entries) - len(store.undecodable) for store in self._stores(""))

    def get(self, name: str | Key, namespace: str = "") -> T | None:
        """Return an object, or None if there is none. Raise `DecodeError` if it is unreadable."""
        if not isinstance(name, str):
            namespace, name = name
        namespaced = self._namespaced()
        if namespaced and not namespace:
            raise ValueError(f"{self._codec.kind.name} is namespaced: say which namespace")
        key = Key(namespace if namespaced else "", name)
        for store in self._stores(key.namespace):
            if entry := store.entries.get(key):
                if entry.error:
                    raise DecodeError(f"{self._codec.kind.name} {key} is unreadable: {entry.error}")
                return self._codec.decode(entry)
        return None

    def list(self, namespace: str = "", *, labels: Labels = None) -> Sequence[T]:
        """Return the objects of one namespace, or of all. Each is built when it is first used."""
        entries, selector = self._entries(namespace), Selector.of(labels)
        if selector:
            matches = matcher(selector)
            entries = [entry for entry in entries if matches(entry.data)]
        return Snapshot(entries, self._codec.decode)

    async def scan(self, namespace: str = "", *, labels: Labels = None) -> AsyncIterator[T]:
        """Yield what `list` would return now, letting other tasks run now and then."""
        selector, pacer = Selector.of(labels), Pacer()
        matches = matcher(selector)
        for entry in self._entries(namespace):
            if not selector or matches(entry.data):
                yield self._codec.decode(entry)
            if pacer.due():
                await pacer.pause()

    def keys(self, namespace: str = "") -> builtins.list[Key]:
        """Return the keys of what `list` would, without building the objects."""
        return sorted(
            key for store in self._stores(namespace) for key in self._in(store, namespace)
        )

    def by_index(self, index: str, value: str, namespace: str = "") -> Sequence[T]:
        """Return the objects, of one namespace or of all, that have this value in an index."""
        entries = [
            store.entries[key]
            for store in self._stores(namespace)
            for key in self._indexed(store, index, value, namespace)
        ]
        return Snapshot(entries, self._codec.decode)

    def keys_by_index(self, index: str, value: str, namespace: str = "") -> builtins.list[Key]:
        """Return the keys of what `by_index` would, without building the objects."""
        stores = self._stores(namespace)
        return [key for store in stores for key in self._indexed(store, index, value, namespace)]

    def index_values(self, index: str) -> builtins.list[str]:
        """Return the values that at least one object has in an index."""
        indexes = [self._index(store, index) for store in self._stores("")]
        return sorted({value for found in indexes for value in found.buckets})

    def undecodable(self) -> builtins.list[Key]:
        """Return the keys of the objects that exist but are left out, as they do not fit."""
        return sorted(key for store in self._stores("") for key in store.undecodable)

    def _stores(self, namespace: str) -> builtins.list[Store]:
        """Return the stores that hold a namespace. Several hold one each, and come in its order."""
        stores = self._find_stores(namespace)
        if len(stores) > 1:
            stores.sort(key=lambda store: next(iter(store.entries), ()))
        return stores

    def _entries(self, namespace: str) -> builtins.list[Entry]:
        stores = self._stores(namespace)
        return [
            store.entries[key] for store in stores for key in sorted(self._in(store, namespace))
        ]

    def _in(self, store: Store, namespace: str) -> Iterable[Key]:
        if namespace and self._namespaced():
            return store.indexes[NAMESPACE].buckets.get(namespace, ())
        return store.entries.keys() - store.undecodable if store.undecodable else store.entries

    def _indexed(self, store: Store, index: str, value: str, namespace: str) -> builtins.list[Key]:
        keys = self._index(store, index).buckets.get(value, set())
        if namespace and self._namespaced():
            keys = keys.intersection(self._in(store, namespace))
        return sorted(keys)

    def _index(self, store: Store, name: str) -> Index:
        if name not in self._indexes:
            raise ConfigError(
                f"the cache of {self._codec.kind.name} has no index {name!r}: "
                f"declare it with add_index({name!r}, function) on its informer"
            )
        return store.indexes[name]
