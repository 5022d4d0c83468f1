"""Shows the GKE cluster's state on the objects: endpoint, nodes, subnet, conditions and Secrets."""

from typing import NamedTuple

from netctl import Json
from netctl.cloud import CloudError, GkeCluster
from netctl.controllers.managedcluster.kinds import (
    SELECTED_SUBNET,
    annotate,
    annotations,
    is_deleting,
    name_of,
)
from netctl.controllers.managedcluster.plan import record
from netctl.controllers.managedcluster.reconcile.conditions import CHANGING, WORKING
from netctl.controllers.managedcluster.reconcile.kubeconfigs import Kubeconfigs
from netctl.controllers.managedcluster.reconcile.scope import Scope
from netctl.controllers.managedcluster.state import ClusterRecord

_PORT = 443


class Mirrored(NamedTuple):
    """When to look again, and why a pool's nodes could not be listed, if they could not."""

    delay: float
    error: CloudError | None = None


async def mirror(scope: Scope, cluster: GkeCluster | None) -> Mirrored:
    """Report on our own `cluster`, or on its loss."""
    if cluster:
        await scope.journal.save(record.with_cluster(scope.state, cluster))
    placement, timing, plane = (
        scope.state.cluster,
        scope.options.timing,
        scope.objects.control_plane,
    )
    assert placement
    pools = [pool for pool in scope.objects.active_pools if name_of(pool) in scope.state.pools]
    if cluster is None:
        message = (
            f"The GKE {placement.target} is gone or has lost its netctl-owner label. "
            "To make a new one, delete the control plane and create it again."
        )
        for obj in filter(None, (plane, *pools)):
            scope.status.gke_status(obj, "ERROR", message)
        return Mirrored(timing.resync)

    await publish_subnet(scope, placement)
    delay, error = timing.slow_poll if busy_part(cluster) else timing.resync, None
    if plane and cluster.status in WORKING:
        await _publish_endpoint(scope, plane, cluster)
    elif plane:
        scope.status.gke_status(plane, cluster.status, cluster.message)
    for pool in pools:
        try:
            await _mirror_pool(scope, pool, cluster)
        except CloudError as failure:  # it must not hold up other pools, the Secrets or edits
            scope.status.failed(pool, failure)
            error = failure
    if plane and cluster.status in (*WORKING, "DEGRADED") and cluster.endpoint:
        secrets = Kubeconfigs(scope.ctx, plane, scope.state.capi_cluster)
        cluster_id = placement.target.cluster_id
        await secrets.write_for_users(cluster_id, cluster)
        if scope.options.token_kubeconfig:
            token = await scope.cloud.access_token()
            due = await secrets.write_with_token(token, cluster_id, cluster, scope.options.clock())
            delay = min(delay, due or delay)
    return Mirrored(delay, error)


def busy_part(cluster: GkeCluster) -> str | None:
    """Name the part of a cluster that GKE is working on, if there is one."""
    if cluster.status in CHANGING:
        return "the cluster"
    busy = (pool.name for pool in cluster.pools.values() if pool.status in CHANGING)
    return next((f"the node pool {name}" for name in busy), None)


async def publish_subnet(scope: Scope, placement: ClusterRecord) -> None:
    """Name the primary subnet in an annotation, with one Event for each choice."""
    managed = scope.objects.managed
    if placement.subnet and annotations(managed).get(SELECTED_SUBNET) != placement.subnet:
        async with scope.ctx.client.edit(managed):
            annotate(managed, SELECTED_SUBNET, placement.subnet)
        note = f"The nodes use the subnet {placement.subnet}, because {placement.rule}."
        scope.ctx.event(managed, "PrimarySubnetSelected", note)


def await_control_plane(scope: Scope, pool: Json) -> None:
    message = "The node pool is created with the GKE cluster."
    scope.status.waiting(pool, "WaitingForGKEControlPlane", message)


async def _publish_endpoint(scope: Scope, plane: Json, cluster: GkeCluster) -> None:
    for obj, name in ((plane, "endpoint"), (scope.objects.managed, "controlPlaneEndpoint")):
        if cluster.endpoint and not is_deleting(obj):
            async with scope.ctx.client.edit(obj):
                obj["spec"][name] = {"host": cluster.endpoint, "port": _PORT}
    version = _short(cluster.version)
    message = f"Version {version}. The nodes are in the subnet {cluster.subnet}."
    scope.status.gke_status(plane, cluster.status, message)
    scope.status.set(plane, initialized=True, version=version, currentVersion=version)


async def _mirror_pool(scope: Scope, obj: Json, cluster: GkeCluster) -> None:
    name = scope.state.pools[name_of(obj)]
    pool = cluster.pools.get(name)
    if cluster.status == "PROVISIONING":
        await_control_plane(scope, obj)
    elif pool is None and name_of(obj) == scope.state.adding:
        scope.status.gke_status(obj, "PROVISIONING")
    elif pool is None:
        scope.status.gke_status(obj, "ERROR", f"The GKE cluster has no node pool {name}.")
    elif pool.status not in WORKING:
        scope.status.gke_status(obj, pool.status, pool.message)
    else:
        instances = await scope.cloud.list_instances(pool)
        ids = sorted(f"gce://{i.project}/{i.zone}/{i.name}" for i in instances)
        if ids != obj.get("spec", {}).get("providerIDList", []):
            async with scope.ctx.client.edit(obj):
                obj.setdefault("spec", {})["providerIDList"] = ids
        scope.status.gke_status(
            obj, pool.status, f"Version {_short(pool.version)}. Nodes: {len(ids)}."
        )
        scope.status.set(obj, replicas=len(ids))


def _short(version: str) -> str:
    """Turn `1.33.2-gke.100` into `1.33.2`, which is what Cluster API compares with the spec."""
    return version.partition("-")[0]
