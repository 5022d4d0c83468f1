"""CustomResourceDefinitions from models."""

import inspect
from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec import inspect as types

from netctl.api.codec import Json
from netctl.api.kinds import KindLike, ModelKind, as_kind
from netctl.api.model import Column
from netctl.base.errors import ConfigError

_ANYTHING = {"x-kubernetes-preserve-unknown-fields": True}
_RULES = "x-kubernetes-validations"
_TYPE_NAMES = {str: "string", int: "integer", bool: "boolean"}
_AGE = Column("Age", ".metadata.creationTimestamp", "date")


def crds_for(models: Iterable[KindLike[Any]]) -> list[Json]:
    """Return the CRDs of those models that define one. Two for one kind are refused."""
    crds: dict[str, Json] = {}
    for kind in dict.fromkeys(map(as_kind, models)):
        if kind.crd:
            crd = crd_for(kind)
            if crds.setdefault(crd["metadata"]["name"], crd) != crd:
                raise ConfigError(f"two models define the CRD of {kind.name}: keep crd= on one")
    return list(crds.values())


def crd_for(model: KindLike[Any]) -> Json:
    """Return the CRD of a model that was declared with `crd=`."""
    kind = as_kind(model)
    if not isinstance(kind, ModelKind) or not kind.crd or not kind.group or kind.version == "*":
        raise ConfigError(f"{kind} defines no CRD: that takes crd=True, a group and a version")
    schema = schema_for(kind.model)
    text = {"type": "string"}
    header = {"apiVersion": text, "kind": text, "metadata": {"type": "object"}}
    schema["properties"] = header | schema["properties"] | header
    version: Json = {"name": kind.version, "served": True, "storage": True}
    if "status" in schema["properties"]:
        version["subresources"] = {"status": {}}
        schema["properties"]["status"].pop("default", None)
        if "status" in schema.get("required", ()):
            raise ConfigError(f"give {kind.name}.status a default: a new object has no status")
    if columns := list(kind.crd.columns):
        if all(column.name != _AGE.name for column in columns):
            columns.append(_AGE)
        version["additionalPrinterColumns"] = [
            {"name": column.name, "type": column.type, "jsonPath": column.path}
            for column in columns
        ]
    names: Json = {"kind": kind.name, "plural": kind.plural, "singular": kind.name.lower()}
    if kind.crd.short_names:
        names["shortNames"] = list(kind.crd.short_names)
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{kind.plural}.{kind.group}"},
        "spec": {
            "group": kind.group,
            "scope": kind.crd.scope,
            "names": names,
            "versions": [version | {"schema": {"openAPIV3Schema": schema}}],
        },
    }


def schema_for(model: type) -> Json:
    """Return a model's structural schema: JSON Schema with no references and a type everywhere."""
    try:
        (root,), definitions = msgspec.json.schema_components([model], ref_template="{name}")
    except TypeError as error:
        raise ConfigError(f"{model.__name__} has no CRD schema: {error}") from None
    schema = _structural(root, definitions, model.__name__, ())
    _complete(types.type_info(model), schema)
    return schema


def _complete(found: types.Type, node: Json) -> None:
    """Add what msgspec's schema omits: a time's format, and the rules of an optional model."""
    match found:
        case types.DateTimeType():
            node["format"] = "date-time"
        case types.Metadata():
            for rule in (found.extra_json_schema or {}).get(_RULES, ()):
                if rule not in node.get(_RULES, ()):
                    node[_RULES] = [*node.get(_RULES, ()), rule]
            _complete(found.type, node)
        case types.UnionType():
            for arm in found.types:
                _complete(arm, node)
        case types.CollectionType():
            _complete(found.item_type, node["items"])
        case types.DictType() if "additionalProperties" in node:
            _complete(found.value_type, node["additionalProperties"])
        case types.StructType() | types.DataclassType() | types.TypedDictType():
            for field in found.fields:
                _complete(field.type, node["properties"][field.encode_name])


def _structural(node: Json, definitions: Json, path: str, inside: tuple[str, ...]) -> Json:
    node = dict(node)
    if name := node.pop("$ref", None):
        if name in inside:
            raise ConfigError(f"{path} contains itself, which a CRD cannot: make it a dict")
        return _structural(definitions[name] | node, definitions, path, (*inside, name))
    arms = [arm for arm in node.pop("anyOf", ()) if arm.get("type") != "null"]
    if len(arms) == 1:
        return _structural(arms[0] | node, definitions, path, inside)
    if arms:
        if sorted(arm.get("type", "") for arm in arms) != ["integer", "string"]:
            raise ConfigError(f"{path} is a union, and a CRD has only `int | str` and `X | None`")
        node["x-kubernetes-int-or-string"] = True
    if "prefixItems" in node:
        raise ConfigError(f"{path} is a fixed tuple, which a CRD cannot have: make it a model")
    _respell(node)
    if "properties" in node:
        node["properties"] = {
            key: _structural(child, definitions, f"{path}.{key}", inside)
            for key, child in node["properties"].items()
        }
    for key in ("items", "additionalProperties"):
        if key in node:
            node[key] = _structural(node[key], definitions, f"{path}[]", inside)
    return node


def _respell(node: Json) -> None:
    """Bring one node from today's JSON Schema to the dialect that Kubernetes takes."""
    for key in ("title", "propertyNames", "examples", "uniqueItems"):
        node.pop(key, None)
    for key in ("required", "default"):
        if node.get(key) in (None, "", [], {}):
            node.pop(key, None)
    if node.get("additionalProperties") is False:
        del node["additionalProperties"]
    if "description" in node:
        node["description"] = inspect.cleandoc(node["description"])
    if "enum" in node:
        node["enum"] = [value for value in node["enum"] if value is not None]
        node["type"] = _TYPE_NAMES[type(node["enum"][0])]
    if node.pop("contentEncoding", None):
        node["format"] = "byte"
    for exclusive, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if exclusive in node:
            node[bound], node[exclusive] = node[exclusive], True
    if node.get("type") == "array":
        node.setdefault("items", {})
    open_object = node.get("type") == "object" and not node.keys() & {
        "properties",
        "additionalProperties",
    }
    if open_object or not node.keys() & {"type", "x-kubernetes-int-or-string"}:
        node |= _ANYTHING
