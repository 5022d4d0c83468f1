"""The allow-list of spec fields. A field is refused for being present, however empty it is."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import msgspec

from netctl import Json, quoted
from netctl.controllers.managedcluster import kinds
from netctl.controllers.managedcluster.kinds import Problem, problem


@dataclass(frozen=True)
class _Only:
    """A field that passes with the one value that asks for nothing."""

    value: object


@dataclass(frozen=True)
class _Single:
    """A list of at most one item."""

    item: type


# A rule is a type, a dict of rules by field, a list of one rule, or one of these.
_ANY = object()
_STRING_MAP = object()
_TYPE_NAMES = {str: "a string", int: "an integer", bool: "true or false"}

_REF = dict.fromkeys(
    ("apiVersion", "apiGroup", "kind", "name", "namespace", "uid", "resourceVersion", "fieldPath"),
    str,
)
_BLOCKS = {"cidrBlocks": _Single(str)}
_TIMEOUTS = ("nodeDrainTimeout", "nodeVolumeDetachTimeout", "nodeDeletionTimeout")

_SPECS: dict[str, dict[str, Any]] = {
    kinds.CLUSTER: {
        "infrastructureRef": _REF,
        "controlPlaneRef": _REF,
        "paused": bool,
        "controlPlaneEndpoint": _ANY,
        "availabilityGates": _ANY,
        "clusterNetwork": {
            "pods": _BLOCKS,
            "services": _BLOCKS,
            "apiServerPort": _Only(443),
            "serviceDomain": _Only("cluster.local"),
        },
    },
    kinds.MANAGED_CLUSTER: {
        "project": str,
        "region": str,
        "additionalLabels": _STRING_MAP,
        "controlPlaneEndpoint": _ANY,
        "loadBalancer": {},
        "network": {
            "name": str,
            "autoCreateSubnetworks": bool,
            "hostProject": str,
            "mtu": int,
            "minPortsPerVm": _Only(64),
            "firewall": {"defaultRulesManagement": str, "firewallRules": _Only([])},
            "subnets": [
                {
                    **dict.fromkeys(("name", "cidrBlock", "region", "description", "purpose"), str),
                    "secondaryCidrBlocks": _STRING_MAP,
                    "privateGoogleAccess": bool,
                    "enableFlowLogs": bool,
                    "stackType": _Only("IPV4_ONLY"),
                }
            ],
        },
    },
    kinds.CONTROL_PLANE: {
        **dict.fromkeys(("project", "location", "clusterName", "description"), str),
        **dict.fromkeys(("releaseChannel", "version", "controlPlaneVersion"), str),
        "endpoint": _ANY,
        "enableAutopilot": _Only(False),
        "enableIdentityService": _Only(False),
        "machineTemplate": {},
        "clusterNetwork": {
            "pod": {"cidrBlock": str},
            "service": {"cidrBlock": str},
            "useIPAliases": _Only(True),
        },
    },
    kinds.MACHINE_POOL: {
        "clusterName": str,
        "replicas": int,
        "providerIDList": _ANY,
        "minReadySeconds": _ANY,
        "template": {
            "metadata": _ANY,
            "spec": {
                "clusterName": str,
                "infrastructureRef": _REF,
                "version": str,
                "bootstrap": {"dataSecretName": _Only("")},
                **dict.fromkeys(_TIMEOUTS, _ANY),
                # Where v1beta2 keeps the same settings.
                "minReadySeconds": _ANY,
                "deletion": {f"{timeout}Seconds": _ANY for timeout in _TIMEOUTS},
            },
        },
    },
    kinds.POOL: {
        **dict.fromkeys(("nodePoolName", "machineType", "instanceType"), str),
        **dict.fromkeys(("diskType", "imageType"), str),
        **dict.fromkeys(("diskSizeGb", "diskSizeGB", "maxPodsPerNode"), int),
        "kubernetesLabels": _STRING_MAP,
        "kubernetesTaints": [dict.fromkeys(("key", "value", "effect"), str)],
        "additionalLabels": _STRING_MAP,
        "nodeLocations": [str],
        "providerIDList": _ANY,
        "nodeNetwork": {"tags": [str]},
        "nodeSecurity": {"serviceAccount": {"email": str, "scopes": [str]}},
    },
}


def field_problems(obj: Json) -> Iterator[Problem]:
    """Yield `UnsupportedField` for each path not on the list, and `InvalidSpec` for wrong types."""
    for reason, path, message in _check(obj.get("spec"), _SPECS[obj["kind"]], "spec"):
        yield problem(reason, obj, path, message)


def _check(value: Any, rule: Any, path: str) -> Iterator[tuple[str, str, str]]:
    if value is None or rule is _ANY:  # the API server drops a null
        return
    if rule is None:
        yield "UnsupportedField", path, "netctl does not implement this field; remove it"
    elif isinstance(rule, _Only):
        if value != rule.value or type(value) is not type(rule.value):
            only = msgspec.json.encode(rule.value).decode()
            yield "UnsupportedField", path, f"netctl implements only the value {only}"
    elif isinstance(rule, type):
        if type(value) is not rule:
            yield "InvalidSpec", path, f"must be {_TYPE_NAMES[rule]}"
    elif isinstance(rule, list | _Single):
        if not isinstance(value, list):
            yield "InvalidSpec", path, "must be a list"
            return
        for index, item in enumerate(value):
            below = rule[0] if isinstance(rule, list) else None if index else rule.item
            if item is None:
                yield "InvalidSpec", f"{path}[{index}]", "is empty"
            yield from _check(item, below, f"{path}[{index}]")
    elif not isinstance(value, dict) or not all(isinstance(key, str) for key in value):
        yield "InvalidSpec", path, "must be a mapping with strings for keys"
    else:
        for key, item in value.items():
            step = f".{key}" if key.isidentifier() and len(key) < 64 else f"[{quoted(key)}]"
            yield from _check(item, str if rule is _STRING_MAP else rule.get(key), path + step)
