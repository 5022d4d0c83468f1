"""Carry what an author changed in an object over to the JSON that the server holds.

Three things meet here: `before`, the view of what the author was shown; the live object, as the
author left it; and `stored`, which may hold more than was shown. Whatever the author left alone
is taken from `stored` untouched. A part is followed by its identity wherever it went.
"""

import functools
import operator
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, TypeVar

import msgspec

from netctl.api.codec import Json, dump
from netctl.api.codec.dumping import (
    SCALARS,
    assigned_since,
    contents_of,
    dump_leaf,
    only_defaulted,
)
from netctl.api.patch.views import Path, Untouched, at, opened, same, source, view
from netctl.api.tracking import GIVEN, notes_of

T = TypeVar("T")

# The fields by which Kubernetes tells the items of its lists apart, most telling first.
_MERGE_KEYS = ("uid", "mountPath", "name", "type", "key", "containerPort", "port", "ip")
# Unlike the others, these are often only part of what identifies an item, as in a toleration.
_WEAK_KEYS = ("type", "key")
_SAME: Any = object()
_CONTAINERS = (dict, list)
#: The path of whatever is inside a new item, which leads nowhere in the stored object.
_NEW: Path = (-1,)


class Spliced(list[Any]):
    """A changed list. `origins` gives each item's position in the stored one, or None."""

    __slots__ = ("origins",)
    origins: list[int | None]


class Changes:
    """One edit, made on `stored`. `result` shares all that is unchanged with it.

    `since` is the tick at which the edit began. `live` says that `before` is a view of this very
    object, and not of a twin. `trimmed` says that even a dict may hide fields.
    """

    def __init__(
        self, before: Json, obj: object, stored: Json, *, since: int, live: bool, trimmed: bool
    ) -> None:
        self.before, self.stored = before, stored
        self._since, self._live, self._trimmed = since, live, trimmed
        #: The lists that changed, and the parts that were taken from another place.
        self.relied_on: list[Path] = []
        #: The maps and lists that were removed or overwritten whole.
        self.dropped: list[Path] = []
        #: Items that are gone, but of which an item of unknown origin may be a changed copy.
        self.doubtful: list[Path] = []
        self._gone: list[Path] = []
        self._may_have_copies = False
        #: Whether a part changed places, which only a patch made from all its fields can say.
        self.moved = False
        result = self._value(obj, before, stored, ())
        if self._may_have_copies:
            self.doubtful += self._gone
        if self.doubtful:  # what has turned up elsewhere is not gone
            self.doubtful = sorted(set(self.doubtful).difference(self.relied_on), key=str)
        self.result: Json = stored if result is _SAME else result

    def _value(self, new: Any, old: Any, stored: Any, path: Path) -> Any:
        """Return what to store for `new`, or `_SAME` if it is `old` and unchanged."""
        if type(old) is Untouched:
            if old.source is new:
                return _SAME
            opened(old)
        if isinstance(new, _CONTAINERS) and not self._trimmed and same(new, old):
            return _SAME
        if type(new) not in SCALARS:
            if (contents := contents_of(new)) is not None:
                return self._fields(new, contents, old, stored, path)
            if isinstance(new, (list, tuple)):
                return self._items(new, old, stored, path)
            new = dump_leaf(new)
        if new == old and isinstance(new, bool) == isinstance(old, bool):
            return _SAME
        if isinstance(old, _CONTAINERS):
            self.dropped.append(path)
        return new

    def _fields(self, part: Any, contents: Json, old: Any, stored: Any, path: Path) -> Any:
        is_new = not isinstance(old, dict)
        if is_new and isinstance(old, list):
            self.dropped.append(path)
        notes = notes_of(part)
        if not (notes or is_new or isinstance(part, dict)) and same(contents, old):
            return _SAME  # only a model that holds no other can equal its view
        replaces = is_new or (notes and self._replaces(part, old, path))
        assigned = assigned_since(part, GIVEN if replaces else self._since) if notes else ()
        defaulted: set[str] = set()
        if isinstance(part, msgspec.Struct) and (is_new or (replaces and _is_built(part))):
            defaulted = only_defaulted(part)
        old = {} if is_new else old
        if not isinstance(stored, dict):
            # A map that was shown as a default is stored with all that it showed.
            stored = opened(old) if isinstance(part, dict) else {}

        changed: Json = {}
        for key, new in contents.items():
            was = old.get(key)
            if type(new) is type(was) and type(new) in SCALARS and new == was:
                change = _SAME
            elif is_new and key in defaulted:
                continue
            else:
                change = self._field(new, was, stored.get(key), (*path, key))
            if change is not _SAME:
                if (
                    isinstance(part, dict)
                    and _is_built(new)
                    and self._replaces(new, was, (*path, key))
                    and _merge_key(contents_of(new)) != _merge_key(opened(was))
                ):
                    self.doubtful.append((*path, key))  # another name, under the same key
                changed[key] = None if key in defaulted else change
            elif key in assigned and stored.get(key) is None:
                changed[key] = dump(new)  # it was shown as a default, and is now meant
        for key in old.keys() - contents.keys():
            if self._value(None, old[key], None, (*path, key)) is not _SAME:
                changed[key] = None
        if not (changed or is_new):
            return _SAME
        result = stored | changed
        for key, change in changed.items():
            if change is None:
                del result[key]
        if is_new and isinstance(part, dict):
            result |= {key: None for key, new in contents.items() if new is None}
        return result

    def _replaces(self, part: object, old: Any, path: Path) -> bool:
        """Say whether a part stands where another was, of which it is no copy."""
        return isinstance(old, dict) and source(old) is not part and self._home(part) != path

    def _field(self, new: Any, old: Any, stored: Any, path: Path) -> Any:
        """Do `_value` for a field, into which a model may have been moved from elsewhere."""
        is_model = (
            source(old) is not new and not isinstance(new, dict) and contents_of(new) is not None
        )
        if is_model and (home := self._home(new)) and home != path:
            if isinstance(old, _CONTAINERS):
                self.dropped.append(path)
            return self._moved(new, home)
        return self._value(new, old, stored, path)

    def _moved(self, part: Any, home: Path) -> Any:
        self.moved = True
        self.relied_on.append(home)
        old, stored = at(self.before, home), at(self.stored, home)
        change = self._value(part, old, stored, home)
        return change if change is not _SAME else dump(part) if stored is None else stored

    def _items(self, items: Sequence[Any], old: Any, stored: Any, path: Path) -> Any:
        is_new = not isinstance(old, list)
        if is_new and isinstance(old, dict):
            self.dropped.append(path)
        old = [] if is_new else old
        # If the lengths differ, the list is a default, or the check of `relied_on` will fail.
        aligned = isinstance(stored, list) and len(stored) == len(old)
        stored = stored if aligned else opened(old)
        result, untouched = Spliced(), not is_new and len(items) == len(old)
        result.origins = []
        for position, origin in enumerate(self._origins(items, old, path)):
            item, index = items[position], None
            if isinstance(origin, int):
                index = origin
                change = self._value(item, old[index], stored[index], (*path, index))
                untouched = untouched and change is _SAME and index == position
                result.append(stored[index] if change is _SAME else change)
            elif origin is None:
                untouched = False
                result.append(None if item is None else self._value(item, None, None, _NEW))
            else:
                untouched = False
                result.append(self._moved(item, origin))
            result.origins.append(index if aligned else None)
        if untouched:
            return _SAME
        self.relied_on.append(path)
        kept = [i for i in result.origins if i is not None and isinstance(old[i], _CONTAINERS)]
        self.moved = self.moved or kept != sorted(set(kept))
        return result

    def _origins(self, items: Sequence[Any], old: list[Any], path: Path) -> list[int | Path | None]:
        """Say where each item is from: a position in this list, another place, or nowhere."""
        if len(items) == len(old) and all(map(operator.is_, items, map(source, old))):
            return list(range(len(old)))
        origins: list[int | Path | None] = []
        positions = {mark: index for index, seen in enumerate(old) for mark in _marks(source(seen))}
        # A plain item that is still equal in its place needs no closer look, if nothing can have
        # shifted and it hides nothing.
        in_place = len(items) == len(old) and not self._trimmed
        for index, item in enumerate(items):
            if in_place and type(item) is type(old[index]) and same(item, old[index]):
                origins.append(index)
            elif type(item) in SCALARS:
                origins.append(None)
            elif (position := _find(item, positions)) is not None:
                origins.append(position)
            else:
                origins.append(self._home(item) or None)
        free = {i: opened(old[i]) for i in sorted(set(range(len(old))).difference(origins))}
        views = {j: view(items[j]) for j, origin in enumerate(origins) if origin is None}
        for i, j in _equal_items(items, free, views, by_key=path[-1] == "conditions"):
            origins[j] = i
            del free[i], views[j]
        for i, j in _namesakes(items, old, views) if free and views else ():
            if i in free:
                origins[j] = i
                del free[i], views[j]
        self._note_doubts(items, views, free, path)
        return origins

    def _note_doubts(
        self, items: Sequence[Any], new: dict[int, Any], gone: dict[int, Any], path: Path
    ) -> None:
        """A new item inherits nothing, yet it might be meant as a changed form of one that is gone.

        That is so if it has the other's key, or if it may be a copy.
        """
        keys = {j: _merge_key(seen) for j, seen in new.items() if isinstance(seen, dict)}
        for j, key in keys.items():
            in_sight = self._live and key and not isinstance(items[j], msgspec.Struct)
            self._may_have_copies |= not (in_sight or _is_built(items[j]))
        taken = set(filter(None, keys.values()))
        for i, seen in gone.items():
            if isinstance(seen, list):
                self._gone += [(*path, i, inner) for inner in range(len(seen))]
            elif isinstance(seen, dict) and (self._trimmed or type(source(seen)) is not dict):
                (self.doubtful if _merge_key(seen) in taken else self._gone).append((*path, i))

    def _home(self, part: object) -> Path | None:
        """Return where a part was, or the part that it is a copy of."""
        notes = notes_of(part)
        if notes and (notes.built or notes.implied) and not notes.lineage:
            return None
        return _find(part, self._homes)

    @functools.cached_property
    def _homes(self) -> dict[int, Path]:
        homes: dict[int, Path] = {}
        waiting: list[tuple[Any, Path]] = [(opened(self.before), ())]
        while waiting:
            seen, path = waiting.pop()
            homes |= dict.fromkeys(_marks(source(seen)), path)
            children = seen.items() if isinstance(seen, dict) else enumerate(seen)
            waiting += [(v, (*path, k)) for k, v in children if source(v) is not None]
        return homes


def _equal_items(
    items: Sequence[Any], old: dict[int, Any], new: dict[int, Any], *, by_key: bool
) -> list[tuple[int, int]]:
    """Pair the positions of old and new items that are equal, though not the very same objects.

    `by_key` is for conditions, which are one and the same if their type is.
    """
    groups: dict[object, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    for side, views in enumerate((old, new) if old and new else ()):
        for position, seen in views.items():
            mark = (by_key and _merge_key(seen)) or msgspec.json.encode(seen, order="sorted")
            groups[mark][side].append(position)
    return [
        (i, j)
        for olds, news in groups.values()
        if len(olds) == len(news)  # otherwise nothing says which of the twins are left
        for i, j in zip(olds, news, strict=True)
        if i == j or _merge_key(old[i]) or not _is_built(items[j])
    ]


def _namesakes(items: Sequence[Any], old: list[Any], new: dict[int, Any]) -> list[tuple[int, int]]:
    """Pair the positions of old items and of new models that alone have the same name.

    To Kubernetes they are one item, as in a strategic merge patch or an apply.
    """
    before = [_name(opened(seen)) for seen in old]
    after = [_name(contents_of(item)) for item in items]
    olds, news = Counter(before), Counter(after)
    positions: dict[object, int] = {
        name: i for i, name in enumerate(before) if name and olds[name] == news[name] == 1
    }
    return [
        (positions[after[j]], j)
        for j in new
        if after[j] in positions and isinstance(items[j], msgspec.Struct)
    ]


def _name(item: Any) -> tuple[str, ...] | None:
    """Return what identifies an item by itself. A reference's name does so only with its kind."""
    key = _merge_key(item)
    if key is None or key[0] in _WEAK_KEYS:
        return None
    return (*key, str(item.get("kind")), str(item.get("namespace")))


def _marks(part: object) -> tuple[int, ...]:
    """Return what a part is known by: its own id, then that which it shares with its copies."""
    notes = notes_of(part)
    return (id(part), id(notes.lineage)) if notes and notes.lineage else (id(part),)


def _find(part: object, places: dict[int, T]) -> T | None:
    for mark in _marks(part):
        if mark in places:
            return places[mark]
    return None


def _is_built(item: object) -> bool:
    return bool((notes := notes_of(item)) and notes.built)


def _merge_key(item: Any) -> tuple[str, str] | None:
    if not isinstance(item, dict):
        return None
    return next(((key, str(item[key])) for key in _MERGE_KEYS if item.get(key)), None)
