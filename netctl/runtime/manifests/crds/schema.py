"""A model's structural schema: JSON Schema with no references, and with a type everywhere."""

import inspect
import json
import re
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, NamedTuple
from uuid import UUID

import msgspec
from msgspec import inspect as types

from netctl.api.codec import Json, dump
from netctl.api.codec.hints import is_package_model
from netctl.base.errors import ConfigError
from netctl.runtime.manifests.crds.builtin import builtin_schema
from netctl.runtime.manifests.crds.defaults import settle_defaults
from netctl.runtime.manifests.crds.scalars import ANYTHING, RULES, SCALARS, int_or_string

_PYTHON_TYPES: dict[type[types.Type], type] = {
    types.BoolType: bool,
    types.IntType: int,
    types.FloatType: float,
    types.StrType: str,
    types.BytesType: bytes,
    types.ByteArrayType: bytes,
    types.DateTimeType: datetime,
    types.DateType: date,
    types.TimeType: time,
    types.TimeDeltaType: timedelta,
    types.UUIDType: UUID,
    types.DecimalType: Decimal,
}
# Python's look-arounds, atomic groups and back-references, which Go's regular expressions lack.
_NOT_IN_GO = re.compile(r"\(\?(?:<?[=!]|>|P=)|\\[1-9Z]")


class _Place(NamedTuple):
    """Where the walk is: a path for errors, and the models that enclose it."""

    path: str
    inside: tuple[type, ...]
    describe_builtin: bool

    def at(self, step: str) -> "_Place":
        return self._replace(path=self.path + step)

    def refuse(self, why: str) -> ConfigError:
        return ConfigError(f"{self.path} {why}")


def schema_for(model: type, *, describe_builtin: bool = True) -> Json:
    """Return the schema of a `Resource` class, or raise `ConfigError` if no CRD can express it."""
    name = model.__name__
    try:
        schema = _schema(types.type_info(model), _Place(name, (), describe_builtin))
    except (TypeError, NameError) as error:
        raise ConfigError(f"{name} has no CRD schema: {error}") from None
    header = {"apiVersion": SCALARS[str], "kind": SCALARS[str], "metadata": {"type": "object"}}
    schema["properties"] = header | schema["properties"] | header
    if "status" in schema.get("required", ()):
        raise ConfigError(f"give {name}.status a default: a new object has no status")
    schema["properties"].get("status", {}).pop("default", None)
    # Through JSON, so that no part is shared with a table or with another part.
    schema = msgspec.json.decode(msgspec.json.encode(schema), type=Json)
    settle_defaults(schema)
    return schema


def _schema(found: types.Type, place: _Place) -> Json:
    match found:
        case types.Metadata():
            return _annotated(_schema(found.type, place), found.extra_json_schema or {}, place)
        case types.UnionType():
            return _union([arm for arm in found.types if not _is_none(arm)], place)
        case types.LiteralType() | types.EnumType():
            return _enum(found, place)
        case types.CollectionType():
            return _list(found, place)
        case types.DictType():
            return _map(found, place)
        case types.StructType(array_like=True) | types.TupleType() | types.NamedTupleType():
            raise place.refuse("is a fixed tuple, which a CRD cannot have: make it a model")
        case types.StructType() | types.DataclassType() | types.TypedDictType():
            return _object(found, place)
        case types.AnyType() | types.RawType():
            return dict(ANYTHING)
        case types.CustomType(cls=cls) if is_package_model(cls) and cls.__module__.startswith(
            "kubernetes."
        ):
            return builtin_schema(cls, place.path, describe=place.describe_builtin)
    python_type = getattr(found, "cls", None) or _PYTHON_TYPES.get(type(found), type(found))
    if python_type not in SCALARS:
        raise place.refuse(f"is a {python_type.__name__}, which has no CRD schema: make it a model")
    return SCALARS[python_type] | _bounds(found, place)


def _annotated(node: Json, extra: Json, place: _Place) -> Json:
    rules = [*node.get(RULES, ()), *extra.get(RULES, ())]
    node = node | {key: value for key, value in extra.items() if key not in ("title", "examples")}
    if rules:
        node[RULES] = rules
    if "description" in extra:
        node["description"] = inspect.cleandoc(extra["description"])
    for key in extra.get("x-kubernetes-list-map-keys", ()):
        item = node.get("items", {})
        if not (fields := item.get("properties")):
            raise place.refuse("is keyed, so it must be a list of models")
        if key not in fields:
            raise place.refuse(f"is keyed by {key}, but its items have {', '.join(fields)}")
        if key not in item.get("required", ()) and "default" not in fields[key]:
            raise place.refuse(f"is keyed by {key}, which must be required or have a default")
    return node


def _union(arms: list[types.Type], place: _Place) -> Json:
    nodes = [_schema(arm, place) for arm in arms]
    by_type = {node.get("type"): node for node in nodes}
    if len(nodes) == 1:
        return nodes[0]
    if len(nodes) == 2 and by_type.keys() == {"integer", "string"}:
        return _int_or_string(by_type["integer"], by_type["string"])
    if nodes in ([SCALARS[int], SCALARS[float]], [SCALARS[float], SCALARS[int]]):
        return dict(SCALARS[float])
    raise place.refuse("is a union, and a CRD has only `int | str` and `X | None`")


def _int_or_string(number: Json, text: Json) -> Json:
    """Join two schemas. The server applies each bound only to values of the type that it suits."""
    node = number | text | int_or_string()
    del node["type"]
    node.pop("format", None)
    rules = [
        entry | {"rule": f"type(self) != {name} || ({entry['rule']})"}
        for name, arm in (("int", number), ("string", text))
        for entry in arm.get(RULES, ())
    ]
    # An enum would hold for both types, so the choices of only one are stated in another way.
    if "enum" in number and "enum" in text:
        node["enum"] = number["enum"] + text["enum"]
    elif "enum" in text:
        words = (re.sub(r"[][\\.+*?(){}|^$]", r"\\\g<0>", word) for word in node.pop("enum"))
        node["pattern"] = f"^({'|'.join(words)})$"
    elif "enum" in number:
        choices = json.dumps(node.pop("enum"))
        message = f"must be a string or one of {choices}"
        rules.append({"rule": f"type(self) != int || self in {choices}", "message": message})
    return node | ({RULES: rules} if rules else {})


def _enum(found: types.LiteralType | types.EnumType, place: _Place) -> Json:
    if isinstance(found, types.EnumType):
        values, node = sorted(member.value for member in found.cls), _description(found.cls)
    else:
        values, node = [value for value in found.values if value is not None], {}
    kinds = set(map(type, values))
    if kinds == {int, str}:
        return node | int_or_string() | {"enum": values}
    if len(kinds) != 1:
        raise place.refuse("has choices of several types, and a CRD mixes only int and str")
    return node | SCALARS[kinds.pop()] | {"enum": values}


def _list(found: types.CollectionType, place: _Place) -> Json:
    items = _element(found.item_type, place)
    node = {"type": "array", "items": items} | _lengths(found, "Items")
    if isinstance(found, types.SetType | types.FrozenSetType):
        node["x-kubernetes-list-type"] = "set"
        items.pop("nullable", None)  # which the server allows in no set
        # The server compares the members of a set only if each is replaced as a whole.
        if items.get("type") == "object":
            items["x-kubernetes-map-type"] = "atomic"
        elif items.get("type") == "array":
            items["x-kubernetes-list-type"] = "atomic"
    return node


def _map(found: types.DictType, place: _Place) -> Json:
    node = {"type": "object"} | _lengths(found, "Properties")
    keys, values = _schema(found.key_type, place.at("{}")), _element(found.value_type, place)
    if "enum" in keys:
        return node | {"properties": {str(key): dict(values) for key in keys["enum"]}}
    if checks := " && ".join(_key_checks(keys)):
        message = f"every key must satisfy {checks}"
        node[RULES] = [{"rule": f"self.all(key, {checks})", "message": message}]
    elif isinstance(found.value_type, types.AnyType):
        return node | ANYTHING
    return node | {"additionalProperties": values}


def _key_checks(keys: Json) -> Iterator[str]:
    """Yield the bounds of a map's keys as CEL, since a schema has no other place for them."""
    pattern = "^(0|-?[1-9][0-9]{0,17})$" if keys.get("type") == "integer" else keys.get("pattern")
    if pattern:
        yield f"key.matches({json.dumps(pattern, ensure_ascii=False)})"
    for bound, test in {
        "minLength": "size(key) >= {}",
        "maxLength": "size(key) <= {}",
        "minimum": "int(key) > {}" if keys.get("exclusiveMinimum") else "int(key) >= {}",
        "maximum": "int(key) < {}" if keys.get("exclusiveMaximum") else "int(key) <= {}",
        "multipleOf": "int(key) % {} == 0",
    }.items():
        if bound in keys:
            yield test.format(keys[bound])


def _element(found: types.Type, place: _Place) -> Json:
    """A list's item or a map's value. Unlike a field, it keeps a null instead of being absent."""
    return _schema(found, place.at("[]")) | ({"nullable": True} if _takes_none(found) else {})


def _object(
    found: types.StructType | types.DataclassType | types.TypedDictType, place: _Place
) -> Json:
    if found.cls in place.inside:
        raise place.refuse("contains itself, which a CRD cannot: make it a dict")
    place = place._replace(inside=(*place.inside, found.cls))
    properties, required = {}, []
    if isinstance(found, types.StructType) and found.tag_field:
        properties[found.tag_field] = SCALARS[type(found.tag)] | {"enum": [found.tag]}
    for field in found.fields:
        node = properties[field.encode_name] = _schema(
            field.type, place.at(f".{field.encode_name}")
        )
        if (default := _default(field)) is not None:
            node["default"] = default
        # The server drops a null before it looks for required fields.
        if field.required and not _takes_none(field.type):
            required.append(field.encode_name)
    node = _description(found.cls) | {"type": "object", "properties": properties}
    return node | ({"required": required} if required else {})


def _default(field: types.Field) -> Any:
    """Return a field's default as JSON; None if it has none, or none that is always the same."""
    factory = field.default_factory
    if factory is msgspec.NODEFAULT:
        absent = field.default is msgspec.NODEFAULT or field.default is msgspec.UNSET
        return None if absent else dump(field.default, defaults=True)
    if isinstance(factory, type) and issubclass(factory, msgspec.Struct):
        return {}  # its own fields' defaults fill it
    value = factory()
    varies = isinstance(value, date | time) or dump(value) != dump(factory())
    return None if varies else dump(value, defaults=True)


def _bounds(found: types.Type, place: _Place) -> Json:
    node: Json = {}
    if isinstance(found, types.IntType | types.FloatType):
        node = {"minimum": found.ge, "maximum": found.le, "multipleOf": found.multiple_of}
        if found.gt is not None:
            node |= {"minimum": found.gt, "exclusiveMinimum": True}
        if found.lt is not None:
            node |= {"maximum": found.lt, "exclusiveMaximum": True}
    elif isinstance(found, types.StrType):
        node = _lengths(found, "Length") | {"pattern": found.pattern}
        if unknown := _NOT_IN_GO.search((found.pattern or "").replace("\\\\", "")):
            raise place.refuse(f"has {unknown[0]} in its pattern, which the server cannot match")
    elif isinstance(found, types.BytesType | types.ByteArrayType):
        node = {key: 4 * -(-n // 3) for key, n in _lengths(found, "Length").items()}  # as base64
    return {key: value for key, value in node.items() if value is not None}


def _lengths(found: Any, unit: str) -> Json:
    lengths = {f"min{unit}": found.min_length, f"max{unit}": found.max_length}
    return {key: value for key, value in lengths.items() if value is not None}


def _description(cls: type) -> Json:
    text = vars(cls).get("__doc__")
    # A dataclass with no docstring is given its signature as one.
    written = text and not text.startswith(f"{cls.__name__}(")
    return {"description": inspect.cleandoc(text)} if text and written else {}


def _is_none(found: types.Type) -> bool:
    return isinstance(found, types.NoneType)


def _takes_none(found: types.Type) -> bool:
    match found:
        case types.Metadata():
            return _takes_none(found.type)
        case types.UnionType():
            return any(map(_takes_none, found.types))
        case types.LiteralType():
            return None in found.values
    return isinstance(found, types.NoneType | types.AnyType)
