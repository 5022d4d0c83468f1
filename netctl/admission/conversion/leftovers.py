"""What a conversion cannot carry over: how it is found, kept in an annotation, and put back.

An object is converted, and the result is converted back. Wherever that `returned` object differs
from the `original`, the two values are kept. When the converted object later comes back, perhaps
edited, the three are merged: each place that still has the returned value gets the original one,
and anywhere else the edit wins.
"""

import base64
import itertools
import zlib
from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import Any, Self

import msgspec

from netctl.api.codec import Json

_ABSENT: Any = object()
# The fields by which an edited list item is recognised, most telling first.
_ITEM_KEYS = ("name", "key", "type")
_LONGEST_PLAIN = 4 << 10
_LONGEST_INFLATED = 4 << 20
_MOST_PARTS = 64
#: Begins an annotation that is compressed.
DEFLATED = "zlib:"


class Leftovers(msgspec.Struct):
    """The parts in which an object differs from itself after a round trip. Lists are kept whole."""

    original: Json
    returned: Json

    @classmethod
    def between(cls, original: Json, returned: Json) -> Self | None:
        """Return the differences, or None if the round trip changed nothing."""
        found = cls(*_differing_parts(original, returned))
        return found if found.original or found.returned else None

    @classmethod
    def parse(cls, text: str) -> Self | None:
        """Read an annotation. Anyone can write one, so a malformed one is None and no error."""
        try:
            data = text.encode()
            if text.startswith(DEFLATED):
                packed = base64.b64decode(text.removeprefix(DEFLATED))
                data = zlib.decompressobj().decompress(packed, _LONGEST_INFLATED)
            return msgspec.json.decode(data, type=cls)
        except (ValueError, zlib.error, RecursionError):
            return None

    def text(self) -> str:
        """Return the annotation: JSON, which is compressed if it is long."""
        data = msgspec.json.encode(self, order="sorted")
        # What `parse` would not inflate stays plain, and so is too long for an annotation.
        if not _LONGEST_PLAIN < len(data) <= _LONGEST_INFLATED:
            return data.decode()
        return DEFLATED + base64.b64encode(zlib.compress(data)).decode()

    def restore(self, current: Json) -> Json:
        """Put the original values back into an object that has returned."""
        return _merge_objects(self.returned, self.original, current)

    def by_field(self) -> list["Leftovers"]:
        """Split these up by the fields of `spec`, `status` and so on, into at most 64 parts."""
        parts: dict[int, Leftovers] = defaultdict(lambda: Leftovers({}, {}))
        numbers = itertools.cycle(range(_MOST_PARTS))
        for top, original, returned in _pairs(self.original, self.returned):
            if isinstance(original, dict) and isinstance(returned, dict):
                for key, was, came_back in _pairs(original, returned):
                    part = parts[next(numbers)]
                    part.original.setdefault(top, {}).update(_single(key, was))
                    part.returned.setdefault(top, {}).update(_single(key, came_back))
            else:
                part = parts[next(numbers)]
                part.original |= _single(top, original)
                part.returned |= _single(top, returned)
        return list(parts.values())


def differing_paths(one: Any, other: Any, path: str = "") -> Iterator[str]:
    """Yield the deepest paths at which two JSON values differ, such as `spec.ports[0].name`."""
    if isinstance(one, dict) and isinstance(other, dict):
        for key, left, right in _pairs(one, other):
            yield from differing_paths(left, right, f"{path}.{key}" if path else key)
    elif isinstance(one, list) and isinstance(other, list) and len(one) == len(other):
        for index, (left, right) in enumerate(zip(one, other, strict=True)):
            if left != right:
                yield from differing_paths(left, right, f"{path}[{index}]")
    elif one != other:
        yield path


def _pairs(one: Json, other: Json) -> Iterator[tuple[str, Any, Any]]:
    """Yield each key at which two objects differ, with its two values."""
    for key in one | other:
        if (left := one.get(key, _ABSENT)) != (right := other.get(key, _ABSENT)):
            yield key, left, right


def _single(key: str, value: Any) -> Json:
    return {} if value is _ABSENT else {key: value}


def _differing_parts(one: Json, other: Json) -> tuple[Json, Json]:
    parts: tuple[Json, Json] = {}, {}
    for key, left, right in _pairs(one, other):
        if isinstance(left, dict) and isinstance(right, dict):
            left, right = _differing_parts(left, right)
        parts[0].update(_single(key, left))
        parts[1].update(_single(key, right))
    return parts


def _merge(returned: Any, original: Any, current: Any) -> Any:
    if isinstance(original, dict) and isinstance(current, dict):
        return _merge_objects(returned if isinstance(returned, dict) else {}, original, current)
    if current == returned:
        return original
    if isinstance(original, list) and isinstance(current, list) and isinstance(returned, list):
        return _merge_lists(returned, original, current)
    return current


def _merge_objects(returned: Json, original: Json, current: Json) -> Json:
    merged = dict(current)
    for key, was, came_back in _pairs(original, returned):
        merged[key] = _merge(came_back, was, current.get(key, _ABSENT))
        if merged[key] is _ABSENT:
            del merged[key]
    return merged


def _merge_lists(returned: list[Any], original: list[Any], current: list[Any]) -> list[Any]:
    """Give each item back what it had. A new item gets nothing, and unseen items are kept."""
    in_returned, in_original = _positions(current, returned), _positions(returned, original)
    merged = list(current)
    for now, then in in_returned.items():
        if then in in_original:
            merged[now] = _merge(returned[then], original[in_original[then]], current[now])
    seen = set(in_original.values())
    for index, item in enumerate(original):
        if index not in seen:
            merged.insert(index, item)
    return merged


def _positions(items: list[Any], earlier: list[Any]) -> dict[int, int]:
    """Map the position of each item to the one it had in `earlier`, unless the item is new.

    An item is recognised by being unchanged, or else by its name. One that has no name is
    recognised by its position, if the list is as long as it was.
    """
    positions: dict[int, int] = {}
    same_length = len(items) == len(earlier)

    def unmoved(index: int, item: Any) -> Hashable:
        return (index, _content(item)) if same_length else None

    def by_place(index: int, item: Any) -> Hashable:
        return index if same_length and _name(item) is None else None

    for mark in (unmoved, lambda _, item: _content(item), lambda _, item: _name(item), by_place):
        taken = set(positions.values())
        free: dict[Hashable, list[int]] = {}
        for index in reversed(range(len(earlier))):
            if index not in taken and (found := mark(index, earlier[index])) is not None:
                free.setdefault(found, []).append(index)
        for index, item in enumerate(items):
            if index not in positions and (candidates := free.get(mark(index, item))):
                positions[index] = candidates.pop()
    return positions


def _content(item: Any) -> bytes:
    return msgspec.json.encode(item, order="sorted")


def _name(item: Any) -> Hashable:
    keys = (key for key in _ITEM_KEYS if isinstance(item, dict) and key in item)
    return next(((key, str(item[key])) for key in keys), None)
