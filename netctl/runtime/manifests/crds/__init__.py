"""CustomResourceDefinitions from models."""

from collections.abc import Iterable
from typing import Any

import msgspec

from netctl.api.codec import Json
from netctl.api.crd import Column, Crd
from netctl.api.kinds import KindLike, ModelKind, as_kind
from netctl.base.errors import ConfigError
from netctl.runtime.manifests.crds.cost import costly_rules
from netctl.runtime.manifests.crds.schema import schema_for

_AGE = Column("Age", ".metadata.creationTimestamp", "date")
# `kubectl apply` keeps a copy of the object in an annotation, and this is the limit of those.
_APPLY_LIMIT = 256 << 10
_ETCD_LIMIT = 1536 << 10
# A quarter of what can be applied, which leaves room for more versions.
_DESCRIBED_LIMIT = _APPLY_LIMIT // 4
_MAX_SELECTABLE = 8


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
    """Return the CRD of a model that was declared with `crd=`, with that one version."""
    kind = as_kind(model)
    if not isinstance(kind, ModelKind) or not kind.crd or not kind.group or kind.version == "*":
        raise ConfigError(f"{kind} defines no CRD: that takes crd=True, a group and a version")
    schema = schema_for(kind.model)
    if _size(schema) > _DESCRIBED_LIMIT:
        schema = schema_for(kind.model, describe_builtin=False)
    version = {
        "name": kind.version,
        "served": True,
        "storage": True,
        "subresources": _subresources(kind.name, kind.crd, schema),
        "additionalPrinterColumns": _columns(kind.crd),
        "selectableFields": _selectable_fields(kind.name, kind.crd, schema),
        "schema": {"openAPIV3Schema": schema},
    }
    names = {
        "kind": kind.name,
        "plural": kind.plural,
        "singular": kind.name.lower(),
        "shortNames": list(kind.crd.short_names),
        "categories": list(kind.crd.categories),
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{kind.plural}.{kind.group}"},
        "spec": {
            "group": kind.group,
            "scope": kind.crd.scope,
            "names": _without_empty(names),
            "versions": [_without_empty(version)],
        },
    }


def advice_for(crd: Json) -> list[str]:
    """Say what would keep a finished CRD from being installed, and what to do about it."""
    name, size, advice = crd["metadata"]["name"], _size(crd), []
    shrink = "shorten its docstrings, or declare its largest parts as netctl.Json"
    if size > _ETCD_LIMIT:
        advice.append(
            f"the CRD {name} is {size >> 10} KiB, and etcd stores {_ETCD_LIMIT >> 10} KiB: {shrink}"
        )
    elif size > _APPLY_LIMIT:
        advice.append(
            f"the CRD {name} is {size >> 10} KiB, and plain `kubectl apply` takes "
            f"{_APPLY_LIMIT >> 10} KiB: use `kubectl apply --server-side`, or {shrink}"
        )
    for version in crd["spec"]["versions"]:
        for text in costly_rules(version["schema"]["openAPIV3Schema"]):
            advice.append(f"in {version['name']} of the CRD {name}, {text}")
    return advice


def _subresources(kind: str, crd: Crd, schema: Json) -> Json:
    subresources: Json = {"status": {}} if "status" in schema["properties"] else {}
    if scale := crd.scale:
        _check_path(kind, schema, scale.replicas, ["integer"], below=(".spec.",))
        _check_path(kind, schema, scale.status_replicas, ["integer"], below=(".status.",))
        if scale.selector:
            _check_path(kind, schema, scale.selector, ["string"], below=(".spec.", ".status."))
        paths = {
            "specReplicasPath": scale.replicas,
            "statusReplicasPath": scale.status_replicas,
            "labelSelectorPath": scale.selector,
        }
        subresources["scale"] = _without_empty(paths)
    return subresources


def _columns(crd: Crd) -> list[Json]:
    columns = list(crd.columns)
    if columns and all(column.name != _AGE.name for column in columns):
        columns.append(_AGE)
    return [{"name": c.name, "type": c.type, "jsonPath": c.path} for c in columns]


def _selectable_fields(kind: str, crd: Crd, schema: Json) -> list[Json]:
    if len(crd.selectable_fields) > _MAX_SELECTABLE:
        raise ConfigError(f"{kind} can have at most {_MAX_SELECTABLE} selectable fields")
    for path in crd.selectable_fields:
        _check_path(kind, schema, path, ["string", "integer", "boolean"], below=(".",))
    return [{"jsonPath": path} for path in crd.selectable_fields]


def _check_path(
    kind: str, schema: Json, path: str, types: list[str], *, below: tuple[str, ...]
) -> None:
    """Refuse a path to no field. The server accepts one for `scale`, and then scales nothing."""
    problem = f"the Crd of {kind} names {path}, which"
    if not path.startswith(below):
        raise ConfigError(f'{problem} must begin with "{" or ".join(below)}"')
    for step in path.split(".")[1:]:
        fields = schema.get("properties", {})
        if not (schema := fields.get(step, schema.get("additionalProperties"))):
            known = ", ".join(fields) or "none"
            raise ConfigError(f"{problem} is no field: in place of {step} there are {known}")
    if schema.get("type") not in types:
        raise ConfigError(f"{problem} must be of type {' or '.join(types)}")


def _without_empty(values: Json) -> Json:
    return {key: value for key, value in values.items() if value}


def _size(value: Json) -> int:
    return len(msgspec.json.encode(value))
