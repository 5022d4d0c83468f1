"""From JSON values to models, as tolerantly as Go reads them."""

import contextlib
import enum
import re
from datetime import timedelta
from typing import Any, Literal, TypeVar, cast, get_args, get_origin

import msgspec

from netctl.api.codec.durations import parse_duration
from netctl.api.codec.hints import (
    Json,
    fields_of,
    is_package_model,
    is_struct,
    package_fields,
    without_none,
)
from netctl.api.model import as_if_decoded
from netctl.api.quantity import Quantity
from netctl.base.errors import NetctlError

T = TypeVar("T")

#: Stands for what `shallow` cut off: a decoder can skip this number, but never read it. The tab
#: is there to be searched for: the server sends none, and one byte is found many times faster.
TOO_DEEP = b"\t1E+99999"

_DEEPEST = 200
_STRING_OR_BRACKET = re.compile(rb'"(?:[^"\\]++|\\.)*+"|([\[{])|([\]}])')


class DecodeError(NetctlError):
    """An object does not fit its model. The message names the field, never its value."""


def load(value: Any, model: type[T]) -> T:
    """Build a model from JSON values, as tolerantly as Go reads them.

    `null` means absent, an unknown enum value is kept as it is, and bounds are the server's to
    enforce. A wrong type raises `DecodeError`, as does a missing required field of your own model.
    """
    return cast(T, _load(value, model, ""))


def load_custom(hint: Any, value: Any) -> Any:
    """Build a type that msgspec does not know. Its decoders call this, and catch what it raises."""
    if hint is Quantity:
        return Quantity(value)
    if is_package_model(hint):
        return hint.model_validate(value, extra="ignore")
    raise TypeError("a model cannot hold this type")


def shallow(data: bytes) -> bytes:
    """Cut off deeply nested JSON. The server stores 10,000 levels, and Python cannot read them."""
    kept, start, depth = [], 0, 0
    for token in _STRING_OR_BRACKET.finditer(data):
        if token[1]:
            depth += 1
            if depth == _DEEPEST:
                kept += [data[start : token.start()], TOO_DEEP]
                start = len(data)
        elif token[2]:
            if depth == _DEEPEST:
                start = token.end()
            depth -= 1
    return b"".join([*kept, data[start:]])


def _load(value: Any, hint: Any, path: str) -> Any:
    try:
        return msgspec.convert(value, hint, dec_hook=load_custom)
    except msgspec.ValidationError:
        bare = without_none(hint)
    if bare is not hint:
        return _load(value, bare, path)
    origin, args = get_origin(bare), get_args(bare)
    if origin in (list, set, frozenset, tuple) and isinstance(value, list | None):
        if origin is not tuple or args[-1] is ...:
            items = enumerate(value or ())
            return origin(_load(item, args[0], f"{path}[{i}]") for i, item in items)
    elif origin is dict and isinstance(value, dict | None):
        return {
            _load_key(key, args[0], path): _load(item, args[1], f"{path}.{key}")
            for key, item in (value or {}).items()
        }
    elif isinstance(value, dict):
        if is_struct(bare):
            return _load_struct(value, bare, path)
        if is_package_model(bare):
            return _load_package_model(value, bare, path)
    elif _is_unknown_choice(value, bare):
        return value
    elif bare is timedelta and isinstance(value, str):
        with contextlib.suppress(ValueError, OverflowError):
            return parse_duration(value)
    where = path.removeprefix(".") or "the object"
    if value is None:
        raise DecodeError(f"{where} is missing, and the model gives it no default")
    wanted = getattr(bare, "__name__", bare)
    raise DecodeError(f"{where} is of type {type(value).__name__}, not {wanted}")


def _is_unknown_choice(value: Any, hint: Any) -> bool:
    if isinstance(hint, enum.EnumType):
        choices: list[Any] = [member.value for member in cast(Any, hint)]
    elif get_origin(hint) is Literal:
        choices = list(get_args(hint))
    else:
        return False
    return isinstance(value, str) or type(value) in map(type, choices)


def _load_key(key: str, hint: Any, path: str) -> Any:
    try:
        return msgspec.convert(key, hint, strict=False)  # JSON spells even a number as text
    except msgspec.ValidationError:
        return _load(key, hint, f"{path}.{key}")


def _load_struct(value: Json, model: Any, path: str) -> Any:
    found = {
        info.name: _load(value.get(info.encode_name), info.type, f"{path}.{info.encode_name}")
        for info in fields_of(model)
        if info.required or value.get(info.encode_name) is not None
    }
    return as_if_decoded(model, found)


def _load_package_model(value: Json, model: Any, path: str) -> Any:
    """Build what pydantic refuses, since the package's models are stricter than the server."""
    part = model.model_construct()
    for field in package_fields(model):
        item = value.get(field.wire_name)
        # Go writes an empty required list as null, and a time that was never set.
        if item is not None or (field.required and get_origin(field.type) is list):
            item = _load(
                _numbers_as_text(item, field.type), field.type, f"{path}.{field.wire_name}"
            )
        vars(part)[field.name] = item
        if field.wire_name in value:
            part.model_fields_set.add(field.name)
    return part


def _numbers_as_text(value: Any, hint: Any) -> Any:
    """Read `cpu: 1` as "1": a custom resource keeps a quantity as it was written."""
    if isinstance(value, dict) and without_none(hint) == dict[str, str]:
        return {key: _numbers_as_text(item, str) for key, item in value.items()}
    return str(value) if type(value) is int and without_none(hint) is str else value
