"""One pass over a cluster of which nothing is being deleted: spec, preflight, plan, one write."""

from collections.abc import Collection, Sequence

from netctl import Json
from netctl.admission import Finding
from netctl.cloud import CloudError, Failure, GkeCluster, Vpc
from netctl.controllers.managedcluster import kinds
from netctl.controllers.managedcluster.kinds import FINALIZER, POOL, dig, finalizers, name_of
from netctl.controllers.managedcluster.plan import creation, record
from netctl.controllers.managedcluster.plan.change import Change
from netctl.controllers.managedcluster.plan.updates import updates
from netctl.controllers.managedcluster.preflight import edits
from netctl.controllers.managedcluster.preflight.checks import preflight
from netctl.controllers.managedcluster.preflight.observed import Observed, observe
from netctl.controllers.managedcluster.preflight.primary import Primary
from netctl.controllers.managedcluster.reconcile import conditions
from netctl.controllers.managedcluster.reconcile.conditions import Condition
from netctl.controllers.managedcluster.reconcile.journal import Wait
from netctl.controllers.managedcluster.reconcile.mirror import (
    Mirrored,
    await_control_plane,
    mirror,
    publish_subnet,
)
from netctl.controllers.managedcluster.reconcile.scope import Scope
from netctl.controllers.managedcluster.reconcile.updating import update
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
    if desired:
        await scope.journal.save(record.with_spec(scope.state, desired, scope.options.clock()))
    elif findings:
        await scope.journal.save(scope.state)  # `read_state` relies on a record before any refusal
    if placed := scope.state.cluster:
        with status.reporting_errors_on(*objects.active_dependents):
            cluster = await scope.cloud.get_cluster(placed.target.cluster_id)
        if scope.state.owns(cluster) or placed.built or scope.state.is_creating(placed.target):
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
            observed = await observe(scope.cloud, desired, scope.state, cluster)
    except CloudError:
        if findings:
            _report_findings(scope, findings)
        raise
    if cluster and scope.state.owns(cluster):
        # The record was lost, but the mark proves whose the cluster is.
        placement = creation.place(desired, Primary(cluster.subnet, "the cluster is already there"))
        state = creation.claim(desired, observed, scope.state)
        for wanted in desired.pools:
            if wanted.spec.name not in cluster.pools:
                state = state.without_pool(wanted.name)
        await scope.journal.save(state.replace(cluster=placement))
        return 0

    primary, more = preflight(desired, observed, scope.state)
    findings = findings + more
    if primary and not findings:
        whole = creation.whole_plan(desired, observed, scope.state, primary)
        findings = record.hold(desired, scope.state, whole)
    _report_findings(scope, findings)
    if findings:
        return timing.resync  # a change in the cloud may remove the cause
    assert primary
    for pool in objects.active_pools:
        await_control_plane(scope, pool)
    if unsteady_for > 0:
        message = "Waiting in case more pools follow."
        status.waiting(objects.managed, "WaitingForNodePools", message)
        wait: Wait | None = Wait(unsteady_for, message)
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
    return (await _build_cluster(scope, desired, creation.place(desired, primary))).delay


async def _maintain(
    scope: Scope, desired: Desired | None, findings: list[Finding], cluster: GkeCluster | None
) -> float:
    """Report on a cluster that has been asked for, and carry out the edits of its spec."""
    placed = scope.state.cluster
    assert placed
    await _add_finalizers(scope, scope.state.pools)
    ours = cluster if scope.state.owns(cluster) else None
    awaited = not ours and not placed.built
    delay, unlisted = (
        Mirrored(scope.options.timing.resync) if awaited else await mirror(scope, ours)
    )

    with scope.status.reporting_errors_on(scope.objects.managed):
        if desired and desired.addressable and not any(edits.refusals(desired, scope.state)):
            observed = await observe(scope.cloud, desired, scope.state, cluster)
        else:
            network = placed.network
            observed = Observed(await scope.cloud.get_vpc(network.project, network.name))
    changes: list[Change] = []
    if desired:
        known = observed if desired.addressable else None
        findings = findings + preflight(desired, known, scope.state, ours)[1]
    if desired and not findings:
        changes = updates(desired, scope.state, ours) if ours else []
        additions = creation.network_changes(desired, observed, scope.state)
        findings = record.hold(desired, scope.state, [*additions, *changes])
    if desired or findings:
        _report_findings(scope, findings)

    wait = None
    if not observed.vpc:
        gone = CloudError(f"The {placed.network} is gone.", Failure.NOT_FOUND)
        scope.status.failed(scope.objects.managed, gone)
    elif desired and not findings and (ours or awaited):
        await _claim(scope, desired, observed)
        wait = await _build_network(scope, desired, observed)
        if ours and not wait:
            wait = await update(scope, changes, ours)
        elif not wait and _may_repeat_creation(scope, desired):
            wait = await _build_cluster(scope, desired, placed)
    else:
        _report_network_ready(scope, observed.vpc)
    wait = wait or scope.journal.unfinished()
    if unlisted and not wait:  # otherwise the queue's back-off would slow the polling down
        raise unlisted
    return min(delay, wait.delay) if wait else delay


def _may_repeat_creation(scope: Scope, desired: Desired) -> bool:
    """The first request may yet arrive, so a second must ask for the same."""
    objects = scope.objects
    return not (objects.missing() or objects.paused_pools or edits.is_edited(desired, scope.state))


async def _claim(scope: Scope, desired: Desired, observed: Observed) -> None:
    await scope.journal.save(creation.claim(desired, observed, scope.state))
    await _add_finalizers(scope, [pool.name for pool in desired.pools])


async def _add_finalizers(scope: Scope, pools: Collection[str]) -> None:
    """Hold the GCPManagedCluster, its control plane and these pools, and tie the others to it."""
    managed = scope.objects.managed
    for obj in (managed, *scope.objects.active_dependents):
        if kinds.is_deleting(obj) or (obj["kind"] == POOL and name_of(obj) not in pools):
            continue
        async with scope.ctx.client.edit(obj):
            if FINALIZER not in finalizers(obj):
                obj["metadata"]["finalizers"] = [*finalizers(obj), FINALIZER]
            if obj is not managed:
                kinds.annotate(obj, kinds.MEMBER_OF, name_of(managed))


async def _build_network(scope: Scope, desired: Desired, observed: Observed) -> Wait | None:
    """Take the next step towards the network and its subnets; None once they are all there."""
    changes = creation.network_changes(desired, observed, scope.state)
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
    wait = await scope.journal.write(creation.cluster_creation(desired, placement, scope.state))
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
