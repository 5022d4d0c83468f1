"""The schemas of the `kubernetes` package's models, as controller-gen gives those of Go's types.

The models do not record which strings are quantities, how lists merge, or what is defaulted.
`markers.json` does: `hack/markers.py` extracts it from the API server's OpenAPI documents. A field
that is newer than that server is a plain string, a 64-bit integer or an atomic list.
"""

import functools
import types
from importlib.resources import files
from typing import Annotated, Any, Union, get_args, get_origin

import msgspec

from netctl.api.codec import Json
from netctl.api.quantity import Quantity
from netctl.base.errors import ConfigError
from netctl.runtime.manifests.crds.scalars import ANYTHING, SCALARS, int_or_string

# What a template's metadata may hold, as with controller-gen's generateEmbeddedObjectMeta.
_EMBEDDED_METADATA = ("name", "namespace", "labels", "annotations", "finalizers")


def is_builtin(hint: Any) -> bool:
    """Say whether `hint` is a model of the `kubernetes` package, without importing that."""
    return hasattr(hint, "model_fields") and hint.__module__.startswith("kubernetes.")


def builtin_schema(model: Any, path: str, *, describe: bool, inside: tuple[Any, ...] = ()) -> Json:
    """Return the schema of a model. `path` names its place, for errors."""
    if model in inside:
        raise ConfigError(f"{path} contains itself, which a CRD cannot: make it a netctl.Json")

    def schema_of(hint: Any, path: str, *, quantity: bool) -> Json:
        arms = _arms(hint)
        origin, args = get_origin(arms[0]), get_args(arms[0])
        if len(arms) > 1:
            return _union(set(arms))
        if origin is list:
            items = schema_of(args[0], f"{path}[]", quantity=quantity)
            return {"type": "array", "items": items, "x-kubernetes-list-type": "atomic"}
        if origin is dict and args[1] is Any:
            return {"type": "object"} | ANYTHING
        if origin is dict:
            values = schema_of(args[1], f"{path}[]", quantity=quantity)
            return {"type": "object", "additionalProperties": values}
        if is_builtin(arms[0]):
            return builtin_schema(arms[0], path, describe=describe, inside=(*inside, model))
        if arms[0] is int:
            return SCALARS[int] | {"format": "int64"}
        return dict(SCALARS.get(Quantity if quantity else arms[0], ANYTHING))

    properties, required, name = {}, [], model.__name__
    for attribute, info in model.model_fields.items():
        key = info.serialization_alias or attribute
        if name == "V1ObjectMeta" and key not in _EMBEDDED_METADATA:
            continue
        marked = dict(_markers().get(f"{name}.{key}", {}))
        node = schema_of(info.annotation, f"{path}.{key}", quantity=marked.pop("quantity", False))
        if describe and info.description:
            node["description"] = info.description
        properties[key] = node | marked
        _require(node.get("items", {}), marked.get("x-kubernetes-list-map-keys", []))
        if info.is_required():
            required.append(key)
    schema = {"type": "object", "properties": properties, **_markers().get(name, {})}
    return schema | ({"required": required} if required else {})


def _require(item: Json, keys: list[str]) -> None:
    """A CRD's list keys must be required or have a default. Some of Kubernetes' own are neither."""
    for key in keys:
        if key not in item.get("required", ()) and "default" not in item["properties"][key]:
            item.setdefault("required", []).append(key)


def _arms(hint: Any) -> list[Any]:
    """Return the types that a value may have, without None and without annotations."""
    origin, args = get_origin(hint), get_args(hint)
    if origin is Annotated:
        return _arms(args[0])
    if origin in (Union, types.UnionType):
        return [arm for arg in args if arg is not types.NoneType for arm in _arms(arg)]
    return [hint]


def _union(arms: set[Any]) -> Json:
    if arms == {int, str}:
        return int_or_string()
    if arms == {bytes, str}:
        return dict(SCALARS[bytes])
    return dict(SCALARS[float] if arms == {int, float} else ANYTHING)


@functools.cache
def _markers() -> dict[str, Json]:
    data = files("netctl.runtime.manifests.crds").joinpath("markers.json").read_bytes()
    return msgspec.json.decode(data, type=dict[str, Json])
