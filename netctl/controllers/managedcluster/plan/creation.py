"""What it takes to create a cluster: the network, its subnets and NAT, then GKE's cluster."""

from dataclasses import replace

from netctl.cloud import Router, Subnet, Vpc, subnet_path, vpc_path
from netctl.controllers.managedcluster.plan.change import Change
from netctl.controllers.managedcluster.preflight.observed import (
    Observed,
    needs_router,
    router_name,
)
from netctl.controllers.managedcluster.preflight.primary import Primary
from netctl.controllers.managedcluster.preflight.versions import pool_version
from netctl.controllers.managedcluster.spec.desired import Desired, subnet_title
from netctl.controllers.managedcluster.state import OWNER_KEY, ClusterRecord, Resource, State


def claim(desired: Desired, observed: Observed, state: State) -> State:
    """Put a spec that has passed the preflight on record, with whatever carries the mark.

    Once the cluster is on record this adds only new subnets, as each edit is recorded when it is
    done. Recording marked resources repairs a record that has been lost.
    """
    if state.cluster:
        subnets = {key: desired.values[key] for key in map(subnet_title, desired.subnets)}
        state = state.replace(accepted=state.accepted | subnets)
    else:
        state = state.replace(
            accepted=desired.values,
            attempted=[],
            adding="",
            capi_cluster=desired.cluster.partition("/")[2],
            control_plane=desired.control_plane.partition("/")[2],
            pools={pool.name: pool.spec.name for pool in desired.pools},
        )
    for found in (observed.vpc, *observed.subnets.values(), observed.router):
        if found and state.is_marked(found.description):
            state = state.with_resource(_target(desired, found))
    return state


def place(desired: Desired, primary: Primary) -> ClusterRecord:
    """Fix where the cluster goes. A CIDR that its subnet has as a range stands for that range."""
    pods, services = (primary.range_named(b.cidr) for b in (desired.pods, desired.services))
    wanted = desired.cluster_id
    target = Resource("cluster", wanted.project, wanted.name, wanted.location)
    network = _target(desired, Vpc(desired.network))
    return ClusterRecord(target, network, primary.name, primary.rule, pods, services)


def network_changes(desired: Desired, observed: Observed, state: State) -> list[Change]:
    """List what the network lacks. A creation that has begun stays listed until it has finished."""
    vpc = Vpc(desired.network, auto_mode=desired.auto_mode, mtu=desired.mtu)
    wanted: list[tuple[Vpc | Subnet | Router, object, str, str]] = [
        (vpc, observed.vpc, f"{desired.managed} spec.network.name", f"the network {vpc.name}")
    ]
    for subnet in desired.subnets:
        field, what = (
            desired.roots[subnet_title(subnet)],
            f"the subnet {subnet.name}, {subnet.cidr}",
        )
        wanted.append((subnet, observed.existing(subnet), field, what))
    if needs_router(desired, observed.vpc, state):
        router = Router(router_name(desired, state), desired.network, desired.region)
        field = f"{desired.control_plane} spec.clusterNetwork.privateCluster.enablePrivateNodes"
        wanted.append(
            (router, observed.router, field, f"a Cloud Router with NAT in {router.region}")
        )
    changes = []
    for request, existing, field, what in wanted:
        target = _target(desired, request)
        if not existing or state.is_creating(target):
            marked = replace(request, description=state.marked(request.description))
            changes.append(Change("create", target, marked, summary=f"create {what}", field=field))
    return sorted(
        changes, key=lambda c: (c.target.kind != "network", not state.is_creating(c.target))
    )


def cluster_creation(desired: Desired, placement: ClusterRecord, state: State) -> Change:
    """Ask for the GKE cluster with all its pools."""
    project, version = desired.network_project, desired.settings.version
    request = replace(
        desired.settings,
        network=vpc_path(project, desired.network),
        subnet=placement.subnet and subnet_path(project, desired.region, placement.subnet),
        pools=[
            replace(pool.spec, version=pool_version(pool.spec.version, version))
            for pool in desired.pools
        ],
        labels={**desired.settings.labels, OWNER_KEY: state.mark},
        pod_range=placement.pod_range,
        pod_cidr="" if placement.pod_range else desired.pods.cidr,
        service_range=placement.service_range,
        service_cidr="" if placement.service_range else desired.services.cidr,
    )
    pools = ", ".join(pool.spec.name for pool in desired.pools)
    summary = (
        f"create the GKE {placement.target}, with {f'the pools {pools}' if pools else 'Autopilot'}"
    )
    field = f"{desired.control_plane} spec"
    return Change(
        "create", placement.target, request, summary=summary, field=field, placement=placement
    )


def whole_plan(
    desired: Desired, observed: Observed, state: State, primary: Primary
) -> list[Change]:
    """List all that remains to be made of a new cluster."""
    cluster = cluster_creation(desired, place(desired, primary), state)
    return [*network_changes(desired, observed, state), cluster]


def _target(desired: Desired, resource: Vpc | Subnet | Router) -> Resource:
    if isinstance(resource, Vpc):
        return Resource("network", desired.network_project, resource.name)
    if isinstance(resource, Subnet):
        return Resource("subnet", desired.network_project, resource.name, resource.region)
    return Resource("router", desired.network_project, resource.name, resource.region)
