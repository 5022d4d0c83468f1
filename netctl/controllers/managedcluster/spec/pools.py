"""Reads a node pool from a MachinePool and its GCPManagedMachinePool."""

from collections.abc import Iterator, Mapping

import msgspec

from netctl import Json, quoted
from netctl.cloud import Autoscaling, Management, NodePoolSpec, PodRange, Taint
from netctl.controllers.managedcluster.kinds import (
    POOL,
    REPLICAS_MANAGED_BY,
    annotations,
    dig,
    is_deleting,
    name_of,
    title,
)
from netctl.controllers.managedcluster.spec import values
from netctl.controllers.managedcluster.spec.desired import POOL_VERSION, DesiredPool
from netctl.controllers.managedcluster.spec.objects import is_paused, referred
from netctl.controllers.managedcluster.spec.values import Reader
from netctl.controllers.managedcluster.state import POOL_REF

_EFFECTS = values.one_of("NoSchedule", "PreferNoSchedule", "NoExecute")
_SYSCTL = values.matching(r"(net|kernel|fs|vm)(\.[-\w]+)+", "a kernel parameter that GKE can set")
_ZONES_OF_A_REGION = 3
_MOST_NODES = 65_000


def read_pool(
    machine_pool: Json, obj: Json, readers: Mapping[str, Reader], location: str, region: str
) -> DesiredPool:
    """Read one pair of objects with their `readers`, which are by title."""
    machines, pool = readers[title(machine_pool)], readers[title(obj)]
    zones = pool.texts("nodeLocations", values.zone_in(region))
    zone_count = len(zones) or (_ZONES_OF_A_REGION if location == region else 1)
    replicas = machines.get("replicas", 1)
    machines.keep(POOL_REF, referred(machine_pool, POOL))
    inner = machines.at("template.spec.clusterName")
    if not inner.absent and inner.value != machines.at("clusterName").value:
        inner.invalid("disagrees with spec.clusterName")
    monitoring = "nodeSecurity.enableIntegrityMonitoring"
    # It is on by default, and the record leaves out what is false.
    unmonitored = pool.keep(monitoring, "off" if pool.at(monitoring).boolean() is False else "")
    spec = NodePoolSpec(
        name=pool.text("nodePoolName", values.gke_name, name_of(obj)),
        nodes_per_zone=replicas // zone_count,
        version=machines.version(POOL_VERSION),
        zones=zones,
        max_pods=pool.number("maxPodsPerNode", 8, 256),
        machine_type=pool.get("machineType", "", alias="instanceType"),
        disk_size_gb=pool.number("diskSizeGb", 1, 65536, alias="diskSizeGB"),
        disk_type=pool.get("diskType", ""),
        image_type=pool.get("imageType", ""),
        local_ssds=pool.number("localSsdCount", 0, 24),
        node_labels=pool.mapping("kubernetesLabels", values.label_key, values.label_value),
        resource_labels=pool.cloud_labels("additionalLabels"),
        taints=list(_read_taints(pool)),
        tags=pool.texts("nodeNetwork.tags", values.name),
        pod_range=_read_pod_range(pool),
        service_account=pool.get("nodeSecurity.serviceAccount.email", ""),
        scopes=pool.get("nodeSecurity.serviceAccount.scopes", list[str]()),
        gvisor=bool(pool.text("nodeSecurity.sandboxType", values.one_of("GVISOR", "gvisor"))),
        secure_boot=pool.get("nodeSecurity.enableSecureBoot", False),
        integrity_monitoring=not unmonitored,
        autoscaling=_read_autoscaling(pool),
        management=_read_management(pool),
        sysctls=_read_sysctls(pool),
        cgroup_version=pool.number("linuxNodeConfig.cgroupMode", 1, 2),
    )
    return DesiredPool(
        name=name_of(obj),
        title=title(obj),
        machine_pool=title(machine_pool),
        spec=spec,
        replicas=replicas,
        zone_count=zone_count,
        autoscaled=bool(spec.autoscaling) or REPLICAS_MANAGED_BY in annotations(machine_pool),
        current_nodes=len(dig(obj, "spec.providerIDList", list[str]())),
        frozen=is_paused(obj) or is_paused(machine_pool) or is_deleting(machine_pool),
    )


def _read_taints(pool: Reader) -> Iterator[Taint]:
    listed, seen = pool.at("kubernetesTaints"), set()
    pool.keep("kubernetesTaints", listed.value)
    for entry in map(Reader, listed):
        taint = Taint(
            entry.text("key", values.label_key, None),
            entry.text("value", values.label_value),
            entry.text("effect", _EFFECTS, None),
        )
        if (taint.key, taint.effect) in seen:
            entry.at("key").invalid(f"{quoted(taint.key)} is listed twice with this effect")
        seen.add((taint.key, taint.effect))
        yield taint


def _read_autoscaling(pool: Reader) -> Autoscaling | None:
    """The defaults are CAPG's, and so is the meaning of the counts: they are for the whole pool."""
    section = Reader(pool.at("scaling"))
    if section.field.absent or not section.get("enableAutoscaling", True):
        return None
    autoscaling = Autoscaling(
        section.number("minCount", 0, _MOST_NODES),
        section.number("maxCount", 1, _MOST_NODES, 1),
        section.text("locationPolicy", values.one_of("balanced", "any"), "balanced").upper(),
    )
    if autoscaling.max_nodes < autoscaling.min_nodes:
        section.at("maxCount").invalid("must be set, to no less than minCount")
    pool.keep("scaling", msgspec.to_builtins(autoscaling))
    return autoscaling


def _read_management(pool: Reader) -> Management | None:
    """As in CAPG, whatever the section does not turn on is off."""
    section = Reader(pool.at("management"))
    if section.field.absent:
        return None
    management = Management(section.get("autoUpgrade", False), section.get("autoRepair", False))
    pool.keep("management", msgspec.to_builtins(management))
    return management


def _read_pod_range(pool: Reader) -> PodRange | None:
    create = pool.get("nodeNetwork.createPodRange", False)
    name = pool.text("nodeNetwork.podRangeName", values.name)
    cidr = pool.text("nodeNetwork.podRangeCidrBlock", values.cidr_or_mask)
    if cidr and not (create or name):
        pool.at("nodeNetwork.podRangeCidrBlock").invalid("needs createPodRange or podRangeName")
    return PodRange(create, name, cidr) if create or name else None


def _read_sysctls(pool: Reader) -> dict[str, str]:
    sysctls: dict[str, str] = {}
    for entry in map(Reader, pool.at("linuxNodeConfig.sysctls")):
        name = entry.text("parameter", _SYSCTL, None)
        if name in sysctls:
            entry.at("parameter").invalid(f"{quoted(name)} is listed twice")
        sysctls[name] = entry.text("value", values.matching(r"[ -~]+", "plain text"), None)
    return pool.keep("linuxNodeConfig.sysctls", sysctls)
