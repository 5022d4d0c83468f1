"""The JSON patch (RFC 6902) between two values."""

import operator
from collections.abc import Callable, Iterator
from typing import Any

from netctl.api.codec import Json, dump
from netctl.api.patch.changes import Changes, Spliced
from netctl.api.patch.views import Path, same

_Test = Callable[[Any, Any], bool]


def json_patch(before: Any, after: Any) -> Iterator[Json]:
    """Yield the steps from `before` to `after`. They are not always the fewest."""
    return _steps(before, after, (), same)


def steps_of(changes: Changes) -> list[Json]:
    """Return the steps that make an edit on the stored object, fields out of sight included."""
    # Equal is not enough here: an item can be replaced by one that only looks the same.
    return list(_steps(changes.stored, changes.result, (), operator.is_))


def pointer(path: Path) -> str:
    """Spell a path as a JSON pointer."""
    return "".join(f"/{str(step).replace('~', '~0').replace('/', '~1')}" for step in path)


def _steps(before: Any, after: Any, path: Path, unchanged: _Test) -> Iterator[Json]:
    if isinstance(before, dict) and isinstance(after, dict):
        for key in before:
            if key not in after:
                yield {"op": "remove", "path": pointer((*path, key))}
        for key, value in after.items():
            if key not in before:
                yield _put("add", (*path, key), value)
            elif not unchanged(before[key], value):
                yield from _steps(before[key], value, (*path, key), unchanged)
    elif isinstance(before, list) and isinstance(after, list):
        yield from _list_steps(before, after, path, unchanged)
    elif not same(before, dump(after)):
        yield _put("replace", path, after)


def _list_steps(
    before: list[Any], after: list[Any], path: Path, unchanged: _Test
) -> Iterator[Json]:
    origins = after.origins if isinstance(after, Spliced) else _by_position(before, after)
    kept = [index for index in origins if index is not None]
    if not kept or kept != sorted(set(kept)):
        if before or after:
            yield _put("replace", path, after)
        return
    for index in sorted(set(range(len(before))).difference(kept), reverse=True):
        yield {"op": "remove", "path": pointer((*path, index))}
    for position, (origin, item) in enumerate(zip(origins, after, strict=True)):
        if origin is None:
            yield _put("add", (*path, position), item)
        elif not unchanged(before[origin], item):
            yield from _steps(before[origin], item, (*path, position), unchanged)


def _by_position(before: list[Any], after: list[Any]) -> list[int | None]:
    """Pair the items of two lists from both ends, so that one insertion or removal is one step."""
    common, tail = min(len(before), len(after)), 0
    while len(before) != len(after) and tail < common and before[-1 - tail] == after[-1 - tail]:
        tail += 1
    added: list[int | None] = [None] * (len(after) - common)
    return [*range(common - tail), *added, *range(len(before) - tail, len(before))]


def _put(operation: str, path: Path, value: Any) -> Json:
    return {"op": operation, "path": pointer(path), "value": dump(value)}
