"""GKE's clusters and node pools, as far as netctl reads them."""

from msgspec import field

from netctl.cloud.gce.bodies import EFFECTS
from netctl.cloud.gce.compute import Wire
from netctl.cloud.names import last_part
from netctl.cloud.provisioning import GkeCluster, NodePool
from netctl.cloud.settings import SANDBOX_KEY, AuthorizedNetworks, Autoscaling, Taint

_KUBERNETES_EFFECTS = {gke: kubernetes for kubernetes, gke in EFFECTS.items()}


class _Condition(Wire):
    message: str = ""


class _Health(Wire, kw_only=True):
    status: str = "STATUS_UNSPECIFIED"
    status_message: str = ""
    conditions: list[_Condition] = []

    @property
    def message(self) -> str:
        return "; ".join(c.message for c in self.conditions if c.message) or self.status_message


class _Taint(Wire):
    key: str = ""
    value: str = ""
    effect: str = ""


class _NodeConfig(Wire):
    labels: dict[str, str] = {}
    resource_labels: dict[str, str] = {}
    taints: list[_Taint] = []


class _Autoscaling(Wire):
    enabled: bool = False
    total_min_node_count: int = 0
    total_max_node_count: int = 0
    location_policy: str = ""

    def value(self) -> Autoscaling | None:
        limits = self.total_min_node_count, self.total_max_node_count
        return Autoscaling(*limits, self.location_policy) if self.enabled else None


class _NodeNetwork(Wire):
    pod_range: str = ""


class _NodePool(_Health):
    name: str
    instance_group_urls: list[str] = []
    version: str = ""
    config: _NodeConfig = field(default_factory=_NodeConfig)
    autoscaling: _Autoscaling = field(default_factory=_Autoscaling)
    network_config: _NodeNetwork = field(default_factory=_NodeNetwork)

    def value(self) -> NodePool:
        return NodePool(
            self.name,
            self.status,
            self.message,
            self.instance_group_urls,
            version=self.version,
            autoscaling=self.autoscaling.value(),
            node_labels={k: v for k, v in self.config.labels.items() if k != SANDBOX_KEY},
            resource_labels=self.config.resource_labels,
            taints=[
                Taint(t.key, t.value, _KUBERNETES_EFFECTS.get(t.effect, t.effect))
                for t in self.config.taints
                if t.key != SANDBOX_KEY
            ],
            pod_range=self.network_config.pod_range,
        )


class _MasterAuth(Wire):
    cluster_ca_certificate: str = ""


class _Channel(Wire):
    channel: str = ""


class _Allocation(Wire):
    cluster_ipv4_cidr_block: str = ""


class _Block(Wire):
    cidr_block: str = ""
    display_name: str = ""


class _Authorized(Wire):
    enabled: bool = False
    cidr_blocks: list[_Block] = []
    gcp_public_cidrs_access_enabled: bool | None = None

    def value(self) -> AuthorizedNetworks | None:
        blocks = {block.cidr_block: block.display_name for block in self.cidr_blocks}
        networks = AuthorizedNetworks(blocks, self.gcp_public_cidrs_access_enabled)
        return networks if self.enabled else None


class _IpEndpoints(Wire):
    authorized_networks_config: _Authorized = field(default_factory=_Authorized)


class _Endpoints(Wire):
    ip_endpoints_config: _IpEndpoints = field(default_factory=_IpEndpoints)


class Cluster(_Health):
    """The reply to `clusters.get`."""

    name: str
    resource_labels: dict[str, str] = {}
    label_fingerprint: str = ""
    subnetwork: str = ""
    endpoint: str = ""
    current_master_version: str = ""
    node_pools: list[_NodePool] = []
    master_auth: _MasterAuth = field(default_factory=_MasterAuth)
    release_channel: _Channel = field(default_factory=_Channel)
    ip_allocation_policy: _Allocation = field(default_factory=_Allocation)
    control_plane_endpoints_config: _Endpoints = field(default_factory=_Endpoints)

    def value(self) -> GkeCluster:
        endpoints = self.control_plane_endpoints_config.ip_endpoints_config
        return GkeCluster(
            self.status,
            self.message,
            self.resource_labels,
            last_part(self.subnetwork),
            self.endpoint,
            self.master_auth.cluster_ca_certificate,
            self.current_master_version,
            {pool.name: pool.value() for pool in self.node_pools},
            label_fingerprint=self.label_fingerprint,
            release_channel=self.release_channel.channel.removeprefix("UNSPECIFIED"),
            authorized_networks=endpoints.authorized_networks_config.value(),
            pod_cidr=self.ip_allocation_policy.cluster_ipv4_cidr_block,
        )
