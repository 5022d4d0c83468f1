"""Strict and lenient decoding: whether a key that the model lacks is an error or is dropped."""

import functools
from collections.abc import Iterator
from itertools import islice
from typing import Any, TypeVar, get_args, get_origin

import msgspec

from netctl.api.codec import DecodeError, fields_of, load, without_none
from netctl.api.validation.fields import Field, Findings
from netctl.base.text import quoted

T = TypeVar("T")

_KEYS_NAMED = 10


def decode(value: object, model: type[T], *, strict: bool = False) -> T:
    """Build a model from JSON values, such as a config embedded in an object.

    Raises `DecodeError`, which names keys and never values. With `strict`, a key that the model
    does not declare is an error at any depth, even if its value is null.
    """
    decoded = load(value, model)
    if strict:
        unknown = islice(unknown_fields(Field(value, Findings()), model), _KEYS_NAMED)
        if paths := [quoted(field.path) for field in unknown]:
            raise DecodeError(f"unknown key {', '.join(paths)}")
    return decoded


def unknown_fields(field: Field, hint: Any) -> Iterator[Field]:
    """Yield each key, at or below `field`, that the type `hint` has no place for."""
    members, item = _shape(hint)
    value = field.value
    if members is not None and isinstance(value, dict):
        for key in value:
            if key not in members:
                yield field[str(key)]
            elif isinstance(value[key], dict | list):
                yield from unknown_fields(field[key], members[key])
    elif item is not None and isinstance(value, dict | list):
        for step in map(str, value) if isinstance(value, dict) else range(len(value)):
            yield from unknown_fields(field[step], item)


@functools.cache
def _members(model: type[msgspec.Struct]) -> dict[str, Any]:
    return {info.encode_name: info.type for info in fields_of(model)}


def _shape(hint: Any) -> tuple[dict[str, Any] | None, Any]:
    """Return a model's types by key, or else a list's or map's item type."""
    bare = without_none(hint)
    if get_origin(bare) in (list, dict):
        return None, get_args(bare)[-1]
    is_model = isinstance(bare, type) and issubclass(bare, msgspec.Struct)
    return _members(bare) if is_model else None, None
