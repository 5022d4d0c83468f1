"""Types derived from a model, with which an event is taken in without building its object."""

from typing import Any, get_args, get_origin

import msgspec

from netctl.api.codec.hints import (
    fields_of,
    is_package_model,
    is_struct,
    is_union,
    package_fields,
    without_none,
)
from netctl.api.model import ObjectMeta


def projection(model: type[msgspec.Struct], outer: tuple[type, ...] = ()) -> Any:
    """Return a type that keeps just the fields that a model declares, each as it was spelled.

    Decoded and encoded again, it gives JSON that is as small as the model's, but that still says
    whether a field was absent or held its default.
    """
    fields = []
    for info in fields_of(model):
        kept = _project(info.type, (*outer, model))
        if model is ObjectMeta:
            kept = str if info.name == "resource_version" else msgspec.Raw
        fields.append((info.name, kept, msgspec.field(default=None, name=info.encode_name)))
    return msgspec.defstruct(model.__name__, fields, omit_defaults=True, gc=False)


def _project(hint: Any, outer: tuple[type, ...]) -> Any:
    bare = without_none(hint)
    origin, args = get_origin(bare), get_args(bare)
    if origin in (list, dict) and (item := _project(args[-1], outer)) is not msgspec.Raw:
        return (list[item] if origin is list else dict[str, item]) | None  # type: ignore[valid-type]
    if not is_struct(bare) or bare.__struct_config__.array_like:
        return msgspec.Raw
    # A model that holds itself is kept whole from there on.
    return msgspec.Raw if bare in outer else projection(bare, outer) | None


def checker(model: Any) -> Any:
    """Return a type that msgspec decodes only if the `kubernetes` model can read the JSON too.

    That is several times faster than pydantic. The converse does not hold.
    """
    return _checker(model, ())


def _checker(hint: Any, outer: tuple[type, ...]) -> Any:
    if hint in outer:
        return None  # a model that holds itself is left to pydantic
    if is_package_model(hint):
        fields = [
            (
                field.name,
                ObjectMeta
                if field.name == "metadata" and not outer
                else _or_null(field.type, (*outer, hint)),
                msgspec.field(default=None, name=field.wire_name),
            )
            for field in package_fields(hint)
        ]
        return msgspec.defstruct(hint.__name__, fields, gc=False)
    origin = get_origin(hint)
    if origin in (list, dict):
        return origin[tuple(_checker(arg, outer) for arg in get_args(hint))]
    return hint


def _or_null(hint: Any, outer: tuple[type, ...]) -> Any:
    bare = without_none(hint)
    checked = bare if is_union(bare) else _checker(bare, outer)
    return checked and checked | None
