"""What a cluster's objects ask for, in the cloud's terms."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from netctl.admission import Finding
from netctl.cloud import ClusterId, ClusterSpec, NodePoolSpec, Subnet, is_name, is_project
from netctl.controllers.managedcluster.state import Accepted

DEFAULT_MTU = 1460
AUTHORIZED_NETWORKS = "master_authorized_networks_config"
POOL_VERSION = "template.spec.version"


@dataclass(frozen=True)
class Block:
    """A CIDR or a bare mask, what it is for, and the field that gave it."""

    use: str
    cidr: str
    field: str


@dataclass(frozen=True, kw_only=True)
class DesiredPool:
    """A node pool. `name` is its GCPManagedMachinePool's; `title` and `machine_pool` are titles."""

    name: str
    title: str
    machine_pool: str
    spec: NodePoolSpec
    #: The MachinePool's `replicas`, which `spec` spreads over `zone_count` zones.
    replicas: int
    zone_count: int
    #: Whether an autoscaler sets its size, so that `replicas` only says how it starts.
    autoscaled: bool
    #: How many nodes it was last seen to have.
    current_nodes: int
    #: Whether it is to be left as it is: it is paused, or its MachinePool is being deleted.
    frozen: bool


@dataclass(frozen=True, kw_only=True)
class Desired:
    """One cluster's spec. `cluster`, `managed` and `control_plane` are its objects' titles."""

    cluster: str
    managed: str
    control_plane: str

    cluster_id: ClusterId
    region: str
    #: What to ask of GKE, apart from the network, the ranges, the pools and the mark.
    settings: ClusterSpec
    pools: Sequence[DesiredPool]
    pods: Block
    services: Block

    network: str
    network_project: str
    auto_mode: bool
    mode_is_explicit: bool
    mtu: int
    subnets: Sequence[Subnet]
    #: The subnet that the annotation names for the nodes.
    chosen_subnet: str | None

    #: The implemented fields, in the form in which the record holds them.
    values: Accepted
    #: For each key of `values`, the field that its paths start from.
    roots: Mapping[str, str]
    #: Changes with each edit of `values`, or of the annotations that steer netctl.
    digest: str

    @property
    def shared_vpc(self) -> bool:
        return self.network_project != self.cluster_id.project

    @property
    def private_nodes(self) -> bool:
        return bool(self.settings.private and self.settings.private.nodes)

    @property
    def addressable(self) -> bool:
        """Whether its names are sound enough to be looked up in the cloud."""
        cluster = self.cluster_id
        names = [self.region, self.network, cluster.location, cluster.name]
        names += [subnet.region for subnet in self.subnets]
        projects = cluster.project, self.network_project
        return all(map(is_name, names)) and all(map(is_project, projects))

    def network_finding(self, reason: str, path: str, message: str) -> Finding:
        """Make a finding about a field of the GCPManagedCluster's `spec.network`."""
        return Finding(f"{self.managed} spec.network.{path}", reason, message)


def subnet_title(subnet: Subnet) -> str:
    """Give a subnet's key in `Desired.values`."""
    return f"subnet {subnet.region}/{subnet.name}"
