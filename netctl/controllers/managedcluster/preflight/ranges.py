"""Address ranges that collide."""

from collections.abc import Iterator
from ipaddress import IPv4Network
from typing import NamedTuple

from netctl import quoted
from netctl.admission import Finding
from netctl.cloud import AUTO_MODE_RANGE, Subnet
from netctl.controllers.managedcluster.preflight import edits
from netctl.controllers.managedcluster.preflight.observed import Observed
from netctl.controllers.managedcluster.preflight.primary import Primary, auto_mode
from netctl.controllers.managedcluster.spec.desired import Desired
from netctl.controllers.managedcluster.spec.values import parse_cidr
from netctl.controllers.managedcluster.state import State


class _Range(NamedTuple):
    network: IPv4Network
    title: str
    #: The field that asks for it; empty if the range exists already.
    field: str


def overlaps(
    desired: Desired, observed: Observed | None, state: State, primary: Primary
) -> Iterator[Finding]:
    """Check new ranges against all others. Those of a cluster that exists are in its subnet."""
    known = observed or Observed()
    ranges = [r for subnet in known.in_network() for r in _ranges_of(subnet, desired, None)]
    for index, subnet in enumerate(desired.subnets):
        # Without the cloud, a subnet named after its network is taken for the automatic one.
        automatic = not observed and desired.auto_mode and subnet.name == desired.network
        if not known.existing(subnet):
            ranges += _ranges_of(subnet, desired, None if automatic else index)
    reused = set()
    for block in (desired.pods, desired.services) if not state.cluster else ():
        if primary.range_named(block.cidr) and block.cidr not in reused:
            reused.add(block.cidr)
        elif network := parse_cidr(block.cidr):
            ranges.append(_Range(network, f"the {block.use} range", block.field))
    for pool in edits.new_pools(desired, state):
        own = pool.spec.pod_range
        if own and own.create and (network := parse_cidr(own.cidr)):
            field = f"{pool.title} spec.nodeNetwork.podRangeCidrBlock"
            ranges.append(_Range(network, f"the pod range of {pool.title}", field))
    private = desired.settings.private
    if private and (network := parse_cidr(private.control_plane_cidr)):
        field = f"{desired.control_plane} spec.clusterNetwork.privateCluster.controlPlaneCidrBlock"
        ranges.append(_Range(network, "the control plane's range", "" if state.cluster else field))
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


def _ranges_of(subnet: Subnet, desired: Desired, index: int | None) -> Iterator[_Range]:
    for name, cidr in [("", subnet.cidr), *subnet.ranges.items()]:
        if network := parse_cidr(cidr):
            which = f"the secondary range {quoted(name)}" if name else "the primary range"
            path = f"secondaryCidrBlocks[{quoted(name)}]" if name else "cidrBlock"
            field = f"{desired.managed} spec.network.subnets[{index}].{path}"
            title = f"{which} of the subnet {quoted(subnet.name)}"
            yield _Range(network, title, "" if index is None else field)
