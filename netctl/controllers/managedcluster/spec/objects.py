"""Which objects describe one cluster, and whether netctl may touch them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from netctl import Json, quoted
from netctl.admission import Finding
from netctl.controllers.managedcluster import kinds
from netctl.controllers.managedcluster.kinds import (
    CLUSTER,
    CONTROL_PLANE,
    MACHINE_POOL,
    MANAGED_CLUSTER,
    MEMBER_OF,
    POOL,
    annotations,
    dig,
    located,
    name_of,
    namespace_of,
    title,
)
from netctl.controllers.managedcluster.state import State, UnreadableState, read_state

_REFS = {
    MANAGED_CLUSTER: "spec.infrastructureRef",
    CONTROL_PLANE: "spec.controlPlaneRef",
    POOL: "spec.template.spec.infrastructureRef",
}
_CAPG_FINALIZERS = {f"{kind.lower()}.{kinds.PROVIDER_GROUP}" for kind in _REFS}
_PAUSED = "cluster.x-k8s.io/paused"
_MANAGED_BY = "cluster.x-k8s.io/managed-by"
_WATCH_FILTER = "cluster.x-k8s.io/watch-filter"


class Catalog(Protocol):
    """The objects of the five kinds, in caches or in files."""

    def get(self, kind: str, namespace: str, name: str) -> Json | None: ...

    def linking(self, kind: str, target: str) -> list[Json]:
        """Return the objects of `kind` that have `target` among their `links`."""


def link(kind: str, namespace: str, name: str) -> str:
    return f"{kind}/{namespace}/{name}"


def referred(obj: Json | None, kind: str) -> str:
    """Give the name of the `kind` that a Cluster or MachinePool refers to, if it does."""
    ref = dig(obj, _REFS[kind], Json())
    group = dig(ref, "apiGroup", "") or dig(ref, "apiVersion", "").partition("/")[0]
    matches = ref.get("kind") == kind and group in ("", kinds.PROVIDER_GROUP)
    return dig(ref, "name", "") if matches else ""


def links(obj: Json) -> list[str]:
    """List what an object points at, always within its own namespace."""
    names = {MANAGED_CLUSTER: annotations(obj).get(MEMBER_OF, "")}
    if obj["kind"] == CLUSTER:
        names = {kind: referred(obj, kind) for kind in (MANAGED_CLUSTER, CONTROL_PLANE)}
    elif obj["kind"] == MACHINE_POOL:
        names = {CLUSTER: dig(obj, "spec.clusterName", ""), POOL: referred(obj, POOL)}
    return [link(kind, namespace_of(obj), name) for kind, name in names.items() if name]


def managed_clusters_of(catalog: Catalog, obj: Json) -> list[str]:
    """Name the GCPManagedClusters that a change to `obj` concerns."""
    kind, namespace = obj["kind"], namespace_of(obj)
    if kind == CLUSTER:
        sharing = link(CONTROL_PLANE, namespace, referred(obj, CONTROL_PLANE))
        clusters = [obj, *catalog.linking(CLUSTER, sharing)]
        return [referred(cluster, MANAGED_CLUSTER) for cluster in clusters]
    if kind == MACHINE_POOL:
        sharing = link(POOL, namespace, referred(obj, POOL))
        names = {dig(o, "spec.clusterName", "") for o in (obj, *catalog.linking(kind, sharing))}
        return [referred(catalog.get(CLUSTER, namespace, n), MANAGED_CLUSTER) for n in names if n]
    parent = CLUSTER if kind == CONTROL_PLANE else MACHINE_POOL
    parents = catalog.linking(parent, link(kind, namespace, name_of(obj)))
    named = [name for found in parents[:1] for name in managed_clusters_of(catalog, found)]
    return [annotations(obj).get(MEMBER_OF, ""), *named]


def is_paused(obj: Json | None) -> bool:
    return obj is not None and (_PAUSED in annotations(obj) or dig(obj, "spec.paused", False))


def held_by_capg(obj: Json) -> bool:
    return not _CAPG_FINALIZERS.isdisjoint(kinds.finalizers(obj))


def awaited_topology(cluster: Json) -> Finding | None:
    """Say so if a Cluster names a ClusterClass from which its objects have yet to be made."""
    refs = (dig(cluster, _REFS[kind], Json()) for kind in (MANAGED_CLUSTER, CONTROL_PLANE))
    if not dig(cluster, "spec.topology", Json()) or all(refs):
        return None
    message = (
        "nothing is made until Cluster API's own controllers expand this topology, and fill in "
        "infrastructureRef and controlPlaneRef; netctl does not read a ClusterClass"
    )
    return Finding(located(cluster, "spec.topology"), "WaitingForTopology", message)


def reference_findings(obj: Json) -> Iterator[Finding]:
    """Refuse the references of a Cluster or MachinePool that netctl will not follow."""
    for kind in (MANAGED_CLUSTER, CONTROL_PLANE) if obj["kind"] == CLUSTER else (POOL,):
        path = _REFS[kind]
        if dig(obj, f"{path}.namespace", "") not in ("", namespace_of(obj)):
            yield Finding(located(obj, path), "InvalidSpec", "refers to another namespace")
        elif dig(obj, path, Json()) and not referred(obj, kind):
            yield Finding(located(obj, path), "InvalidSpec", f"must name a {kind}")


@dataclass(frozen=True)
class ClusterObjects:
    """The objects that describe one cluster, and what is wrong with the references among them.

    `pools`, by name, also holds recorded pools that have lost their MachinePool.
    """

    managed: Json
    cluster: Json | None = None
    control_plane: Json | None = None
    machine_pools: Sequence[Json] = ()
    pools: Mapping[str, Json] = field(default_factory=dict)
    findings: Sequence[Finding] = ()

    @property
    def dependents(self) -> list[Json]:
        """The control plane and the pools."""
        return [obj for obj in (self.control_plane, *self.pools.values()) if obj]

    @property
    def everything(self) -> list[Json]:
        found = (self.cluster, self.managed, *self.machine_pools, *self.dependents)
        return [obj for obj in found if obj]

    @property
    def pairs(self) -> list[tuple[Json, Json]]:
        """Each MachinePool with its pool, unless that is missing or being deleted."""
        found = ((m, self.pools.get(referred(m, POOL))) for m in self.machine_pools)
        return [
            (machine_pool, pool)
            for machine_pool, pool in found
            if pool and not kinds.is_deleting(pool)
        ]

    @property
    def paused(self) -> bool:
        return any(map(is_paused, (self.cluster, self.managed, self.control_plane)))

    @property
    def paused_pools(self) -> set[str]:
        """The names of the pools that are paused, themselves or through their MachinePool."""
        own = {name for name, pool in self.pools.items() if is_paused(pool)}
        return own | {referred(m, POOL) for m in self.machine_pools if is_paused(m)}

    @property
    def active_pools(self) -> list[Json]:
        """The pools whose status is kept up: those neither paused nor being deleted."""
        paused = self.paused_pools
        return [p for n, p in self.pools.items() if n not in paused and not kinds.is_deleting(p)]

    @property
    def active_dependents(self) -> list[Json]:
        """The control plane, if there is one, and `active_pools`."""
        return [obj for obj in (self.control_plane, *self.active_pools) if obj]

    def missing(self) -> tuple[str, str] | None:
        """Give the reason and message for waiting, unless all the objects are there."""
        if not self.cluster:
            return "WaitingForCluster", "No Cluster has this object as its infrastructureRef."
        if not self.control_plane:
            message = f"{title(self.cluster)} has no {CONTROL_PLANE} at its controlPlaneRef."
            return "WaitingForControlPlane", message
        autopilot = dig(self.control_plane, "spec.enableAutopilot", False)
        if not (self.machine_pools or autopilot):
            return "WaitingForNodePools", f"No MachinePool names {title(self.cluster)}."
        for machine_pool in self.machine_pools:
            if referred(machine_pool, POOL) not in self.pools:
                message = f"{title(machine_pool)} has no {POOL} at its infrastructureRef."
                return "WaitingForNodePools", message
        return None

    def disowned(self, watch_filter: str) -> str | None:
        """Say why the cluster belongs to someone else, leaving aside CAPG's finalizers."""
        label = kinds.labels(self.managed).get(_WATCH_FILTER, "")
        if label != watch_filter:
            return f"its {_WATCH_FILTER} label is {quoted(str(label))}, not {quoted(watch_filter)}"
        manager = annotations(self.managed).get(_MANAGED_BY, "netctl")
        return None if manager == "netctl" else f"its {_MANAGED_BY} is {quoted(manager)}"


def find_objects(catalog: Catalog, managed: Json, state: State) -> ClusterObjects:
    """Find a GCPManagedCluster's objects by references and, where those are gone, by its record."""
    namespace, findings = namespace_of(managed), list[Finding]()

    def sole_referrer(parent: str, kind: str, name: str) -> list[Json]:
        found = catalog.linking(parent, link(kind, namespace, name))
        for other in found[1:]:
            message = f"{kind}/{name} is also referred to by {title(found[0])}"
            findings.append(Finding(located(other, _REFS[kind]), "InvalidSpec", message))
        return found

    def take(kind: str, name: str) -> Json | None:
        found = catalog.get(kind, namespace, name) if name else None
        if found and (other := _claimant(catalog, found)) not in ("", name_of(managed)):
            message = f"already belongs to {MANAGED_CLUSTER}/{other}"
            findings.append(Finding(located(found, "metadata.name"), "InvalidSpec", message))
            return None
        return found

    clusters = sole_referrer(CLUSTER, MANAGED_CLUSTER, name_of(managed))
    cluster = min(clusters, key=lambda found: name_of(found) != state.capi_cluster, default=None)
    plane_name, pool_names, machine_pools = state.control_plane, list(state.pools), []
    if cluster:
        machine_pools = catalog.linking(MACHINE_POOL, link(CLUSTER, namespace, name_of(cluster)))
        named = [referred(machine_pool, POOL) for machine_pool in machine_pools]
        pool_names += named
        if not state.cluster:
            plane_name = referred(cluster, CONTROL_PLANE) or plane_name
        for obj in (cluster, *machine_pools):
            findings += reference_findings(obj)
        sole_referrer(CLUSTER, CONTROL_PLANE, plane_name)
        for name in dict.fromkeys(named):
            sole_referrer(MACHINE_POOL, POOL, name)
    plane = take(CONTROL_PLANE, plane_name)
    pools = {name: pool for name in dict.fromkeys(pool_names) if (pool := take(POOL, name))}
    return ClusterObjects(managed, cluster, plane, machine_pools, pools, findings)


def _claimant(catalog: Catalog, obj: Json) -> str:
    """Name the GCPManagedCluster that has `obj` on record.

    The annotation alone proves nothing, because it is copied along with the object.
    """
    name = annotations(obj).get(MEMBER_OF, "")
    managed = catalog.get(MANAGED_CLUSTER, namespace_of(obj), name) if name else None
    return name if managed and has_on_record(managed, obj) else ""


def has_on_record(managed: Json, obj: Json) -> bool:
    """Say whether a record has this control plane or pool. One that is unreadable may."""
    try:
        state = read_state(managed)
    except UnreadableState:
        return True
    return name_of(obj) in (state.pools if obj["kind"] == POOL else [state.control_plane])
