"""Turn an edit of a partial model into a write that leaves undeclared fields alone.

`before` and `after` are the model's view of an object around an edit; `raw` is the server's whole
object, of which `before` is a part.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import msgspec

from netctl.api.codec import Dumped, Json

# The fields by which Kubernetes tells the items of its lists apart, most telling first.
_ITEM_KEYS = ("uid", "mountPath", "name", "type", "key", "containerPort", "port", "ip")

_Path = tuple[str | int, ...]


def merge_patch(before: Json, after: Json) -> Json:
    """Return the JSON merge patch from `before` to `after`: empty if they are equal."""
    patch: Json = {key: None for key, old in before.items() if old is not None and key not in after}
    for key, new in after.items():
        old = before.get(key)
        if isinstance(old, dict) and isinstance(new, dict):
            if inner := merge_patch(old, new):
                patch[key] = inner
        elif _differs(old, new):
            patch[key] = new
    return patch


def replaces_objects(before: Json, patch: Json) -> bool:
    """Say whether a patch replaces a list of objects, whose undeclared fields it would drop."""
    for key, new in patch.items():
        old = before.get(key)
        if isinstance(old, dict) and isinstance(new, dict) and replaces_objects(old, new):
            return True
        if new and isinstance(old, list) and any(isinstance(item, dict | list) for item in old):
            return True
    return False


def moves_objects(before: Json, after: Json) -> bool:
    """Say whether a part of a model has moved, as to another key of a map or to another list."""
    homes = {id(part.source): path for path, part, _ in _parts(before, None)}
    return any(homes.get(id(part.source), path) != path for path, part, _ in _parts(after, None))


def lines_up(before: Any, stored: Any, patch: Any) -> bool:
    """Say whether each list that a patch replaces began with the stored items, in their order.

    `stored` is the model's view of the server's object. Items may lack some of its fields.
    """
    if isinstance(before, dict) and isinstance(stored, dict) and isinstance(patch, dict):
        return all(lines_up(before.get(key), stored.get(key), new) for key, new in patch.items())
    if isinstance(before, list) and isinstance(stored, list) and patch is not None:
        return len(before) == len(stored) and all(map(_is_part, before, stored))
    return True


def carry_over(raw: Any, before: Any, after: Any) -> Any:
    """Return `raw` with the edit from `before` to `after` made on it. No argument is changed."""
    homes = {id(part.source): (whole, part) for _, part, whole in _parts(before, raw)}

    def carry(raw: Any, before: Any, after: Any) -> Any:
        if isinstance(after, Dumped):
            raw, before = homes.get(id(after.source), (raw, before))
        if isinstance(after, dict):
            if not isinstance(before, dict):
                raw, before = {}, {}
            result = dict(raw) if isinstance(raw, dict) else {}
            for key in before.keys() - after.keys():
                result.pop(key, None)
            for key, new in after.items():
                # A default that the model filled in, and that nobody changed, is not written.
                if key in result or key not in before or before[key] != new:
                    result[key] = carry(result.get(key), before.get(key), new)
            return result
        if isinstance(after, list):
            origins = _origins(before, after) if _same_length(before, raw) else {}
            return [
                carry(None, None, new)
                if (i := origins.get(j)) is None
                else carry(raw[i], before[i], new)
                for j, new in enumerate(after)
            ]
        return raw if raw is not None and not _differs(before, after) else after

    return carry(raw, before, after)


def _differs(old: Any, new: Any) -> bool:
    return bool(old != new) or isinstance(old, bool) != isinstance(new, bool)


def _same_length(one: Any, other: Any) -> bool:
    return isinstance(one, list) and isinstance(other, list) and len(one) == len(other)


def _is_part(part: Any, whole: Any) -> bool:
    if isinstance(part, dict) and isinstance(whole, dict):
        return all(_is_part(value, whole.get(key)) for key, value in part.items())
    return all(map(_is_part, part, whole)) if _same_length(part, whole) else bool(part == whole)


def _parts(view: Any, raw: Any, path: _Path = ()) -> Iterator[tuple[_Path, Dumped, Any]]:
    """Yield each model inside a view, with its path and what `raw` has there."""
    if isinstance(view, Dumped):
        yield path, view, raw
    if isinstance(view, dict):
        for key, item in view.items():
            if isinstance(item, dict | list):
                yield from _parts(
                    item, raw.get(key) if isinstance(raw, dict) else None, (*path, key)
                )
    elif isinstance(view, list):
        for i, item in enumerate(view):
            yield from _parts(item, raw[i] if _same_length(view, raw) else None, (*path, i))


def _origins(before: list[Any], after: list[Any]) -> dict[int, int]:
    """Map each position of `after` to the position that its item came from, if any."""
    origins: dict[int, int] = {}
    free = dict.fromkeys(range(len(before)))

    def pair(mark: Callable[[Any], Hashable]) -> None:
        candidates: dict[Hashable, deque[int]] = defaultdict(deque)
        for i in free:
            candidates[mark(before[i])].append(i)
        candidates.pop(None, None)
        for j, item in enumerate(after):
            if j not in origins and (found := candidates.get(mark(item))):
                origins[j] = found.popleft()
                del free[origins[j]]

    pair(lambda item: id(item.source) if hasattr(item, "source") else None)
    edited_in_place = bool(origins)
    pair(lambda item: msgspec.json.encode(item, order="sorted"))
    pair(_item_key)
    # What is left was changed beyond recognition. Equal numbers of such items pair up in order,
    # unless it is known that a differently named one is a new object.
    rest = [j for j in range(len(after)) if j not in origins]
    if len(rest) == len(free):
        for j, i in zip(rest, free, strict=True):
            if not (edited_in_place and _item_key(after[j])):
                origins[j] = i
    return origins


def _item_key(item: Any) -> Hashable:
    if not isinstance(item, dict):
        return None
    return next(((key, str(item[key])) for key in _ITEM_KEYS if key in item), None)
