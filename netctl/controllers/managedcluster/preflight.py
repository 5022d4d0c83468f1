"""Every reason not to write to the cloud, found at once and with no I/O."""

from collections.abc import Iterator

from netctl import quoted
from netctl.cloud import Subnet, Vpc
from netctl.controllers.managedcluster import ranges
from netctl.controllers.managedcluster.blueprint import DEFAULT_MTU, Blueprint, subnet_title
from netctl.controllers.managedcluster.facts import Facts
from netctl.controllers.managedcluster.fields import field_problems
from netctl.controllers.managedcluster.kinds import Problem, problem
from netctl.controllers.managedcluster.members import Members
from netctl.controllers.managedcluster.primary import Primary, choose
from netctl.controllers.managedcluster.state import State

_MISSING = "SharedVPCResourceMissing"


def read_set(members: Members) -> tuple[Blueprint | None, list[Problem]]:
    """Check references and single fields, and read the blueprint if there is enough for one."""
    found = [fault for obj in members.everything for fault in field_problems(obj)]
    mistyped = any(fault.reason == "InvalidSpec" for fault in found)
    if mistyped or not (members.cluster and members.control_plane):
        return None, [*found, *members.problems]
    plan = Blueprint(members)
    return plan, [*found, *members.problems, *plan.problems]


def preflight(
    plan: Blueprint, facts: Facts | None, state: State
) -> tuple[Primary | None, list[Problem]]:
    """Check a blueprint as a whole. Without `facts`, leave out what only the cloud can tell.

    Once the cluster is on record, the spec is compared with that record and not with the cloud.
    """
    placing = state.cluster is None
    found = [] if placing else list(plan.changes_from(state.accepted))
    if found:
        facts = None  # they may be about some other network
    choice = choose(plan, facts, state.cluster)
    primary = choice if isinstance(choice, Primary) else None
    if facts:
        found += _uncreatable(plan, facts)
    if facts or placing:
        found += ranges.overlaps(
            plan, facts, (primary or _stand_in(plan, facts)) if placing else None
        )
    if placing:
        found += ranges.shortages(plan, primary or Primary("", ""))
    if facts:
        if facts.vpc and placing:
            found += _network_conflicts(plan, facts.vpc)
        for index, wanted in enumerate(plan.subnets):
            existing = facts.existing(wanted)
            if existing and (placing or subnet_title(wanted) not in state.accepted):
                for path, message in _subnet_conflicts(wanted, existing):
                    found.append(plan.blame("SubnetConflict", f"subnets[{index}].{path}", message))
        if plan.shared_vpc and placing and primary:
            found += _shared_ranges(plan, primary)
        if facts.foreign_cluster:
            message = (
                f"a GKE cluster {quoted(plan.cluster_id.name)} exists that netctl did not make"
            )
            path = "spec.clusterName"
            found.append(problem("GKEClusterNotOwned", plan.control_plane, path, message))
    if isinstance(choice, Problem):
        found.append(choice)
    return primary, found


def _stand_in(plan: Blueprint, facts: Facts | None) -> Primary:
    """With no primary subnet chosen, let pods and services reuse any subnet's secondary range."""
    subnets = [*plan.subnets, *(facts.in_network() if facts else ())]
    offered = {cidr: cidr for subnet in subnets for cidr in subnet.ranges.values()}
    return Primary("", "", Subnet("", plan.network, "", offered))


def _uncreatable(plan: Blueprint, facts: Facts) -> Iterator[Problem]:
    absent = f"does not exist in the host project {quoted(plan.network_project)}"
    if plan.shared_vpc and not facts.vpc:
        yield plan.blame(_MISSING, "name", f"{quoted(plan.network)} {absent}")
    for index, subnet in enumerate(plan.subnets):
        if facts.existing(subnet):
            continue
        if plan.shared_vpc:
            yield plan.blame(_MISSING, f"subnets[{index}]", f"{quoted(subnet.name)} {absent}")
        elif not subnet.cidr:
            message = f"must be set, as {quoted(subnet.name)} does not exist yet"
            yield plan.blame("InvalidSpec", f"subnets[{index}].cidrBlock", message)


def _network_conflicts(plan: Blueprint, vpc: Vpc) -> Iterator[Problem]:
    existing = f"the existing network {quoted(vpc.name)}"
    if vpc.legacy:
        yield plan.blame("NetworkConflict", "name", f"{existing} is a legacy network")
    elif plan.mode_is_explicit and plan.auto_mode != vpc.auto_mode:
        message = f"{existing} is in {'auto' if vpc.auto_mode else 'custom'} mode"
        yield plan.blame("NetworkConflict", "autoCreateSubnetworks", message)
    if plan.mtu not in (DEFAULT_MTU, vpc.mtu):
        yield plan.blame("NetworkConflict", "mtu", f"{existing} has the MTU {vpc.mtu}")


def _subnet_conflicts(wanted: Subnet, found: Subnet) -> Iterator[tuple[str, str]]:
    existing = f"the existing subnet {quoted(found.name)}"
    if found.vpc != wanted.vpc:
        yield "name", f"{existing} belongs to the network {quoted(found.vpc)}"
        return
    if wanted.cidr not in ("", found.cidr):
        yield "cidrBlock", f"{existing} has the range {found.cidr}"
    for name, cidr in wanted.ranges.items():
        if found.ranges.get(name) != cidr:
            yield "secondaryCidrBlocks", f"{existing} has no range {quoted(name)} of {quoted(cidr)}"
    if wanted.purpose not in ("", found.purpose):
        yield "purpose", f"{existing} has the purpose {quoted(found.purpose)}"
    if wanted.private_google_access and not found.private_google_access:
        yield "privateGoogleAccess", f"{existing} has it switched off"
    if wanted.flow_logs and not found.flow_logs:
        yield "enableFlowLogs", f"{existing} has them switched off"


def _shared_ranges(plan: Blueprint, primary: Primary) -> Iterator[Problem]:
    for block in (plan.pods, plan.services):
        if not primary.range_named(block.cidr):
            message = (
                "on a Shared VPC, must be the CIDR of a secondary range "
                f"of the subnet {quoted(primary.name)}"
            )
            yield problem(_MISSING, block.obj, block.path, message)
