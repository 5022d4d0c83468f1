"""Which subnet holds the nodes."""

from dataclasses import dataclass

from netctl import quoted
from netctl.cloud import AUTO_MODE_RANGE, ORDINARY_PURPOSES, Subnet
from netctl.controllers.managedcluster.blueprint import Blueprint
from netctl.controllers.managedcluster.facts import Facts
from netctl.controllers.managedcluster.kinds import PRIMARY_SUBNET, Problem, problem
from netctl.controllers.managedcluster.reading import parse_cidr
from netctl.controllers.managedcluster.state import ClusterRecord

_ANNOTATION = f"metadata.annotations[{PRIMARY_SUBNET}]"
_SHOWN = 20


@dataclass(frozen=True)
class Primary:
    """`name` is empty if GKE is to choose. `subnet` is the one meant, as far as it is known."""

    name: str
    rule: str
    subnet: Subnet | None = None

    def range_named(self, cidr: str) -> str:
        """Name the subnet's secondary range with this CIDR, if it has one."""
        ranges = self.subnet.ranges if self.subnet else {}
        return next((name for name, found in ranges.items() if found == cidr), "")


def auto_mode(plan: Blueprint, facts: Facts | None) -> bool:
    """Say whether the network is, or will be, in auto mode."""
    return facts.vpc.auto_mode if facts and facts.vpc else plan.auto_mode


def choose(
    plan: Blueprint, facts: Facts | None, record: ClusterRecord | None = None
) -> Primary | Problem | None:
    """Apply the first rule that fits. None means that only the cloud could tell."""
    known = facts or Facts()
    listed = [known.existing(subnet) or subnet for subnet in plan.subnets]
    # Later entries win, so that a name stands for the subnet in the cluster's region.
    everything = sorted([*known.subnets.values(), *listed], key=lambda s: s.region == plan.region)
    by_name = {subnet.name: subnet for subnet in everything}
    eligible = {name: s for name, s in by_name.items() if not _unfit(s, plan, facts)}
    chosen = plan.chosen_subnet

    if record:
        if chosen in (None, record.subnet):
            return Primary(record.subnet, record.rule)
        message = f"nodes cannot move from {quoted(record.subnet)} to {quoted(str(chosen))}"
        return problem("PrimarySubnetImmutable", plan.managed, _ANNOTATION, message)

    if chosen is not None:
        if chosen in eligible:
            return Primary(chosen, f"the annotation {PRIMARY_SUBNET} names it", eligible[chosen])
        if chosen in by_name:
            why = _unfit(by_name[chosen], plan, facts)
        elif facts is None:
            return None
        else:
            why = "is not listed and does not exist"
        message = f"{quoted(chosen)} {why}; the candidates are: {_names(eligible) or 'none'}"
        return problem("PrimarySubnetInvalid", plan.managed, _ANNOTATION, message)

    for subnet in listed:
        if not _unfit(subnet, plan, facts):
            return Primary(subnet.name, "it is the first eligible one listed", subnet)

    if auto_mode(plan, facts):
        automatic = next(filter(_is_automatic, eligible.values()), None)
        # GKE would look for the subnet in the cluster's own project.
        name = automatic.name if automatic and plan.shared_vpc else ""
        return Primary(name, "the network is in auto mode", automatic)

    if not listed:
        if facts is None:
            return None
        if len(eligible) == 1:
            [subnet] = eligible.values()
            return Primary(subnet.name, "it is the network's only eligible one", subnet)
        if eligible:
            message = f"name one of {_names(eligible)} in the annotation {PRIMARY_SUBNET}"
            return plan.blame("PrimarySubnetAmbiguous", "subnets", message)

    skipped = [
        f"{quoted(s.name)} {_unfit(s, plan, facts)}" for s in (listed or everything)[:_SHOWN]
    ]
    message = f"list an ordinary subnet in {plan.region} for the nodes"
    return plan.blame("NoEligibleSubnet", "subnets", "; ".join([*skipped, message]))


def _unfit(subnet: Subnet, plan: Blueprint, facts: Facts | None) -> str | None:
    if subnet.vpc != plan.network:
        return f"belongs to the network {quoted(subnet.vpc)}"
    if subnet.region != plan.region:
        return f"is in {quoted(subnet.region)}, not in {quoted(plan.region)}"
    if subnet.purpose not in ORDINARY_PURPOSES:
        return f"has the purpose {quoted(subnet.purpose)}"
    if facts and not subnet.cidr:
        return "has no IPv4 range"
    return None


def _is_automatic(subnet: Subnet) -> bool:
    network = parse_cidr(subnet.cidr)
    return network is not None and network.subnet_of(AUTO_MODE_RANGE)


def _names(subnets: dict[str, Subnet]) -> str:
    return ", ".join(map(quoted, sorted(subnets)[:_SHOWN])) + ", ..." * (len(subnets) > _SHOWN)
