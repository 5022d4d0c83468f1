"""Reads the GKE cluster's own settings, which are mostly on the GCPManagedControlPlane."""

from netctl import quoted
from netctl.cloud import ClusterSpec
from netctl.controllers.managedcluster.spec import values
from netctl.controllers.managedcluster.spec.desired import Block
from netctl.controllers.managedcluster.spec.values import Reader

_CHANNELS = values.one_of("rapid", "regular", "stable", "extended")


def read_settings(plane: Reader, managed: Reader) -> ClusterSpec:
    """Read all but the network, the ranges and the pools, which the plan fills in."""
    return ClusterSpec(
        network="",
        pools=(),
        labels=managed.cloud_labels("additionalLabels"),
        description=plane.text("description", values.description),
        release_channel=plane.text("releaseChannel", _CHANNELS).upper(),
        version=plane.version("version", "controlPlaneVersion"),
    )


def read_block(plane: Reader, cluster: Reader, use: str) -> Block:
    """Read the `pod` or `service` range from the control plane, or else from the Cluster."""
    own, inherited = f"clusterNetwork.{use}.cidrBlock", f"clusterNetwork.{use}s.cidrBlocks"
    cidr, first = plane.text(own, values.cidr_or_mask), cluster.at(inherited)[0]
    if not first.absent:
        values.check(first, first.value, values.cidr)
        if not cidr:
            return Block(use, cluster.keep(inherited, first.value), first.path)
        if cidr != first.value:
            plane.at(own).invalid(f"disagrees with {quoted(first.value)} in {first.path}")
    return Block(use, cidr, plane.at(own).path)
