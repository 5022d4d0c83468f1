"""Deletion. It works from the record alone, and removes only what carries the cluster's mark."""

from netctl import Json
from netctl.cloud import CloudError, Failure
from netctl.controllers.managedcluster.kinds import (
    FINALIZER,
    SELECTED_SUBNET,
    finalizers,
    is_deleting,
    name_of,
    title,
)
from netctl.controllers.managedcluster.plan.change import Change
from netctl.controllers.managedcluster.reconcile.conditions import Condition
from netctl.controllers.managedcluster.reconcile.journal import Wait
from netctl.controllers.managedcluster.reconcile.kubeconfigs import Kubeconfigs
from netctl.controllers.managedcluster.reconcile.mirror import mirror
from netctl.controllers.managedcluster.reconcile.scope import Scope
from netctl.controllers.managedcluster.spec.objects import held_by_capg
from netctl.controllers.managedcluster.state import Resource

_DELETION_ORDER = ("subnet", "router", "network")


def is_due(obj: Json | None) -> bool:
    """Say whether an object's deletion is waiting for netctl, and for CAPG no longer."""
    if obj is None or not is_deleting(obj):
        return False
    return FINALIZER in finalizers(obj) and not held_by_capg(obj)


async def tear_down(scope: Scope) -> float | None:
    """Make at most one cloud write, and return the seconds until the next pass, if one is due."""
    objects, plane = scope.objects, scope.objects.control_plane
    paused = objects.paused_pools
    pools = [pool for name, pool in objects.pools.items() if is_due(pool) and name not in paused]
    if is_deleting(objects.cluster) or is_deleting(plane):
        while pools:
            await _release(scope, pools.pop())
    due = [*pools, *(obj for obj in (plane, objects.managed) if obj and is_due(obj))]
    if not due:
        return None
    with scope.status.reporting_errors_on(due[0]):
        await scope.journal.poll()
        for pool in pools:
            if wait := await _delete_pool(scope, pool):
                for waiting in pools:
                    if FINALIZER in finalizers(waiting):
                        _report(scope, waiting, wait)
                return wait.delay
            scope.status.gke_status(pool, "GONE")
            await _release(scope, pool)
    if plane and is_due(plane):
        with scope.status.reporting_errors_on(plane):
            wait = await _delete_cluster(scope)
        if wait:
            _report(scope, plane, wait)
            for pool in scope.objects.active_pools:
                scope.status.waiting(pool, "WaitingForGKEControlPlane", "It is being deleted.")
            _await_dependents(scope)
            return wait.delay
        await Kubeconfigs(scope.ctx, plane, scope.state.capi_cluster).delete()
        scope.status.gke_status(plane, "GONE")
        await _release(scope, plane)
    if not is_due(objects.managed) or _await_dependents(scope):
        return None
    with scope.status.reporting_errors_on(objects.managed):
        return await _delete_network(scope)


async def mirror_survivors(scope: Scope) -> float | None:
    """Keep up the status of a control plane that remains while other objects are deleted."""
    record, plane = scope.state.cluster, scope.objects.control_plane
    if not (record and plane) or is_deleting(plane):
        return None
    with scope.status.reporting_errors_on(*scope.objects.active_dependents):
        cluster = await scope.cloud.get_cluster(record.target.cluster_id)
    ours = cluster if scope.state.owns(cluster) else None
    if not (ours or record.built):
        return None
    return (await mirror(scope, ours)).delay


async def _delete_pool(scope: Scope, pool: Json) -> Wait | None:
    state = scope.state
    if state.cluster and (name := state.pools.get(name_of(pool))):
        target = state.cluster.target.replace(kind="pool", pool=name)
        if wait := await _delete_in_gke(scope, target):
            return wait
    if name_of(pool) in state.pools:
        await scope.journal.save(state.without_pool(name_of(pool)))
    return None


async def _delete_cluster(scope: Scope) -> Wait | None:
    state, managed = scope.state, scope.objects.managed
    if state.cluster:
        if wait := await _delete_in_gke(scope, state.cluster.target):
            return wait
        await scope.journal.save(state.replace(cluster=None, adding="", attempted=[]))
    async with scope.ctx.client.edit(managed):
        managed["metadata"].get("annotations", {}).pop(SELECTED_SUBNET, None)
    return None


async def _delete_in_gke(scope: Scope, target: Resource) -> Wait | None:
    if wait := scope.journal.unfinished():
        return wait
    cluster = await scope.cloud.get_cluster(target.cluster_id)
    if cluster is None or not scope.state.owns(cluster):
        return None
    subject = cluster.pools.get(target.pool) if target.pool else cluster
    if subject is None:
        return None
    for status in (cluster.status, subject.status):
        if status in ("PROVISIONING", "STOPPING"):
            return Wait(scope.options.timing.slow_poll, f"Waiting while GKE reports {status}.")
    return await scope.journal.write(Change("delete", target))


async def _delete_network(scope: Scope) -> float | None:
    state, journal, managed = scope.state, scope.journal, scope.objects.managed
    wait = journal.unfinished()
    newest_first = state.resources[::-1]
    for target in sorted(newest_first, key=lambda found: _DELETION_ORDER.index(found.kind)):
        if wait:
            break
        if await journal.is_marked(target):
            wait = await _still_needed(scope, target) or await journal.write(
                Change("delete", target)
            )
        else:
            remaining = [found for found in scope.state.resources if found != target]
            await journal.save(scope.state.replace(resources=remaining))
    if wait is None:
        if state.cluster and await journal.is_marked(state.cluster.target):
            note = (
                f"The GKE {state.cluster.target} remains: its control plane was removed by force."
            )
            scope.ctx.event(managed, "ClusterLeftBehind", note, warning=True)
        await _release(scope, managed)
        return None
    if wait.error and wait.error.kind is Failure.IN_USE:
        scope.status.ready(
            managed, Condition("", False, "DeletionBlocked", wait.message, "Warning")
        )
    else:
        scope.status.waiting(managed, "NetworkDeleting", wait.message)
        if wait.error:
            scope.status.failed(managed, wait.error)
    return wait.delay


async def _still_needed(scope: Scope, target: Resource) -> Wait | None:
    """Keep a router while it may serve another cluster. Compute does not count that as a use."""
    if target.kind != "router":
        return None
    router = await scope.cloud.get_router(target.project, target.location, target.name)
    vpc = await scope.cloud.get_vpc(target.project, router.vpc) if router else None
    for subnet in await scope.cloud.subnets_of(target.project, vpc) if vpc else ():
        # An automatic subnet is always there, and has secondary ranges if a cluster is in it.
        if subnet.region == target.location and (subnet.ranges or not (vpc and vpc.auto_mode)):
            message = f"The {target} is kept, since it provides NAT to the subnet {subnet.name}."
            return Wait(scope.options.timing.resync, message, CloudError(message, Failure.IN_USE))
    return None


def _report(scope: Scope, obj: Json, wait: Wait) -> None:
    scope.status.gke_status(obj, "STOPPING", wait.message)
    if wait.error:
        scope.status.failed(obj, wait.error)


def _await_dependents(scope: Scope) -> bool:
    managed = scope.objects.managed
    held = [title(obj) for obj in scope.objects.dependents if FINALIZER in finalizers(obj)]
    if held and is_due(managed):
        message = f"The network is kept until these are deleted: {', '.join(held)}."
        scope.status.waiting(managed, "WaitingForDependents", message)
    return bool(held)


async def _release(scope: Scope, obj: Json) -> None:
    await scope.status.flush()
    await scope.ctx.client.remove_finalizer(obj, FINALIZER)
    # The reply to the write that completes a deletion shows the object as it was before.
    obj["metadata"]["finalizers"] = [name for name in finalizers(obj) if name != FINALIZER]
