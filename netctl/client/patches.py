"""Turn an edit of a partial model into a write that leaves undeclared fields alone.

`before` and `after` are the model's view of an object around an edit; `raw` is the server's whole
object, of which `before` is a part.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable
from typing import Any

import msgspec

from netctl.api.codec import Json

# The fields by which Kubernetes tells the items of its lists apart, most telling first.
_ITEM_KEYS = ("uid", "mountPath", "name", "type", "key", "containerPort", "port", "ip")


def merge_patch(before: Json, after: Json) -> Json:
    """Return the JSON merge patch from `before` to `after`: empty if they are equal."""
    patch: Json = {key: None for key, old in before.items() if old is not None and key not in after}
    for key, new in after.items():
        old = before.get(key)
        if isinstance(old, dict) and isinstance(new, dict):
            if inner := merge_patch(old, new):
                patch[key] = inner
        elif old != new or isinstance(old, bool) != isinstance(new, bool):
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


def carry_over(raw: Any, before: Any, after: Any) -> Any:
    """Return `raw` with the edit from `before` to `after` made on it. No argument is changed."""
    if isinstance(before, dict) and isinstance(after, dict):
        result = dict(raw) if isinstance(raw, dict) else {}
        for key in before.keys() - after.keys():
            result.pop(key, None)
        for key, new in after.items():
            old = before.get(key)
            if key not in before or old != new or (isinstance(old, dict | list) and key in result):
                result[key] = carry_over(result.get(key), old, new)
        return result
    lists = isinstance(raw, list) and isinstance(before, list) and isinstance(after, list)
    if lists and len(raw) == len(before):
        origins = _origins(before, after)
        return [
            new if (i := origins.get(j)) is None else carry_over(raw[i], before[i], new)
            for j, new in enumerate(after)
        ]
    return raw if before == after and raw is not None else after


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
