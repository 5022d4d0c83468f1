"""`NetworkReader` on Compute, placed by gce.conf and the metadata server."""

from ipaddress import IPv4Network

from netctl.base.logs import get_logger
from netctl.base.text import quoted
from netctl.cloud.config import GceConfig
from netctl.cloud.errors import CloudError, Failure
from netctl.cloud.gce.calls import Calls
from netctl.cloud.gce.compute import Compute, Wire
from netctl.cloud.names import is_name, is_project, last_part, region_of
from netctl.cloud.networks import AUTO_MODE_RANGE, Placement, Subnet, Vpc

log = get_logger(__name__)

# A placement is kept for good, so only a lasting refusal may leave part of it unresolved.
_LASTING = (Failure.FORBIDDEN, Failure.NOT_FOUND, Failure.DISABLED)


class _Project(Wire):
    name: str


class GceReader:
    """Needs `get`, and can use `list`, on networks and subnets."""

    def __init__(self, config: GceConfig, calls: Calls, compute: Compute) -> None:
        self._config, self._calls, self._compute = config, calls, compute
        self._placement: Placement | None = None

    async def placement(self) -> Placement:
        if self._placement is None:
            self._placement = await self._resolve()
        return self._placement

    async def get_subnet(self, name: str) -> Subnet | None:
        place = await self.placement()
        return await self._compute.get_subnet(place.network_project, place.region, name)

    async def get_vpc(self, name: str) -> Vpc | None:
        return await self._compute.get_vpc((await self.placement()).network_project, name)

    async def list_subnets(self) -> list[Subnet]:
        place = await self.placement()
        return await self._compute.list_subnets(place.network_project, place.region)

    async def list_vpcs(self) -> list[Vpc]:
        return await self._compute.list_vpcs((await self.placement()).network_project)

    async def _resolve(self) -> Placement:
        config = self._config
        project = await self._project_id(config.project_id or await self._ask("project/project-id"))
        host = project
        if config.network_project_id not in ("", config.project_id):
            host = await self._project_id(config.network_project_id)
        region = region_of(config.local_zone or await self._ask("instance/zone"))
        vpc = last_part(
            config.network_name or await self._ask("instance/network-interfaces/0/network")
        )
        subnet = last_part(config.subnetwork_name) or await self._auto_subnet(host, region, vpc)
        return Placement(project, host, region, vpc, subnet)

    async def _ask(self, path: str) -> str:
        value = last_part(await self._calls.run(lambda session: session.metadata(path)))
        if not (is_name(value) or is_project(value)):
            raise CloudError(f"metadata server, {path}: {quoted(value)} is not a name")
        return value

    async def _project_id(self, project: str) -> str:
        if not project.isdigit():
            return project
        try:
            return (await self._calls.send(_Project, "compute.projects.get", project=project)).name
        except CloudError as error:
            if error.kind not in _LASTING:
                raise
            log.warning("cannot turn the project number into an id", error=str(error))
            return project

    async def _auto_subnet(self, project: str, region: str, vpc: str) -> str:
        try:
            network = await self._compute.get_vpc(project, vpc)
            links = network.subnets if network and network.auto_mode else ()
            # The automatic subnet is nearly always named after its network.
            for name in sorted((n for r, n in links if r == region), key=lambda n: n != vpc):
                subnet = await self._compute.get_subnet(project, region, name)
                if subnet and subnet.cidr and IPv4Network(subnet.cidr).subnet_of(AUTO_MODE_RANGE):
                    return name
        except CloudError as error:
            if error.kind not in _LASTING:
                raise
        log.warning("cannot tell the cluster's subnet; set subnetwork-name in gce.conf", vpc=vpc)
        return ""
