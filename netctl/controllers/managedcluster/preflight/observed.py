"""What the cloud holds of the things that a spec names."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from netctl.cloud import GkeCluster, Provisioner, Router, Subnet, Vpc
from netctl.controllers.managedcluster.preflight import edits
from netctl.controllers.managedcluster.spec.desired import Desired
from netctl.controllers.managedcluster.state import State


@dataclass(frozen=True)
class Observed:
    """`Observed()` is an empty project.

    `subnets`, by region and name, holds the network's own, and any other that has a listed name.
    """

    vpc: Vpc | None = None
    subnets: Mapping[tuple[str, str], Subnet] = field(default_factory=dict)
    router: Router | None = None
    #: The GKE cluster that has the wanted name, whoever made it.
    cluster: GkeCluster | None = None

    def existing(self, wanted: Subnet) -> Subnet | None:
        return self.subnets.get((wanted.region, wanted.name))

    def in_network(self) -> list[Subnet]:
        return [s for s in self.subnets.values() if self.vpc and s.vpc == self.vpc.name]


async def observe(
    cloud: Provisioner, desired: Desired, state: State, cluster: GkeCluster | None
) -> Observed:
    """Read the network, and add the `cluster` that was found under the wanted name.

    Subnets that the spec does not list are read only if a new range has to fit in beside them.
    """
    project = desired.network_project
    vpc = await cloud.get_vpc(project, desired.network)
    names = [(subnet.region, subnet.name) for subnet in desired.subnets]
    primary = state.cluster.subnet if state.cluster else desired.chosen_subnet
    if primary and (not state.cluster or edits.is_edited(desired, state)):
        names.append((desired.region, primary))
    pod_ranges = (pool.spec.pod_range for pool in edits.new_pools(desired, state))
    adds_ranges = not state.cluster or any(own and own.create for own in pod_ranges)
    found: dict[tuple[str, str], Subnet] = {}
    if vpc and (adds_ranges or not set(vpc.subnets).issuperset(names)):
        wanted = vpc
        if desired.shared_vpc:
            # A tenant may have rights on its own subnets only, so read no more than it must.
            choosing = not state.cluster and (not names or vpc.auto_mode)
            local = tuple(at for at in vpc.subnets if choosing and at[0] == desired.region)
            wanted = replace(vpc, subnets=local)
        found = {(s.region, s.name): s for s in await cloud.subnets_of(project, wanted)}
    for at in names:
        if at not in found and (subnet := await cloud.get_subnet(project, *at)):
            found[at] = subnet
    router = None
    if vpc and needs_router(desired, vpc, state):
        router = await cloud.get_router(project, desired.region, router_name(desired, state))
    return Observed(vpc, found, router, cluster)


def needs_router(desired: Desired, vpc: Vpc | None, state: State) -> bool:
    """Private nodes reach the internet through NAT, which netctl adds to its own networks only."""
    return desired.private_nodes and (vpc is None or state.is_marked(vpc.description))


def router_name(desired: Desired, state: State) -> str:
    """Part of the mark keeps the name apart from those of other routers in the project."""
    return f"{desired.network[:50]}-nat-{state.mark[:8]}"
