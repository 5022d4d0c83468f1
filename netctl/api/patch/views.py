"""An object as its author saw it: JSON values that know which live part each one shows."""

from typing import Any, TypeAlias

import msgspec

from netctl.api.codec import fields_of
from netctl.api.codec.dumping import SCALARS, dump_leaf, members_of
from netctl.api.codec.hints import package_fields
from netctl.api.tracking import notes_of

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


def view(value: Any) -> Any:
    """Record what an object, or a part of one, holds now."""
    if type(value) in SCALARS:
        return value
    seen: ListView | DictView
    if isinstance(value, list | tuple):
        seen = ListView([item if type(item) in SCALARS else view(item) for item in value])
    elif (members := members_of(value)) is not None:
        seen = DictView(members)
        for key, item in members.items():
            if type(item) not in SCALARS:
                seen[key] = view(item)
        if len(given := getattr(value, "__pydantic_fields_set__", ())) > len(members):
            # Go writes some unset times as null, and a view must equal what is stored.
            for field in package_fields(value.__class__):
                if field.name in given:
                    seen.setdefault(field.wire_name, None)
    else:
        return dump_leaf(value)
    seen.source = value
    return seen


def trace(seen: Any, value: Any) -> None:
    """Make a view of the JSON that a model was read from point to that model's own parts.

    The parts may since have been changed, moved or removed: their notes say where they were.
    """
    if isinstance(seen, DictView) and isinstance(value, msgspec.Struct):
        notes = notes_of(value)
        as_read = msgspec.structs.asdict(value) | (notes.as_read if notes else {})
        fields = [(seen.get(f.encode_name), as_read[f.name]) for f in fields_of(type(value))]
        # A list can be changed unnoticed, through `msgspec.structs`. Then this is another part.
        if all(old == new for old, new in fields if type(new) in SCALARS):
            seen.source = value
            for old, new in fields:
                trace(old, new)
    elif isinstance(seen, ListView) and isinstance(value, list) and len(seen) == len(value):
        for old, new in zip(seen, value, strict=True):
            trace(old, new)
    elif isinstance(seen, DictView) and isinstance(value, dict):
        for key, new in (members_of(value) or {}).items():
            trace(seen.get(key), new)


def source(seen: Any) -> Any:
    """Return the live part that a view shows; None for a scalar."""
    return seen.source if isinstance(seen, DictView | ListView) else None


def at(value: Any, path: Path) -> Any:
    """Return what JSON values hold at a path, or None."""
    for step in path:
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
        source(mine) is source(theirs) if id(source(theirs)) in present else _agrees(mine, theirs)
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
