"""An object as its author saw it: JSON values that know which live part each one shows."""

import functools
from collections.abc import Collection
from typing import Any, TypeAlias

import msgspec

from netctl.api.codec import fields_of, without_none
from netctl.api.codec.dumping import SCALARS, contents_of, dump_leaf
from netctl.api.codec.hints import is_struct, package_fields
from netctl.api.tracking import Tracked, notes_of

#: Keys and positions, from the top of an object.
Path: TypeAlias = tuple[str | int, ...]


class DictView(dict[str, Any]):
    """A model or dict, with every field that is not None, defaults included."""

    __slots__ = ("source",)
    source: Any


class ListView(list[Any]):
    """A list."""

    __slots__ = ("source",)
    source: Any


class Untouched(DictView):
    """The view of a model to which nothing has been done. It is empty until it is `opened`."""

    __slots__ = ()


def view(value: Any) -> Any:
    """Record what an object, or a part of one, holds now."""
    seen: ListView | DictView
    if (contents := contents_of(value)) is not None:
        seen = DictView(contents)
        for key, item in contents.items():
            if type(item) not in SCALARS:
                seen[key] = view(item)
        if type(value) is not dict and len(given := _fields_set(value)) > len(contents):
            # Go writes some unset times as null, and a view must equal what is stored.
            for field in package_fields(value.__class__):
                if field.name in given:
                    seen.setdefault(field.wire_name, None)
    elif isinstance(value, (list, tuple)):
        seen = ListView([item if type(item) in SCALARS else view(item) for item in value])
    else:
        return value if type(value) in SCALARS else dump_leaf(value)
    seen.source = value
    return seen


def view_as_read(twin: Any, live: Any) -> Any:
    """View a model as it was read, from a `twin` that was decoded from the same JSON.

    The view points to the parts of `live`. They may since have been changed, moved or removed:
    their notes say where they were. What was never touched costs next to nothing.
    """
    seen: ListView | DictView
    if type(twin) is not type(live) or type(twin) in SCALARS:
        return view(twin)
    if isinstance(twin, Tracked):
        if _has_no_notes(live) and same(live, twin):
            seen = Untouched()
        elif (fields := _fields_as_read(twin, live)) is None:
            return view(twin)
        else:
            seen = _view_contents(twin, fields)
    elif isinstance(twin, dict):
        seen = _view_contents(twin, contents_of(live) or {})
    elif isinstance(twin, (list, tuple)) and len(twin) == len(live):
        seen = ListView(map(view_as_read, twin, live))
    else:
        return view(twin)
    seen.source = live
    return seen


def left_as_read(part: Any, stored: Any, since: int) -> bool:
    """Say quickly whether a model whose values are as they were read has nothing to store.

    It has if a part was moved or replaced, or if a default that `stored` lacks was assigned at the
    tick `since` or later. False may also mean that it takes a closer look.
    """
    stored = stored or {}
    wire_names = _wire_names(part.__class__)
    notes = getattr(part, "__notes__", None)
    for name, was in notes.as_read.items() if notes else ():
        now, there = getattr(part, name), stored.get(wire_names[name])
        if there is None and now is not None and notes and notes.assigned.get(name, -1) >= since:
            return False
        if type(now) is list and all(isinstance(item, Tracked) for item in now):
            if len(now) != len(was or ()) or len(now) != len(there or ()):
                return False
            for item, old, kept in zip(now, was or (), there or (), strict=True):
                if item is not old or not left_as_read(item, kept, since):
                    return False
        elif type(now) not in SCALARS and not (now is was and isinstance(now, Tracked)):
            return False
    for name in _part_fields(part.__class__):
        inner = getattr(part, name)
        if inner is not None and not left_as_read(inner, stored.get(wire_names[name]), since):
            return False
    return True


def opened(seen: Any) -> Any:
    """Fill in all that a view has left out as untouched, and return it."""
    if type(seen) is Untouched:
        seen.update(view(seen.source))
        seen.__class__ = DictView  # type: ignore[assignment]
    elif isinstance(seen, (DictView, ListView)):
        for item in seen.values() if isinstance(seen, dict) else seen:
            opened(item)
    return seen


def _view_contents(twin: Any, live: dict[str, Any]) -> DictView:
    seen = DictView(contents_of(twin) or {})
    for key, item in seen.items():
        if type(item) not in SCALARS:
            seen[key] = view_as_read(item, live.get(key))
    return seen


def _fields_as_read(twin: Any, live: Any) -> dict[str, Any] | None:
    """Return what a part held when it was read, by wire name; None if it is not the twin's."""
    values, notes = msgspec.structs.asdict(live), notes_of(live)
    if notes:
        values |= notes.as_read
    # `msgspec.structs` can reach a list without leaving a note, and so change it unnoticed.
    for was, value in zip(msgspec.structs.astuple(twin), values.values(), strict=True):
        if type(was) in SCALARS and was != value:
            return None
    return dict(zip(live.__struct_encode_fields__, values.values(), strict=True))


def _has_no_notes(part: Any) -> bool:
    """Say whether nothing in a model was assigned. Its lists cannot be reached without a note."""
    if getattr(part, "__notes__", None) is not None:
        return False
    names = _part_fields(part.__class__)
    return not names or all((v := getattr(part, n)) is None or _has_no_notes(v) for n in names)


@functools.cache
def _wire_names(model: Any) -> dict[str, str]:
    return {info.name: info.encode_name for info in fields_of(model)}


@functools.cache
def _part_fields(model: Any) -> list[str]:
    return [info.name for info in fields_of(model) if is_struct(without_none(info.type))]


def _fields_set(value: Any) -> Collection[str]:
    return getattr(value, "__pydantic_fields_set__", ())


def source(seen: Any) -> Any:
    """Return the live part that a view shows; None for a scalar."""
    return seen.source if isinstance(seen, (DictView, ListView)) else None


def at(value: Any, path: Path) -> Any:
    """Return what JSON values hold at a path, or None."""
    for step in path:
        if type(value) is Untouched:
            opened(value)
        if isinstance(value, list) and isinstance(step, int):
            value = value[step] if step < len(value) else None
        else:
            value = value.get(step) if isinstance(value, dict) else None
    return value


def has_more(whole: Any, seen: Any) -> bool:
    """Say whether `whole` holds a field or item that is missing from `seen`."""
    if isinstance(whole, dict):
        return any(
            at(seen, (key,)) is None or has_more(item, seen[key])
            for key, item in whole.items()
            if item is not None
        )
    if isinstance(whole, list):
        shown = seen if isinstance(seen, list) else []
        return len(whole) > len(shown) or any(map(has_more, whole, shown))
    return False


def lines_up(seen: Any, whole: Any) -> bool:
    """Say whether a list has the items of `whole`, in its order. They may lack some fields."""
    seen, whole = (items if isinstance(items, list) else [] for items in (seen, whole))
    present = {id(source(item)) for item in seen if isinstance(item, DictView)}
    return len(seen) == len(whole) and all(
        source(mine) is source(theirs)
        if id(source(theirs)) in present
        else _agrees(opened(mine), opened(theirs))
        for mine, theirs in zip(seen, whole, strict=True)
    )


def _agrees(seen: Any, whole: Any) -> bool:
    if isinstance(seen, dict):
        # A model shows a field that was trimmed as its default, which is usually empty.
        return all(_agrees(item, at(whole, (key,))) for key, item in seen.items() if item)
    return isinstance(seen, list) or bool(seen == whole)


def same(one: Any, other: Any) -> bool:
    """Say quickly whether values are sure to be the same JSON. To Python, True equals 1."""
    return one is other or (one == other and _encode(one) == _encode(other))


_encode = msgspec.json.Encoder(enc_hook=repr).encode
