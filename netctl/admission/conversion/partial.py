"""Objects that lack fields which their schema requires or defaults.

Server-side apply has such objects converted, to find which fields to remove. It takes an applier's
former fields out of an object, converts the rest to each version that a manager has used, and keeps
the fields that are present in the result. So what is there must be converted, or it would be lost,
and what is missing must stay missing, or a field that is no longer applied would keep its value.

The author's function needs a whole model. It is called with two different stand-ins for each
missing required field, and whatever differs between its two results is left out.
"""

from typing import Any

from netctl.admission.conversion.bounds import inside
from netctl.api.codec import Json

_STRINGS = {
    # These also read as numbers and as quantities.
    "": ("1", "2"),
    "byte": ("", "AA=="),
    "date": ("1970-01-01", "1970-01-02"),
    "date-time": ("1970-01-01T00:00:00Z", "1970-01-02T00:00:00Z"),
    "duration": ("1s", "2s"),
    "uuid": ("00000000-0000-0000-0000-000000000000", "ffffffff-ffff-ffff-ffff-ffffffffffff"),
}
_DIFFERS: Any = object()


def completed(value: Any, schema: Json, choice: int) -> Any:
    """Return a value with its defaults, and stand-in 0 or 1 for each missing required field."""
    if isinstance(value, list):
        return [completed(item, schema.get("items", {}), choice) for item in value]
    if not isinstance(value, dict):
        return value
    whole, fields = dict(value), schema.get("properties", {})
    for key, inner in fields.items():
        if whole.get(key) is None and ("default" in inner or key in schema.get("required", ())):
            whole[key] = inner["default"] if "default" in inner else _stand_in(inner, choice)
    for key, item in whole.items():
        if type(item) is dict or type(item) is list:
            whole[key] = completed(item, inside(schema, key), choice)
    return whole


def common(one: Any, other: Any) -> Any:
    """Return what two objects agree on."""
    if isinstance(one, dict) and isinstance(other, dict):
        parts = {key: common(item, other[key]) for key, item in one.items() if key in other}
        return {key: item for key, item in parts.items() if item is not _DIFFERS}
    if isinstance(one, list) and isinstance(other, list) and len(one) == len(other):
        items = list(map(common, one, other))
        return _DIFFERS if _DIFFERS in items else items
    return one if one == other else _DIFFERS


def without_defaults(value: Any, schema: Json) -> Any:
    """Return a value without the fields that hold their defaults. It means the same."""
    if isinstance(value, list):
        return [without_defaults(item, schema.get("items", {})) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        key: without_defaults(item, inner)
        for key, item in value.items()
        if item != (inner := inside(schema, key)).get("default", _DIFFERS)
    }


def _stand_in(schema: Json, choice: int) -> Any:
    if "enum" in schema:
        return schema["enum"][-choice]
    match schema.get("type"):
        case "object":
            return {}
        case "array":
            return [_stand_in(schema["items"], choice)] * max(choice, schema.get("minItems", 0))
        case "boolean":
            return bool(choice)
        case "string":
            return _STRINGS.get(schema.get("format", ""), _STRINGS[""])[choice]
    return max(1, schema.get("minimum", 1)) + choice
