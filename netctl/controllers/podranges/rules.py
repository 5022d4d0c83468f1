"""What the GKENetworkParamSet `default` should be, as pure functions."""

from collections.abc import Iterable
from ipaddress import IPv4Network

from netctl.cloud import Placement, Subnet
from netctl.controllers.kinds import DEFAULT_PARAM_SET, ParamSet, ParamSetSpec, PodRanges

POD_RANGE_LABEL = "cloud.google.com/gke-np-default-pod-range"
_MODE = "addonmanager.kubernetes.io/mode"
LABELS = {_MODE: "EnsureExists"}
ANNOTATIONS = {
    "components.gke.io/layer": "addon",
    "components.gke.io/component-name": "cloud-controller-manager",
}


def is_managed(param_set: ParamSet) -> bool:
    """Say whether this is `default`, and the addon manager does not keep it itself."""
    return (
        param_set.name == DEFAULT_PARAM_SET and param_set.metadata.labels.get(_MODE) != "Reconcile"
    )


def cluster_range(subnet: Subnet | None, cluster_cidr: IPv4Network) -> str | None:
    """Return the name of the secondary range that is the cluster's own pod range."""
    ranges = subnet.ranges if subnet else {}
    return next((name for name, cidr in ranges.items() if cidr == str(cluster_cidr)), None)


def desired_spec(
    current: ParamSetSpec, placement: Placement, own_range: str, pool_ranges: Iterable[str]
) -> ParamSetSpec:
    """Return the spec to have. It equals `current` if they differ only in the order of ranges."""
    names = [own_range, *sorted(set(pool_ranges) - {own_range, ""})]
    if sorted(names) == sorted(current.range_names):
        names = current.range_names
    return ParamSetSpec(
        vpc=placement.vpc, vpc_subnet=placement.subnet, pod_ranges=PodRanges(range_names=names)
    )
