"""`Provisioner` on Compute and GKE."""

import re
from collections.abc import Sequence
from typing import TypeVar

from netctl.base.text import quoted
from netctl.cloud.errors import CloudError, Failure
from netctl.cloud.gce import bodies, gke
from netctl.cloud.gce.calls import Calls
from netctl.cloud.gce.compute import Compute, Paged, Wire
from netctl.cloud.gce.operations import Operations
from netctl.cloud.names import is_name, is_project, last_part
from netctl.cloud.networks import Router, Subnet, Vpc
from netctl.cloud.provisioning import (
    AccessToken,
    ClusterId,
    ClusterSpec,
    GkeCluster,
    Instance,
    NodePool,
    NodePoolSpec,
    Operation,
)
from netctl.cloud.settings import ClusterUpdate, NodePoolUpdate

T = TypeVar("T")

_CLUSTERS = "container.projects.locations.clusters"
_POOLS = f"{_CLUSTERS}.nodePools"
_ZONAL = re.compile(r"projects/([^/]+)/zones/([^/]+)/[a-zA-Z]+/([^/]+)\Z")


class _Router(Wire):
    name: str
    network: str = ""
    description: str = ""


class _ManagedInstance(Wire):
    instance: str = ""


class _Instances(Paged):
    managed_instances: list[_ManagedInstance] = []


class GceProvisioner(Compute):
    """Checks names before it writes: the client would send `a/b` as a different path."""

    def __init__(self, calls: Calls) -> None:
        super().__init__(calls)
        self._operations = Operations(calls)

    async def _find(self, model: type[T], method: str, name: str, /, **arguments: str) -> T | None:
        """Take a 404 for absence only if it names the resource, since deletion relies on it.

        Google also answers 404 for a project or an API path that does not exist.
        """
        path = rf"/{method.split('.')[-2]}/{name}(?![-\w/])"
        try:
            return await self._calls.send(model, method, **arguments)
        except CloudError as error:
            if error.kind is Failure.NOT_FOUND and re.search(path, str(error)):
                return None
            raise

    async def subnets_of(self, project: str, vpc: Vpc) -> Sequence[Subnet]:
        if not vpc.subnets:
            return []
        try:
            listed = {(s.region, s.name): s for s in await self.list_subnets_of(project, vpc)}
        except CloudError as error:
            if error.kind is not Failure.FORBIDDEN:
                raise
            listed = {}
        found = [listed.get(at) or await self.get_subnet(project, *at) for at in vpc.subnets]
        return [subnet for subnet in found if subnet]

    async def create_vpc(self, project: str, vpc: Vpc, request_id: str) -> Operation:
        _require_names(project, vpc.name)
        return await self._operations.start(
            f"projects/{project}/global",
            "compute.networks.insert",
            project=project,
            body=bodies.network(vpc),
            requestId=request_id,
        )

    async def create_subnet(self, project: str, subnet: Subnet, request_id: str) -> Operation:
        _require_names(project, subnet.region, subnet.name, subnet.vpc)
        return await self._operations.start(
            f"projects/{project}/regions/{subnet.region}",
            "compute.subnetworks.insert",
            project=project,
            region=subnet.region,
            body=bodies.subnetwork(project, subnet),
            requestId=request_id,
        )

    async def delete_vpc(self, project: str, name: str, request_id: str) -> Operation | None:
        _require_names(project, name)
        return await self._operations.delete(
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
        return await self._operations.delete(
            f"projects/{project}/regions/{region}",
            "compute.subnetworks.delete",
            project=project,
            region=region,
            subnetwork=name,
            requestId=request_id,
        )

    async def get_router(self, project: str, region: str, name: str) -> Router | None:
        _require_names(project, region, name)
        found = await self._find(
            _Router, "compute.routers.get", name, project=project, region=region, router=name
        )
        return Router(name, last_part(found.network), region, found.description) if found else None

    async def create_router(self, project: str, router: Router, request_id: str) -> Operation:
        _require_names(project, router.region, router.name, router.vpc)
        return await self._operations.start(
            f"projects/{project}/regions/{router.region}",
            "compute.routers.insert",
            project=project,
            region=router.region,
            body=bodies.router(project, router),
            requestId=request_id,
        )

    async def delete_router(
        self, project: str, region: str, name: str, request_id: str
    ) -> Operation | None:
        _require_names(project, region, name)
        return await self._operations.delete(
            f"projects/{project}/regions/{region}",
            "compute.routers.delete",
            project=project,
            region=region,
            router=name,
            requestId=request_id,
        )

    async def get_cluster(self, cluster: ClusterId) -> GkeCluster | None:
        _parent(cluster)
        found = await self._find(gke.Cluster, f"{_CLUSTERS}.get", cluster.name, name=cluster.path)
        return found.value() if found else None

    async def create_cluster(self, cluster: ClusterId, spec: ClusterSpec) -> Operation:
        parent, body = _parent(cluster), {"cluster": bodies.cluster(cluster.name, spec)}
        return await self._operations.start(parent, f"{_CLUSTERS}.create", parent=parent, body=body)

    async def update_cluster(self, cluster: ClusterId, update: ClusterUpdate) -> Operation:
        method, body = bodies.cluster_update(update)
        return await self._operations.start(
            _parent(cluster), f"{_CLUSTERS}.{method}", name=cluster.path, body=body
        )

    async def delete_cluster(self, cluster: ClusterId) -> Operation | None:
        parent = _parent(cluster)
        return await self._operations.delete(parent, f"{_CLUSTERS}.delete", name=cluster.path)

    async def create_node_pool(self, cluster: ClusterId, spec: NodePoolSpec) -> Operation:
        body = {"nodePool": bodies.node_pool(spec)}
        return await self._operations.start(
            _parent(cluster), f"{_POOLS}.create", parent=cluster.path, body=body
        )

    async def update_node_pool(
        self, cluster: ClusterId, name: str, update: NodePoolUpdate
    ) -> Operation:
        method, body = bodies.node_pool_update(update)
        return await self._operations.start(
            _parent(cluster), f"{_POOLS}.{method}", name=_pool_path(cluster, name), body=body
        )

    async def delete_node_pool(self, cluster: ClusterId, name: str) -> Operation | None:
        path = _pool_path(cluster, name)
        return await self._operations.delete(_parent(cluster), f"{_POOLS}.delete", name=path)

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


def _pool_path(cluster: ClusterId, name: str) -> str:
    _require_names(cluster.project, name)
    return f"{cluster.path}/nodePools/{name}"


def _zonal(link: str) -> tuple[str, str, str]:
    if match := _ZONAL.search(link):
        return match[1], match[2], match[3]
    raise CloudError(f"unexpected link in a reply: {quoted(link)}")
