"""Asks the cloud what the rules need to know."""

from netctl.cloud import NetworkCache, subnet_name, vpc_name
from netctl.controllers.gkenetworkparamset.rules import Facts
from netctl.controllers.kinds import ParamSetSpec


async def gather_facts(cloud: NetworkCache, spec: ParamSetSpec) -> Facts:
    """Look up a spec's subnet and VPC, or raise `CloudError`. What is no name costs no request."""
    placement = await cloud.placement()
    name, vpc = subnet_name(spec.vpc_subnet, placement), vpc_name(spec.vpc, placement)
    subnet = await cloud.subnet(name, spec.range_names) if name else None
    # A subnet proves that its own VPC exists.
    if subnet is None or placement.shared_vpc or subnet.vpc == vpc:
        return Facts(placement, subnet, True)
    return Facts(placement, subnet, bool(vpc and await cloud.vpc(vpc)))
