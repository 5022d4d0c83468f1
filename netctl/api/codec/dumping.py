"""From models to JSON values."""

import functools
from collections.abc import Callable, Sized
from datetime import UTC, datetime, timedelta
from typing import Any, cast

import msgspec
from msgspec.structs import astuple

from netctl.api.codec.durations import format_duration
from netctl.api.codec.hints import (
    Json,
    fields_of,
    is_package_model,
    is_struct,
    models_in,
    package_fields,
)
from netctl.api.model import ObjectMeta
from netctl.api.quantity import Quantity
from netctl.api.tracking import notes_of
from netctl.base.errors import ConfigError

#: The types that are JSON values as they stand, and hold no others.
SCALARS = frozenset({str, int, bool, float, type(None)})

# Kubernetes' MicroTime fields. The server refuses them without exactly six decimals.
_MICRO_TIMES = {"acquireTime", "renewTime", "pingTime", "eventTime", "lastObservedTime"}
_SEQUENCES = (list, tuple)
_encode, _decode = msgspec.json.Encoder().encode, msgspec.json.Decoder().decode
_all_text = frozenset({str}).issuperset


def dump(value: Any, *, defaults: bool = False) -> Any:
    """Turn an object in any form, or a part of one, into JSON values, as it is sent.

    None is left out. So is a default of 0, False or an empty value that nobody gave or assigned,
    since the server's own default may differ. With `defaults`, 0 and False are always included.
    """
    if type(value) is dict:
        # Most dicts are plain JSON already. Those, and only those, come back from this as equal.
        try:
            if (copied := _decode(_encode(value))) == value:
                return copied
        except (TypeError, msgspec.MsgspecError):
            pass
    return _dump(value, defaults)


def _dump(value: Any, defaults: bool) -> Any:
    form: Any = type(value)
    if form in SCALARS:
        return value
    if form is not dict and _dumps_itself(form):
        return value.model_dump(
            mode="json", by_alias=True, exclude_none=True, warnings=False, fallback=dump
        )
    if (read := _reader(form)) is not None:
        contents = read(value)
        dumped = {k: v if type(v) in SCALARS else _dump(v, defaults) for k, v in contents.items()}
        if form is not dict and isinstance(form, msgspec.StructMeta):
            for key in only_defaulted(value, defaults=defaults):
                del dumped[key]
        return dumped
    if isinstance(value, _SEQUENCES):
        return [item if type(item) in SCALARS else _dump(item, defaults) for item in value]
    return dump_leaf(value)


def dump_leaf(value: Any) -> Any:
    """Dump what is written as one whole, such as a time, a quantity or a set."""
    if isinstance(value, Quantity):
        return str(value)
    if isinstance(value, timedelta):
        return format_duration(value)
    if isinstance(value, (set, frozenset)):
        # Equal sets can iterate in different orders, which would look like a change.
        return sorted(map(dump, value), key=lambda v: (type(v).__name__, _sortable(v)))
    return msgspec.to_builtins(value)


def contents_of(value: Any) -> Json | None:
    """Return what a dict or model holds, by wire name and not yet dumped; None for other values.

    A model's None fields are left out. The result must not be changed.
    """
    read = _reader(value.__class__)
    return None if read is None else read(value)


def only_defaulted(part: msgspec.Struct, *, defaults: bool = False) -> set[str]:
    """Return the wire names of the fields that `dump` leaves out although they are not None."""
    model: Any = type(part)
    notes = notes_of(part)
    # To the server, empty metadata is the same as none.
    assigned = notes.assigned if notes and model is not ObjectMeta else ()
    # A part that was read does not know whether its 0 was stored or filled in, so that is sent.
    built = notes and notes.built and not defaults
    implied = notes and notes.implied and not defaults
    return {
        wire_name
        for name, wire_name, default in _defaults(model, bool(built), bool(implied))
        if name not in assigned
        and (value := getattr(part, name)) == default
        # A default that is itself a model may have had a field assigned.
        and not (implied and isinstance(value, msgspec.Struct) and dump(value))
    }


def assigned_since(part: object, since: int) -> set[str]:
    """Return the wire names of a model's fields that were assigned at that tick or later."""
    notes = notes_of(part)
    if notes is None or not notes.assigned or isinstance(part, ObjectMeta):
        return set()
    fields = fields_of(cast(Any, type(part)))
    return {f.encode_name for f in fields if notes.assigned.get(f.name, -1) >= since}


@functools.cache
def _defaults(model: Any, zeros: bool, all_of_them: bool) -> list[tuple[str, str, Any]]:
    """Return the fields whose default is empty, or also zero, or anything but None."""
    found = []
    for info in fields_of(model):
        factory = info.default_factory
        default = info.default if factory is msgspec.NODEFAULT else factory()
        if not (default is None or default is msgspec.UNSET or default is msgspec.NODEFAULT) and (
            all_of_them or (not default and (zeros or isinstance(default, Sized)))
        ):
            found.append((info.name, info.encode_name, default))
    return found


@functools.cache
def _dumps_itself(form: Any) -> bool:
    """Say whether pydantic, which is faster, is sure to dump a `kubernetes` model rightly."""
    return is_package_model(form) and not any(
        field.binary or field.wire_name in _MICRO_TIMES
        for model in models_in(form)
        for field in package_fields(model)
    )


@functools.cache
def _reader(form: Any) -> Callable[[Any], Json] | None:
    """Make `contents_of` for one type, with all that depends only on the type decided."""
    if issubclass(form, dict):
        return _dict_contents
    if is_struct(form):
        read, wire_names = _struct_reader(form), form.__struct_encode_fields__
    elif is_package_model(form):
        read, wire_names = _package_reader(form), [f.wire_name for f in package_fields(form)]
    else:
        return None
    return read if _MICRO_TIMES.isdisjoint(wire_names) else lambda part: _dict_contents(read(part))


def _dict_contents(contents: dict[Any, Any]) -> Json:
    if not _all_text(map(type, contents)):
        contents = {str(dump(key)): item for key, item in contents.items()}
    if not _MICRO_TIMES.isdisjoint(contents):
        contents = contents | {k: _micro_time(contents[k]) for k in _MICRO_TIMES & contents.keys()}
    return contents


def _struct_reader(model: Any) -> Callable[[Any], Json]:
    names, config, unset = model.__struct_encode_fields__, model.__struct_config__, msgspec.UNSET

    def read(part: Any) -> Json:
        fields = zip(names, astuple(part))  # noqa: B905 - a keyword would double the cost
        contents = {key: item for key, item in fields if item is not None and item is not unset}
        return contents | {config.tag_field: config.tag} if config.tag_field else contents

    return read


def _package_reader(model: Any) -> Callable[[Any], Json]:
    wire_names = {field.name: field.wire_name for field in package_fields(model)}
    binary = [field.name for field in package_fields(model) if field.binary]

    def read(part: Any) -> Json:
        values = part.__dict__
        for name in binary:
            _refuse_bytes(model, name, values[name])
        return {wire_names[name]: item for name, item in values.items() if item is not None}

    return read


def _refuse_bytes(model: Any, name: str, value: Any) -> None:
    if any(isinstance(v, bytes) for v in (value.values() if type(value) is dict else [value])):
        raise ConfigError(
            f"{model.__name__}.{name} holds base64 text, and bytes could be meant as plain or as "
            "already encoded: give base64.b64encode(plain).decode()"
            + (", or put text in string_data" if "string_data" in model.model_fields else "")
        )


def _sortable(value: Any) -> Any:
    return value if isinstance(value, str | int | float) else msgspec.json.encode(value)


def _micro_time(value: Any) -> Any:
    if not (isinstance(value, datetime) and value.tzinfo):
        return value
    return value.astimezone(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")
