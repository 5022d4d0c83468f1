"""What handlers are told, and filters that pass over changes of no interest."""

import copy
from collections.abc import Callable
from typing import Any, Generic, Literal, TypeAlias, TypeVar

import msgspec

from netctl.api.kinds import read_meta
from netctl.api.model import Key, ObjectMeta, OwnerReference
from netctl.cache.entries import Entry, EntryCodec

T = TypeVar("T")

ChangeType: TypeAlias = Literal["added", "updated", "deleted"]
Cause: TypeAlias = Literal["watch", "initial", "relist", "resync"]


class Delta(msgspec.Struct, gc=False):
    """A change as it is queued: shared by all handlers, with nothing decoded."""

    type: ChangeType
    cause: Cause
    key: Key
    old: Entry | None
    #: For a delete, the last known state.
    new: Entry


def deltas(key: Key, old: Entry | None, new: Entry | None, cause: Cause) -> list[Delta]:
    """Say what it means to handlers that the entry under a key went from `old` to `new`."""
    found = []
    known = old if old and old.data else None
    if known and (new is None or new.uid != known.uid):
        found.append(Delta("deleted", "relist" if new else cause, key, None, known))
        known = None
    if new and not new.error:
        if known is None:
            found.append(Delta("added", cause, key, None, new))
        elif known.version != new.version or known.data != new.data:
            found.append(Delta("updated", cause, key, known, new))
    return found


class Change(Generic[T]):
    """One change to one object. Its objects are the handler's own, built on first use."""

    __slots__ = ("_codec", "_delta", "_object", "_old")

    def __init__(self, codec: EntryCodec[T], delta: Delta) -> None:
        self._codec, self._delta = codec, delta
        self._object: T | None = None
        self._old: T | None = None

    def __repr__(self) -> str:
        return f"<{self._codec.kind.name} {self.key} {self.type}>"

    @property
    def type(self) -> ChangeType:
        """`added`, `updated` or `deleted`."""
        return self._delta.type

    @property
    def key(self) -> Key:
        """The object's namespace and name."""
        return self._delta.key

    @property
    def resource_version(self) -> str:
        """The version of `object`, without the cost of building it."""
        return self._delta.new.version

    @property
    def uid(self) -> str:
        """The UID of `object`, without the cost of building it."""
        return self._delta.new.uid

    @property
    def terminating(self) -> bool:
        """Whether `object` has a deletion timestamp, without the cost of building it."""
        return self._delta.new.terminating

    @property
    def controllers(self) -> list[OwnerReference]:
        """The controlling owner before and after the change, without building the objects."""
        old, new = self._delta.old, self._delta.new.controller
        former = old.controller if old else None
        found = (new,) if former == new else (former, new)
        return [copy.copy(owner) for owner in found if owner]

    @property
    def object(self) -> T:
        """The object after the change or, for a delete, as it was last known."""
        if self._object is None:
            self._object = self._codec.decode(self._delta.new)
        return self._object

    @property
    def old(self) -> T | None:
        """The object before an update; otherwise None."""
        if self._old is None and (entry := self._delta.old):
            self._old = self._codec.decode(entry)
        return self._old

    @property
    def states(self) -> list[T]:
        """`old`, if there is one, and `object`."""
        return [self.object] if self.old is None else [self.old, self.object]

    @property
    def initial(self) -> bool:
        """Whether this add only reports an object that was there when the handler began."""
        return self._delta.cause == "initial"

    @property
    def resync(self) -> bool:
        """Whether this update is a periodic replay, in which nothing changed."""
        return self._delta.cause == "resync"

    @property
    def final_state_unknown(self) -> bool:
        """Whether this delete was missed and inferred later, so that `object` may be stale."""
        return self._delta.type == "deleted" and self._delta.cause == "relist"


#: Says whether a change is of interest.
Filter: TypeAlias = Callable[[Change[T]], bool]


def changed(value_of: Callable[[T], object]) -> Filter[T]:
    """Make a filter that passes an update only if `value_of(obj)` differs.

    Like all the filters here, it passes adds, deletes, resyncs and the start of a deletion.
    """

    def passes(change: Change[T]) -> bool:
        if not _plain_update(change._delta):
            return True
        if not fields_changed(change):
            return False
        old, new = change.states
        return value_of(old) != value_of(new)

    return passes


def fields_changed(change: Change[Any]) -> bool:
    """Pass an update only if a field that your own model declares, metadata included, differs."""
    old = _plain_update(change._delta)
    return not old or old.data != change._delta.new.data


def generation_changed(change: Change[Any]) -> bool:
    """Pass an update only if the spec has changed. Kinds that count no generations always pass."""
    old = _plain_update(change._delta)
    return not old or not old.generation or old.generation != change._delta.new.generation


def labels_changed(change: Change[Any]) -> bool:
    """Pass an update only if the labels differ."""
    return _meta_changed(change, lambda meta: meta.labels)


def annotations_changed(change: Change[Any]) -> bool:
    """Pass an update only if the annotations differ."""
    return _meta_changed(change, lambda meta: meta.annotations)


def _meta_changed(change: Change[Any], part: Callable[[ObjectMeta], object]) -> bool:
    old, new = _plain_update(change._delta), change._delta.new
    if not old:
        return True
    return old.data != new.data and part(read_meta(old.data)) != part(read_meta(new.data))


def _plain_update(delta: Delta) -> Entry | None:
    """Return the old entry if this is a change that a filter may pass over."""
    old = delta.old
    if old is None or old.error or delta.cause == "resync":
        return None
    return old if old.terminating == delta.new.terminating else None
