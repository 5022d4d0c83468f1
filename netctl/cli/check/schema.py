"""What the API server would refuse in an object, worked out from the model behind its CRD."""

import difflib
import functools
from collections.abc import Iterable
from datetime import datetime

import msgspec
from msgspec import inspect

import netctl
from netctl import Json, quoted
from netctl.admission import Field, Findings, Reason
from netctl.api.names import is_dns_subdomain

# Keys whose values are not checked. A file that `kubectl get` saved may have them all.
_UNMODELLED: dict[type, tuple[str, ...]] = {
    netctl.ObjectMeta: ("managedFields", "selfLink", "deletionGracePeriodSeconds"),
    netctl.Resource: ("apiVersion", "kind", "status"),
}
_LONGEST_GUESS = 100

_type_of = functools.cache(inspect.type_info)


def check_schema(obj: Json, model: type[netctl.Resource]) -> Findings:
    """Find unknown fields, wrong types and values out of bounds. `status` is not applied."""
    root = Field(obj, Findings())
    _check(root, _type_of(model))
    name = root["metadata"]["name"]
    if (text := name.string()) and not is_dns_subdomain(text):
        name.invalid(
            "must be at most 253 lower-case letters, digits, - and ., "
            "and begin and end with a letter or digit"
        )
    elif name.empty and root["metadata"]["generateName"].empty:
        name.required()
    return root.findings


def closest(word: str, choices: Iterable[str], cutoff: float = 0.6) -> str | None:
    """Return the choice that `word` is most likely a misspelling of, if there is one."""
    by_lower = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(word[:_LONGEST_GUESS].lower(), by_lower, 1, cutoff)
    return by_lower[close[0]] if close else None


def _check(field: Field, shape: inspect.Type) -> None:
    if field.value is None or field.findings.full:
        return
    match shape:
        case inspect.Metadata():
            _check(field, shape.type)
        case inspect.UnionType():
            [only] = (part for part in shape.types if not isinstance(part, inspect.NoneType))
            _check(field, only)
        case inspect.StructType():
            _check_members(field, shape)
        case inspect.DictType():
            for key in field.members() or ():
                _check(field[key], shape.value_type)
        case inspect.ListType():
            if field.items() == [] and shape.min_length:
                field.invalid("must not be empty")
            for item in field:
                if item.absent:
                    item.invalid("must not be empty")
                _check(item, shape.item_type)
        case _:
            _check_scalar(field, shape)


def _check_scalar(field: Field, shape: inspect.Type) -> None:
    match shape:
        case inspect.StrType():
            if isinstance(field.value, int | float):
                read_as = "a boolean" if isinstance(field.value, bool) else "a number"
                field.invalid(f"must be a string, but is read as {read_as}; put it in quotes")
                field.value, field.broken = None, True
            elif field.string() == "" and shape.min_length:
                field.invalid("must not be empty")
        case inspect.LiteralType():
            choices = [str(value) for value in shape.values]
            if (text := field.string()) is not None and text not in choices:
                message = f"{quoted(text)} is none of {', '.join(choices)}{_guess(text, choices)}"
                field.error(Reason.NOT_SUPPORTED, message)
        case inspect.IntType():
            number = field.integer()
            if number is not None and shape.ge is not None and number < shape.ge:
                field.invalid(f"must be at least {shape.ge}")
            if number is not None and shape.le is not None and number > shape.le:
                field.invalid(f"must be at most {shape.le}")
        case inspect.BoolType():
            field.boolean()
        case inspect.DateTimeType():
            try:
                msgspec.convert(field.value, datetime)
            except msgspec.ValidationError:
                field.invalid("must be a time such as 2026-01-31T12:00:00Z")
        case _:
            raise NotImplementedError(f"{field.path} has a type that cannot be checked")


def _check_members(field: Field, shape: inspect.StructType) -> None:
    members = field.members()
    if members is None:
        return
    known = {part.encode_name: part for part in shape.fields}
    ignored = [key for base in shape.cls.__mro__ for key in _UNMODELLED.get(base, ())]
    unused = [key for key in (*known, *ignored) if key not in members]
    meant = set()
    for key in members:
        if key in ignored or field.findings.full:
            continue
        if key in known:
            _check(field[key], known[key].type)
        else:
            meant.add(closest(key, unused))
            advice = _misplaced(key, shape) or _guess(key, unused)
            field[key].forbidden(f"is not a known field{advice or '; use ' + ', '.join(known)}")
    for key, part in known.items():
        if part.required and key not in meant and field[key].absent:
            field[key].required()


def _misplaced(key: str, shape: inspect.StructType) -> str:
    """Recognise a field that is indented one level too little."""
    for part in shape.fields:
        inner = part.type.types[0] if isinstance(part.type, inspect.UnionType) else part.type
        below = inner.fields if isinstance(inner, inspect.StructType) else ()
        if any(key == member.encode_name for member in below):
            return f"; did you mean to indent it under {part.encode_name}?"
    return ""


def _guess(word: str, choices: Iterable[str]) -> str:
    close = closest(word, choices)
    return f"; did you mean {quoted(close)}?" if close else ""
