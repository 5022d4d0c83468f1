"""Google's discovery documents, cut down to the methods that netctl calls.

Compute's is 5 MB, and parsing it whole would keep 13 MiB for the life of the process.
"""

from collections import defaultdict
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import Any

import msgspec

_EDIT = ("get", "list", "insert", "delete")
_USED: Mapping[str, Mapping[str, Any]] = {
    "compute": {
        "projects": ("get",),
        "networks": _EDIT,
        "subnetworks": (*_EDIT, "aggregatedList"),
        "routers": ("get", "insert", "delete"),
        "globalOperations": ("get",),
        "regionOperations": ("get",),
        "instanceGroupManagers": ("listManagedInstances",),
    },
    "container": {
        "projects": {
            "locations": {
                "operations": ("get",),
                "clusters": {
                    "": ("get", "create", "update", "setResourceLabels", "delete"),
                    "nodePools": ("create", "update", "setSize", "setAutoscaling", "delete"),
                },
            }
        }
    },
}


class _Node(msgspec.Struct):
    methods: dict[str, msgspec.Raw] = {}
    resources: dict[str, msgspec.Raw] = {}


class _Root(_Node, kw_only=True, rename="camel"):
    root_url: str
    service_path: str
    parameters: dict[str, Any]


def read_document(api: str) -> bytes:
    """Return the whole v1 document of `api` that google-api-python-client ships."""
    return (files("googleapiclient") / "discovery_cache/documents" / f"{api}.v1.json").read_bytes()


@cache
def load_document(api: str) -> dict[str, Any]:
    """Return the cut document of `compute` or `container`."""
    root = msgspec.json.decode(read_document(api), type=_Root)
    # The client reads schemas only for docstrings and for its own paging, which is not used.
    schemas: dict[str, Any] = defaultdict(dict)
    return _cut(root, _USED[api], schemas) | {
        "rootUrl": root.root_url,
        "servicePath": root.service_path,
        "parameters": root.parameters,
        "schemas": dict(schemas),
    }


def _cut(node: _Node, used: Any, schemas: dict[str, Any]) -> dict[str, Any]:
    children = {"": used} if isinstance(used, tuple) else used
    methods = {name: msgspec.json.decode(node.methods[name]) for name in children.get("", ())}
    for method in methods.values():
        for part in method.keys() & {"request", "response"}:
            schemas[method[part]["$ref"]].update(type="object", properties={})
    resources = {
        name: _cut(msgspec.json.decode(node.resources[name], type=_Node), below, schemas)
        for name, below in children.items()
        if name
    }
    return {"methods": methods, "resources": resources}
