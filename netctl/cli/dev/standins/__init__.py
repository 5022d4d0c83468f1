"""Stand-ins for the five Cluster API kinds of the `managedcluster` controller, and a sample.

Their specs accept anything, so that the controller's own field check is what refuses. They fill in
the defaults, and prune and validate the status, as the real CRDs do.
"""

import json
from pathlib import Path
from typing import Any, Literal

from netctl import Json
from netctl.controllers.managedcluster import kinds
from netctl.controllers.managedcluster.spec.objects import awaited_topology

SAMPLE = Path(__file__).with_name("sample.yaml")


def _patch(resource: str, spec: Json) -> str:
    return f"kubectl patch {resource} --type=merge -p '{json.dumps({'spec': spec})}'"


#: What to try on the sample, by purpose.
THINGS_TO_TRY = {
    "look": "kubectl get gcpmc,gcpmcp,gcpmmp",
    "resize the pool": _patch("mp web", {"replicas": 6}),
    "upgrade the control plane": _patch("gcpmcp shop", {"version": "v1.34.1"}),
    "and then the pool": _patch("mp web", {"template": {"spec": {"version": "v1.34.1"}}}),
    "see an edit refused": _patch("gcpmmp web", {"machineType": "n2-standard-8"}),
}

_TEXT, _NUMBER, _FLAG = ({"type": name} for name in ("string", "integer", "boolean"))


def standin_crds() -> list[Json]:
    """Return the five CustomResourceDefinitions."""
    subnet = _open(
        purpose=_TEXT | {"default": "PRIVATE_RFC_1918"}, stackType=_TEXT | {"default": "IPV4_ONLY"}
    )
    network = _open(
        mtu=_NUMBER | {"default": 1460},
        minPortsPerVm=_NUMBER | {"default": 64},
        firewall=_open(defaultRulesManagement=_TEXT | {"default": "Managed"}),
        subnets={"type": "array", "items": subnet},
    )
    unready = _FLAG | {"default": False}
    return [
        _crd(kinds.CLUSTER, "cl", _open(), _open()),
        _crd(kinds.MACHINE_POOL, "mp", _open() | {"required": ["clusterName"]}, _open()),
        _crd(
            kinds.MANAGED_CLUSTER,
            "gcpmc",
            _open(network=network) | {"required": ["project", "region"]},
            _status(ready=_FLAG, network=_closed(selfLink=_TEXT)),
        ),
        _crd(
            kinds.CONTROL_PLANE,
            "gcpmcp",
            _open() | {"required": ["project", "location"]},
            _status(ready=unready, initialized=_FLAG, version=_TEXT, currentVersion=_TEXT),
        ),
        _crd(kinds.POOL, "gcpmmp", _open(), _status(ready=unready, replicas=_NUMBER)),
    ]


def cluster_row(obj: Json) -> tuple[Literal["ready", "waiting", "failed"], str, str] | None:
    """Give the state, reason and detail of an object that its `Ready` condition does not sum up."""
    if obj["kind"] == kinds.CLUSTER:
        waiting = awaited_topology(obj)
        return ("failed", waiting.reason, waiting.message) if waiting else None
    conditions = kinds.dig(obj, "status.conditions", list[Json]())
    for found in conditions:
        if (
            found["type"].endswith(("SpecAccepted", "Updating"))
            and found.get("severity") == "Error"
        ):
            return "failed", found.get("reason", ""), found.get("message", "")
    for found in conditions:
        if found["type"].endswith("Updating") and found["status"] == "True":
            return "waiting", found["type"], found.get("message", "")
    return None


def _closed(**properties: Any) -> Json:
    return {"type": "object", "properties": properties}


def _open(**properties: Any) -> Json:
    return _closed(**properties) | {"x-kubernetes-preserve-unknown-fields": True}


def _status(**properties: Any) -> Json:
    condition = _closed(
        type=_TEXT,
        status=_TEXT,
        severity=_TEXT,
        lastTransitionTime=_TEXT | {"format": "date-time"},
        reason=_TEXT | {"minLength": 1, "maxLength": 256},
        message=_TEXT | {"minLength": 1, "maxLength": 10240},
    ) | {"required": ["type", "status", "lastTransitionTime"]}
    conditions = {"type": "array", "items": condition}
    return _closed(conditions=conditions, **properties) | {"required": ["ready"]}


def _crd(kind: str, short_name: str, spec: Json, status: Json) -> Json:
    group, plural = kinds.API_VERSIONS[kind].partition("/")[0], f"{kind.lower()}s"
    columns = [
        {"name": name, "type": "string", "jsonPath": f'.status.conditions[?(@.type=="Ready")].{at}'}
        for name, at in (("Ready", "status"), ("Reason", "reason"))
    ]
    version = {
        "name": "v1beta1",
        "served": True,
        "storage": True,
        "subresources": {"status": {}},
        "additionalPrinterColumns": columns if group == kinds.PROVIDER_GROUP else [],
        "schema": {"openAPIV3Schema": _closed(spec=spec, status=status)},
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural, "shortNames": [short_name]},
            "versions": [version],
        },
    }
