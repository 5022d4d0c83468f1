"""The fields and types of models: netctl's own, and the `kubernetes` package's."""

import functools
import operator
import types
from typing import Annotated, Any, NamedTuple, Union, get_args, get_origin

import msgspec
from msgspec.structs import FieldInfo

Json = dict[str, Any]


class PackageField(NamedTuple):
    """A field of a `kubernetes` model."""

    name: str
    wire_name: str
    #: Without pydantic's annotations, and with `str` alone for base64 data.
    type: Any
    required: bool
    #: Whether it holds base64 data, or a map of it.
    binary: bool


def is_struct(hint: Any) -> bool:
    """Say whether a type is one of netctl's own models, or any other msgspec struct."""
    return isinstance(hint, msgspec.StructMeta)


def is_package_model(hint: Any) -> bool:
    """Say whether a type is a pydantic model, without importing pydantic."""
    return isinstance(hint, type) and hasattr(hint, "__pydantic_validator__")


def is_union(hint: Any) -> bool:
    """Say whether a type is `A | B`, in either spelling."""
    return get_origin(hint) in (Union, types.UnionType)


def without_none(hint: Any) -> Any:
    """Reduce `X | None` and `Annotated[X, ...]` to `X`."""
    if get_origin(hint) is Annotated:
        return without_none(get_args(hint)[0])
    if is_union(hint):
        others = [arg for arg in get_args(hint) if arg not in (type(None), msgspec.UnsetType)]
        if len(others) == 1:
            return without_none(others[0])
    return hint


@functools.cache
def fields_of(model: type[msgspec.Struct]) -> tuple[FieldInfo, ...]:
    """A model's fields, with their types resolved."""
    return msgspec.structs.fields(model)


@functools.cache
def package_fields(model: Any) -> tuple[PackageField, ...]:
    """A `kubernetes` model's fields."""
    return tuple(
        PackageField(
            name,
            info.serialization_alias or name,
            _simplify(info.annotation),
            info.is_required(),
            bytes in parts_of(info.annotation),
        )
        for name, info in model.model_fields.items()
    )


def parts_of(hint: Any) -> list[Any]:
    """Return a type and all that its unions and containers hold."""
    return [hint, *(part for arg in get_args(hint) for part in parts_of(arg))]


def models_in(model: Any) -> set[Any]:
    """Return a model of either sort, and every model that it holds at any depth."""
    found, waiting = {model}, [model]
    while waiting:
        outer = waiting.pop()
        fields: Any = fields_of(outer) if is_struct(outer) else package_fields(outer)
        for part in (part for field in fields for part in parts_of(field.type)):
            if (is_struct(part) or is_package_model(part)) and part not in found:
                found.add(part)
                waiting.append(part)
    return found


def _simplify(hint: Any) -> Any:
    origin, args = get_origin(hint), get_args(hint)
    if origin is Annotated:
        return _simplify(args[0])
    if is_union(hint):
        return functools.reduce(operator.or_, (a for a in map(_simplify, args) if a is not bytes))
    return origin[tuple(map(_simplify, args))] if origin in (list, dict) else hint
