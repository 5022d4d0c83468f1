"""Asks the cloud what the rules need to know."""

from netctl.cloud import NetworkCache, subnet_name, vpc_name
from netctl.controllers.gkenetworkparamset.rules import SubnetLookup
from netctl.controllers.kinds import ParamSetSpec


async def look_up_subnet(cloud: NetworkCache, spec: ParamSetSpec) -> SubnetLookup:
    """Look up a spec's subnet and VPC, or raise `CloudError`. An invalid name costs no request."""
    placement = await cloud.placement()
    name, vpc = subnet_name(spec.vpc_subnet, placement), vpc_name(spec.vpc, placement)
    subnet = await cloud.subnet(name, spec.range_names) if name else None
    # A subnet proves that its own VPC exists.
    if subnet is None or placement.shared_vpc or subnet.vpc == vpc:
        return SubnetLookup(placement, subnet, True)
    return SubnetLookup(placement, subnet, bool(vpc and await cloud.vpc(vpc)))
