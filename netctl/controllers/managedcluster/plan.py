"""The cloud writes that remain to be made, in order. No I/O."""

from dataclasses import dataclass, replace

from netctl.cloud import ClusterSpec, Subnet, Vpc, subnet_path, vpc_path
from netctl.controllers.managedcluster.preflight.observed import Observed
from netctl.controllers.managedcluster.preflight.primary import Primary
from netctl.controllers.managedcluster.spec.desired import Desired
from netctl.controllers.managedcluster.state import (
    OWNER_KEY,
    Action,
    ClusterRecord,
    Resource,
    State,
)


@dataclass(frozen=True)
class Change:
    """One cloud write. `request` is what it sends; a deletion has none."""

    action: Action
    target: Resource
    request: Vpc | Subnet | ClusterSpec | None = None
    #: For the cluster's creation: where it goes.
    placement: ClusterRecord | None = None

    def recorded_in(self, state: State) -> State:
        """Add what the record must hold before this write is sent."""
        if self.placement:
            return state.replace(cluster=self.placement)
        return state.with_resource(self.target) if self.action == "create" else state


def claim(desired: Desired, observed: Observed, state: State) -> State:
    """Put a spec that has passed the preflight on record, with whatever carries the mark.

    Recording marked resources repairs a record that has been lost.
    """
    accepted = state.accepted | desired.values if state.cluster else desired.values
    if accepted != state.accepted:
        # The edit may have removed the cause of a failure, so that write is tried again at once.
        state = state.replace(accepted=accepted, failed=None)
    if not state.cluster:
        state = state.replace(
            capi_cluster=desired.cluster.partition("/")[2],
            control_plane=desired.control_plane.partition("/")[2],
            pools={pool.name: pool.spec.name for pool in desired.pools},
        )
    if observed.vpc and state.is_marked(observed.vpc.description):
        state = state.with_resource(_network_target(desired))
    for subnet in observed.subnets.values():
        if state.is_marked(subnet.description):
            state = state.with_resource(_subnet_target(desired, subnet))
    return state


def place(desired: Desired, primary: Primary) -> ClusterRecord:
    """Fix where the cluster goes. A CIDR that its subnet has as a range stands for that range."""
    pods, services = (primary.range_named(b.cidr) for b in (desired.pods, desired.services))
    wanted = desired.cluster_id
    target = Resource("cluster", wanted.project, wanted.name, wanted.location)
    network = _network_target(desired)
    return ClusterRecord(target, network, primary.name, primary.rule, pods, services)


def network_changes(desired: Desired, observed: Observed, state: State) -> list[Change]:
    """List what the network lacks. A creation that has begun stays listed until it has finished."""
    vpc = Vpc(desired.network, auto_mode=desired.auto_mode, mtu=desired.mtu)
    wanted: list[tuple[Resource, Vpc | Subnet, object]] = [
        (_network_target(desired), vpc, observed.vpc),
        *((_subnet_target(desired, s), s, observed.existing(s)) for s in desired.subnets),
    ]
    changes = [
        Change("create", target, replace(request, description=state.marked(request.description)))
        for target, request, existing in wanted
        if not existing or state.is_creating(target)
    ]
    return sorted(
        changes, key=lambda c: (c.target.kind != "network", not state.is_creating(c.target))
    )


def cluster_creation(desired: Desired, placement: ClusterRecord, state: State) -> Change:
    """Ask for the GKE cluster with all its pools."""
    project = desired.network_project
    request = replace(
        desired.settings,
        network=vpc_path(project, desired.network),
        subnet=placement.subnet and subnet_path(project, desired.region, placement.subnet),
        pools=[pool.spec for pool in desired.pools],
        labels={**desired.settings.labels, OWNER_KEY: state.mark},
        pod_range=placement.pod_range,
        pod_cidr="" if placement.pod_range else desired.pods.cidr,
        service_range=placement.service_range,
        service_cidr="" if placement.service_range else desired.services.cidr,
    )
    return Change("create", placement.target, request, placement)


def _network_target(desired: Desired) -> Resource:
    return Resource("network", desired.network_project, desired.network)


def _subnet_target(desired: Desired, subnet: Subnet) -> Resource:
    return Resource("subnet", desired.network_project, subnet.name, subnet.region)
