"""What GKE would refuse in a pool. Only new pools and edited fields are checked."""

import re
from collections.abc import Iterator

from netctl import quoted
from netctl.admission import Finding
from netctl.cloud import SANDBOX_KEY, GkeCluster, Management, NodePoolSpec, is_gke_range
from netctl.controllers.managedcluster.preflight import edits
from netctl.controllers.managedcluster.preflight.primary import Primary
from netctl.controllers.managedcluster.preflight.versions import compare
from netctl.controllers.managedcluster.spec.desired import Desired, DesiredPool
from netctl.controllers.managedcluster.state import State

_INVALID = "InvalidSpec"
_LARGER_IMAGES_FROM = "1.36.3-gke.1480000"
# A kubelet may not give its Node these labels.
_RESERVED_LABEL = re.compile(
    r"(?!(.*\.)?(node|kubelet)\.kubernetes\.io/)(.*\.)?(kubernetes|k8s)\.io/"
)


def pool_findings(desired: Desired, state: State, cluster: GkeCluster | None) -> Iterator[Finding]:
    """Check sizes, machines, labels and management, and that no new pool's name is taken."""
    new = {pool.name for pool in edits.new_pools(desired, state)}
    channel = desired.settings.release_channel
    channel_edited = edits.differs(desired, state, desired.control_plane, "releaseChannel")
    for pool in desired.pools:
        spec, is_new = pool.spec, pool.name in new
        resized = not pool.autoscaled and edits.differs(
            desired, state, pool.machine_pool, "replicas"
        )
        if pool.replicas < 0 or ((is_new or resized) and pool.replicas % pool.zone_count):
            message = (
                f"is {pool.replicas}, but must be 0 or a positive multiple "
                f"of the {pool.zone_count} zone(s)"
            )
            yield Finding(f"{pool.machine_pool} spec.replicas", "InvalidReplicas", message)
        faults: list[tuple[str, str]] = []
        if is_new:
            version = (
                spec.version or desired.settings.version or (cluster.version if cluster else "")
            )
            faults += _machine_faults(spec, version)
        if is_new or edits.differs(desired, state, pool.title, "kubernetesLabels"):
            reserved = filter(_RESERVED_LABEL.match, spec.node_labels)
            faults += [
                ("kubernetesLabels", f"{quoted(k)} is reserved for Kubernetes") for k in reserved
            ]
        for path, keys in (
            ("kubernetesLabels", list(spec.node_labels)),
            ("kubernetesTaints", [taint.key for taint in spec.taints]),
        ):
            if SANDBOX_KEY in keys and (is_new or edits.differs(desired, state, pool.title, path)):
                faults.append((path, f"GKE sets {SANDBOX_KEY} by itself, for a sandboxType"))
        if (
            channel
            and (is_new or channel_edited)
            and spec.management not in (None, Management(True, True))
        ):
            faults.append(
                ("management", "in a release channel, autoUpgrade and autoRepair must be true")
            )
        for path, message in faults:
            yield Finding(f"{pool.title} spec.{path}", _INVALID, message)
        if is_new and cluster and spec.name in cluster.pools:
            message = (
                f"the cluster has a node pool {quoted(spec.name)} that this object did not make"
            )
            yield Finding(f"{pool.title} spec.nodePoolName", "GKENodePoolNotOwned", message)
    if not state.cluster and desired.pools and all(pool.spec.gvisor for pool in desired.pools):
        field = f"{desired.pools[0].title} spec.nodeSecurity.sandboxType"
        yield Finding(field, _INVALID, "GKE needs one pool that has no sandbox")


def pod_range_findings(
    desired: Desired, state: State, primary: Primary, cluster: GkeCluster | None
) -> Iterator[Finding]:
    """Check new pools' own pod ranges against the primary subnet, as the cloud has it."""
    ranges = primary.subnet.ranges if primary.subnet else {}
    own = {pool.pod_range for pool in cluster.pools.values()} if cluster else set()
    created: set[str] = set()
    for pool in edits.new_pools(desired, state):
        if not (wanted := pool.spec.pod_range):
            continue
        name, cidr = quoted(wanted.name), ranges.get(wanted.name)
        if wanted.create and desired.shared_vpc:
            message = "on a Shared VPC, name an existing range in podRangeName instead"
            yield _range_finding(desired, pool, "createPodRange", message)
        elif wanted.create:
            if cidr or wanted.name in created:
                message = f"the subnet has, or is to get, another range {name}"
                yield _range_finding(desired, pool, "podRangeName", message)
            created |= {wanted.name} - {""}
        elif not cidr:
            message = f"the nodes' subnet has no secondary range {name}"
            yield _range_finding(desired, pool, "podRangeName", message)
        elif cidr == desired.services.cidr or (
            is_gke_range(wanted.name) and wanted.name not in own
        ):
            message = f"{name} is used for services, or GKE made it for another cluster"
            yield _range_finding(desired, pool, "podRangeName", message)
        elif wanted.cidr not in ("", cidr):
            yield _range_finding(desired, pool, "podRangeCidrBlock", f"the range {name} is {cidr}")


def _range_finding(desired: Desired, pool: DesiredPool, key: str, message: str) -> Finding:
    reason = "SharedVPCResourceMissing" if desired.shared_vpc else "SubnetConflict"
    return Finding(f"{pool.title} spec.nodeNetwork.{key}", reason, message)


def _machine_faults(spec: NodePoolSpec, version: str) -> Iterator[tuple[str, str]]:
    smallest = 15 if compare(version, _LARGER_IMAGES_FROM) in (0, 1) else 12
    if 0 < spec.disk_size_gb < smallest:
        yield "diskSizeGb", f"must be at least {smallest}, the size of GKE's node image"
    if spec.local_ssds and (spec.machine_type or "e2-medium").startswith("e2-"):
        yield "localSsdCount", "E2 machines, which are the default, cannot have local SSDs"
    for scope in spec.scopes:
        if not scope.startswith("https://"):
            message = f"{quoted(scope)} is not a URL; only gcloud knows short names for scopes"
            yield "nodeSecurity.serviceAccount.scopes", message
