"""Rewrite markers.json from the OpenAPI documents of the test kit's API server.

The file holds what Go's markers say about Kubernetes' types and the `kubernetes` package's models
leave out. Run this after raising the test kit's version of Kubernetes.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kubernetes.client import models

from netctl import Json
from netctl.testing import ControlPlane

TARGET = Path(__file__).parents[1] / "netctl/runtime/manifests/crds/markers.json"
_MAP_TYPE, _LIST_TYPE = "x-kubernetes-map-type", "x-kubernetes-list-type"
_KEYS = "x-kubernetes-list-map-keys"


def read_schemas(plane: ControlPlane) -> dict[str, Json]:
    """Return the schemas of the built-in types, by names such as `io.k8s.api.core.v1.Pod`."""
    schemas: dict[str, Json] = {}
    for path in json.loads(plane.kubectl("get", "--raw", "/openapi/v3"))["paths"]:
        if path.startswith("api") and path.rpartition("/")[2].startswith("v"):
            document = json.loads(plane.kubectl("get", "--raw", f"/openapi/v3/{path}"))
            schemas |= document.get("components", {}).get("schemas", {})
    return {name: schema for name, schema in schemas.items() if name.startswith("io.k8s.")}


def markers(schemas: dict[str, Json]) -> Iterator[tuple[str, Json]]:
    """Yield what is to be added to the schema of each model, and of each of its fields."""
    keys = {
        (_referent(field["items"]), key)
        for schema in schemas.values()
        for field in schema.get("properties", {}).values()
        for key in field.get(_KEYS, ())
        if key not in schemas[_referent(field["items"])].get("required", ())
    }
    for name, schema in schemas.items():
        *_, group, version, bare = name.split(".")
        short = version.capitalize() + bare
        model = next((n for n in (group.capitalize() + short, short) if hasattr(models, n)), None)
        if model and _MAP_TYPE in schema:
            yield model, {_MAP_TYPE: schema[_MAP_TYPE]}
        for key, field in schema.get("properties", {}).items() if model else ():
            if found := _of_field(field, is_key=(name, key) in keys):
                yield f"{model}.{key}", found


def _of_field(field: Json, *, is_key: bool) -> Json:
    found = {key: field[key] for key in (_MAP_TYPE, _LIST_TYPE, _KEYS) if key in field}
    if found.get(_LIST_TYPE) == "atomic":
        del found[_LIST_TYPE]
    if field.get("format") == "int32":
        found["format"] = "int32"
    # The documents also give Go's zero values as defaults, which no marker asks for.
    if field.get("default") or (is_key and field.get("default") == ""):
        found["default"] = field["default"]
    inner = field.get("items") or field.get("additionalProperties") or field
    return found | ({"quantity": True} if _referent(inner).endswith(".Quantity") else {})


def _referent(node: Any) -> str:
    return str(node.get("allOf", [node])[0].get("$ref", "")).rpartition("/")[2]


if __name__ == "__main__":
    with ControlPlane(flags=["--runtime-config=api/all=true"]) as control_plane:
        found = dict(markers(read_schemas(control_plane)))
    lines = (f"{json.dumps(name)}: {json.dumps(found[name])}" for name in sorted(found))
    TARGET.write_text("{\n" + ",\n".join(lines) + "\n}\n")
