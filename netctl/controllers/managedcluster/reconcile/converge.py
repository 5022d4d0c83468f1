"""One pass over a cluster of which nothing is being deleted: spec, preflight, plan, one write."""

from collections.abc import Sequence
from dataclasses import replace

from netctl import Json
from netctl.admission import Finding
from netctl.cloud import CloudError, Failure, GkeCluster, Vpc
from netctl.controllers.managedcluster import kinds, plan
from netctl.controllers.managedcluster.kinds import FINALIZER, POOL, dig, finalizers, name_of
from netctl.controllers.managedcluster.preflight import edits
from netctl.controllers.managedcluster.preflight.checks import preflight
from netctl.controllers.managedcluster.preflight.observed import Observed, observe_network
from netctl.controllers.managedcluster.preflight.primary import Primary
from netctl.controllers.managedcluster.reconcile import conditions
from netctl.controllers.managedcluster.reconcile.conditions import Condition
from netctl.controllers.managedcluster.reconcile.journal import Wait
from netctl.controllers.managedcluster.reconcile.mirror import (
    await_control_plane,
    mirror,
    publish_subnet,
)
from netctl.controllers.managedcluster.reconcile.scope import Scope
from netctl.controllers.managedcluster.spec.desired import Desired
from netctl.controllers.managedcluster.spec.read import read_spec
from netctl.controllers.managedcluster.state import ClusterRecord


async def converge(scope: Scope, unsteady_for: float) -> float | None:
    """Make at most one cloud write, and return the seconds until the next pass, if one is due.

    `unsteady_for` is how much longer a new cluster waits in case more objects follow.
    """
    objects, status = scope.objects, scope.status
    with status.reporting_errors_on(*_heads(scope)):
        await scope.journal.poll()
    desired, findings = read_spec(objects)
    if record := scope.state.cluster:
        with status.reporting_errors_on(*objects.active_dependents):
            cluster = await scope.cloud.get_cluster(record.target.cluster_id)
        if scope.state.owns(cluster) or record.built or scope.state.is_creating(record.target):
            return await _maintain(scope, desired, findings, cluster)
        # The creation came to nothing, so the spec is free to change again.
        await scope.journal.save(scope.state.replace(cluster=None))
        return 0

    if missing := objects.missing():
        if findings:
            _report_findings(scope, findings)
        else:
            _report_missing(scope, *missing)
        return None
    if desired is None or not desired.addressable:
        more = preflight(desired, None, scope.state)[1] if desired else []
        _report_findings(scope, findings + more)
        return None
    return await _create(scope, desired, findings, unsteady_for)


async def _create(
    scope: Scope, desired: Desired, findings: list[Finding], unsteady_for: float
) -> float:
    objects, status, timing = scope.objects, scope.status, scope.options.timing
    assert objects.control_plane
    try:
        with status.reporting_errors_on(*_heads(scope)):
            cluster = await scope.cloud.get_cluster(desired.cluster_id)
            observed = await observe_network(scope.cloud, desired, placing=True)
    except CloudError:
        if findings:
            _report_findings(scope, findings)
        raise
    if cluster and scope.state.owns(cluster):
        # The record was lost, but the mark proves whose the cluster is.
        placement = plan.place(desired, Primary(cluster.subnet, "the cluster is already there"))
        state = plan.claim(desired, observed, scope.state)
        await scope.journal.save(state.replace(cluster=placement))
        return 0

    observed = replace(observed, foreign_cluster=cluster is not None)
    primary, more = preflight(desired, observed, scope.state)
    _report_findings(scope, findings + more)
    if findings or more:
        return timing.resync  # a change in the cloud may remove the cause
    assert primary
    for pool in objects.active_pools:
        await_control_plane(scope, pool)
    if unsteady_for > 0:
        wait: Wait | None = Wait(unsteady_for, "Waiting in case more pools follow.")
        status.waiting(objects.managed, "WaitingForNodePools", "Waiting in case more pools follow.")
    else:
        await _claim(scope, desired, observed)
        wait = await _build_network(scope, desired, observed)
    if wait:
        status.waiting(objects.control_plane, "WaitingForNetwork", "The network is not ready yet.")
        return wait.delay
    if paused := objects.paused_pools:
        message = f"The cluster is not created while the pool {min(paused)} is paused."
        status.waiting(objects.control_plane, "WaitingForNodePools", message)
        return timing.resync
    return (await _build_cluster(scope, desired, plan.place(desired, primary))).delay


async def _maintain(
    scope: Scope, desired: Desired | None, findings: list[Finding], cluster: GkeCluster | None
) -> float:
    """Follow a cluster that has been asked for. Of all edits, only a new subnet has any effect."""
    objects, record = scope.objects, scope.state.cluster
    assert record
    await _add_finalizers(scope)
    ours = cluster if scope.state.owns(cluster) else None
    awaited = not ours and not record.built
    delays = [scope.options.timing.resync if awaited else await mirror(scope, ours)]

    with scope.status.reporting_errors_on(objects.managed):
        if desired and desired.addressable and not any(edits.refusals(desired, scope.state)):
            observed = await observe_network(scope.cloud, desired, placing=False)
        else:
            network = record.network
            observed = Observed(await scope.cloud.get_vpc(network.project, network.name))
    if desired:
        known = replace(observed, foreign_cluster=cluster is not ours)
        findings += preflight(desired, known if desired.addressable else None, scope.state)[1]
    if desired or findings:
        _report_findings(scope, findings)

    wait = None
    if not observed.vpc:
        gone = CloudError(f"The {record.network} is gone.", Failure.NOT_FOUND)
        scope.status.failed(objects.managed, gone)
    elif desired and not findings and (ours or awaited):
        await _claim(scope, desired, observed)
        wait = await _build_network(scope, desired, observed)
        if not wait and awaited and not objects.missing() and not objects.paused_pools:
            wait = await _build_cluster(scope, desired, record)
    else:
        _report_network_ready(scope, observed.vpc)
    delays += [found.delay for found in (wait, scope.journal.unfinished()) if found]
    return min(delays)


async def _claim(scope: Scope, desired: Desired, observed: Observed) -> None:
    await scope.journal.save(plan.claim(desired, observed, scope.state))
    await _add_finalizers(scope)


async def _add_finalizers(scope: Scope) -> None:
    """Put the finalizer on every object on record, and tie each to its GCPManagedCluster."""
    managed = scope.objects.managed
    for obj in (managed, *scope.objects.active_dependents):
        if kinds.is_deleting(obj) or (
            obj["kind"] == POOL and name_of(obj) not in scope.state.pools
        ):
            continue
        async with scope.ctx.client.edit(obj):
            if FINALIZER not in finalizers(obj):
                obj["metadata"]["finalizers"] = [*finalizers(obj), FINALIZER]
            if obj is not managed:
                kinds.annotate(obj, kinds.MEMBER_OF, name_of(managed))


async def _build_network(scope: Scope, desired: Desired, observed: Observed) -> Wait | None:
    """Take the next step towards the network and its subnets; None once they are all there."""
    changes = plan.network_changes(desired, observed, scope.state)
    wait = await scope.journal.write(changes[0]) if changes else None
    if wait and wait.error:
        scope.status.failed(scope.objects.managed, wait.error)
    elif wait and not (scope.state.cluster and observed.vpc):
        scope.status.waiting(scope.objects.managed, "NetworkCreating", wait.message)
    else:  # a running cluster stays ready while it gets one more subnet
        assert observed.vpc
        _report_network_ready(scope, observed.vpc)
    return wait


async def _build_cluster(scope: Scope, desired: Desired, placement: ClusterRecord) -> Wait:
    plane = scope.objects.control_plane
    assert plane
    await publish_subnet(scope, placement)
    wait = await scope.journal.write(plan.cluster_creation(desired, placement, scope.state))
    if wait.error:
        scope.status.failed(plane, wait.error, creating=True)
    else:
        scope.status.gke_status(plane, "PROVISIONING", wait.message)
    return wait


def _heads(scope: Scope) -> list[Json]:
    """The objects on which to report a failed read that concerns the cluster as a whole."""
    return [obj for obj in (scope.objects.managed, scope.objects.control_plane) if obj]


def _report_network_ready(scope: Scope, vpc: Vpc) -> None:
    managed = scope.objects.managed
    network = dig(managed, "status.network", Json()) | {"selfLink": vpc.self_link}
    scope.status.ready(managed, Condition("", True, message=f"The network {vpc.name} is ready."))
    scope.status.set(managed, network=network)


def _report_findings(scope: Scope, findings: Sequence[Finding]) -> None:
    """Set `SpecAccepted`. A refusal also becomes `Ready` on what has no cloud resource yet."""
    accepted, state = conditions.acceptance(findings), scope.state
    for obj in (scope.objects.managed, *scope.objects.active_dependents):
        scope.status.set(obj, [accepted])
        new_pool = obj["kind"] == POOL and name_of(obj) not in state.pools
        if findings and (new_pool or not state.cluster):
            scope.status.ready(obj, accepted)


def _report_missing(scope: Scope, reason: str, message: str) -> None:
    objects = scope.objects
    for obj in (objects.managed, *objects.active_dependents):
        if conditions.find(obj, "SpecAccepted"):
            scope.status.set(obj, [conditions.acceptance([])])  # an old refusal no longer holds
    scope.status.waiting(objects.managed, reason, message)
    if objects.control_plane:
        no_pools = reason == "WaitingForNodePools"
        own = "GKEControlPlaneRequiresAtLeastOneNodePool" if no_pools else reason
        scope.status.waiting(objects.control_plane, own, message)
    for pool in objects.active_pools:
        await_control_plane(scope, pool)
