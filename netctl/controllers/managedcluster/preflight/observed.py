"""What the cloud holds of the things that a spec names."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from netctl.cloud import Provisioner, Subnet, Vpc
from netctl.controllers.managedcluster.spec.desired import Desired


@dataclass(frozen=True)
class Observed:
    """`Observed()` is an empty project.

    `subnets`, by region and name, holds the network's own, and any other that has a listed name.
    """

    vpc: Vpc | None = None
    subnets: Mapping[tuple[str, str], Subnet] = field(default_factory=dict)
    #: Whether a GKE cluster without this cluster's mark has the wanted name.
    foreign_cluster: bool = False

    def existing(self, wanted: Subnet) -> Subnet | None:
        return self.subnets.get((wanted.region, wanted.name))

    def in_network(self) -> list[Subnet]:
        return [s for s in self.subnets.values() if self.vpc and s.vpc == self.vpc.name]


async def observe_network(cloud: Provisioner, desired: Desired, *, placing: bool) -> Observed:
    """Read the network. The rest of its subnets matter only if ranges are to be added to it.

    `placing` says that the cluster is yet to be created.
    """
    project = desired.network_project
    vpc = await cloud.get_vpc(project, desired.network)
    names = [(subnet.region, subnet.name) for subnet in desired.subnets]
    if placing and desired.chosen_subnet:
        names.append((desired.region, desired.chosen_subnet))
    found: dict[tuple[str, str], Subnet] = {}
    if vpc and (placing or not set(vpc.subnets).issuperset(names)):
        wanted = vpc
        if desired.shared_vpc:
            # A tenant may have rights on its own subnets only, so read no more than it must.
            choosing = not names or vpc.auto_mode
            local = tuple(at for at in vpc.subnets if choosing and at[0] == desired.region)
            wanted = replace(vpc, subnets=local)
        found = {(s.region, s.name): s for s in await cloud.subnets_of(project, wanted)}
    for at in names:
        if at not in found and (subnet := await cloud.get_subnet(project, *at)):
            found[at] = subnet
    return Observed(vpc, found)
