"""Compute's networks and subnets, read in any project."""

from collections.abc import AsyncIterator
from typing import Any, Generic, TypeVar

import msgspec

from netctl.cloud.errors import CloudError
from netctl.cloud.gce.calls import Calls
from netctl.cloud.names import LINK, is_name, last_part, vpc_path
from netctl.cloud.networks import Subnet, Vpc

T = TypeVar("T")


class Wire(msgspec.Struct, rename="camel"):
    """The fields that netctl reads of some JSON object of Google's."""


class Paged(Wire, kw_only=True):
    """A reply that may continue in another."""

    next_page_token: str = ""


P = TypeVar("P", bound=Paged)


class _Range(Wire):
    range_name: str
    ip_cidr_range: str = ""


class _LogConfig(Wire):
    enable: bool = False


class _Subnetwork(Wire):
    name: str
    network: str
    region: str = ""
    ip_cidr_range: str = ""
    secondary_ip_ranges: list[_Range] = []
    description: str = ""
    purpose: str = ""
    private_ip_google_access: bool = False
    log_config: _LogConfig | None = None

    def value(self) -> Subnet:
        return Subnet(
            self.name,
            last_part(self.network),
            self.ip_cidr_range,
            {r.range_name: r.ip_cidr_range for r in self.secondary_ip_ranges if r.ip_cidr_range},
            region=last_part(self.region),
            description=self.description,
            purpose=self.purpose,
            private_google_access=self.private_ip_google_access,
            flow_logs=bool(self.log_config and self.log_config.enable),
        )


class _Network(Wire):
    name: str
    auto_create_subnetworks: bool = False
    legacy_range: str = msgspec.field(default="", name="IPv4Range")
    mtu: int = 1460
    description: str = ""
    self_link: str = ""
    subnetworks: list[str] = []

    def value(self) -> Vpc:
        links = (link.rpartition("/subnetworks/") for link in self.subnetworks)
        return Vpc(
            self.name,
            auto_mode=self.auto_create_subnetworks,
            legacy=bool(self.legacy_range),
            mtu=self.mtu,
            description=self.description,
            self_link=self.self_link,
            subnets=tuple((last_part(region), name) for region, _, name in links),
        )


class _Page(Paged, Generic[T]):
    items: list[T] = []


class _Scope(Wire):
    subnetworks: list[_Subnetwork] = []


class _AggregatedPage(Paged):
    items: dict[str, _Scope] = {}


class Compute:
    """Text that cannot be a name is absent, with no request: the client would put it in a URL."""

    def __init__(self, calls: Calls) -> None:
        self._calls = calls

    async def get_vpc(self, project: str, name: str) -> Vpc | None:
        if not is_name(name):
            return None
        found = await self._find(
            _Network, "compute.networks.get", name, project=project, network=name
        )
        return found.value() if found else None

    async def get_subnet(self, project: str, region: str, name: str) -> Subnet | None:
        if not is_name(name):
            return None
        found = await self._find(
            _Subnetwork,
            "compute.subnetworks.get",
            name,
            project=project,
            region=region,
            subnetwork=name,
        )
        return found.value() if found else None

    async def list_vpcs(self, project: str) -> list[Vpc]:
        pages = self.pages(_Page[_Network], "compute.networks.list", project=project)
        return [item.value() async for page in pages for item in page.items]

    async def list_subnets(self, project: str, region: str) -> list[Subnet]:
        pages = self.pages(
            _Page[_Subnetwork], "compute.subnetworks.list", project=project, region=region
        )
        return [item.value() async for page in pages for item in page.items]

    async def list_subnets_of(self, project: str, vpc: Vpc) -> list[Subnet]:
        # Without the filter, each of a project's clusters would read the subnets of all the others.
        pages = self.pages(
            _AggregatedPage,
            "compute.subnetworks.aggregatedList",
            project=project,
            filter=f'network = "{LINK}{vpc_path(project, vpc.name)}"',
        )
        scopes = [scope async for page in pages for scope in page.items.values()]
        return [item.value() for scope in scopes for item in scope.subnetworks]

    async def _find(self, model: type[T], method: str, name: str, /, **arguments: str) -> T | None:
        """Read the resource called `name`; None if the cloud says that it does not exist."""
        return await self._calls.find(model, method, **arguments)

    async def pages(self, model: type[P], method: str, /, **arguments: Any) -> AsyncIterator[P]:
        """Yield each page of a listing. An empty page does not end it."""
        token, seen = None, set()
        while token != "":
            page = await self._calls.send(model, method, pageToken=token, **arguments)
            yield page
            token = page.next_page_token
            if token in seen:
                raise CloudError(f"{method}: the listing repeats a page")
            seen.add(token)
