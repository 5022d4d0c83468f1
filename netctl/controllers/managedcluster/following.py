"""Keeps the control plane and the pools in step with a GKE cluster that has been asked for."""

from netctl import Json
from netctl.cloud import GkeCluster
from netctl.controllers.managedcluster.conditions import WORKING
from netctl.controllers.managedcluster.kinds import is_deleting, name_of
from netctl.controllers.managedcluster.kubeconfigs import Kubeconfigs
from netctl.controllers.managedcluster.work import Work

_CHANGING = ("PROVISIONING", "RECONCILING", "STOPPING")
_PORT = 443


async def follow(work: Work, cluster: GkeCluster | None) -> float:
    """Report on the set's own `cluster`, or on its loss. Return the seconds until the next look."""
    record, timing, plane = work.state.cluster, work.options.timing, work.members.control_plane
    assert record
    pools = [pool for pool in work.pools if name_of(pool) in work.state.pools]
    if cluster is None:
        message = (
            f"The GKE {record.target} is gone or has lost its netctl-owner label. "
            "To make a new one, delete the control plane and create it again."
        )
        for obj in filter(None, (plane, *pools)):
            work.report.follow(obj, "ERROR", message)
        return timing.resync

    record.subnet = cluster.subnet or record.subnet
    record.built = record.built or cluster.status != "PROVISIONING"
    await work.ledger.save()
    await work.announce(record.subnet, record.rule)

    statuses = (cluster.status, *(pool.status for pool in cluster.pools.values()))
    delay = timing.slow_poll if any(status in _CHANGING for status in statuses) else timing.resync
    if plane and cluster.status in WORKING:
        await _publish_endpoint(work, plane, cluster)
    elif plane:
        work.report.follow(plane, cluster.status, cluster.message)
    for pool in pools:
        await _follow_pool(work, pool, cluster)
    if plane and cluster.status in WORKING and cluster.endpoint:
        secrets = Kubeconfigs(work.ctx, plane, work.state.capi_cluster)
        cluster_id = record.target.cluster_id
        await secrets.write_for_users(cluster_id, cluster)
        if work.options.token_kubeconfig:
            due = await secrets.write_with_token(work.cloud, cluster_id, cluster)
            delay = min(delay, due or delay)
    return delay


def await_control_plane(work: Work, pool: Json) -> None:
    message = "The node pool is created with the GKE cluster."
    work.report.waiting(pool, "WaitingForGKEControlPlane", message)


async def _publish_endpoint(work: Work, plane: Json, cluster: GkeCluster) -> None:
    for obj, name in ((plane, "endpoint"), (work.members.managed, "controlPlaneEndpoint")):
        if cluster.endpoint and not is_deleting(obj):
            async with work.ctx.client.edit(obj):
                obj["spec"][name] = {"host": cluster.endpoint, "port": _PORT}
    version = cluster.version.partition("-")[0]
    work.report.follow(plane, cluster.status, f"The nodes are in the subnet {cluster.subnet}.")
    work.report.set(plane, initialized=True, version=version, currentVersion=version)


async def _follow_pool(work: Work, obj: Json, cluster: GkeCluster) -> None:
    name = work.state.pools[name_of(obj)]
    pool = cluster.pools.get(name)
    if cluster.status == "PROVISIONING":
        await_control_plane(work, obj)
    elif pool is None:
        work.report.follow(obj, "ERROR", f"The GKE cluster has no node pool {name}.")
    elif pool.status not in WORKING:
        work.report.follow(obj, pool.status, pool.message)
    else:
        with work.report.blaming(obj):
            instances = await work.cloud.list_instances(pool)
        ids = sorted(f"gce://{i.project}/{i.zone}/{i.name}" for i in instances)
        if ids != obj.get("spec", {}).get("providerIDList", []):
            async with work.ctx.client.edit(obj):
                obj.setdefault("spec", {})["providerIDList"] = ids
        work.report.follow(obj, pool.status, f"Nodes: {len(ids)}.")
        work.report.set(obj, replicas=len(ids))
