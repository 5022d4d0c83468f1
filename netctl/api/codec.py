"""Between models and JSON values, by Kubernetes' conventions."""

import enum
import functools
import re
import types
from typing import Annotated, Any, Literal, TypeVar, Union, cast, get_args, get_origin

import msgspec
from msgspec.structs import FieldInfo

from netctl.base.errors import NetctlError

Json = dict[str, Any]
T = TypeVar("T")

_PLAIN = frozenset({str, int, bool, float, type(None)})
#: Stands for what `shallow` cut off: a decoder can skip this number, but never read it.
TOO_DEEP = b"1E+99999"

_DEEPEST = 200
_STRING_OR_BRACKET = re.compile(rb'"(?:[^"\\]++|\\.)*+"|([\[{])|([\]}])')
_EMPTY: tuple[object, ...] = ("", [], {}, ())


class DecodeError(NetctlError):
    """An object does not fit its model. The message names the field, never its value."""


class Dumped(dict[str, Any]):
    """A model as JSON. `source` lets an edit follow a list item that moved or was renamed."""

    __slots__ = ("source",)
    source: object


def dump(value: Any) -> Any:
    """Turn a model into JSON values, as it is sent.

    None is left out, and so is an empty string, list or map that is its field's default. Other
    defaults, such as 0 and False, are sent: the server's own may differ.
    """
    if type(value) in _PLAIN:
        return value
    if isinstance(value, msgspec.Struct):
        dumped = Dumped()
        dumped.source = value
        for name, wire_name, unsent in _layout(type(value)):
            item = getattr(value, name)
            if item or not (item is None or item is msgspec.UNSET or item in unsent):
                dumped[wire_name] = dump(item)
        return dumped
    if isinstance(value, dict):
        return {key: dump(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [dump(item) for item in value]
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", by_alias=True, exclude_none=True)
    return msgspec.to_builtins(value)


def load(value: Any, model: type[T]) -> T:
    """Build a model from JSON values, as tolerantly as Go reads them.

    `null` means absent, an unknown enum value is kept as a string, and bounds are the server's to
    enforce. A wrong type or a missing required field raises `DecodeError`.
    """
    return cast(T, _load(value, model, ""))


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


def without_none(hint: Any) -> Any:
    """Reduce `X | None` and `Annotated[X, ...]` to `X`."""
    origin, args = get_origin(hint), get_args(hint)
    if origin is Annotated:
        return without_none(args[0])
    if origin in (Union, types.UnionType):
        others = [arg for arg in args if arg not in (type(None), msgspec.UnsetType)]
        if len(others) == 1:
            return without_none(others[0])
    return hint


@functools.cache
def fields_of(model: type[msgspec.Struct]) -> tuple[FieldInfo, ...]:
    """A model's fields, with their types resolved."""
    return msgspec.structs.fields(model)


@functools.cache
def _layout(model: type[msgspec.Struct]) -> list[tuple[str, str, tuple[object, ...]]]:
    def unsent(info: FieldInfo) -> tuple[object, ...]:
        factory = info.default_factory
        default = info.default if factory is msgspec.NODEFAULT else factory()
        return _EMPTY if default in _EMPTY else ()

    return [(info.name, info.encode_name, unsent(info)) for info in fields_of(model)]


def _load(value: Any, hint: Any, path: str) -> Any:
    try:
        return msgspec.convert(value, hint)
    except msgspec.ValidationError:
        bare = without_none(hint)
    origin, args = get_origin(bare), get_args(bare)
    if bare is not hint:
        return _load(value, bare, path)
    if isinstance(value, str) and (origin is Literal or isinstance(bare, enum.EnumType)):
        return value
    if origin is list and isinstance(value, list | None):
        return [_load(item, args[0], f"{path}[{i}]") for i, item in enumerate(value or ())]
    if origin is dict and isinstance(value, dict | None):
        return {key: _load(item, args[1], f"{path}.{key}") for key, item in (value or {}).items()}
    if isinstance(bare, type) and issubclass(bare, msgspec.Struct) and isinstance(value, dict):
        given = {
            info.name: _load(value.get(info.encode_name), info.type, f"{path}.{info.encode_name}")
            for info in fields_of(bare)
            if info.required or value.get(info.encode_name) is not None
        }
        return bare(**given)
    where = path.removeprefix(".") or "the object"
    if value is None:
        raise DecodeError(f"{where} is missing, and the model gives it no default")
    wanted = getattr(bare, "__name__", bare)
    raise DecodeError(f"{where} is a {type(value).__name__} that cannot be read as {wanted}")
