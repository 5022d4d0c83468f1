"""The copy of one namespace's objects: takes in the server's JSON, gives out changes."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import msgspec

from netctl.api.codec import DecodeError, shallow
from netctl.api.kinds import Kind, read_meta
from netctl.api.model import Key, Model, ObjectMeta
from netctl.base.waiting import Pacer
from netctl.cache.changes import Cause, Delta, deltas
from netctl.cache.health import Reporter
from netctl.cache.store import Entry, IndexFunction, Store
from netctl.cache.subscription import Subscription

T = TypeVar("T")


@dataclass
class Shape(Generic[T]):
    """What all the replicas of one informer share."""

    kind: Kind[T]
    report: Reporter
    transform: Callable[[T], T] | None = None
    indexes: dict[str, IndexFunction[T]] = field(default_factory=dict)
    #: Replaced, never changed, so that a handler may subscribe or leave during a delivery.
    subscriptions: tuple[Subscription[T], ...] = ()

    def read(self, entry: Entry) -> T:
        """Build a private copy of an entry's object."""
        return self.kind.unpack(entry.data, entry.version)


class _Names(Model):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""


class _Named(Model):
    metadata: _Names


class Replica:
    """Readers see `store`, which a relist replaces in one step."""

    def __init__(self, shape: Shape[Any]) -> None:
        self._shape = shape
        self.store = self._empty_store()
        self._next: Store | None = None
        self._changes: list[Delta] = []
        #: Whether `store` has ever been complete.
        self.synced = False

    def add_index(self, name: str, function: IndexFunction[Any]) -> None:
        """Index what is stored, and what a relist under way has gathered."""
        for store in (self.store, self._next):
            if store is not None:
                store.add_index(name, function, self._shape.read)

    def snapshot(self, cause: Cause) -> list[Delta]:
        """Give every object as an initial add, or as a resync."""
        entries = ((key, entry) for key, entry in self.store.entries.items() if entry.data)
        if cause == "resync":
            return [Delta("updated", cause, key, e, e) for key, e in entries if not e.error]
        return [Delta("added", cause, key, None, entry) for key, entry in entries]

    def apply(self, raw: msgspec.Raw, deleted: bool) -> str:
        """Take in one watch event, tell the handlers, and return the event's version."""
        key, new, obj = self._decode(raw)
        old = self.store.entries.get(key)
        if deleted:
            self.store.remove(key)
            last = new if old and old.data and old.uid == new.uid and not new.error else old
            changes = deltas(key, last, None, "watch")
        else:
            self.store.put(key, new, self._shape.read, obj)
            changes = deltas(key, old, new, "watch")
        for subscription in self._shape.subscriptions:
            for delta in changes:
                subscription.deliver(delta)
        return new.version

    def begin_list(self) -> None:
        """Start gathering a new snapshot, throwing away any unfinished one."""
        self._next, self._changes = self._empty_store(), []

    async def extend_list(self, items: Iterable[msgspec.Raw]) -> None:
        """Add a page to the snapshot, letting other tasks run now and then."""
        assert self._next is not None
        pacer, cause = Pacer(), self._list_cause
        for raw in items:
            key, new, obj = self._decode(raw)
            old = self.store.entries.get(key)
            self._next.put(key, old if old == new and old else new, self._shape.read, obj)
            self._changes += deltas(key, old, new, cause)
            if pacer.due():
                await pacer.pause()

    async def finish_list(self) -> None:
        """Put the snapshot in the store's place, and tell the handlers what differs."""
        assert self._next is not None
        pacer = Pacer()
        for key, old in self.store.entries.items():
            if key not in self._next.entries:
                self._changes += deltas(key, old, None, "relist")
            if pacer.due():
                await pacer.pause()
        self._swap(self._next, self._changes)

    def clear(self, heirs: Mapping[str, "Replica"] | None = None) -> None:
        """Become empty. An object passes to the heir of its namespace, or is delivered as gone."""
        gone, heirs = [], heirs or {}
        for key, old in self.store.entries.items():
            if heir := heirs.get("") or heirs.get(key.namespace):
                heir.store.put(key, old, self._shape.read)
            else:
                gone += deltas(key, old, None, "relist")
        self._swap(self._empty_store(), gone)

    @property
    def _list_cause(self) -> Cause:
        return "relist" if self.synced or self.store.entries else "initial"

    def _swap(self, store: Store, changes: list[Delta]) -> None:
        self.store, self.synced, self._next, self._changes = store, True, None, []
        for subscription in self._shape.subscriptions:
            subscription.extend(changes)

    def _empty_store(self) -> Store:
        store = Store(self._shape.report.index_failed)
        for name, function in self._shape.indexes.items():
            store.add_index(name, function, self._shape.read)
        return store

    def _decode(self, raw: msgspec.Raw) -> tuple[Key, Entry, object]:
        kind, transform = self._shape.kind, self._shape.transform
        try:
            meta, obj = kind.read(raw)
            key, entry = Key(meta.namespace, meta.name), _entry(meta)
            if transform is None:
                entry.data = kind.pack(obj, raw)
            else:
                obj = transform(kind.decode(raw) if obj is None else obj)
                if obj is None:
                    raise DecodeError("the transform returned None, not the object")
                entry.data = kind.pack(obj, None)
        except Exception as error:
            return *self._set_aside(raw, error), None
        return key, entry, obj

    def _set_aside(self, raw: msgspec.Raw, error: Exception) -> tuple[Key, Entry]:
        try:
            meta = read_meta(raw)
        except (DecodeError, RecursionError):
            names = msgspec.json.decode(shallow(bytes(raw)), type=_Named).metadata
            meta = ObjectMeta(**msgspec.structs.asdict(names))
        entry, old = _entry(meta), self.store.entries.get(meta.key)
        entry.error = str(error) if isinstance(error, DecodeError) else repr(error)
        if old and old.uid == entry.uid:
            entry.data = old.data
        if not old or old.version != entry.version:
            self._shape.report.undecodable(meta.key, entry.error)
        return meta.key, entry


def _entry(meta: ObjectMeta) -> Entry:
    terminating = meta.deletion_timestamp is not None
    return Entry(
        meta.uid, meta.resource_version, meta.generation, terminating, bool(meta.finalizers), b""
    )
