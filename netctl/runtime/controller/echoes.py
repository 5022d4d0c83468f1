"""Echoes: the changes that a reconcile's own writes cause, and how soon they may wake its key."""

from collections.abc import Iterator
from typing import Any, TypeAlias

from netctl.api.codec import Json, dump
from netctl.api.model import Key
from netctl.cache.changes import Change
from netctl.client.writes import Write

#: How many times in a row a key may wake itself with no delay.
FREE_WAKES = 10
# The delay grows slowly, so that a reconciler which steps through fifty states is done in 20 s,
# while one that never comes to rest ends up at two runs a minute.
_FIRST_DELAY, _GROWTH, _LONGEST_DELAY = 0.15, 1.05, 30.0

_DELETED = ""
_NOT_CONTENT = frozenset({"apiVersion", "kind", "metadata", "status"})
_SET_BY_SERVER = ("metadata.resourceVersion", "metadata.generation", "metadata.managedFields")

#: Some of "spec" (any content), "status", "labels", "annotations" and "deletion".
Parts: TypeAlias = tuple[str, ...]
_ANY_EDIT: Parts = ("spec", "status", "labels", "annotations")


def self_wake_delay(streak: int) -> float:
    """Return how long a key waits that has already woken itself `streak` times in a row."""
    if streak < FREE_WAKES:
        return 0
    return min(_FIRST_DELAY * _GROWTH ** min(streak - FREE_WAKES, 1000), _LONGEST_DELAY)


class Writes(dict[tuple[Key, str], Parts]):
    """The writes of one reconcile: the parts that each wrote, by object and resulting version."""

    __slots__ = ()

    def record(self, write: Write) -> None:
        """Note a finished write."""
        if write.outcome == "deleted":
            self[write.metadata.key, _DELETED] = ("deletion",)
        elif write.outcome == "stored":
            version = write.metadata.key, write.metadata.resource_version
            self[version] = self.get(version, ()) + parts_written(write.body)

    def behind(self, change: Change[Any]) -> Parts | None:
        """Return the parts written by the write that a change echoes, or None if it echoes none."""
        if change.resync:
            return None
        parts = self.get((change.key, change.resource_version))
        if parts is None and (change.type == "deleted" or change.terminating):
            return self.get((change.key, _DELETED))
        return parts


def parts_written(body: object) -> Parts:
    """Say which parts of an object a request's body can change."""
    if not isinstance(body, dict):
        return _ANY_EDIT  # a JSON patch
    metadata = body.get("metadata") or ()
    parts = tuple(part for part in ("labels", "annotations") if part in metadata)
    if "status" in body:
        parts += ("status",)
    return parts if _NOT_CONTENT.issuperset(body) else (*parts, "spec")


def explains(parts: Parts, change: Change[Any]) -> bool:
    """Say whether writing these parts accounts for all of an update.

    A matching version does not prove that. A patch that changes nothing is answered with the
    version of whoever wrote last, and a relist merges that writer's change with ours.
    """
    if change.old is None:
        return True
    old, new = map(_by_part, change.states)
    if "deletion" in parts:
        parts += ("spec",)  # the start of a deletion raises the generation
    return all(part in parts for part in new if old[part] != new[part])


def changed_fields(change: Change[Any]) -> str:
    """Name the first few fields that a change touches, as in `status.checkedAt`."""
    if change.old is None:
        return "the whole object"
    paths = [path for path in _differences(*map(dump, change.states)) if path not in _SET_BY_SERVER]
    return ", ".join(list(dict.fromkeys(paths))[:3]) or "a field that the cache does not hold"


def _by_part(obj: object) -> Json:
    whole = dump(obj)
    metadata = whole.get("metadata") or {}
    content = {name: value for name, value in whole.items() if name not in _NOT_CONTENT}
    return {
        "spec": (metadata.get("generation"), content),
        "status": whole.get("status"),
        "labels": metadata.get("labels"),
        "annotations": metadata.get("annotations"),
        "deletion": metadata.get("deletionTimestamp"),
    }


def _differences(old: object, new: object, path: str = "") -> Iterator[str]:
    if old == new:
        return
    if isinstance(old, dict) and isinstance(new, dict):
        for name in old | new:
            yield from _differences(old.get(name), new.get(name), f"{path}.{name}".lstrip("."))
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        if path in _SET_BY_SERVER:
            return
        for before, after in zip(old, new, strict=True):
            yield from _differences(before, after, f"{path}[]")
    else:
        yield path
