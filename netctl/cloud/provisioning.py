"""GKE clusters as plain values, and the interface that changes cloud resources."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from datetime import datetime
from typing import NamedTuple, Protocol

from netctl.cloud.errors import CloudError
from netctl.cloud.networks import Router, Subnet, Vpc
from netctl.cloud.settings import (
    AuthorizedNetworks,
    Autoscaling,
    ClusterUpdate,
    Management,
    NodePoolUpdate,
    PodRange,
    PrivateCluster,
    Taint,
)


@dataclass(frozen=True, slots=True)
class ClusterId:
    """Names a GKE cluster. `location` is a region or a zone."""

    project: str
    location: str
    name: str

    @property
    def path(self) -> str:
        """Its `projects/...` path."""
        return f"projects/{self.project}/locations/{self.location}/clusters/{self.name}"


@dataclass(frozen=True, slots=True, kw_only=True)
class NodePoolSpec:
    """A node pool to create. Whatever is left empty, GKE chooses; `scopes` default as in gcloud."""

    name: str
    nodes_per_zone: int
    version: str = ""
    zones: Sequence[str] = ()
    max_pods: int = 0
    machine_type: str = ""
    disk_size_gb: int = 0
    disk_type: str = ""
    image_type: str = ""
    node_labels: Mapping[str, str] = field(default_factory=dict)
    resource_labels: Mapping[str, str] = field(default_factory=dict)
    taints: Sequence[Taint] = ()
    tags: Sequence[str] = ()
    service_account: str = ""
    scopes: Sequence[str] = ()
    autoscaling: Autoscaling | None = None
    management: Management | None = None
    pod_range: PodRange | None = None
    local_ssds: int = 0
    gvisor: bool = False
    secure_boot: bool = False
    integrity_monitoring: bool = True
    sysctls: Mapping[str, str] = field(default_factory=dict)
    cgroup_version: int = 0


@dataclass(frozen=True, slots=True, kw_only=True)
class ClusterSpec:
    """A VPC-native cluster to create. `network` and `subnet` are `projects/...` paths.

    Pods and services each take the name of a secondary range, or a CIDR, or neither.
    """

    network: str
    pools: Sequence[NodePoolSpec]
    subnet: str = ""
    description: str = ""
    labels: Mapping[str, str] = field(default_factory=dict)
    version: str = ""
    release_channel: str = ""
    pod_range: str = ""
    pod_cidr: str = ""
    service_range: str = ""
    service_cidr: str = ""
    autopilot: bool = False
    private: PrivateCluster | None = None
    authorized_networks: AuthorizedNetworks | None = None
    workload_pool: str = ""
    security_group: str = ""
    logging_service: str = ""
    monitoring_service: str = ""
    binary_authorization: str = ""
    identity_service: bool = False


@dataclass(frozen=True, slots=True)
class NodePool:
    """A node pool as GKE reports it. `message` explains a `status` that is not healthy.

    The labels and taints leave out `SANDBOX_KEY`, so that they can be sent back in an update.
    """

    name: str
    status: str
    message: str = ""
    instance_groups: Sequence[str] = ()
    _: KW_ONLY
    version: str = ""
    autoscaling: Autoscaling | None = None
    node_labels: Mapping[str, str] = field(default_factory=dict)
    resource_labels: Mapping[str, str] = field(default_factory=dict)
    taints: Sequence[Taint] = ()
    pod_range: str = ""


@dataclass(frozen=True, slots=True)
class GkeCluster:
    """A cluster as GKE reports it. `subnet` is a bare name; `authority` is PEM in base64."""

    status: str
    message: str = ""
    labels: Mapping[str, str] = field(default_factory=dict)
    subnet: str = ""
    endpoint: str = ""
    authority: str = ""
    version: str = ""
    pools: Mapping[str, NodePool] = field(default_factory=dict)
    _: KW_ONLY
    label_fingerprint: str = ""
    release_channel: str = ""
    authorized_networks: AuthorizedNetworks | None = None
    pod_cidr: str = ""


class Instance(NamedTuple):
    """Names a virtual machine."""

    project: str
    zone: str
    name: str


@dataclass(frozen=True, slots=True)
class Operation:
    """A write under way, known by its `projects/...` path. `done` is not success: see `error`."""

    path: str
    done: bool
    error: CloudError | None = None


@dataclass(frozen=True, slots=True)
class AccessToken:
    """A bearer token with all of this process's cloud rights."""

    value: str = field(repr=False)
    expires: datetime | None = None


class Provisioner(Protocol):
    """Reads and writes in any project. No call waits for an operation.

    None means that the cloud said there is no such thing. All else is a `CloudError`, and a write
    that fails as `UNAVAILABLE` may have taken effect. Compute carries out a `request_id`, a UUID,
    only once and answers a repeat with the first operation, even a failed one. GKE has no such id.
    """

    async def get_vpc(self, project: str, name: str) -> Vpc | None: ...

    async def get_subnet(self, project: str, region: str, name: str) -> Subnet | None: ...

    async def subnets_of(self, project: str, vpc: Vpc) -> Sequence[Subnet]:
        """Read a VPC's subnets in all regions."""

    async def create_vpc(self, project: str, vpc: Vpc, request_id: str) -> Operation: ...

    async def create_subnet(self, project: str, subnet: Subnet, request_id: str) -> Operation: ...

    async def delete_vpc(self, project: str, name: str, request_id: str) -> Operation | None: ...

    async def delete_subnet(
        self, project: str, region: str, name: str, request_id: str
    ) -> Operation | None: ...

    async def get_router(self, project: str, region: str, name: str) -> Router | None: ...

    async def create_router(self, project: str, router: Router, request_id: str) -> Operation: ...

    async def delete_router(
        self, project: str, region: str, name: str, request_id: str
    ) -> Operation | None: ...

    async def get_cluster(self, cluster: ClusterId) -> GkeCluster | None: ...

    async def create_cluster(self, cluster: ClusterId, spec: ClusterSpec) -> Operation: ...

    async def update_cluster(self, cluster: ClusterId, update: ClusterUpdate) -> Operation: ...

    async def delete_cluster(self, cluster: ClusterId) -> Operation | None: ...

    async def create_node_pool(self, cluster: ClusterId, spec: NodePoolSpec) -> Operation: ...

    async def update_node_pool(
        self, cluster: ClusterId, name: str, update: NodePoolUpdate
    ) -> Operation: ...

    async def delete_node_pool(self, cluster: ClusterId, name: str) -> Operation | None: ...

    async def list_instances(self, pool: NodePool) -> Sequence[Instance]: ...

    async def get_operation(self, path: str) -> Operation | None:
        """Poll an operation. Old ones expire: then read the resource instead."""

    async def access_token(self) -> AccessToken: ...
