"""Checks a value against the bounds in its schema, as the API server does not after a conversion.

Types, formats and required fields are checked by reading the model. CEL rules are not evaluated.
"""

import re
from collections.abc import Iterator
from typing import Any

from netctl.api.codec import Json

_UNITS: dict[type, str] = {str: "Length", list: "Items", dict: "Properties"}
_LIST_TYPE = "x-kubernetes-list-type"
_BOUNDS = {
    *("enum", "pattern", "minimum", "maximum", "multipleOf", _LIST_TYPE),
    *(end + unit for end in ("min", "max") for unit in _UNITS.values()),
}


def out_of_bounds(value: Any, schema: Json, path: str = "") -> Iterator[str]:
    """Yield the path of each part of a value that is outside its bounds."""
    if not in_bounds(value, schema):
        yield path
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from out_of_bounds(item, inside(schema, key), f"{path}.{key}" if path else key)
    elif isinstance(value, list) and _has_bounds(items := schema.get("items", {})):
        for index, item in enumerate(value):
            yield from out_of_bounds(item, items, f"{path}[{index}]")


def in_bounds(value: Any, schema: Json) -> bool:
    """Check one value, but not those inside it."""
    if value is None or _BOUNDS.isdisjoint(schema):
        return True
    if value not in schema.get("enum", [value]):
        return False
    if isinstance(value, int | float):
        low, high = schema.get("minimum", value), schema.get("maximum", value)
        above = low < value if schema.get("exclusiveMinimum") else low <= value
        below = value < high if schema.get("exclusiveMaximum") else value <= high
        step = schema.get("multipleOf")
        return bool(above and below) and not (isinstance(step, int) and value % step)
    if isinstance(value, str) and "pattern" in schema:
        # In Go, `$` does not match before a final newline, and `\d` and `\w` are ASCII.
        pattern = re.sub(r"(?<!\\)\$\Z", r"\\Z", schema["pattern"])
        if not re.search(pattern, value, re.ASCII):
            return False
    unique = isinstance(value, list) and schema.get(_LIST_TYPE) in ("set", "map")
    if unique and len({identity(item, schema) for item in value}) < len(value):
        return False
    size, unit = len(value), _UNITS[type(value)]
    return bool(schema.get(f"min{unit}", 0) <= size <= schema.get(f"max{unit}", size))


def identity(item: Any, schema: Json) -> str:
    """Return what must be unique among the items of a set or a keyed list with this schema."""
    keys = schema.get("x-kubernetes-list-map-keys")
    return str([item.get(key) for key in keys] if keys and isinstance(item, dict) else item)


def inside(schema: Json, key: str) -> Json:
    """Return the schema of an object's field or a map's value; empty if there is none."""
    inner: Json = schema.get("properties", {}).get(key) or schema.get("additionalProperties", {})
    return inner


def _has_bounds(schema: Json) -> bool:
    below = [schema[key] for key in ("items", "additionalProperties") if key in schema]
    below += schema.get("properties", {}).values()
    return not _BOUNDS.isdisjoint(schema) or any(map(_has_bounds, below))
