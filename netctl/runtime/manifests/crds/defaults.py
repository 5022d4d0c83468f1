"""Decides which of a model's defaults its CRD states.

An empty default (`""`, `[]`, `{}`) means to a model what an absent field means. Stating them all
would fill every stored object with empty fields and make CEL's `has()` always true. So one is
stated only where the server needs it: for a rule that reads the field or guards its changes, or for
a list's key.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from netctl.api.codec import Json
from netctl.runtime.manifests.crds.scalars import RULES

# With one of these an empty value may be invalid, and the server refuses an invalid default.
_CONSTRAINTS = {"minLength", "minItems", "minProperties", "pattern", "format", "enum"}


def settle_defaults(node: Json, rules: Sequence[str] = (), keys: Sequence[str] = ()) -> None:
    """Drop the empty defaults that nothing needs, and complete the others, in place."""
    rules = [*rules, *(entry["rule"] for entry in node.get(RULES, ()))]
    for name in ("items", "additionalProperties"):
        if name in node:
            settle_defaults(node[name], rules, node.get("x-kubernetes-list-map-keys", ()))
    for name, field in node.get("properties", {}).items():
        settle_defaults(field, rules)
        if field.get("default") in ("", [], {}) and not (
            name in keys or _needed(name, field, rules)
        ):
            del field["default"]
        elif "default" in field:
            # The server checks a default against the rules before it fills in nested defaults.
            field["default"] = _completed(field["default"], field)


def _needed(name: str, field: Json, rules: Sequence[str]) -> bool:
    own = [entry["rule"] for entry in field.get(RULES, ())]
    # The server skips a rule with `oldSelf` if the field is absent before or after. Without the
    # default, a field that cannot change could be removed, and then set to anything. With
    # `&&`, a rule may also have a part that the default fails.
    transitions = bool(own) and all("oldSelf" in rule and "&&" not in rule for rule in own)
    if "properties" not in field:
        may_be_invalid = field.keys() & _CONSTRAINTS or (own and not transitions)
        return (transitions or _read_by(rules, name)) and not may_be_invalid
    # The defaults inside a model apply only if the model is there. But its rules may be meant to
    # refuse one that has nothing but defaults.
    has_defaults = any("default" in inner for inner in field["properties"].values())
    return transitions or _read_by(rules, name) or (has_defaults and not own)


def _read_by(rules: Sequence[str], name: str) -> bool:
    """Say whether some rule reads a field of this name, and none asks whether it is there."""
    selected = rf"\.(?:__)?{re.escape(name)}(?:__)?\b"
    text = "\n".join(rules)
    return bool(re.search(selected, text)) and not re.search(rf"has\([^()]*{selected}\s*\)", text)


def _completed(value: Any, node: Json) -> Any:
    if isinstance(value, list) and "items" in node:
        return [_completed(item, node["items"]) for item in value]
    if isinstance(value, dict):
        return dict(_completed_members(value, node))
    return value


def _completed_members(value: Json, node: Json) -> Iterator[tuple[str, Any]]:
    fields = node.get("properties", {})
    for name, field in fields.items():
        if name not in value and "default" in field:
            yield name, field["default"]
    for name, item in value.items():
        yield name, _completed(item, fields.get(name) or node.get("additionalProperties", {}))
