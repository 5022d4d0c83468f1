"""Kinds, in all three forms, for tests of the client and the cache."""

import secrets

from netctl import Model, ObjectMeta, Resource, Status, field


class ConfigMap(Resource, api_version="v1"):
    data: dict[str, str] = {}


class Part(Model):
    name: str = ""
    size: int | None = None


class GizmoSpec(Model):
    size: int | None = None
    parts: list[Part] = []
    spares: list[Part] = []
    slots: dict[str, Part] = {}


class Gizmo(Resource, api_version="core.netctl.test/v1"):
    """A partial model of a custom kind that stores whatever it is given."""

    spec: GizmoSpec = field(default_factory=GizmoSpec)
    status: Status | None = None


def config_map(namespace, name, labels=None, finalizers=(), **data):
    meta = ObjectMeta(
        name=name, namespace=namespace, labels=labels or {}, finalizers=list(finalizers)
    )
    return ConfigMap(metadata=meta, data=data)


def gizmo(namespace, name, api_version="core.netctl.test/v1", **spec):
    metadata = {"name": name, "namespace": namespace}
    return {"apiVersion": api_version, "kind": "Gizmo", "metadata": metadata, "spec": spec}


def crd(group="core.netctl.test", kind="Gizmo", versions=("v1",)):
    plural = f"{kind.lower()}s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    version = {"served": True, "schema": schema, "subresources": {"status": {}}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [
                version | {"name": name, "storage": name == versions[0]} for name in versions
            ],
        },
    }


def new_group():
    return f"g{secrets.token_hex(4)}.netctl.test"
