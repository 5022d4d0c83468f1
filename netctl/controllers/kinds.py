"""The two kinds of GKE multi-networking, in full: their CRDs are generated from these models."""

from typing import Annotated, Literal, TypeVar

import netctl
from netctl import Column, Crd, Meta, field

API_VERSION = "networking.gke.io/v1"
DEFAULT_PARAM_SET = "default"
READY, PARAMS_READY = "Ready", "ParamsReady"

T = TypeVar("T")
NonEmpty = Annotated[T, Meta(min_length=1)]
_INT32 = Meta(extra_json_schema={"format": "int32"})


def _condition_columns(name: str) -> list[Column]:
    path = f'.status.conditions[?(@.type=="{name}")]'
    return [Column(name, f"{path}.status"), Column("Reason", f"{path}.reason")]


class PodRanges(netctl.Model):
    """The subnet's secondary ranges from which Pods get their addresses."""

    range_names: NonEmpty[list[str]]


class ParamSetSpec(netctl.Model):
    """Either a network attachment alone, or a VPC and subnet with pod ranges or a device mode."""

    vpc: str = ""
    vpc_subnet: str = ""
    device_mode: Literal["DPDK-VFIO", "NetDevice", "RDMA"] | None = None
    pod_ranges: PodRanges | None = field(default=None, name="podIPv4Ranges")
    network_attachment: str = ""

    @property
    def range_names(self) -> list[str]:
        """The names of the pod ranges, if any."""
        return self.pod_ranges.range_names if self.pod_ranges else []


class PodCidrs(netctl.Model):
    """The CIDRs from which Pods get their addresses."""

    cidr_blocks: NonEmpty[list[str]]


class ParamSetStatus(netctl.Status):
    """Whether the set is Ready, its CIDRs, and the Network that uses it."""

    network_name: str = ""
    pod_cidrs: PodCidrs | None = field(default=None, name="podCIDRs")

    @property
    def cidrs(self) -> list[str]:
        """The pod CIDRs, if any."""
        return self.pod_cidrs.cidr_blocks if self.pod_cidrs else []


class ParamSet(
    netctl.Resource,
    api_version=API_VERSION,
    kind="GKENetworkParamSet",
    crd=Crd(
        scope="Cluster",
        columns=[
            Column("Subnet", ".spec.vpcSubnet"),
            Column("Network", ".status.networkName"),
            *_condition_columns(READY),
        ],
    ),
):
    """Names the VPC subnet behind a Network."""

    spec: ParamSetSpec = field(default_factory=ParamSetSpec)
    status: ParamSetStatus = field(default_factory=ParamSetStatus)

    @property
    def ready(self) -> bool:
        """Whether the stored condition is True, current or not."""
        found = self.status.condition(READY)
        return found is not None and found.status == "True"

    @property
    def current_ready(self) -> netctl.Condition | None:
        """The Ready condition if it is current: not left over from an earlier spec."""
        found, meta = self.status.condition(READY), self.metadata
        if found and (
            meta.deletion_timestamp or found.observed_generation in (None, 0, meta.generation)
        ):
            return found
        return None


class ParametersRef(netctl.Model):
    """The object that holds the network's parameters."""

    group: str
    kind: str
    name: str
    namespace: str | None = None


class DnsConfig(netctl.Model):
    """The name servers and search domains of Pods on the network."""

    nameservers: NonEmpty[list[str]]
    searches: list[str] = []


class L2Config(netctl.Model):
    """Settings of an L2 network."""

    prefix_length4: Annotated[int, Meta(ge=1, le=32), _INT32] | None = None
    vlan_id: Annotated[int, Meta(ge=1, le=4094), _INT32] | None = field(default=None, name="vlanID")


class InterfaceMatcher(netctl.Model):
    """Picks the interface on each Node."""

    interface_name: NonEmpty[str] | None = None


class Route(netctl.Model):
    """A destination, as an IPv4 CIDR, that is reached through the network."""

    to: str


class NetworkSpec(netctl.Model):
    """The network's type, its parameters, and how Pods on it are configured."""

    type: Literal["L2", "L3", "Device"]
    parameters_ref: ParametersRef | None = None
    provider: Literal["GKE"] | None = None
    ipam_mode: Literal["Internal", "External"] | None = field(default=None, name="IPAMMode")
    ipam_mode6: Literal["Internal", "External"] | None = field(default=None, name="IPAMMode6")
    external_dhcp4: bool | None = field(default=None, name="externalDHCP4")
    gateway4: str | None = None
    gateway6: str | None = None
    stack_type: Literal["ipv4", "ipv6", "ipv4-ipv6"] = "ipv4"
    dns_config: DnsConfig | None = None
    routes: list[Route] = []
    l2_network_config: L2Config | None = None
    network_lifecycle: Literal["AnthosManaged", "UserManaged"] | None = None
    node_interface_matcher: InterfaceMatcher | None = None


class Network(
    netctl.Resource,
    api_version=API_VERSION,
    crd=Crd(
        scope="Cluster",
        columns=[
            Column("Type", ".spec.type"),
            Column("Parameters", ".spec.parametersRef.name"),
            *_condition_columns(PARAMS_READY),
        ],
    ),
):
    """A network that Pods can attach to."""

    spec: NetworkSpec | None = None
    status: netctl.Status = field(default_factory=netctl.Status)

    @property
    def param_set_name(self) -> str | None:
        """The name of the GKENetworkParamSet that it refers to, if it refers to one."""
        ref = self.spec.parameters_ref if self.spec else None
        return ref.name if ref and ref.kind.lower() == "gkenetworkparamset" else None
