"""The writes that create a set's network, subnets and GKE cluster, one at a time."""

from dataclasses import replace

from netctl.cloud import ClusterSpec, Subnet, Vpc, subnet_path, vpc_path
from netctl.controllers.managedcluster.blueprint import Blueprint
from netctl.controllers.managedcluster.conditions import Verdict
from netctl.controllers.managedcluster.facts import Facts
from netctl.controllers.managedcluster.kinds import dig, name_of
from netctl.controllers.managedcluster.ledger import Step
from netctl.controllers.managedcluster.primary import Primary
from netctl.controllers.managedcluster.state import OWNER_KEY, ClusterRecord, Resource
from netctl.controllers.managedcluster.work import Work


def place(plan: Blueprint, primary: Primary) -> ClusterRecord:
    """Fix where the cluster goes. A CIDR that its subnet has as a range stands for that range."""
    pods, services = (primary.range_named(block.cidr) for block in (plan.pods, plan.services))
    wanted = plan.cluster_id
    target = Resource("cluster", wanted.project, wanted.name, wanted.location)
    return ClusterRecord(target, _network_target(plan), primary.name, primary.rule, pods, services)


def cluster_spec(plan: Blueprint, record: ClusterRecord, mark: str) -> ClusterSpec:
    """Say what to ask of GKE."""
    return ClusterSpec(
        network=vpc_path(plan.network_project, plan.network),
        subnet=record.subnet and subnet_path(plan.network_project, plan.region, record.subnet),
        pools=[pool.spec for pool in plan.pools],
        description=plan.description,
        labels=plan.labels | {OWNER_KEY: mark},
        version=plan.version,
        release_channel=plan.release_channel,
        pod_range=record.pod_range,
        pod_cidr="" if record.pod_range else plan.pods.cidr,
        service_range=record.service_range,
        service_cidr="" if record.service_range else plan.services.cidr,
    )


def accept(work: Work, plan: Blueprint) -> None:
    """Put a blueprint on record."""
    state, members = work.state, work.members
    accepted = state.accepted | plan.accepted if state.cluster else plan.accepted
    if accepted != state.accepted:
        state.accepted, state.setback = accepted, None  # the edit may be the cure
    if not state.cluster:
        state.capi_cluster = name_of(members.cluster or {})
        state.control_plane = name_of(plan.control_plane)
        state.pools = {name_of(pool.obj): pool.spec.name for pool in plan.pools}


def recognise(work: Work, plan: Blueprint, facts: Facts) -> None:
    """Record whatever carries the set's mark, which repairs a record that has been lost."""
    if facts.vpc and work.state.is_marked(facts.vpc.description):
        _record(work, _network_target(plan))
    for subnet in facts.subnets.values():
        if work.state.is_marked(subnet.description):
            _record(work, _subnet_target(plan, subnet))


def network_ready(work: Work, vpc: Vpc) -> None:
    managed = work.members.managed
    network = dig(managed, "status.network", dict[str, object]()) | {"selfLink": vpc.self_link}
    work.report.ready(managed, Verdict("", True, message=f"The network {vpc.name} is ready."))
    work.report.set(managed, network=network)


async def build_network(work: Work, plan: Blueprint, facts: Facts) -> Step | None:
    """Take the next step towards the network and its subnets; None once they are all there."""
    step = await _next_network_write(work, plan, facts)
    managed = work.members.managed
    if step is None:
        assert facts.vpc
        network_ready(work, facts.vpc)
    elif step.error:
        work.report.failed(managed, step.error)
    elif work.state.cluster and facts.vpc:
        network_ready(work, facts.vpc)  # one more subnet takes nothing from a running cluster
    else:
        work.report.waiting(managed, "NetworkCreating", step.message)
    return step


async def build_cluster(work: Work, plan: Blueprint, placed: ClusterRecord) -> Step:
    """Ask for the GKE cluster with all its pools, or ask again."""
    spec = cluster_spec(plan, placed, work.state.mark)
    await work.announce(placed.subnet, placed.rule)

    def record() -> None:
        work.state.cluster = placed

    step = await work.ledger.write(
        "create", placed.target, lambda _: work.cloud.create_cluster(plan.cluster_id, spec), record
    )
    if step.error:
        work.report.failed(plan.control_plane, step.error, creating=True)
    else:
        work.report.follow(plan.control_plane, "PROVISIONING", step.message)
    return step


async def _next_network_write(work: Work, plan: Blueprint, facts: Facts) -> Step | None:
    ledger, cloud, state, project = work.ledger, work.cloud, work.state, plan.network_project
    target = _network_target(plan)
    if facts.vpc is None or ledger.creating(target):
        vpc = Vpc(
            plan.network, auto_mode=plan.auto_mode, mtu=plan.mtu, description=state.marked("")
        )
        return await ledger.write(
            "create",
            target,
            lambda request_id: cloud.create_vpc(project, vpc, request_id),
            lambda: _record(work, target),
        )
    begun = (s for s in plan.subnets if ledger.creating(_subnet_target(plan, s)))
    missing = (s for s in plan.subnets if not facts.existing(s))
    wanted = next(begun, None) or next(missing, None)
    if wanted is None:
        return None
    subnet = replace(wanted, description=state.marked(wanted.description))
    target = _subnet_target(plan, subnet)
    return await ledger.write(
        "create",
        target,
        lambda request_id: cloud.create_subnet(project, subnet, request_id),
        lambda: _record(work, target),
    )


def _network_target(plan: Blueprint) -> Resource:
    return Resource("network", plan.network_project, plan.network)


def _subnet_target(plan: Blueprint, subnet: Subnet) -> Resource:
    return Resource("subnet", plan.network_project, subnet.name, subnet.region)


def _record(work: Work, target: Resource) -> None:
    if target not in work.state.resources:
        work.state.resources.append(target)
