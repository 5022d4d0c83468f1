"""The five kinds, read as plain dicts so that a field netctl has never heard of is still seen."""

from collections.abc import Mapping
from typing import Any, TypeVar

from netctl import Json

T = TypeVar("T")

CLUSTER, MACHINE_POOL = "Cluster", "MachinePool"
MANAGED_CLUSTER = "GCPManagedCluster"
CONTROL_PLANE = "GCPManagedControlPlane"
POOL = "GCPManagedMachinePool"

CORE_GROUP, PROVIDER_GROUP = "cluster.x-k8s.io", "infrastructure.cluster.x-k8s.io"
API_VERSIONS: Mapping[str, str] = {
    CLUSTER: f"{CORE_GROUP}/*",
    MACHINE_POOL: f"{CORE_GROUP}/*",
    MANAGED_CLUSTER: f"{PROVIDER_GROUP}/v1beta1",
    CONTROL_PLANE: f"{PROVIDER_GROUP}/v1beta1",
    POOL: f"{PROVIDER_GROUP}/v1beta1",
}

FINALIZER = "netctl.io/managed-cluster"
MEMBER_OF = "netctl.io/managed-cluster"
STATE = "netctl.io/state"
PRIMARY_SUBNET = "netctl.io/primary-subnet"
RESUME = "netctl.io/resume"
REPLICAS_MANAGED_BY = "cluster.x-k8s.io/replicas-managed-by"
SELECTED_SUBNET = "netctl.io/selected-subnet"


def dig(obj: Any, path: str, default: T) -> T:
    """Follow a dotted path. A value that is missing, or not of `default`'s type, is `default`."""
    for step in path.split("."):
        obj = obj.get(step) if isinstance(obj, dict) else None
    return obj if type(obj) is type(default) else default


def name_of(obj: Json) -> str:
    return dig(obj, "metadata.name", "")


def namespace_of(obj: Json) -> str:
    return dig(obj, "metadata.namespace", "") or "default"


def title(obj: Json) -> str:
    return f"{obj['kind']}/{name_of(obj)}"


def located(obj: Json, path: str) -> str:
    """Name a field among a cluster's objects, as findings do: `MachinePool/web spec.replicas`."""
    return f"{title(obj)} {path}"


def annotations(obj: Json) -> dict[str, str]:
    return {key: str(value) for key, value in dig(obj, "metadata.annotations", Json()).items()}


def annotate(obj: Json, key: str, value: str) -> None:
    obj["metadata"].setdefault("annotations", {})[key] = value


def labels(obj: Json) -> Json:
    return dig(obj, "metadata.labels", Json())


def finalizers(obj: Json) -> list[str]:
    return dig(obj, "metadata.finalizers", list[str]())


def is_deleting(obj: Json | None) -> bool:
    return bool(dig(obj, "metadata.deletionTimestamp", ""))
