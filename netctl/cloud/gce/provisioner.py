"""`Provisioner` on Compute and GKE."""

import re
from collections.abc import Sequence

from netctl.base.text import quoted
from netctl.cloud.errors import CloudError, Failure
from netctl.cloud.gce import bodies
from netctl.cloud.gce.calls import Calls
from netctl.cloud.gce.compute import Compute, Paged, Wire
from netctl.cloud.gce.operations import Operations
from netctl.cloud.names import is_name, is_project, last_part
from netctl.cloud.networks import Subnet, Vpc
from netctl.cloud.provisioning import (
    AccessToken,
    ClusterId,
    ClusterSpec,
    GkeCluster,
    Instance,
    NodePool,
    Operation,
)

_CLUSTERS = "container.projects.locations.clusters"
_ZONAL = re.compile(r"projects/([^/]+)/zones/([^/]+)/[a-zA-Z]+/([^/]+)\Z")


class _Condition(Wire):
    message: str = ""


class _Health(Wire, kw_only=True):
    status: str = "STATUS_UNSPECIFIED"
    status_message: str = ""
    conditions: list[_Condition] = []

    @property
    def message(self) -> str:
        return "; ".join(c.message for c in self.conditions if c.message) or self.status_message


class _NodePool(_Health):
    name: str
    instance_group_urls: list[str] = []


class _MasterAuth(Wire):
    cluster_ca_certificate: str = ""


class _Cluster(_Health):
    name: str
    resource_labels: dict[str, str] = {}
    subnetwork: str = ""
    endpoint: str = ""
    master_auth: _MasterAuth | None = None
    current_master_version: str = ""
    node_pools: list[_NodePool] = []

    def value(self) -> GkeCluster:
        return GkeCluster(
            self.status,
            self.message,
            self.resource_labels,
            last_part(self.subnetwork),
            self.endpoint,
            self.master_auth.cluster_ca_certificate if self.master_auth else "",
            self.current_master_version,
            {
                pool.name: NodePool(pool.name, pool.status, pool.message, pool.instance_group_urls)
                for pool in self.node_pools
            },
        )


class _ManagedInstance(Wire):
    instance: str = ""


class _Instances(Paged):
    managed_instances: list[_ManagedInstance] = []


class GceProvisioner(Compute):
    """Checks names before it writes: the client would send `a/b` as a different path."""

    def __init__(self, calls: Calls) -> None:
        super().__init__(calls)
        self._operations = Operations(calls)

    async def subnets_of(self, project: str, vpc: Vpc) -> Sequence[Subnet]:
        if not vpc.subnets:
            return []
        try:
            listed = {(s.region, s.name): s for s in await self.list_all_subnets(project)}
        except CloudError as error:
            if error.kind is not Failure.FORBIDDEN:
                raise
            listed = {}
        found = [listed.get(at) or await self.get_subnet(project, *at) for at in vpc.subnets]
        return [subnet for subnet in found if subnet]

    async def create_vpc(self, project: str, vpc: Vpc, request_id: str) -> Operation:
        _require_names(project, vpc.name)
        return await self._operations.create(
            f"projects/{project}/global",
            "compute.networks.insert",
            project=project,
            body=bodies.network(vpc),
            requestId=request_id,
        )

    async def create_subnet(self, project: str, subnet: Subnet, request_id: str) -> Operation:
        _require_names(project, subnet.region, subnet.name, subnet.vpc)
        return await self._operations.create(
            f"projects/{project}/regions/{subnet.region}",
            "compute.subnetworks.insert",
            project=project,
            region=subnet.region,
            body=bodies.subnetwork(project, subnet),
            requestId=request_id,
        )

    async def delete_vpc(self, project: str, name: str, request_id: str) -> Operation | None:
        _require_names(project, name)
        return await self._operations.find(
            f"projects/{project}/global",
            "compute.networks.delete",
            project=project,
            network=name,
            requestId=request_id,
        )

    async def delete_subnet(
        self, project: str, region: str, name: str, request_id: str
    ) -> Operation | None:
        _require_names(project, region, name)
        return await self._operations.find(
            f"projects/{project}/regions/{region}",
            "compute.subnetworks.delete",
            project=project,
            region=region,
            subnetwork=name,
            requestId=request_id,
        )

    async def get_cluster(self, cluster: ClusterId) -> GkeCluster | None:
        _parent(cluster)
        found = await self._calls.find(_Cluster, f"{_CLUSTERS}.get", name=cluster.path)
        return found.value() if found else None

    async def create_cluster(self, cluster: ClusterId, spec: ClusterSpec) -> Operation:
        parent, body = _parent(cluster), {"cluster": bodies.cluster(cluster.name, spec)}
        return await self._operations.create(
            parent, f"{_CLUSTERS}.create", parent=parent, body=body
        )

    async def delete_cluster(self, cluster: ClusterId) -> Operation | None:
        parent = _parent(cluster)
        return await self._operations.find(parent, f"{_CLUSTERS}.delete", name=cluster.path)

    async def delete_node_pool(self, cluster: ClusterId, name: str) -> Operation | None:
        _require_names(cluster.project, name)
        path = f"{cluster.path}/nodePools/{name}"
        return await self._operations.find(
            _parent(cluster), f"{_CLUSTERS}.nodePools.delete", name=path
        )

    async def list_instances(self, pool: NodePool) -> Sequence[Instance]:
        links: list[str] = []
        for project, zone, group in map(_zonal, pool.instance_groups):
            async for page in self.pages(
                _Instances,
                "compute.instanceGroupManagers.listManagedInstances",
                project=project,
                zone=zone,
                instanceGroupManager=group,
            ):
                links += (item.instance for item in page.managed_instances if item.instance)
        return [Instance(*_zonal(link)) for link in links]

    async def get_operation(self, path: str) -> Operation | None:
        return await self._operations.get(path)

    async def access_token(self) -> AccessToken:
        return AccessToken(*await self._calls.run(lambda session: session.token()))


def _require_names(project: str, *names: str) -> None:
    if not is_project(project):
        raise CloudError(f"{quoted(project)} is not a project id", Failure.INVALID)
    for name in names:
        if not is_name(name):
            raise CloudError(f"{quoted(name)} is not a valid name", Failure.INVALID)


def _parent(cluster: ClusterId) -> str:
    _require_names(cluster.project, cluster.location, cluster.name)
    return cluster.path.rpartition("/clusters/")[0]


def _zonal(link: str) -> tuple[str, str, str]:
    if match := _ZONAL.search(link):
        return match[1], match[2], match[3]
    raise CloudError(f"unexpected link in a reply: {quoted(link)}")
