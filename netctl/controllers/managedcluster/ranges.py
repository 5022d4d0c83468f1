"""Address ranges: those that collide, and those that cannot hold the first nodes."""

from collections.abc import Iterator
from ipaddress import IPv4Network
from typing import NamedTuple

from netctl import Json, quoted
from netctl.cloud import AUTO_MODE_RANGE, Subnet
from netctl.controllers.managedcluster.blueprint import Blueprint
from netctl.controllers.managedcluster.facts import Facts
from netctl.controllers.managedcluster.kinds import Problem, problem
from netctl.controllers.managedcluster.primary import Primary, auto_mode
from netctl.controllers.managedcluster.reading import parse_cidr

_RESERVED_ADDRESSES = 4
_DEFAULT_MAX_PODS = 110


class _Range(NamedTuple):
    network: IPv4Network
    title: str
    #: The field that asks for it; None if it is there already.
    field: tuple[Json, str] | None


def overlaps(plan: Blueprint, facts: Facts | None, primary: Primary | None) -> Iterator[Problem]:
    """Check new ranges against all others. Without `primary`, leave out pods and services."""
    known = facts or Facts()
    ranges = [r for subnet in known.in_network() for r in _ranges_of(subnet, plan, None)]
    for index, subnet in enumerate(plan.subnets):
        # With no facts to go by, a subnet named after its network is taken for the automatic one.
        automatic = not facts and plan.auto_mode and subnet.name == plan.network
        if not known.existing(subnet):
            ranges += _ranges_of(subnet, plan, None if automatic else index)
    reused = set()
    for block in (plan.pods, plan.services) if primary else ():
        if primary and primary.range_named(block.cidr) and block.cidr not in reused:
            reused.add(block.cidr)
        elif network := parse_cidr(block.cidr):
            ranges.append(_Range(network, f"the {block.use} range", (block.obj, block.path)))
    if auto_mode(plan, facts):
        title = "the range of a network with autoCreateSubnetworks"
        ranges.append(_Range(AUTO_MODE_RANGE, title, None))

    # CIDRs either nest or are apart, so each needs comparing only with the widest around it.
    ranges.sort(key=lambda r: (r.network, r.field is not None))
    widest = None
    for inner in ranges:
        if widest is None or not widest.network.overlaps(inner.network):
            widest = inner
            continue
        new, other = (inner, widest) if inner.field else (widest, inner)
        if new.field:
            message = f"{new.network} overlaps {other.network}, {other.title}"
            yield problem("CIDROverlap", *new.field, message)


def shortages(plan: Blueprint, primary: Primary) -> Iterator[Problem]:
    """Check that the node subnet and the pod range can hold all pools' nodes."""
    nodes = sum(pool.nodes for pool in plan.pools)
    if primary.subnet and (network := parse_cidr(primary.subnet.cidr)):
        room = network.num_addresses - _RESERVED_ADDRESSES
        if room < nodes:
            message = f"{quoted(primary.subnet.name)}, {network}, holds {room} nodes, not {nodes}"
            yield plan.blame("RangeTooSmall", "subnets", message)
    cidr = plan.pods.cidr
    if network := parse_cidr(f"0.0.0.0{cidr}" if cidr.startswith("/") else cidr):
        needed = sum(pool.nodes * _addresses_per_node(pool.spec.max_pods) for pool in plan.pools)
        if network.num_addresses < needed:
            message = (
                f"{cidr} has {network.num_addresses} addresses and {nodes} nodes take {needed}; "
                "widen it or lower maxPodsPerNode"
            )
            yield problem("RangeTooSmall", plan.pods.obj, plan.pods.path, message)


def _addresses_per_node(max_pods: int) -> int:
    return 1 << (2 * (max_pods or _DEFAULT_MAX_PODS) - 1).bit_length()


def _ranges_of(subnet: Subnet, plan: Blueprint, index: int | None) -> Iterator[_Range]:
    for name, cidr in [("", subnet.cidr), *subnet.ranges.items()]:
        if network := parse_cidr(cidr):
            which = f"the secondary range {quoted(name)}" if name else "the primary range"
            path = f"secondaryCidrBlocks[{quoted(name)}]" if name else "cidrBlock"
            field = (plan.managed, f"spec.network.subnets[{index}].{path}")
            title = f"{which} of the subnet {quoted(subnet.name)}"
            yield _Range(network, title, None if index is None else field)
