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
            mentions(info.annotation, bytes),
        )
        for name, info in model.model_fields.items()
    )


def mentions(hint: Any, wanted: type) -> bool:
    """Say whether a type is `wanted`, or is a union or container of it."""
    return hint is wanted or any(mentions(arg, wanted) for arg in get_args(hint))


def _simplify(hint: Any) -> Any:
    origin, args = get_origin(hint), get_args(hint)
    if origin is Annotated:
        return _simplify(args[0])
    if is_union(hint):
        return functools.reduce(operator.or_, (a for a in map(_simplify, args) if a is not bytes))
    return origin[tuple(map(_simplify, args))] if origin in (list, dict) else hint
