"""From models to JSON values."""

import functools
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import msgspec

from netctl.api.codec.durations import format_duration
from netctl.api.codec.hints import Json, fields_of, is_package_model, package_fields
from netctl.api.model import ObjectMeta
from netctl.api.quantity import Quantity
from netctl.api.tracking import notes_of
from netctl.base.errors import ConfigError

#: The types that are JSON values as they stand, and hold no others.
SCALARS = frozenset({str, int, bool, float, type(None)})

# Kubernetes' MicroTime fields. The server refuses them without exactly six decimals.
_MICRO_TIMES = {"acquireTime", "renewTime", "pingTime", "eventTime", "lastObservedTime"}


class _Field(NamedTuple):
    name: str
    wire_name: str
    default: Any


def dump(value: Any, *, defaults: bool = False) -> Any:
    """Turn an object in any form, or a part of one, into JSON values, as it is sent.

    None is left out. So is a default of 0, False or an empty value that nobody gave or assigned,
    since the server's own default may differ. With `defaults`, 0 and False are always included.
    """
    if type(value) in SCALARS:
        return value
    if isinstance(value, list | tuple):
        return [dump(item, defaults=defaults) for item in value]
    if (members := members_of(value)) is None:
        return dump_leaf(value)
    omitted = only_defaulted(value, defaults=defaults) if isinstance(value, msgspec.Struct) else ()
    return {
        key: item if type(item) in SCALARS else dump(item, defaults=defaults)
        for key, item in members.items()
        if key not in omitted
    }


def dump_leaf(value: Any) -> Any:
    """Dump what is written as one whole, such as a time, a quantity or a set."""
    if isinstance(value, Quantity):
        return str(value)
    if isinstance(value, timedelta):
        return format_duration(value)
    if isinstance(value, set | frozenset):
        # Equal sets can iterate in different orders, which would look like a change.
        return sorted(map(dump, value), key=lambda v: (type(v).__name__, _sortable(v)))
    return msgspec.to_builtins(value)


def members_of(value: Any) -> Json | None:
    """Return what a dict or model holds, by wire name and not yet dumped; None for other values.

    A model's None fields are left out. The result must not be changed.
    """
    if isinstance(value, dict):
        members = value if _all_text(map(type, value)) else _with_text_keys(value)
    elif isinstance(value, msgspec.Struct):
        members = {
            wire_name: item
            for name, wire_name, _ in _layout(type(value))
            if (item := getattr(value, name)) is not None and item is not msgspec.UNSET
        }
        if tag_field := (config := value.__struct_config__).tag_field:
            members[tag_field] = config.tag
    elif layout := _package_layout(type(value)):  # type: ignore[arg-type]
        members = _package_members(value, *layout)
    else:
        return None
    if not _MICRO_TIMES.isdisjoint(members):
        members = members | {k: _micro_time(members[k]) for k in _MICRO_TIMES & members.keys()}
    return members


def only_defaulted(part: msgspec.Struct, *, defaults: bool = False) -> set[str]:
    """Return the wire names of the fields that `dump` leaves out although they are not None."""
    notes = notes_of(part)
    # To the server, empty metadata is the same as none.
    assigned = notes.assigned if notes and not isinstance(part, ObjectMeta) else ()
    # A part that was read does not know whether its 0 was stored or filled in, so that is sent.
    built = bool(notes and notes.built and not defaults)
    implied = bool(notes and notes.implied and not defaults)
    found = set()
    for name, wire_name, default in _layout(type(part)):
        if default is None or default is msgspec.NODEFAULT or name in assigned:
            continue
        value = getattr(part, name)
        if implied and isinstance(value, msgspec.Struct):
            if not dump(value):
                found.add(wire_name)
        elif (implied or (not default and (built or hasattr(default, "__len__")))) and (
            value == default
        ):
            found.add(wire_name)
    return found


def assigned_since(part: object, since: int) -> set[str]:
    """Return the wire names of a model's fields that were assigned at that tick or later."""
    notes = notes_of(part)
    if notes is None or not notes.assigned or isinstance(part, ObjectMeta):
        return set()
    layout = _layout(type(part))  # type: ignore[arg-type]
    return {wire_name for name, wire_name, _ in layout if notes.assigned.get(name, -1) >= since}


_all_text = frozenset({str}).issuperset


def _with_text_keys(mapping: dict[Any, Any]) -> Json:
    return {str(dump(key)): item for key, item in mapping.items()}


def _sortable(value: Any) -> Any:
    return value if isinstance(value, str | int | float) else msgspec.json.encode(value)


def _micro_time(value: Any) -> Any:
    if not (isinstance(value, datetime) and value.tzinfo):
        return value
    return value.astimezone(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")


def _package_members(model: Any, wire_names: dict[str, str], binary: list[str]) -> Json:
    values = vars(model)
    for name in binary:
        value = values.get(name)
        if any(isinstance(v, bytes) for v in (value.values() if type(value) is dict else [value])):
            raise ConfigError(
                f"{type(model).__name__}.{name} holds base64 text, and bytes could be meant as "
                "plain or as already encoded: give base64.b64encode(plain).decode()"
                + (", or put text in string_data" if "string_data" in values else "")
            )
    return {wire_names[name]: item for name, item in values.items() if item is not None}


@functools.cache
def _layout(model: type[msgspec.Struct]) -> list[_Field]:
    return [
        _Field(
            info.name,
            info.encode_name,
            info.default if info.default_factory is msgspec.NODEFAULT else info.default_factory(),
        )
        for info in fields_of(model)
    ]


@functools.cache
def _package_layout(model: type) -> tuple[dict[str, str], list[str]] | None:
    if not is_package_model(model):
        return None
    fields = package_fields(model)
    return {f.name: f.wire_name for f in fields}, [f.name for f in fields if f.binary]
