"""Which subnet holds the nodes."""

from dataclasses import dataclass

from netctl import quoted
from netctl.admission import Finding
from netctl.cloud import AUTO_MODE_RANGE, ORDINARY_PURPOSES, Subnet, is_gke_range
from netctl.controllers.managedcluster.kinds import PRIMARY_SUBNET
from netctl.controllers.managedcluster.preflight.observed import Observed
from netctl.controllers.managedcluster.spec.desired import Desired
from netctl.controllers.managedcluster.spec.values import parse_cidr
from netctl.controllers.managedcluster.state import ClusterRecord

_SHOWN = 20


@dataclass(frozen=True)
class Primary:
    """`name` is empty if GKE is to choose. `subnet` is the one meant, as far as it is known."""

    name: str
    rule: str
    subnet: Subnet | None = None

    def range_named(self, cidr: str) -> str:
        """Name the subnet's secondary range with this CIDR, if it has one that is not GKE's own."""
        ranges = self.subnet.ranges if self.subnet else {}
        names = (name for name, found in ranges.items() if found == cidr)
        return next((name for name in names if not is_gke_range(name)), "")


def auto_mode(desired: Desired, observed: Observed | None) -> bool:
    """Say whether the network is, or will be, in auto mode."""
    return observed.vpc.auto_mode if observed and observed.vpc else desired.auto_mode


def choose_primary(
    desired: Desired, observed: Observed | None, record: ClusterRecord | None = None
) -> Primary | Finding | None:
    """Apply the first rule that fits. None means that only the cloud could tell."""
    known = observed or Observed()
    listed = [known.existing(subnet) or subnet for subnet in desired.subnets]
    # Later entries win, so that a name stands for the subnet in the cluster's region.
    everything = sorted(
        [*known.subnets.values(), *listed], key=lambda s: s.region == desired.region
    )
    by_name = {subnet.name: subnet for subnet in everything}
    eligible = {name: s for name, s in by_name.items() if not _why_ineligible(s, desired, observed)}
    chosen = desired.chosen_subnet
    annotation = f"{desired.managed} metadata.annotations[{PRIMARY_SUBNET}]"

    if record:
        if chosen in (None, record.subnet):
            return Primary(record.subnet, record.rule, by_name.get(record.subnet))
        message = f"nodes cannot move from {quoted(record.subnet)} to {quoted(str(chosen))}"
        return Finding(annotation, "PrimarySubnetImmutable", message)

    if chosen is not None:
        if chosen in eligible:
            return Primary(chosen, f"the annotation {PRIMARY_SUBNET} names it", eligible[chosen])
        if chosen in by_name:
            why = _why_ineligible(by_name[chosen], desired, observed)
        elif observed is None:
            return None
        else:
            why = "is not listed and does not exist"
        message = f"{quoted(chosen)} {why}; the candidates are: {_names(eligible) or 'none'}"
        return Finding(annotation, "PrimarySubnetInvalid", message)

    for subnet in listed:
        if not _why_ineligible(subnet, desired, observed):
            return Primary(subnet.name, "it is the first eligible one listed", subnet)

    if auto_mode(desired, observed):
        automatic = next(filter(_is_automatic, eligible.values()), None)
        # GKE would look for the subnet in the cluster's own project.
        name = automatic.name if automatic and desired.shared_vpc else ""
        return Primary(name, "the network is in auto mode", automatic)

    if not listed:
        if observed is None:
            return None
        if len(eligible) == 1:
            [subnet] = eligible.values()
            return Primary(subnet.name, "it is the network's only eligible one", subnet)
        if eligible:
            message = f"name one of {_names(eligible)} in the annotation {PRIMARY_SUBNET}"
            return desired.network_finding("PrimarySubnetAmbiguous", "subnets", message)

    skipped = [
        f"{quoted(s.name)} {_why_ineligible(s, desired, observed)}"
        for s in (listed or everything)[:_SHOWN]
    ]
    message = f"list an ordinary subnet in {desired.region} for the nodes"
    return desired.network_finding("NoEligibleSubnet", "subnets", "; ".join([*skipped, message]))


def _why_ineligible(subnet: Subnet, desired: Desired, observed: Observed | None) -> str | None:
    if subnet.vpc != desired.network:
        return f"belongs to the network {quoted(subnet.vpc)}"
    if subnet.region != desired.region:
        return f"is in {quoted(subnet.region)}, not in {quoted(desired.region)}"
    if subnet.purpose not in ORDINARY_PURPOSES:
        return f"has the purpose {quoted(subnet.purpose)}"
    if observed and not subnet.cidr:
        return "has no IPv4 range"
    return None


def _is_automatic(subnet: Subnet) -> bool:
    network = parse_cidr(subnet.cidr)
    return network is not None and network.subnet_of(AUTO_MODE_RANGE)


def _names(subnets: dict[str, Subnet]) -> str:
    return ", ".join(map(quoted, sorted(subnets)[:_SHOWN])) + ", ..." * (len(subnets) > _SHOWN)
