"""The allow-list of spec fields. A field is refused for being present, however empty it is."""

from collections.abc import Callable
from typing import Any

import msgspec

from netctl import Json
from netctl.admission import Field, Findings, check_fields, comparable
from netctl.controllers.managedcluster import kinds

UNSUPPORTED = "UnsupportedField"


def _refuse(field: Field) -> None:
    if not field.absent:  # the API server drops a null
        field.error(UNSUPPORTED, "netctl does not implement this field; remove it")


def _only(inert: object) -> Callable[[Field], None]:
    """Accept a field with the one value that asks for nothing."""

    def check(field: Field) -> None:
        if comparable(field.value) != comparable(inert):
            shown = msgspec.json.encode(inert).decode()
            field.error(UNSUPPORTED, f"netctl implements only the value {shown}")

    return check


def _one_block(field: Field) -> None:
    check_fields(field, [str])
    for extra in list(field)[1:]:
        _refuse(extra)


_REF = dict.fromkeys(
    ("apiVersion", "apiGroup", "kind", "name", "namespace", "uid", "resourceVersion", "fieldPath"),
    str,
)
_BLOCKS = {"cidrBlocks": _one_block}
_TIMEOUTS = ("nodeDrainTimeout", "nodeVolumeDetachTimeout", "nodeDeletionTimeout")

_FROM_A_CLASS = "topology.cluster.x-k8s.io/owned"


def _machine_pool(bootstrap: object) -> dict[str, Any]:
    return {
        "clusterName": str,
        "replicas": int,
        "providerIDList": Any,
        "minReadySeconds": Any,
        "template": {
            "metadata": Any,
            "spec": {
                "clusterName": str,
                "infrastructureRef": _REF,
                "version": str,
                "bootstrap": bootstrap,
                **dict.fromkeys(_TIMEOUTS, Any),
                # Where v1beta2 keeps the same settings.
                "minReadySeconds": Any,
                "deletion": {f"{timeout}Seconds": Any for timeout in _TIMEOUTS},
            },
        },
    }


_SPECS: dict[str, dict[str, Any]] = {
    kinds.CLUSTER: {
        "infrastructureRef": _REF,
        "controlPlaneRef": _REF,
        "paused": bool,
        "topology": Any,
        "controlPlaneEndpoint": Any,
        "availabilityGates": Any,
        "clusterNetwork": {
            "pods": _BLOCKS,
            "services": _BLOCKS,
            "apiServerPort": _only(443),
            "serviceDomain": _only("cluster.local"),
        },
    },
    kinds.MANAGED_CLUSTER: {
        "project": str,
        "region": str,
        "additionalLabels": dict[str, str],
        "controlPlaneEndpoint": Any,
        "loadBalancer": {},
        "network": {
            "name": str,
            "autoCreateSubnetworks": bool,
            "hostProject": str,
            "mtu": int,
            "minPortsPerVm": _only(64),
            "firewall": {"defaultRulesManagement": str, "firewallRules": _only([])},
            "subnets": [
                {
                    **dict.fromkeys(("name", "cidrBlock", "region", "description", "purpose"), str),
                    "secondaryCidrBlocks": dict[str, str],
                    "privateGoogleAccess": bool,
                    "enableFlowLogs": bool,
                    "stackType": _only("IPV4_ONLY"),
                }
            ],
        },
    },
    kinds.CONTROL_PLANE: {
        **dict.fromkeys(("project", "location", "clusterName", "description"), str),
        **dict.fromkeys(("releaseChannel", "version", "controlPlaneVersion"), str),
        "endpoint": Any,
        **dict.fromkeys(("loggingService", "monitoringService", "binaryAuthorization"), str),
        "enableAutopilot": bool,
        "enableIdentityService": bool,
        "clusterSecurity": {
            "workloadIdentityConfig": {"workloadPool": str},
            "authenticatorGroupConfig": {"securityGroups": str},
        },
        "master_authorized_networks_config": {
            "cidr_blocks": [{"cidr_block": str, "display_name": str}],
            "gcp_public_cidrs_access_enabled": bool,
        },
        "machineTemplate": {},
        "clusterNetwork": {
            "pod": {"cidrBlock": str},
            "service": {"cidrBlock": str},
            "useIPAliases": _only(True),
            "privateCluster": {
                "enablePrivateNodes": bool,
                "enablePrivateEndpoint": bool,
                "controlPlaneCidrBlock": str,
                "controlPlaneGlobalAccess": bool,
                "disableDefaultSNAT": bool,
            },
        },
    },
    kinds.MACHINE_POOL: _machine_pool(bootstrap={"dataSecretName": _only("")}),
    kinds.POOL: {
        **dict.fromkeys(("nodePoolName", "machineType", "instanceType"), str),
        **dict.fromkeys(("diskType", "imageType"), str),
        **dict.fromkeys(("diskSizeGb", "diskSizeGB", "maxPodsPerNode", "localSsdCount"), int),
        "kubernetesLabels": dict[str, str],
        "kubernetesTaints": [dict.fromkeys(("key", "value", "effect"), str)],
        "additionalLabels": dict[str, str],
        "nodeLocations": [str],
        "providerIDList": Any,
        "nodeNetwork": {
            "tags": [str],
            "createPodRange": bool,
            "podRangeName": str,
            "podRangeCidrBlock": str,
        },
        "nodeSecurity": {
            "serviceAccount": {"email": str, "scopes": [str]},
            "sandboxType": str,
            "enableSecureBoot": bool,
            "enableIntegrityMonitoring": bool,
        },
        "scaling": {
            "enableAutoscaling": bool,
            "minCount": int,
            "maxCount": int,
            "locationPolicy": str,
        },
        "management": {"autoUpgrade": bool, "autoRepair": bool},
        "linuxNodeConfig": {"cgroupMode": int, "sysctls": [{"parameter": str, "value": str}]},
    },
}


def spec_field(obj: Json, findings: Findings) -> Field:
    """Return a cursor on an object's spec. Its paths begin with the object's kind and name."""
    return Field(obj.get("spec"), findings, step=kinds.located(obj, "spec"))


def check_spec_fields(obj: Json, findings: Findings) -> None:
    """Report each field that is not on the list, or has the wrong type."""
    schema = _SPECS[obj["kind"]]
    if obj["kind"] == kinds.MACHINE_POOL and _has_placeholder_bootstrap(obj):
        schema = _machine_pool(bootstrap=Any)
    check_fields(spec_field(obj, findings), schema, unknown=_refuse)


def _has_placeholder_bootstrap(machine_pool: Json) -> bool:
    """GKE sets up its own nodes, but a ClusterClass must name a bootstrap config for each pool."""
    config = kinds.dig(machine_pool, "spec.template.spec.bootstrap.configRef.kind", "")
    return config == "GKEConfig" or _FROM_A_CLASS in kinds.labels(machine_pool)
