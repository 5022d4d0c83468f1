"""Settings of GKE clusters and node pools, and the updates that change one setting each."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct

#: The label and taint that GKE gives a sandboxed pool, and refuses to be sent.
SANDBOX_KEY = "sandbox.gke.io/runtime"


class Taint(NamedTuple):
    """A node taint. `effect` is spelled as in Kubernetes: `NoSchedule`."""

    key: str
    value: str
    effect: str


class Autoscaling(Struct, frozen=True):
    """The limits of a pool's size, over all its zones. `location_policy` is in upper case."""

    min_nodes: int
    max_nodes: int
    location_policy: str


class Management(Struct, frozen=True):
    """What GKE does to a pool's nodes by itself."""

    auto_upgrade: bool
    auto_repair: bool


class PodRange(Struct, frozen=True):
    """A pool's own range for pods: one for GKE to `create`, or one that the subnet has."""

    create: bool
    name: str = ""
    cidr: str = ""


class AuthorizedNetworks(Struct, frozen=True):
    """Who may reach a control plane. `blocks` maps CIDRs to their display names."""

    blocks: Mapping[str, str]
    #: Whether Google Cloud's public addresses may too. None leaves that to GKE.
    google_cloud: bool | None = None


class PrivateCluster(Struct, frozen=True, kw_only=True):
    """Which parts of a cluster have internal addresses only, and how they are reached."""

    nodes: bool = False
    endpoint: bool = False
    control_plane_cidr: str = ""
    global_access: bool = False
    disable_snat: bool = False


class SetVersion(Struct, frozen=True):
    """Upgrades a control plane or a pool."""

    version: str


class SetLabels(Struct, frozen=True):
    """Replaces the resource labels of a pool or, given its label fingerprint, of a cluster."""

    labels: Mapping[str, str]
    fingerprint: str = ""


class SetReleaseChannel(Struct, frozen=True):
    """Moves a cluster to a release channel, or out of all if `channel` is empty."""

    channel: str


class SetAuthorizedNetworks(Struct, frozen=True):
    """Replaces a control plane's authorized networks. None admits every address."""

    networks: AuthorizedNetworks | None


class SetSize(Struct, frozen=True):
    """Resizes a pool."""

    nodes_per_zone: int


class SetAutoscaling(Struct, frozen=True):
    """Replaces a pool's autoscaling. None turns it off."""

    autoscaling: Autoscaling | None


class SetNodeLabels(Struct, frozen=True):
    """Replaces the Kubernetes labels of a pool's nodes."""

    labels: Mapping[str, str]


class SetTaints(Struct, frozen=True):
    """Replaces the taints of a pool's nodes."""

    taints: Sequence[Taint]


ClusterUpdate = SetVersion | SetLabels | SetReleaseChannel | SetAuthorizedNetworks
NodePoolUpdate = SetVersion | SetLabels | SetSize | SetAutoscaling | SetNodeLabels | SetTaints
