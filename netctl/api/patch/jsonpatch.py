"""The JSON patch (RFC 6902) between two values."""

from collections.abc import Iterator
from typing import Any

from netctl.api.codec import Json


def json_patch(before: Any, after: Any, path: str = "") -> Iterator[Json]:
    """Yield the steps from `before` to `after`, in linear time. They are not always the fewest."""
    if isinstance(before, dict) and isinstance(after, dict):
        for key in before:
            if key not in after:
                yield {"op": "remove", "path": _member(path, key)}
        for key, value in after.items():
            if key in before:
                yield from json_patch(before[key], value, _member(path, key))
            else:
                yield {"op": "add", "path": _member(path, key), "value": value}
    elif isinstance(before, list) and isinstance(after, list):
        for index, (old, new) in enumerate(zip(before, after, strict=False)):
            yield from json_patch(old, new, f"{path}/{index}")
        for index in reversed(range(len(after), len(before))):
            yield {"op": "remove", "path": f"{path}/{index}"}
        for index in range(len(before), len(after)):
            yield {"op": "add", "path": f"{path}/{index}", "value": after[index]}
    elif before != after or isinstance(before, bool) != isinstance(after, bool):
        yield {"op": "replace", "path": path, "value": after}


def _member(path: str, key: object) -> str:
    return f"{path}/{str(key).replace('~', '~0').replace('/', '~1')}"
