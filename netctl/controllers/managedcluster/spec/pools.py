"""Reads a node pool from a MachinePool and its GCPManagedMachinePool."""

from collections.abc import Iterator, Mapping

from netctl import Json
from netctl.cloud import NodePoolSpec, Taint
from netctl.controllers.managedcluster.kinds import POOL, name_of, title
from netctl.controllers.managedcluster.spec import values
from netctl.controllers.managedcluster.spec.desired import DesiredPool
from netctl.controllers.managedcluster.spec.objects import referred
from netctl.controllers.managedcluster.spec.values import Reader

_EFFECTS = values.one_of("NoSchedule", "PreferNoSchedule", "NoExecute")
_ZONES_OF_A_REGION = 3


def read_pool(
    machine_pool: Json, obj: Json, readers: Mapping[str, Reader], location: str, region: str
) -> DesiredPool:
    """Read one pair of objects with their `readers`, which are by title."""
    machines, pool = readers[title(machine_pool)], readers[title(obj)]
    zones = pool.texts("nodeLocations", values.zone_in(region))
    zone_count = len(zones) or (_ZONES_OF_A_REGION if location == region else 1)
    nodes = machines.get("replicas", 1)
    if nodes < 0 or nodes % zone_count:
        message = f"is {nodes}, but must be 0 or a positive multiple of the {zone_count} zone(s)"
        machines.at("replicas").error("InvalidReplicas", message)
    machines.keep("template.spec.infrastructureRef.name", referred(machine_pool, POOL))
    inner = machines.at("template.spec.clusterName")
    if not inner.absent and inner.value != machines.at("clusterName").value:
        inner.invalid("disagrees with spec.clusterName")
    spec = NodePoolSpec(
        name=pool.text("nodePoolName", values.gke_name, name_of(obj)),
        nodes_per_zone=nodes // zone_count,
        version=machines.version("template.spec.version"),
        zones=zones,
        max_pods=pool.number("maxPodsPerNode", 8, 256),
        machine_type=pool.get("machineType", "", alias="instanceType"),
        disk_size_gb=pool.number("diskSizeGb", 10, 65536, alias="diskSizeGB"),
        disk_type=pool.get("diskType", ""),
        image_type=pool.get("imageType", ""),
        node_labels=pool.mapping("kubernetesLabels", values.label_key, values.label_value),
        resource_labels=pool.cloud_labels("additionalLabels"),
        taints=list(_read_taints(pool)),
        tags=pool.texts("nodeNetwork.tags", values.name),
        service_account=pool.get("nodeSecurity.serviceAccount.email", ""),
        scopes=pool.get("nodeSecurity.serviceAccount.scopes", list[str]()),
    )
    return DesiredPool(
        name=name_of(obj),
        title=title(obj),
        machine_pool=title(machine_pool),
        spec=spec,
        nodes=max(nodes, 0),
    )


def _read_taints(pool: Reader) -> Iterator[Taint]:
    listed = pool.at("kubernetesTaints")
    pool.keep("kubernetesTaints", listed.value)
    for entry in map(Reader, listed):
        yield Taint(
            entry.text("key", values.label_key, None),
            entry.text("value", values.label_value),
            entry.text("effect", _EFFECTS, None),
        )
