"""Compare a JSON value with a schema: which keys it may have, and of what types."""

import difflib
import functools
import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import datetime
from itertools import islice
from typing import Any, NamedTuple, TypeVar

import msgspec
from msgspec import inspect as types

from netctl.api.codec import DecodeError, load
from netctl.api.model import ObjectMeta, Resource
from netctl.api.validation.fields import MAX_ITEMS, Field
from netctl.api.validation.findings import Reason
from netctl.base.text import quoted

T = TypeVar("T")

# Keys that any object may have, as one saved by `kubectl get` does. They are not checked.
_UNCHECKED: dict[type, tuple[str, ...]] = {
    ObjectMeta: ("managedFields", "selfLink", "deletionGracePeriodSeconds"),
    Resource: ("apiVersion", "kind", "status"),
}
_LONGEST_GUESS = 100
_KEYS_NAMED = 10


class _Object(NamedTuple):
    """The schema of an object with fixed keys, made from a model or from a dict of schemas."""

    properties: Mapping[str, Any]
    required: tuple[str, ...] = ()
    unchecked: tuple[str, ...] = ()


class _Unknown(NamedTuple):
    """Stands in for the schema of a key that its parent does not have."""

    key: str
    parent: _Object
    siblings: Mapping[str, Any]


def check_fields(
    field: Field, schema: Any, *, unknown: Callable[[Field], None] | None = None
) -> None:
    """Report each unknown key, missing key, wrong type and value out of bounds below `field`.

    A schema is a model, a type such as `dict[str, str]` or `Any`, a dict of schemas by key, a list
    of one schema, or a function that is called with the `Field`. A null is absent, and is not
    checked. `unknown` reports an unknown key in place of the usual "did you mean" error.
    """
    for found, expected in _walk(field, schema):
        if isinstance(expected, _Unknown):
            if unknown:
                unknown(found)
            else:
                found.forbidden(f"is not a known field; {_advice(expected)}")
        elif found.value is not None:
            _check(found, expected)


def unknown_fields(field: Field, schema: Any) -> Iterator[Field]:
    """Yield each key below `field` that the schema has no place for, even if its value is null."""
    return (found for found, expected in _walk(field, schema) if isinstance(expected, _Unknown))


def decode(value: object, model: type[T], *, strict: bool = False) -> T:
    """Build a model from JSON values, such as a config embedded in an object.

    Raises `DecodeError`, which names keys and never values. With `strict`, a key that the model
    does not declare is an error at any depth, even if its value is null.
    """
    decoded = load(value, model)
    if strict:
        unknown = islice(unknown_fields(Field(value), model), _KEYS_NAMED)
        if paths := [quoted(field.path) for field in unknown]:
            raise DecodeError(f"unknown key {', '.join(paths)}")
    return decoded


def closest(word: str, choices: Iterable[str], cutoff: float = 0.6) -> str | None:
    """Return the choice that `word` is most likely a misspelling of, if there is one."""
    by_lower = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(word[:_LONGEST_GUESS].lower(), by_lower, 1, cutoff)
    return by_lower[close[0]] if close else None


def _walk(field: Field, schema: Any) -> Iterator[tuple[Field, Any]]:
    """Yield a field and those below it, each with its schema, until the findings are full.

    Most values are text where text is expected. They are passed over, as they cannot be wrong.
    """
    expected, value = _resolved(schema), field.value
    yield field, expected
    below: Iterable[tuple[str | int, Any]] = ()
    if isinstance(expected, _Object) and isinstance(value, dict):
        known = expected.properties
        below = (
            (key, known[key] if key in known else _Unknown(key, expected, value))
            for key in map(str, value)
            if key not in expected.unchecked
        )
    elif isinstance(expected, types.DictType) and isinstance(value, dict):
        below = ((str(key), expected.value_type) for key in value)
    elif isinstance(expected, types.CollectionType) and isinstance(value, list):
        below = ((index, expected.item_type) for index in range(len(value)))
    for step, inner in below:
        if field.findings.full or field.broken:
            return
        item = value[step] if isinstance(step, int) else value.get(step)
        if not (item and type(item) is str and type(inner) is types.StrType):
            yield from _walk(field[step], inner)


def _resolved(schema: Any) -> Any:
    """Reduce each way to write a schema to an `_Object`, a function or one of msgspec's types."""
    match schema := _unwrapped(schema):
        case types.StructType():
            return _model_schema(schema.cls)
        case types.Type() | _Unknown():
            return schema
        case dict():
            return _Object(schema)
        case list():
            return types.ListType(schema[0])
    is_function = inspect.isfunction(schema) or isinstance(schema, functools.partial)
    return schema if is_function else _resolved(_type_info(schema))


def _unwrapped(schema: Any) -> Any:
    """Take `Annotated` and `| None` off one of msgspec's types."""
    if type(schema) is types.Metadata:
        return _unwrapped(schema.type)
    if type(schema) is types.UnionType:
        others = [part for part in schema.types if not isinstance(part, types.NoneType)]
        return _unwrapped(others[0]) if len(others) == 1 else schema
    return schema


_type_info = functools.cache(types.type_info)


@functools.cache
def _model_schema(model: type) -> _Object:
    info = types.type_info(model)
    assert isinstance(info, types.StructType)
    return _Object(
        {part.encode_name: _unwrapped(part.type) for part in info.fields},
        tuple(part.encode_name for part in info.fields if part.required),
        tuple(key for base in model.__mro__ for key in _UNCHECKED.get(base, ())),
    )


def _check(field: Field, expected: Any) -> None:
    """Check one value, but not those inside it. Types that are not listed here accept anything."""
    match expected:
        case _Object():
            _check_required(field, expected)
        case types.DictType():
            field.mapping()
        case types.CollectionType():
            _check_list(field, expected)
        case types.StrType() if isinstance(field.value, int | float):
            read_as = "a boolean" if isinstance(field.value, bool) else "a number"
            field.invalid(f"must be a string, but is read as {read_as}; put it in quotes")
        case types.StrType():
            if field.string() == "" and expected.min_length:
                field.invalid("must not be empty")
        case types.LiteralType():
            _check_choice(field, expected.values)
        case types.IntType():
            number = field.integer()
            if number is not None and expected.ge is not None and number < expected.ge:
                field.invalid(f"must be at least {expected.ge}")
            if number is not None and expected.le is not None and number > expected.le:
                field.invalid(f"must be at most {expected.le}")
        case types.BoolType():
            field.boolean()
        case types.DateTimeType():
            try:
                msgspec.convert(field.value, datetime)
            except msgspec.ValidationError:
                field.invalid("must be a time such as 2026-01-31T12:00:00Z")
        case _ if callable(expected):
            expected(field)


def _check_required(field: Field, expected: _Object) -> None:
    given = field.mapping()
    if given is None or field.broken:
        return
    if not (missing := [key for key in expected.required if given.get(key) is None]):
        return
    # A misspelt key is reported as unknown. It is not reported again as missing.
    strays = islice((key for key in given if key not in expected.properties), _KEYS_NAMED)
    meant = {_meant(_Unknown(str(key), expected, given)) for key in strays}
    for key in missing:
        if key not in meant:
            field[key].required()


def _check_list(field: Field, expected: types.CollectionType) -> None:
    items = field.items()
    if items == [] and expected.min_length:
        field.invalid("must not be empty")
    for item in field:
        if item.absent:
            item.invalid("must not be empty")
    field.broken |= len(items or ()) > MAX_ITEMS


def _check_choice(field: Field, choices: tuple[Any, ...]) -> None:
    names = [str(choice) for choice in choices]
    given = field.value if any(not isinstance(c, str) for c in choices) else field.string()
    if given is not None and given not in choices:
        close = closest(str(given), names)
        guess = f"; did you mean {quoted(close)}?" if close else ""
        message = f"{quoted(str(given))} is none of {', '.join(names)}{guess}"
        field.error(Reason.NOT_SUPPORTED, message)


def _meant(unknown: _Unknown) -> str | None:
    keys = (*unknown.parent.properties, *unknown.parent.unchecked)
    return closest(unknown.key, (key for key in keys if key not in unknown.siblings))


def _advice(unknown: _Unknown) -> str:
    for key, schema in unknown.parent.properties.items():
        inner = _resolved(schema)
        if isinstance(inner, _Object) and unknown.key in inner.properties:
            return f"did you mean to indent it under {key}?"
    if close := _meant(unknown):
        return f"did you mean {quoted(close)}?"
    return f"use {', '.join(unknown.parent.properties)}"
