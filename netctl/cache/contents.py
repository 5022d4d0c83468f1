"""The cached objects of one namespace: takes in lists and watch events, and gives out changes."""

from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from netctl.api.model import Key
from netctl.base.waiting import Pacer
from netctl.cache.changes import Cause, Delta, deltas
from netctl.cache.delivery import Subscriptions
from netctl.cache.entries import Entry, EntryCodec, Undecodable, identify
from netctl.cache.health import Reporter
from netctl.cache.store import IndexFunction, Store
from netctl.client.apply.history import AppliedByKey


class Contents:
    """Readers see `store`, which a list replaces in one step.

    Only a DELETED event or a complete list removes an object.
    """

    def __init__(
        self,
        codec: EntryCodec[Any],
        indexes: Mapping[str, IndexFunction[Any]],
        subscriptions: Subscriptions[Any],
        report: Reporter,
    ) -> None:
        self._codec, self._indexes = codec, indexes
        self._subscriptions, self._report = subscriptions, report
        self.store = self._empty_store()
        self._next: Store | None = None
        self._changes: list[Delta] = []
        self._ever_filled = self._versions_trusted = False
        #: Whether `store` may be read. The next list makes it true.
        self.filled = False
        #: What this process last applied to each object. It goes when the object does.
        self.applied: AppliedByKey = {}

    def add_index(self, name: str, function: IndexFunction[Any]) -> None:
        """Index what is stored, and what a list under way has read so far."""
        for store in (self.store, self._next):
            if store is not None:
                store.add_index(name, function, self._codec.decode)

    def replay(self, cause: Cause) -> list[Delta]:
        """Give every object as an initial add, or as a resync."""
        entries = ((key, entry) for key, entry in self.store.entries.items() if entry.data)
        if cause == "resync":
            return [Delta("updated", cause, key, e, e) for key, e in entries if not e.error]
        return [Delta("added", cause, key, None, entry) for key, entry in entries]

    def undecodable(self) -> list[Undecodable]:
        """Describe the objects that do not fit the model."""
        return [_describe(key, self.store.entries[key]) for key in self.store.undecodable]

    def distrust_versions(self) -> None:
        """Stop taking an equal version for an equal object, as after a restore of etcd."""
        self._versions_trusted = False
        self.applied.clear()

    def apply(self, json: bytes, deleted: bool) -> tuple[Key, Entry | None, Entry]:
        """Take in one watch event and tell the handlers. Return the key, old entry and new one."""
        key, new, obj = self._codec.encode(json)
        old = self.store.entries.get(key)
        if deleted:
            self.store.remove(key)
            self.applied.pop(key, None)
            last = new if old and old.data and old.uid == new.uid and not new.error else old
            self._subscriptions.deliver(deltas(key, last, None, "watch"))
        else:
            if new.error:
                self._set_aside(key, old, new)
            self.store.put(key, new, self._codec.decode, obj)
            self._subscriptions.deliver(deltas(key, old, new, "watch"))
        return key, old, new

    def begin_list(self) -> None:
        """Start on a new list, throwing away any unfinished one."""
        self._next, self._changes = self._empty_store(), []

    async def extend_list(self, items: Iterable[msgspec.Raw]) -> None:
        """Add a page to the list, letting other tasks run now and then."""
        assert self._next is not None
        pacer, known = Pacer(), self.store.entries
        cause: Cause = "relist" if self._ever_filled or known else "initial"
        for raw in items:
            if known and self._versions_trusted and (key := self._unchanged(raw)):
                self._next.put(key, known[key], self._codec.decode)
            else:
                key, new, obj = self._codec.encode(bytes(raw))
                old = known.get(key)
                if new.error:
                    self._set_aside(key, old, new)
                self._next.put(key, new, self._codec.decode, obj)
                self._changes += deltas(key, old, new, cause)
            if pacer.due():
                await pacer.pause()

    async def finish_list(self) -> None:
        """Put the list in the store's place, and tell the handlers what differs."""
        assert self._next is not None
        pacer, store, changes = Pacer(), self._next, self._changes
        for key, old in self.store.entries.items():
            if key not in store.entries:
                changes += deltas(key, old, None, "relist")
            if pacer.due():
                await pacer.pause()
        for key in self.applied.keys() - store.entries.keys():
            del self.applied[key]
        self.store, self._next, self._changes = store, None, []
        self.filled = self._ever_filled = self._versions_trusted = True
        self._subscriptions.extend(changes)

    def hand_over(self, heirs: Mapping[str, "Contents"]) -> None:
        """Leave the informer's scope.

        An object passes to the heir that covers its namespace, or else is delivered as deleted.
        """
        gone = []
        for key, old in self.store.entries.items():
            if heir := heirs.get("") or heirs.get(key.namespace):
                heir.store.put(key, old, self._codec.decode)
                heir._versions_trusted = True
            else:
                gone += deltas(key, old, None, "relist")
        self._subscriptions.extend(gone)

    def _unchanged(self, raw: msgspec.Raw) -> Key | None:
        """Return the key of a listed object if its cached entry is still right."""
        names = identify(raw)
        key, version = Key(names.namespace, names.name), names.resource_version
        old = self.store.entries.get(key)
        return key if old and version and (old.uid, old.version) == (names.uid, version) else None

    def _set_aside(self, key: Key, old: Entry | None, new: Entry) -> None:
        if old and old.uid == new.uid:
            new.data = old.data
        if not old or (old.version, old.error) != (new.version, new.error):
            self._report.undecodable(key, new.error)
            self._subscriptions.report([_describe(key, new)])

    def _empty_store(self) -> Store:
        store = Store(self._report.index_failed)
        for name, function in self._indexes.items():
            store.add_index(name, function, self._codec.decode)
        return store


def _describe(key: Key, entry: Entry) -> Undecodable:
    return Undecodable(key, entry.uid, entry.error, entry.terminating)
