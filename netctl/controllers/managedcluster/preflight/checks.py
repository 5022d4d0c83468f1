"""Every reason not to write to the cloud, found at once and with no I/O."""

from collections.abc import Iterator

from netctl import quoted
from netctl.admission import Finding
from netctl.cloud import MANAGED_SERVICE_RANGE, GkeCluster, Subnet, Vpc, is_gke_range
from netctl.controllers.managedcluster.preflight import capacity, edits, pools, ranges, versions
from netctl.controllers.managedcluster.preflight.observed import Observed
from netctl.controllers.managedcluster.preflight.primary import Primary, choose_primary
from netctl.controllers.managedcluster.spec.desired import DEFAULT_MTU, Desired, subnet_title
from netctl.controllers.managedcluster.spec.values import parse_cidr
from netctl.controllers.managedcluster.state import State

_MISSING = "SharedVPCResourceMissing"


def preflight(
    desired: Desired, observed: Observed | None, state: State, cluster: GkeCluster | None = None
) -> tuple[Primary | None, list[Finding]]:
    """Check a spec as a whole. Without `observed`, leave out what only the cloud can tell.

    Once the cluster is on record, only what differs from that record is checked: against `cluster`,
    which is ours as GKE reports it.
    """
    placing = state.cluster is None
    found = [] if placing else list(edits.refusals(desired, state))
    if found:
        observed = None  # the edit may name another network than the one that was read
    choice = choose_primary(desired, observed, state.cluster)
    primary = choice if isinstance(choice, Primary) else None
    found += pools.pool_findings(desired, state, cluster)
    found += versions.version_findings(desired, state, cluster)
    if observed:
        found += _uncreatable(desired, observed)
    if observed or placing:
        found += ranges.overlaps(desired, observed, state, primary or _stand_in(desired, observed))
    found += capacity.shortages(desired, state, primary or Primary("", ""), cluster)
    if observed:
        found += _conflicts(desired, observed, state)
    if observed and primary:
        found += pools.pod_range_findings(desired, state, primary, cluster)
        if desired.shared_vpc and placing:
            found += _shared_ranges(desired, primary)
    if isinstance(choice, Finding):
        found.append(choice)
    return primary, found


def _conflicts(desired: Desired, observed: Observed, state: State) -> Iterator[Finding]:
    """Find what exists and contradicts the spec. What was accepted once is not compared again."""
    if observed.vpc and not state.cluster:
        yield from _network_conflicts(desired, observed.vpc)
    for index, wanted in enumerate(desired.subnets):
        existing = observed.existing(wanted)
        if existing and not (state.cluster and subnet_title(wanted) in state.accepted):
            for path, message in _subnet_conflicts(wanted, existing):
                yield desired.network_finding("SubnetConflict", f"subnets[{index}].{path}", message)
    if observed.cluster and not state.owns(observed.cluster):
        message = f"a GKE cluster {quoted(desired.cluster_id.name)} exists that netctl did not make"
        yield Finding(f"{desired.control_plane} spec.clusterName", "GKEClusterNotOwned", message)


def _stand_in(desired: Desired, observed: Observed | None) -> Primary:
    """With no primary subnet chosen, let pods and services reuse any subnet's secondary range."""
    subnets = [*desired.subnets, *(observed.in_network() if observed else ())]
    offered = {
        cidr: cidr for s in subnets for name, cidr in s.ranges.items() if not is_gke_range(name)
    }
    return Primary("", "", Subnet("", desired.network, "", offered))


def _uncreatable(desired: Desired, observed: Observed) -> Iterator[Finding]:
    absent = f"does not exist in the host project {quoted(desired.network_project)}"
    if desired.shared_vpc and not observed.vpc:
        yield desired.network_finding(_MISSING, "name", f"{quoted(desired.network)} {absent}")
    for index, subnet in enumerate(desired.subnets):
        if observed.existing(subnet):
            continue
        if desired.shared_vpc:
            yield desired.network_finding(
                _MISSING, f"subnets[{index}]", f"{quoted(subnet.name)} {absent}"
            )
        elif not subnet.cidr:
            message = f"must be set, as {quoted(subnet.name)} does not exist yet"
            yield desired.network_finding("InvalidSpec", f"subnets[{index}].cidrBlock", message)


def _network_conflicts(desired: Desired, vpc: Vpc) -> Iterator[Finding]:
    existing = f"the existing network {quoted(vpc.name)}"
    if vpc.legacy:
        yield desired.network_finding("NetworkConflict", "name", f"{existing} is a legacy network")
    elif desired.mode_is_explicit and desired.auto_mode != vpc.auto_mode:
        message = f"{existing} is in {'auto' if vpc.auto_mode else 'custom'} mode"
        yield desired.network_finding("NetworkConflict", "autoCreateSubnetworks", message)
    if desired.mtu not in (DEFAULT_MTU, vpc.mtu):
        yield desired.network_finding("NetworkConflict", "mtu", f"{existing} has the MTU {vpc.mtu}")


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


def _shared_ranges(desired: Desired, primary: Primary) -> Iterator[Finding]:
    """GKE cannot add a range in a host project. Services need none unless they ask for a CIDR."""
    services = parse_cidr(desired.services.cidr or str(MANAGED_SERVICE_RANGE))
    managed = services is not None and services.subnet_of(MANAGED_SERVICE_RANGE)
    for block in (desired.pods,) if managed else (desired.pods, desired.services):
        if not primary.range_named(block.cidr):
            message = (
                "on a Shared VPC, must be the CIDR of a secondary range "
                f"of the subnet {quoted(primary.name)}"
            )
            yield Finding(block.field, _MISSING, message)
