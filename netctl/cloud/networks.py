"""VPCs and subnets as plain values, and the read-only interface to them."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from ipaddress import IPv4Network
from typing import Protocol

AUTO_MODE_RANGE = IPv4Network("10.128.0.0/9")
#: Where GKE puts services by default. It takes no range of the subnet.
MANAGED_SERVICE_RANGE = IPv4Network("34.118.224.0/20")
ORDINARY_PURPOSES = ("", "PRIVATE", "PRIVATE_RFC_1918")
PROXY_ONLY_PURPOSES = (
    "REGIONAL_MANAGED_PROXY",
    "GLOBAL_MANAGED_PROXY",
    "INTERNAL_HTTPS_LOAD_BALANCER",
)


@dataclass(frozen=True, slots=True)
class Placement:
    """Where a cluster lives, in bare names. `subnet` is empty if none could be determined."""

    project: str
    network_project: str
    region: str
    vpc: str
    subnet: str

    @property
    def shared_vpc(self) -> bool:
        """Whether another project owns the network."""
        return self.project != self.network_project


@dataclass(frozen=True, slots=True)
class Subnet:
    """A subnet. `ranges` maps its secondary ranges' names to CIDRs, in the cloud's order."""

    name: str
    vpc: str
    cidr: str
    ranges: Mapping[str, str] = field(default_factory=dict)
    _: KW_ONLY
    region: str = ""
    description: str = ""
    purpose: str = ""
    private_google_access: bool = False
    flow_logs: bool = False


@dataclass(frozen=True, slots=True)
class Vpc:
    """A VPC network. `subnets` holds the region and name of each of its subnets."""

    name: str
    _: KW_ONLY
    auto_mode: bool = False
    legacy: bool = False
    mtu: int = 1460
    description: str = ""
    self_link: str = ""
    subnets: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True, slots=True)
class Router:
    """A Cloud Router. Those that netctl creates provide NAT to all of a VPC within one region."""

    name: str
    vpc: str
    region: str
    description: str = ""


class NetworkReader(Protocol):
    """Reads in one cluster's network project and region.

    None means that the cloud said there is no such thing. All else is a `CloudError`.
    """

    async def placement(self) -> Placement: ...

    async def get_subnet(self, name: str) -> Subnet | None: ...

    async def get_vpc(self, name: str) -> Vpc | None: ...

    async def list_subnets(self) -> Sequence[Subnet]: ...

    async def list_vpcs(self) -> Sequence[Vpc]: ...
