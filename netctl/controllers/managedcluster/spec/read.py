"""Reads a cluster's objects into a `Desired`, and finds the faults that show in single fields."""

import hashlib
import json
import string
from collections.abc import Iterable, Iterator

from netctl import quoted
from netctl.admission import Finding, Findings, Reason
from netctl.cloud import ORDINARY_PURPOSES, PROXY_ONLY_PURPOSES, ClusterId, Subnet
from netctl.controllers.managedcluster.kinds import (
    CONTROL_PLANE,
    PRIMARY_SUBNET,
    REPLICAS_MANAGED_BY,
    RESUME,
    annotations,
    name_of,
    namespace_of,
    title,
)
from netctl.controllers.managedcluster.spec import values
from netctl.controllers.managedcluster.spec.control_plane import read_block, read_settings
from netctl.controllers.managedcluster.spec.desired import (
    DEFAULT_MTU,
    Desired,
    DesiredPool,
    subnet_title,
)
from netctl.controllers.managedcluster.spec.fields import (
    UNSUPPORTED,
    check_spec_fields,
    spec_field,
)
from netctl.controllers.managedcluster.spec.objects import ClusterObjects, referred
from netctl.controllers.managedcluster.spec.pools import read_pool
from netctl.controllers.managedcluster.spec.values import Reader

# The record must fit, with the user's own, in the 256 KiB that an object's annotations may take.
_MOST_SUBNETS = 200
_RECORD_LIMIT = 96 * 1024
_BASE36 = string.digits + string.ascii_lowercase


def read_spec(objects: ClusterObjects) -> tuple[Desired | None, list[Finding]]:
    """There is no `Desired` without a Cluster and a control plane, or if a type is wrong."""
    findings = Findings()
    for obj in objects.everything:
        check_spec_fields(obj, findings)
    readable = not findings.full and all(found.reason == UNSUPPORTED for found in findings)
    for finding in objects.findings:
        findings.add(finding)
    desired = _read(objects, findings) if readable else None
    return desired, with_condition_reasons(findings)


def with_condition_reasons(findings: Iterable[Finding]) -> list[Finding]:
    """Give `InvalidSpec` in place of each of the API server's reasons for a bad field."""
    return [
        found._replace(reason="InvalidSpec") if isinstance(found.reason, Reason) else found
        for found in findings
    ]


def default_cluster_name(namespace: str, control_plane: str) -> str:
    """Name a GKE cluster as CAPG does."""
    name = f"{namespace}-{control_plane}".replace(".", "-")
    if len(name) < 40:
        return name
    digest = hashlib.blake2b(name.encode(), digest_size=27).digest()
    return "capg-" + "".join(_BASE36[byte % 36] for byte in digest)


def _read(objects: ClusterObjects, findings: Findings) -> Desired | None:
    if not (objects.cluster and objects.control_plane):
        return None
    heads = objects.managed, objects.control_plane, objects.cluster
    paired = (obj for pair in objects.pairs for obj in pair)
    readers = {title(obj): Reader(spec_field(obj, findings)) for obj in (*heads, *paired)}
    managed, plane, cluster = (readers[title(obj)] for obj in heads)

    project = managed.text("project", values.project, None)
    region = managed.text("region", values.region, None)
    network = managed.text("network.name", values.name, "default")
    network_project = project
    if managed.at("network.hostProject").string() not in (None, "", project):
        network_project = managed.text("network.hostProject", values.project)
    mtu = managed.number("network.mtu", 1300, 8896, DEFAULT_MTU)
    auto_mode = managed.get("network.autoCreateSubnetworks", True)
    subnets = []
    for subnet, entry in _read_subnets(managed, network, region):
        subnets.append(subnet)
        if readers.setdefault(subnet_title(subnet), entry) is not entry:
            entry.at("name").invalid(f"{quoted(subnet.name)} is listed twice for this region")

    if plane.text("project", values.project, None) != project:
        plane.at("project").invalid(f"must be {quoted(project)}, as in {title(objects.managed)}")
    derived = default_cluster_name(namespace_of(objects.managed), name_of(objects.control_plane))
    cluster_id = ClusterId(
        project,
        plane.text("location", values.location_in(region), None),
        plane.text("clusterName", values.gke_name, derived),
    )
    settings = read_settings(plane, managed, cluster_id)
    cluster.keep("controlPlaneRef.name", referred(objects.cluster, CONTROL_PLANE))
    pods, services = (read_block(plane, cluster, use) for use in ("pod", "service"))

    pools: dict[str, DesiredPool] = {}
    for pair in objects.pairs:
        pool = read_pool(*pair, readers, cluster_id.location, region)
        if (other := pools.setdefault(pool.spec.name, pool)) is not pool:
            message = f"{quoted(pool.spec.name)} is also the name of {other.title}"
            readers[pool.title].at("nodePoolName").invalid(message)

        if settings.autopilot:
            message = "names an Autopilot cluster, whose node pools GKE manages by itself"
            readers[pool.machine_pool].at("clusterName").invalid(message)

    normalised = {key: reader.values for key, reader in readers.items()}
    steering = [annotations(objects.managed).get(key) for key in (PRIMARY_SUBNET, RESUME)]
    # An autoscaler that writes its count into `replicas` has not edited the spec.
    edited = normalised | {
        title(machine_pool): normalised[title(machine_pool)] | {"replicas": None}
        for machine_pool, _ in objects.pairs
        if REPLICAS_MANAGED_BY in annotations(machine_pool)
    }
    encoded = json.dumps([edited, steering], sort_keys=True, separators=(",", ":")).encode()
    if len(encoded) > _RECORD_LIMIT:
        managed.at("network").invalid("the cluster's specs are larger than the limit of 96 KiB")
    return Desired(
        cluster=title(objects.cluster),
        managed=title(objects.managed),
        control_plane=title(objects.control_plane),
        cluster_id=cluster_id,
        region=region,
        settings=settings,
        pools=list(pools.values()),
        pods=pods,
        services=services,
        network=network,
        network_project=network_project,
        auto_mode=auto_mode,
        mode_is_explicit=not managed.at("network.autoCreateSubnetworks").absent,
        mtu=mtu,
        subnets=subnets,
        chosen_subnet=annotations(objects.managed).get(PRIMARY_SUBNET),
        values=normalised,
        digest=hashlib.sha256(encoded).hexdigest()[:16],
        roots={key: reader.field.path for key, reader in readers.items()},
    )


def _read_subnets(managed: Reader, network: str, region: str) -> Iterator[tuple[Subnet, Reader]]:
    listed = managed.at("network.subnets")
    entries = list(listed)
    if len(entries) > _MOST_SUBNETS:
        listed.invalid(f"has more than the limit of {_MOST_SUBNETS} entries")
    for entry in map(Reader, entries[:_MOST_SUBNETS]):
        purpose = entry.at("purpose").string() or ""
        subnet = Subnet(
            entry.text("name", values.name, None),
            network,
            entry.text("cidrBlock", values.cidr),
            entry.mapping("secondaryCidrBlocks", values.name, values.cidr),
            region=entry.text("region", values.region) or entry.keep("region", region),
            description=entry.text("description", values.description),
            purpose=entry.keep("purpose", "" if purpose in ORDINARY_PURPOSES else purpose),
            private_google_access=entry.get("privateGoogleAccess", False),
            flow_logs=entry.get("enableFlowLogs", False),
        )
        if subnet.flow_logs and purpose in PROXY_ONLY_PURPOSES:
            entry.at("enableFlowLogs").invalid("a proxy-only subnet cannot have flow logs")
        yield subnet, entry
