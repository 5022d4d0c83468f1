"""Shows the GKE cluster's state on the objects: endpoint, nodes, subnet, conditions and Secrets."""

from netctl import Json
from netctl.cloud import GkeCluster
from netctl.controllers.managedcluster.kinds import (
    SELECTED_SUBNET,
    annotate,
    annotations,
    is_deleting,
    name_of,
)
from netctl.controllers.managedcluster.reconcile.conditions import WORKING
from netctl.controllers.managedcluster.reconcile.kubeconfigs import Kubeconfigs
from netctl.controllers.managedcluster.reconcile.scope import Scope
from netctl.controllers.managedcluster.state import ClusterRecord

_CHANGING = ("PROVISIONING", "RECONCILING", "STOPPING")
_PORT = 443


async def mirror(scope: Scope, cluster: GkeCluster | None) -> float:
    """Report on our own `cluster`, or on its loss. Return the seconds until the next look."""
    record, timing, plane = scope.state.cluster, scope.options.timing, scope.objects.control_plane
    assert record
    pools = [pool for pool in scope.objects.active_pools if name_of(pool) in scope.state.pools]
    if cluster is None:
        message = (
            f"The GKE {record.target} is gone or has lost its netctl-owner label. "
            "To make a new one, delete the control plane and create it again."
        )
        for obj in filter(None, (plane, *pools)):
            scope.status.gke_status(obj, "ERROR", message)
        return timing.resync

    built = record.built or cluster.status != "PROVISIONING"
    record = record.replace(subnet=cluster.subnet or record.subnet, built=built)
    await scope.journal.save(scope.state.replace(cluster=record))
    await publish_subnet(scope, record)

    statuses = (cluster.status, *(pool.status for pool in cluster.pools.values()))
    delay = timing.slow_poll if any(status in _CHANGING for status in statuses) else timing.resync
    if plane and cluster.status in WORKING:
        await _publish_endpoint(scope, plane, cluster)
    elif plane:
        scope.status.gke_status(plane, cluster.status, cluster.message)
    for pool in pools:
        await _mirror_pool(scope, pool, cluster)
    if plane and cluster.status in WORKING and cluster.endpoint:
        secrets = Kubeconfigs(scope.ctx, plane, scope.state.capi_cluster)
        cluster_id = record.target.cluster_id
        await secrets.write_for_users(cluster_id, cluster)
        if scope.options.token_kubeconfig:
            token = await scope.cloud.access_token()
            due = await secrets.write_with_token(token, cluster_id, cluster, scope.options.clock())
            delay = min(delay, due or delay)
    return delay


async def publish_subnet(scope: Scope, record: ClusterRecord) -> None:
    """Name the primary subnet in an annotation, with one Event for each choice."""
    managed = scope.objects.managed
    if record.subnet and annotations(managed).get(SELECTED_SUBNET) != record.subnet:
        async with scope.ctx.client.edit(managed):
            annotate(managed, SELECTED_SUBNET, record.subnet)
        note = f"The nodes use the subnet {record.subnet}, because {record.rule}."
        scope.ctx.event(managed, "PrimarySubnetSelected", note)


def await_control_plane(scope: Scope, pool: Json) -> None:
    message = "The node pool is created with the GKE cluster."
    scope.status.waiting(pool, "WaitingForGKEControlPlane", message)


async def _publish_endpoint(scope: Scope, plane: Json, cluster: GkeCluster) -> None:
    for obj, name in ((plane, "endpoint"), (scope.objects.managed, "controlPlaneEndpoint")):
        if cluster.endpoint and not is_deleting(obj):
            async with scope.ctx.client.edit(obj):
                obj["spec"][name] = {"host": cluster.endpoint, "port": _PORT}
    version = cluster.version.partition("-")[0]
    message = f"The nodes are in the subnet {cluster.subnet}."
    scope.status.gke_status(plane, cluster.status, message)
    scope.status.set(plane, initialized=True, version=version, currentVersion=version)


async def _mirror_pool(scope: Scope, obj: Json, cluster: GkeCluster) -> None:
    name = scope.state.pools[name_of(obj)]
    pool = cluster.pools.get(name)
    if cluster.status == "PROVISIONING":
        await_control_plane(scope, obj)
    elif pool is None:
        scope.status.gke_status(obj, "ERROR", f"The GKE cluster has no node pool {name}.")
    elif pool.status not in WORKING:
        scope.status.gke_status(obj, pool.status, pool.message)
    else:
        with scope.status.reporting_errors_on(obj):
            instances = await scope.cloud.list_instances(pool)
        ids = sorted(f"gce://{i.project}/{i.zone}/{i.name}" for i in instances)
        if ids != obj.get("spec", {}).get("providerIDList", []):
            async with scope.ctx.client.edit(obj):
                obj.setdefault("spec", {})["providerIDList"] = ids
        scope.status.gke_status(obj, pool.status, f"Nodes: {len(ids)}.")
        scope.status.set(obj, replicas=len(ids))
