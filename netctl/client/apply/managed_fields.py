"""Reading `metadata.managedFields`, where the server records who applied which fields.

In a field set, `f:name` is a field of a map, `k:{...}` is the list item with these keys, and
`v:...` is the list item with this value. An empty set stands for a whole value.
"""

from typing import Any

import msgspec

from netctl.api.codec import Json

_decode = msgspec.json.Decoder().decode
_encode = msgspec.json.Encoder(order="sorted").encode


def applied_entries(stored: Json, subresource: str) -> dict[str, Json]:
    """Return the entry of each field manager that has applied to the object or its subresource."""
    return {
        entry.get("manager", ""): entry
        for entry in stored["metadata"].get("managedFields") or ()
        if entry.get("operation") == "Apply" and entry.get("subresource", "") == subresource
    }


def managers_naming_owner(stored: Json, uid: str) -> dict[str, str]:
    """Return the field managers that gave an object this owner, each with its operation."""
    reference = f'k:{{"uid":"{uid}"}}'
    return {
        entry.get("manager", ""): entry.get("operation", "")
        for entry in reversed(stored["metadata"].get("managedFields") or ())  # Apply comes first
        if reference in entry.get("fieldsV1", {}).get("f:metadata", {}).get("f:ownerReferences", ())
    }


def owned_values(value: Any, fields: Json) -> Any:
    """Return the part of a value that a field set covers, with list items in their stored order.

    A field that is owned but absent, as Go leaves out zero values, is given as None.
    """
    if isinstance(value, list):
        return _owned_items(value, fields) if fields else value
    if not fields or not isinstance(value, dict | None):
        return value
    found = value or {}
    return {
        name[2:]: owned_values(found.get(name[2:]), inner) if inner else found.get(name[2:])
        for name, inner in fields.items()
        if name != "."
    }


def _owned_items(items: list[Any], fields: Json) -> list[Any]:
    values: set[bytes] = set()
    by_keys: dict[tuple[str, ...], dict[tuple[object, ...], Json]] = {}
    for name, inner in fields.items():
        if name.startswith("k:"):
            keys = _decode(name[2:])
            by_keys.setdefault(tuple(keys), {})[tuple(keys.values())] = inner
        elif name.startswith("v:"):
            values.add(_encode(_decode(name[2:])))
    owned = []
    for item in items:
        if values and _encode(item) in values:
            owned.append(item)
        elif isinstance(item, dict):
            for names, sets in by_keys.items():
                if (inner := sets.get(tuple(map(item.get, names)))) is not None:
                    owned.append(owned_values(item, inner))
                    break
    return owned


def same(wanted: Any, owned: Any) -> bool:
    """Compare two JSON values. Unlike with `==`, False is not 0 and True is not 1."""
    if isinstance(wanted, dict) and isinstance(owned, dict):
        return wanted.keys() == owned.keys() and all(
            same(value, owned[name]) for name, value in wanted.items()
        )
    if isinstance(wanted, list) and isinstance(owned, list):
        return len(wanted) == len(owned) and all(map(same, wanted, owned))
    return bool(wanted == owned) and isinstance(wanted, bool) == isinstance(owned, bool)
