"""One pass over a set of which nothing is being deleted."""

from collections.abc import Sequence
from dataclasses import replace

from netctl import Json
from netctl.cloud import CloudError, Failure, GkeCluster
from netctl.controllers.managedcluster import building, conditions
from netctl.controllers.managedcluster.blueprint import Blueprint
from netctl.controllers.managedcluster.facts import Facts, read_network
from netctl.controllers.managedcluster.following import await_control_plane, follow
from netctl.controllers.managedcluster.kinds import Problem, name_of
from netctl.controllers.managedcluster.preflight import preflight, read_set
from netctl.controllers.managedcluster.primary import Primary
from netctl.controllers.managedcluster.work import Work


async def converge(work: Work, unsteady_for: float) -> float | None:
    """Make at most one cloud write, and return the seconds until the next pass, if one is due.

    `unsteady_for` is how much longer the set's membership has to stand still.
    """
    state, members = work.state, work.members
    with work.report.blaming(*_concerned(work)):
        await work.ledger.settle()
    if record := state.cluster:
        with work.report.blaming(*work.dependents):
            cluster = await work.cloud.get_cluster(record.target.cluster_id)
        if work.ledger.owns(cluster) or record.built or work.ledger.creating(record.target):
            return await _maintain(work, cluster)
        # The creation came to nothing, so the spec is free to change again.
        state.cluster = None
        await work.ledger.save()
        return 0

    plan, problems = read_set(members)
    if missing := members.missing():
        if problems:
            _judge(work, problems)
        else:
            _wait_for_members(work, *missing)
        return None
    if plan is None or not plan.addressable:
        _judge(work, problems + (preflight(plan, None, state)[1] if plan else []))
        return None
    return await _create(work, plan, problems, unsteady_for)


async def _create(
    work: Work, plan: Blueprint, problems: list[Problem], unsteady_for: float
) -> float:
    members, report, timing = work.members, work.report, work.options.timing
    try:
        with report.blaming(*_concerned(work)):
            cluster = await work.cloud.get_cluster(plan.cluster_id)
            facts = await read_network(work.cloud, plan, placing=True)
    except CloudError:
        if problems:
            _judge(work, problems)
        raise
    if cluster and work.ledger.owns(cluster):
        # The record was lost, but the mark proves whose the cluster is.
        building.accept(work, plan)
        building.recognise(work, plan, facts)
        found = Primary(cluster.subnet, "the cluster is already there")
        work.state.cluster = building.place(plan, found)
        await work.ledger.save()
        return 0

    facts = replace(facts, foreign_cluster=cluster is not None)
    primary, more = preflight(plan, facts, work.state)
    if not _judge(work, problems + more):
        return timing.resync  # the cure may lie in the cloud
    assert primary
    step = None
    if unsteady_for > 0:
        report.waiting(members.managed, "WaitingForNodePools", "Waiting in case more pools follow.")
    else:
        await _claim(work, plan, facts)
        step = await building.build_network(work, plan, facts)
    for pool in work.pools:
        await_control_plane(work, pool)
    if step or unsteady_for > 0:
        report.waiting(plan.control_plane, "WaitingForNetwork", "The network is not ready yet.")
        return step.delay if step else unsteady_for
    if paused := members.paused_pools:
        message = f"The cluster is not created while the pool {min(paused)} is paused."
        report.waiting(plan.control_plane, "WaitingForNodePools", message)
        return timing.resync
    return (await building.build_cluster(work, plan, building.place(plan, primary))).delay


async def _maintain(work: Work, cluster: GkeCluster | None) -> float:
    """Follow a cluster that has been asked for. Of all edits, only a new subnet has any effect."""
    state, ledger, report = work.state, work.ledger, work.report
    assert state.cluster
    await work.hold()
    ours = cluster if ledger.owns(cluster) else None
    awaited = not ours and not state.cluster.built
    delays = [work.options.timing.resync if awaited else await follow(work, ours)]

    plan, problems = read_set(work.members)
    managed, network = work.members.managed, state.cluster.network
    with report.blaming(managed):
        if plan and plan.addressable and not any(plan.changes_from(state.accepted)):
            facts = await read_network(work.cloud, plan, placing=False)
        else:
            facts = Facts(await work.cloud.get_vpc(network.project, network.name))
    if plan:
        known = replace(facts, foreign_cluster=cluster is not ours) if plan.addressable else None
        problems += preflight(plan, known, state)[1]
    accepted = bool(plan or problems) and _judge(work, problems)

    if not facts.vpc:
        report.failed(managed, CloudError(f"The {network} is gone.", Failure.NOT_FOUND))
    elif plan and accepted and (ours or awaited):
        await _claim(work, plan, facts)
        step = await building.build_network(work, plan, facts)
        if not step and awaited and not work.members.missing() and not work.members.paused_pools:
            step = await building.build_cluster(work, plan, state.cluster)
        delays += [step.delay] if step else []
    else:
        building.network_ready(work, facts.vpc)
    if step := ledger.unfinished():
        delays.append(step.delay)
    return min(delays)


async def _claim(work: Work, plan: Blueprint, facts: Facts) -> None:
    building.accept(work, plan)
    building.recognise(work, plan, facts)
    await work.ledger.save()
    await work.hold()


def _concerned(work: Work) -> list[Json]:
    """The objects that a failed read concerns, when it is about neither of them in particular."""
    return [obj for obj in (work.members.managed, work.members.control_plane) if obj]


def _judge(work: Work, problems: Sequence[Problem]) -> bool:
    """Report `SpecAccepted`, and make unready whatever has no cloud resource to follow."""
    verdict, state = conditions.acceptance(problems), work.state
    new_pools = [pool for pool in work.pools if name_of(pool) not in state.pools]
    for obj in (work.members.managed, *work.dependents):
        work.report.set(obj, [verdict])
        if problems and (not state.cluster or any(obj is pool for pool in new_pools)):
            work.report.ready(obj, verdict)
    return not problems


def _wait_for_members(work: Work, reason: str, message: str) -> None:
    members = work.members
    for obj in (members.managed, *work.dependents):
        if conditions.find(obj, "SpecAccepted"):
            work.report.set(obj, [conditions.acceptance([])])  # an old refusal no longer holds
    work.report.waiting(members.managed, reason, message)
    if members.control_plane:
        no_pools = reason == "WaitingForNodePools"
        own = "GKEControlPlaneRequiresAtLeastOneNodePool" if no_pools else reason
        work.report.waiting(members.control_plane, own, message)
    for pool in work.pools:
        await_control_plane(work, pool)
