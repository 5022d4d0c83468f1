"""What a set asks for, in the cloud's terms, and the faults that show in single fields."""

import hashlib
import string
from collections.abc import Iterator
from dataclasses import dataclass

import msgspec

from netctl import Json, quoted
from netctl.cloud import (
    ORDINARY_PURPOSES,
    PROXY_ONLY_PURPOSES,
    ClusterId,
    NodePoolSpec,
    Subnet,
    Taint,
    is_name,
    is_project,
    region_of,
)
from netctl.controllers.managedcluster import reading
from netctl.controllers.managedcluster.kinds import (
    CONTROL_PLANE,
    POOL,
    PRIMARY_SUBNET,
    Problem,
    annotations,
    dig,
    name_of,
    namespace_of,
    problem,
    title,
)
from netctl.controllers.managedcluster.members import Members, referred
from netctl.controllers.managedcluster.reading import Reader
from netctl.controllers.managedcluster.state import Accepted

DEFAULT_MTU = 1460

# The record must fit, with the user's own, in the 256 KiB that an object's annotations may take.
_MOST_SUBNETS = 200
_RECORD_LIMIT = 96 * 1024
_BASE36 = string.digits + string.ascii_lowercase


@dataclass(frozen=True)
class Block:
    """The CIDR or bare mask for pods or for services, and the field that gave it."""

    use: str
    cidr: str
    obj: Json
    path: str


@dataclass(frozen=True)
class Pool:
    """A node pool to create, its GCPManagedMachinePool and its number of nodes."""

    obj: Json
    spec: NodePoolSpec
    nodes: int


def default_cluster_name(namespace: str, control_plane: str) -> str:
    """Name a GKE cluster as CAPG does."""
    name = f"{namespace}-{control_plane}".replace(".", "-")
    if len(name) < 40:
        return name
    digest = hashlib.blake2b(name.encode(), digest_size=27).digest()
    return "capg-" + "".join(_BASE36[byte % 36] for byte in digest)


def subnet_title(subnet: Subnet) -> str:
    return f"subnet {subnet.region}/{subnet.name}"


class Blueprint:
    """Read from a set with a Cluster and a control plane, whose fields have the right types."""

    def __init__(self, members: Members) -> None:
        assert members.cluster
        assert members.control_plane
        self.managed, self.control_plane = members.managed, members.control_plane
        self.problems: list[Problem] = []
        self._readers: dict[str, Reader] = {}

        managed = self._reader(self.managed)
        self.project = managed.text("project", reading.project, None)
        self.region = managed.text("region", reading.region, None)
        self.labels = managed.cloud_labels("additionalLabels")
        self.network = managed.text("network.name", reading.name, "default")
        self.network_project = self.project
        if dig(managed.node, "network.hostProject", "") not in ("", self.project):
            self.network_project = managed.text("network.hostProject", reading.project)
        self.mtu = managed.number("network.mtu", 1300, 8896, DEFAULT_MTU)
        self.auto_mode = managed.get("network.autoCreateSubnetworks", True)
        self.mode_is_explicit = (
            dig(managed.node, "network", Json()).get("autoCreateSubnetworks") is not None
        )
        self.subnets = list(self._subnets(managed))
        self.chosen_subnet = annotations(self.managed).get(PRIMARY_SUBNET)

        plane = self._reader(self.control_plane)
        self.cluster_id = self._cluster_id(plane)
        self.description = plane.text("description", reading.description)
        channels = reading.one_of("rapid", "regular", "stable", "extended")
        self.release_channel = plane.text("releaseChannel", channels).upper()
        self.version = _version(plane, "version", "controlPlaneVersion")

        cluster = self._reader(members.cluster)
        cluster.keep("controlPlaneRef.name", referred(members.cluster, CONTROL_PLANE))
        self.pods, self.services = (_block(plane, cluster, use) for use in ("pod", "service"))
        self.pools = self._pools(members)

        self.accepted: Accepted = {key: reader.values for key, reader in self._readers.items()}
        if len(msgspec.json.encode(self.accepted)) > _RECORD_LIMIT:
            managed.refuse("network", "the set's specs are larger than the limit of 96 KiB")

    @property
    def shared_vpc(self) -> bool:
        return self.network_project != self.project

    @property
    def addressable(self) -> bool:
        """Whether its names are sound enough to be looked up in the cloud."""
        cluster = self.cluster_id
        names = [self.region, self.network, cluster.location, cluster.name]
        names += [subnet.region for subnet in self.subnets]
        return all(map(is_name, names)) and all(
            map(is_project, (self.project, self.network_project))
        )

    def blame(self, reason: str, path: str, message: str) -> Problem:
        """Blame a field of the GCPManagedCluster's `spec.network`."""
        return problem(reason, self.managed, f"spec.network.{path}", message)

    def changes_from(self, recorded: Accepted) -> Iterator[Problem]:
        """Refuse every difference from the record, except that subnets may come and go."""
        for key, reader in self._readers.items():
            before = recorded.get(key)
            if before is None and reader.path == "spec":
                message = "was added after the cluster was created, which is not supported"
                yield problem("UpdateNotSupported", reader.obj, "metadata.name", message)
            elif before is not None:
                for path in sorted(before.keys() | reader.values.keys()):
                    if (old := before.get(path)) != reader.values.get(path):
                        was = msgspec.json.encode(old).decode()[:256] if old else "empty or false"
                        message = f"cannot change once the cluster exists; it was {was}"
                        where = f"{reader.path}.{path}"
                        yield problem("UpdateNotSupported", reader.obj, where, message)

    def _reader(self, obj: Json) -> Reader:
        reader = self._readers[title(obj)] = Reader(obj, self.problems)
        return reader

    def _subnets(self, managed: Reader) -> Iterator[Subnet]:
        entries = dig(managed.node, "network.subnets", list[Json]())
        if len(entries) > _MOST_SUBNETS:
            managed.refuse("network.subnets", f"has more than the limit of {_MOST_SUBNETS} entries")
        for index, node in enumerate(entries[:_MOST_SUBNETS]):
            entry = Reader(self.managed, self.problems, f"spec.network.subnets[{index}]", node)
            purpose = dig(node, "purpose", "")
            subnet = Subnet(
                entry.text("name", reading.name, None),
                self.network,
                entry.text("cidrBlock", reading.cidr),
                entry.mapping("secondaryCidrBlocks", reading.name, reading.cidr),
                region=entry.text("region", reading.region) or entry.keep("region", self.region),
                description=entry.text("description", reading.description),
                purpose=entry.keep("purpose", "" if purpose in ORDINARY_PURPOSES else purpose),
                private_google_access=entry.get("privateGoogleAccess", False),
                flow_logs=entry.get("enableFlowLogs", False),
            )
            if subnet.flow_logs and purpose in PROXY_ONLY_PURPOSES:
                entry.refuse("enableFlowLogs", "a proxy-only subnet cannot have flow logs")
            if self._readers.setdefault(subnet_title(subnet), entry) is not entry:
                entry.refuse("name", f"{quoted(subnet.name)} is listed twice for this region")
            yield subnet

    def _cluster_id(self, plane: Reader) -> ClusterId:
        if plane.text("project", reading.project, None) != self.project:
            plane.refuse("project", f"must be {quoted(self.project)}, as in {title(self.managed)}")
        derived = default_cluster_name(namespace_of(plane.obj), name_of(plane.obj))
        return ClusterId(
            self.project,
            plane.text("location", self._in_region, None),
            plane.text("clusterName", reading.gke_name, derived),
        )

    def _in_region(self, location: str) -> str | None:
        inside = is_name(location) and region_of(location) == self.region
        return None if inside else f"is outside the region {quoted(self.region)}"

    def _zone(self, zone: str) -> str | None:
        return "is a region, not a zone" if zone == self.region else self._in_region(zone)

    def _pools(self, members: Members) -> list[Pool]:
        pools: dict[str, Pool] = {}
        for machine_pool, obj in members.pairs:
            pool = self._pool(self._reader(machine_pool), reader := self._reader(obj))
            if (other := pools.setdefault(pool.spec.name, pool)) is not pool:
                message = f"{quoted(pool.spec.name)} is also the name of {title(other.obj)}"
                reader.refuse("nodePoolName", message)
        return list(pools.values())

    def _pool(self, machines: Reader, pool: Reader) -> Pool:
        zones = pool.texts("nodeLocations", self._zone)
        spread = len(zones) or (3 if self.cluster_id.location == self.region else 1)
        nodes = machines.get("replicas", 1)
        if nodes < 0 or nodes % spread:
            message = f"is {nodes}, but must be 0 or a positive multiple of the {spread} zone(s)"
            machines.refuse("replicas", message, "InvalidReplicas")
        machines.keep("template.spec.infrastructureRef.name", referred(machines.obj, POOL))
        cluster = dig(machines.node, "clusterName", "")
        if dig(machines.node, "template.spec.clusterName", cluster) != cluster:
            machines.refuse("template.spec.clusterName", "disagrees with spec.clusterName")
        spec = NodePoolSpec(
            name=pool.text("nodePoolName", reading.gke_name, name_of(pool.obj)),
            nodes_per_zone=nodes // spread,
            version=_version(machines, "template.spec.version"),
            zones=zones,
            max_pods=pool.number("maxPodsPerNode", 8, 256),
            machine_type=pool.get("machineType", "", alias="instanceType"),
            disk_size_gb=pool.number("diskSizeGb", 10, 65536, alias="diskSizeGB"),
            disk_type=pool.get("diskType", ""),
            image_type=pool.get("imageType", ""),
            node_labels=pool.mapping(
                "kubernetesLabels", reading.node_label_key, reading.node_label_value
            ),
            resource_labels=pool.cloud_labels("additionalLabels"),
            taints=list(self._taints(pool)),
            tags=pool.texts("nodeNetwork.tags", reading.name),
            service_account=pool.get("nodeSecurity.serviceAccount.email", ""),
            scopes=pool.get("nodeSecurity.serviceAccount.scopes", list[str]()),
        )
        return Pool(pool.obj, spec, max(nodes, 0))

    def _taints(self, pool: Reader) -> Iterator[Taint]:
        effects = reading.one_of("NoSchedule", "PreferNoSchedule", "NoExecute")
        for index, node in enumerate(pool.get("kubernetesTaints", list[Json]())):
            entry = Reader(pool.obj, self.problems, f"spec.kubernetesTaints[{index}]", node)
            yield Taint(
                entry.text("key", reading.node_label_key, None),
                entry.text("value", reading.node_label_value),
                entry.text("effect", effects, None),
            )


def _version(reader: Reader, *paths: str) -> str:
    given = {dig(reader.node, path, "").removeprefix("v") for path in paths} - {""}
    if len(given) > 1:
        reader.refuse(paths[0], f"disagrees with spec.{paths[1]}; set only one of them")
    return reader.keep(paths[0], min(given, default=""))


def _block(plane: Reader, cluster: Reader, use: str) -> Block:
    own, inherited = f"clusterNetwork.{use}.cidrBlock", f"clusterNetwork.{use}s.cidrBlocks"
    cidr = plane.text(own, reading.cidr_or_mask)
    for first in dig(cluster.node, inherited, list[str]())[:1]:
        cluster.check(f"{inherited}[0]", first, reading.cidr)
        if not cidr:
            return Block(use, cluster.keep(inherited, first), cluster.obj, f"spec.{inherited}[0]")
        if cidr != first:
            plane.refuse(own, f"disagrees with {quoted(first)} in {title(cluster.obj)}")
    return Block(use, cidr, plane.obj, f"spec.{own}")
