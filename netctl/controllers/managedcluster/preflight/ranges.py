"""Address ranges: those that collide, and those that cannot hold the first nodes."""

from collections.abc import Iterator
from ipaddress import IPv4Network
from typing import NamedTuple

from netctl import quoted
from netctl.admission import Finding
from netctl.cloud import AUTO_MODE_RANGE, Subnet
from netctl.controllers.managedcluster.preflight.observed import Observed
from netctl.controllers.managedcluster.preflight.primary import Primary, auto_mode
from netctl.controllers.managedcluster.spec.desired import Desired
from netctl.controllers.managedcluster.spec.values import parse_cidr

_RESERVED_ADDRESSES = 4
_DEFAULT_MAX_PODS = 110


class _Range(NamedTuple):
    network: IPv4Network
    title: str
    #: The field that asks for it; empty if the range exists already.
    field: str


def overlaps(
    desired: Desired, observed: Observed | None, primary: Primary | None
) -> Iterator[Finding]:
    """Check new ranges against all others. Without `primary`, leave out pods and services."""
    known = observed or Observed()
    ranges = [r for subnet in known.in_network() for r in _ranges_of(subnet, desired, None)]
    for index, subnet in enumerate(desired.subnets):
        # Without the cloud, a subnet named after its network is taken for the automatic one.
        automatic = not observed and desired.auto_mode and subnet.name == desired.network
        if not known.existing(subnet):
            ranges += _ranges_of(subnet, desired, None if automatic else index)
    reused = set()
    for block in (desired.pods, desired.services) if primary else ():
        if primary and primary.range_named(block.cidr) and block.cidr not in reused:
            reused.add(block.cidr)
        elif network := parse_cidr(block.cidr):
            ranges.append(_Range(network, f"the {block.use} range", block.field))
    if auto_mode(desired, observed):
        title = "the range of a network with autoCreateSubnetworks"
        ranges.append(_Range(AUTO_MODE_RANGE, title, ""))

    # CIDRs either nest or are apart, so each needs comparing only with the widest around it.
    ranges.sort(key=lambda r: (r.network, bool(r.field)))
    widest = None
    for inner in ranges:
        if widest is None or not widest.network.overlaps(inner.network):
            widest = inner
            continue
        new, other = (inner, widest) if inner.field else (widest, inner)
        if new.field:
            message = f"{new.network} overlaps {other.network}, {other.title}"
            yield Finding(new.field, "CIDROverlap", message)


def shortages(desired: Desired, primary: Primary) -> Iterator[Finding]:
    """Check that the node subnet and the pod range can hold all pools' nodes."""
    nodes = sum(pool.nodes for pool in desired.pools)
    if primary.subnet and (network := parse_cidr(primary.subnet.cidr)):
        room = network.num_addresses - _RESERVED_ADDRESSES
        if room < nodes:
            message = f"{quoted(primary.subnet.name)}, {network}, holds {room} nodes, not {nodes}"
            yield desired.network_finding("RangeTooSmall", "subnets", message)
    cidr = desired.pods.cidr
    if network := parse_cidr(f"0.0.0.0{cidr}" if cidr.startswith("/") else cidr):
        needed = sum(pool.nodes * _addresses_per_node(pool.spec.max_pods) for pool in desired.pools)
        if network.num_addresses < needed:
            message = (
                f"{cidr} has {network.num_addresses} addresses and {nodes} nodes take {needed}; "
                "widen it or lower maxPodsPerNode"
            )
            yield Finding(desired.pods.field, "RangeTooSmall", message)


def _addresses_per_node(max_pods: int) -> int:
    return 1 << (2 * (max_pods or _DEFAULT_MAX_PODS) - 1).bit_length()


def _ranges_of(subnet: Subnet, desired: Desired, index: int | None) -> Iterator[_Range]:
    for name, cidr in [("", subnet.cidr), *subnet.ranges.items()]:
        if network := parse_cidr(cidr):
            which = f"the secondary range {quoted(name)}" if name else "the primary range"
            path = f"secondaryCidrBlocks[{quoted(name)}]" if name else "cidrBlock"
            field = f"{desired.managed} spec.network.subnets[{index}].{path}"
            title = f"{which} of the subnet {quoted(subnet.name)}"
            yield _Range(network, title, "" if index is None else field)
