"""The schemas of the `kubernetes` package's models, as controller-gen gives those of Go's types.

The models do not record which strings are quantities, how lists merge, or what is defaulted.
`markers.json` does: `hack/markers.py` extracts it from the API server's OpenAPI documents. A field
that is newer than that server is a plain string, a 64-bit integer or an atomic list.
"""

import functools
from importlib.resources import files
from typing import Any, get_args, get_origin

import msgspec

from netctl.api.codec import Json
from netctl.api.codec.hints import is_package_model, is_union, package_fields, without_none
from netctl.api.quantity import Quantity
from netctl.base.errors import ConfigError
from netctl.runtime.manifests.crds.scalars import ANYTHING, SCALARS, int_or_string

# What a template's metadata may hold, as with controller-gen's generateEmbeddedObjectMeta.
_EMBEDDED_METADATA = ("name", "namespace", "labels", "annotations", "finalizers")


def builtin_schema(model: Any, path: str, *, describe: bool, inside: tuple[Any, ...] = ()) -> Json:
    """Return the schema of a model. `path` names its place, for errors."""
    if model in inside:
        raise ConfigError(f"{path} contains itself, which a CRD cannot: make it a netctl.Json")

    def schema_of(hint: Any, path: str, text: type) -> Json:
        """`text` is what a string stands for here: itself, bytes or a quantity."""
        hint = without_none(hint)
        origin, args = get_origin(hint), get_args(hint)
        if is_union(hint):
            arms = set(args) - {type(None)}
            number = SCALARS[float] if arms == {int, float} else ANYTHING
            return int_or_string() if arms == {int, str} else dict(number)
        if origin is list:
            items = schema_of(args[0], f"{path}[]", text)
            return {"type": "array", "items": items, "x-kubernetes-list-type": "atomic"}
        if origin is dict and args[1] is Any:
            return {"type": "object"} | ANYTHING
        if origin is dict:
            return {"type": "object", "additionalProperties": schema_of(args[1], f"{path}[]", text)}
        if is_package_model(hint):
            return builtin_schema(hint, path, describe=describe, inside=(*inside, model))
        if hint is int:
            return SCALARS[int] | {"format": "int64"}
        return dict(SCALARS.get(text if hint is str else hint, ANYTHING))

    properties, required, name = {}, [], model.__name__
    for field in package_fields(model):
        key = field.wire_name
        if name == "V1ObjectMeta" and key not in _EMBEDDED_METADATA:
            continue
        marked = dict(_markers().get(f"{name}.{key}", {}))
        text = Quantity if marked.pop("quantity", False) else bytes if field.binary else str
        node = properties[key] = schema_of(field.type, f"{path}.{key}", text) | marked
        _require(node.get("items", {}), marked.get("x-kubernetes-list-map-keys", []))
        if describe and (description := model.model_fields[field.name].description):
            node["description"] = description
        if field.required:
            required.append(key)
    schema = {"type": "object", "properties": properties, **_markers().get(name, {})}
    return schema | ({"required": required} if required else {})


def _require(item: Json, keys: list[str]) -> None:
    """A CRD's list keys must be required or have a default. Some of Kubernetes' own are neither."""
    for key in keys:
        if key not in item.get("required", ()) and "default" not in item["properties"][key]:
            item.setdefault("required", []).append(key)


@functools.cache
def _markers() -> dict[str, Json]:
    data = files("netctl.runtime.manifests.crds").joinpath("markers.json").read_bytes()
    return msgspec.json.decode(data, type=dict[str, Json])
