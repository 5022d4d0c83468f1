"""Deletion. It works from the record alone, and removes only what carries the set's mark."""

from collections.abc import Awaitable
from functools import partial

import msgspec

from netctl import Json
from netctl.cloud import Failure, Operation, Provisioner
from netctl.controllers.managedcluster.conditions import Verdict
from netctl.controllers.managedcluster.following import follow
from netctl.controllers.managedcluster.kinds import (
    FINALIZER,
    SELECTED_SUBNET,
    finalizers,
    is_deleting,
    name_of,
    title,
)
from netctl.controllers.managedcluster.kubeconfigs import Kubeconfigs
from netctl.controllers.managedcluster.ledger import Step
from netctl.controllers.managedcluster.members import held_by_capg
from netctl.controllers.managedcluster.state import Resource
from netctl.controllers.managedcluster.work import Work


def is_due(obj: Json | None) -> bool:
    """Say whether an object's deletion is waiting for netctl, and for CAPG no longer."""
    if obj is None or not is_deleting(obj):
        return False
    return FINALIZER in finalizers(obj) and not held_by_capg(obj)


async def tear_down(work: Work) -> float | None:
    """Make at most one cloud write, and return the seconds until the next pass, if one is due."""
    members, plane = work.members, work.members.control_plane
    paused = members.paused_pools
    pools = [pool for name, pool in members.pools.items() if is_due(pool) and name not in paused]
    if is_deleting(members.cluster) or is_deleting(plane):
        while pools:
            await _release(work, pools.pop())
    due = [*pools, *(obj for obj in (plane, members.managed) if obj and is_due(obj))]
    if not due:
        return None
    with work.report.blaming(due[0]):
        await work.ledger.settle()
        for pool in pools:
            if step := await _delete_pool(work, pool):
                for waiting in pools:
                    if FINALIZER in finalizers(waiting):
                        _report(work, waiting, step)
                return step.delay
            work.report.follow(pool, "GONE")
            await _release(work, pool)
    if plane and is_due(plane):
        with work.report.blaming(plane):
            step = await _delete_cluster(work)
        if step:
            _report(work, plane, step)
            for pool in work.pools:
                work.report.waiting(pool, "WaitingForGKEControlPlane", "It is being deleted.")
            _await_dependents(work)
            return step.delay
        await Kubeconfigs(work.ctx, plane, work.state.capi_cluster).delete()
        work.report.follow(plane, "GONE")
        await _release(work, plane)
    if not is_due(members.managed) or _await_dependents(work):
        return None
    with work.report.blaming(members.managed):
        return await _delete_network(work)


async def follow_survivors(work: Work) -> float | None:
    """Keep up the status of a control plane that outlives the deletion of others in its set."""
    record, plane = work.state.cluster, work.members.control_plane
    if not (record and plane) or is_deleting(plane):
        return None
    with work.report.blaming(*work.dependents):
        cluster = await work.cloud.get_cluster(record.target.cluster_id)
    ours = cluster if work.ledger.owns(cluster) else None
    return await follow(work, ours) if ours or record.built else None


async def _delete_pool(work: Work, pool: Json) -> Step | None:
    state = work.state
    if state.cluster and (name := state.pools.get(name_of(pool))):
        target = msgspec.structs.replace(state.cluster.target, kind="pool", pool=name)
        if step := await _delete_in_gke(work, target):
            return step
    if state.pools.pop(name_of(pool), None):
        state.accepted.pop(title(pool), None)
        await work.ledger.save()
    return None


async def _delete_cluster(work: Work) -> Step | None:
    state, managed = work.state, work.members.managed
    if state.cluster:
        if step := await _delete_in_gke(work, state.cluster.target):
            return step
        state.cluster = None
        await work.ledger.save()
    async with work.ctx.client.edit(managed):
        managed["metadata"].get("annotations", {}).pop(SELECTED_SUBNET, None)
    return None


async def _delete_in_gke(work: Work, target: Resource) -> Step | None:
    if step := work.ledger.unfinished():
        return step
    cluster = await work.cloud.get_cluster(target.cluster_id)
    if cluster is None or not work.ledger.owns(cluster):
        return None
    subject = cluster.pools.get(target.pool) if target.pool else cluster
    if subject is None:
        return None
    for status in (cluster.status, subject.status):
        if status in ("PROVISIONING", "STOPPING"):
            return Step(work.options.timing.slow_poll, f"Waiting while GKE reports {status}.")
    return await work.ledger.write("delete", target, partial(_send, work.cloud, target))


async def _delete_network(work: Work) -> float | None:
    state, ledger, managed = work.state, work.ledger, work.members.managed
    step = ledger.unfinished()
    while state.resources and not step:
        target = max(reversed(state.resources), key=lambda found: found.kind == "subnet")
        if await ledger.look(target):
            step = await ledger.write("delete", target, partial(_send, work.cloud, target))
        else:
            state.resources.remove(target)
    if step is None:
        if state.cluster and await ledger.look(state.cluster.target):
            note = (
                f"The GKE {state.cluster.target} remains: its control plane was removed by force."
            )
            work.ctx.event(managed, "ClusterLeftBehind", note, warning=True)
        await _release(work, managed)
        return None
    if step.error and step.error.kind is Failure.IN_USE:
        work.report.ready(managed, Verdict("", False, "DeletionBlocked", step.message, "Warning"))
    else:
        work.report.waiting(managed, "NetworkDeleting", step.message)
        if step.error:
            work.report.failed(managed, step.error)
    return step.delay


def _send(cloud: Provisioner, target: Resource, request_id: str) -> Awaitable[Operation | None]:
    match target.kind:
        case "network":
            return cloud.delete_vpc(target.project, target.name, request_id)
        case "subnet":
            return cloud.delete_subnet(target.project, target.location, target.name, request_id)
        case "cluster":
            return cloud.delete_cluster(target.cluster_id)
        case "pool":
            return cloud.delete_node_pool(target.cluster_id, target.pool)


def _report(work: Work, obj: Json, step: Step) -> None:
    work.report.follow(obj, "STOPPING", step.message)
    if step.error:
        work.report.failed(obj, step.error)


def _await_dependents(work: Work) -> bool:
    managed = work.members.managed
    held = [title(obj) for obj in work.members.dependents if FINALIZER in finalizers(obj)]
    if held and is_due(managed):
        message = f"The network is kept until these are deleted: {', '.join(held)}."
        work.report.waiting(managed, "WaitingForDependents", message)
    return bool(held)


async def _release(work: Work, obj: Json) -> None:
    await work.report.flush()
    await work.ctx.client.remove_finalizer(obj, FINALIZER)
    # The reply to the write that completes a deletion shows the object as it was before.
    obj["metadata"]["finalizers"] = [name for name in finalizers(obj) if name != FINALIZER]
