"""Which fields of a cluster that exists have been edited, and which edits are refused."""

from collections.abc import Iterator

import msgspec

from netctl.admission import Finding
from netctl.controllers.managedcluster.kinds import (
    CONTROL_PLANE,
    MACHINE_POOL,
    MANAGED_CLUSTER,
    POOL,
)
from netctl.controllers.managedcluster.spec.desired import (
    AUTHORIZED_NETWORKS,
    POOL_VERSION,
    Desired,
    DesiredPool,
)
from netctl.controllers.managedcluster.state import POOL_REF, Edit, State

REFUSED = "UpdateNotSupported"

_EDITABLE = {
    MANAGED_CLUSTER: ("additionalLabels",),
    CONTROL_PLANE: ("version", "releaseChannel", AUTHORIZED_NETWORKS),
    MACHINE_POOL: ("replicas", POOL_VERSION),
    POOL: ("scaling", "kubernetesLabels", "kubernetesTaints", "additionalLabels"),
}
# GKE could change these in place. An edit of any other field takes new nodes or a new cluster.
_NOT_IMPLEMENTED = (
    "binaryAuthorization",
    "clusterNetwork.privateCluster.controlPlaneGlobalAccess",
    "clusterNetwork.privateCluster.disableDefaultSNAT",
    "clusterNetwork.privateCluster.enablePrivate",
    "clusterSecurity",
    "enableIdentityService",
    "loggingService",
    "management",
    "monitoringService",
    "network.mtu",
    "nodeLocations",
    "nodeNetwork.tags",
)


def edit_of(desired: Desired, state: State, key: str, path: str) -> Edit | None:
    """Give a field's new value, unless the cloud is known to have been given just that one."""
    value = desired.values[key].get(path)
    same = all(value == earlier for earlier in state.possible_values(key, path))
    return None if same else Edit(key, path, value)


def differs(desired: Desired, state: State, key: str, path: str) -> bool:
    """Say whether a field differs from its accepted value."""
    return desired.values[key].get(path) != state.accepted.get(key, {}).get(path)


def new_pools(desired: Desired, state: State) -> list[DesiredPool]:
    """List the pools that GKE has not been asked for."""
    return [pool for pool in desired.pools if not state.cluster or pool.name not in state.pools]


def is_edited(desired: Desired, state: State) -> bool:
    """Say whether anything differs from the accepted spec, other than which subnets are listed."""
    return any(
        values != state.accepted.get(key, values if _is_subnet(key) else None)
        for key, values in desired.values.items()
    )


def refusals(desired: Desired, state: State) -> Iterator[Finding]:
    """Refuse each edit that cannot be made in place. Subnets and pools may come and go."""
    plane, settings = desired.control_plane, desired.settings
    leaves = not settings.release_channel and differs(desired, state, plane, "releaseChannel")
    if settings.autopilot and leaves:
        message = "an Autopilot cluster is always in a release channel; name one"
        yield Finding(f"{plane} spec.releaseChannel", REFUSED, message)
    added = set()
    for pool in new_pools(desired, state):
        added.add(pool.title)
        if state.accepted.get(pool.machine_pool, {}).get(POOL_REF) not in state.pools:
            added.add(pool.machine_pool)
    for key, values in desired.values.items():
        before = state.accepted.get(key)
        if key in added or (before is None and _is_subnet(key)):
            continue
        if before is None:
            message = "takes the place of an object with another name, which is not supported"
            yield Finding(f"{key} metadata.name", REFUSED, message)
            continue
        kind = key.partition("/")[0]
        for path in sorted((before.keys() | values.keys()) - set(_EDITABLE.get(kind, ()))):
            if (old := before.get(path)) != values.get(path):
                was = msgspec.json.encode(old).decode()[:256] if old else "empty or false"
                message = f"{_why_not(key, path)}; it was {was}"
                yield Finding(f"{desired.roots[key]}.{path}", REFUSED, message)


def _why_not(key: str, path: str) -> str:
    if _is_subnet(key):
        return "netctl does not change a subnet"
    if path.startswith(_NOT_IMPLEMENTED):
        return "netctl does not change this once the cluster exists"
    if key.partition("/")[0] in (MACHINE_POOL, POOL):
        return "changing this would replace the node pool: add a new pool, then delete this one"
    return "changing this would replace the cluster"


def _is_subnet(key: str) -> bool:
    return key.startswith("subnet ")
