"""The controller's rules on documents from files. Nothing is written."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from netctl import Json, Key
from netctl.admission import Finding
from netctl.cloud import GkeCluster, NodePool, Provisioner, Vpc
from netctl.controllers.managedcluster import kinds
from netctl.controllers.managedcluster.kinds import dig, name_of, namespace_of
from netctl.controllers.managedcluster.plan import creation, record
from netctl.controllers.managedcluster.plan.change import Change
from netctl.controllers.managedcluster.plan.updates import updates
from netctl.controllers.managedcluster.preflight.checks import preflight
from netctl.controllers.managedcluster.preflight.observed import Observed, observe
from netctl.controllers.managedcluster.preflight.primary import Primary
from netctl.controllers.managedcluster.spec.desired import POOL_VERSION, Desired, subnet_title
from netctl.controllers.managedcluster.spec.objects import (
    ClusterObjects,
    awaited_topology,
    find_objects,
    link,
    links,
    reference_findings,
    referred,
)
from netctl.controllers.managedcluster.spec.read import read_spec
from netctl.controllers.managedcluster.state import (
    OWNER_KEY,
    POOL_REF,
    VERSION,
    State,
    UnreadableState,
    read_state,
)


@dataclass(frozen=True)
class CheckedCluster:
    """What the rules say of the GCPManagedCluster `key` and its `objects`."""

    key: Key
    objects: Sequence[Json]
    findings: Sequence[Finding]
    #: What the documents lack, if anything.
    incomplete: str = ""
    #: Empty unless the rules name one.
    primary_subnet: str = ""
    #: What `read_cloud` needs, if the names are sound enough to be looked up.
    lookup: tuple[Desired, State] | None = None
    #: What the controller would do, if there are no findings.
    changes: Sequence[Change] = ()


class Documents:
    """A `Catalog` of documents. Those of other kinds are ignored; of namesakes, the last counts."""

    def __init__(self, documents: Iterable[Json]) -> None:
        self.objects = {
            link(doc["kind"], namespace_of(doc), name_of(doc)): doc
            for doc in documents
            if _is_relevant(doc)
        }
        self._linking: dict[tuple[str, str], list[Json]] = defaultdict(list)
        for _, obj in sorted(self.objects.items()):
            for target in links(obj):
                self._linking[obj["kind"], target].append(obj)

    def get(self, kind: str, namespace: str, name: str) -> Json | None:
        return self.objects.get(link(kind, namespace, name))

    def linking(self, kind: str, target: str) -> list[Json]:
        return self._linking.get((kind, target), [])


def check_documents(
    documents: Iterable[Json], observed: Mapping[Key, Observed] | None = None, *, live: bool = False
) -> list[CheckedCluster]:
    """Check each cluster among `documents`. Rules that need the cloud run for those `observed`.

    Each is taken for new, unless the documents are `live`: then their records and statuses count.
    """
    catalog = Documents(documents)
    checked = []
    for obj in catalog.objects.values():
        key = Key(namespace_of(obj), name_of(obj))
        if obj["kind"] == kinds.MANAGED_CLUSTER:
            try:
                state = read_state(obj) if live else State(VERSION, str(key), "")
            except UnreadableState as error:
                checked.append(CheckedCluster(key, [obj], [error.finding(obj)]))
                continue
            objects = find_objects(catalog, obj, state)
            checked.append(_check(key, objects, state, (observed or {}).get(key)))
        elif obj["kind"] == kinds.CLUSTER and (waiting := awaited_topology(obj)):
            checked.append(CheckedCluster(key, [obj], [waiting]))
        elif obj["kind"] == kinds.CLUSTER and (name := referred(obj, kinds.MANAGED_CLUSTER)):
            key = key._replace(name=name)
            if not catalog.get(kinds.MANAGED_CLUSTER, *key):
                lack = (
                    f"{kinds.title(obj)} has no {kinds.MANAGED_CLUSTER} at its infrastructureRef."
                )
                checked.append(CheckedCluster(key, [obj], list(reference_findings(obj)), lack))
    return checked


async def read_cloud(cloud: Provisioner, desired: Desired, state: State) -> Observed | None:
    """Read the cloud, or raise `CloudError`. None if netctl built a cluster that `state` lacks."""
    cluster = await cloud.get_cluster(desired.cluster_id)
    if cluster and OWNER_KEY in cluster.labels and not state.cluster:
        return None
    return await observe(cloud, desired, state, cluster)


def _check(
    key: Key, objects: ClusterObjects, state: State, observed: Observed | None
) -> CheckedCluster:
    desired, findings = read_spec(objects)
    missing = objects.missing()
    checked = CheckedCluster(key, objects.everything, findings, missing[1] if missing else "")
    if desired is None:
        return checked
    state = record.with_spec(state, desired, now=0)
    cluster = None
    if state.cluster:
        cluster = observed.cluster if observed else _assumed_cluster(objects, desired, state)
        cluster = cluster if not observed or state.owns(cluster) else None
    primary, more = preflight(desired, observed, state, cluster)
    findings, changes = findings + more, []
    if not findings and not state.cluster and not missing:
        network = observed or _assumed_network(desired, state)
        changes = creation.whole_plan(desired, network, state, primary or Primary("", ""))
    elif not findings and cluster:
        network = observed or _assumed_network(desired, state)
        changes = creation.network_changes(desired, network, state)
        changes += updates(desired, state, cluster, live=observed is not None)
    held = record.hold(desired, state, changes)
    return replace(
        checked,
        findings=findings + held,
        primary_subnet=primary.name if primary else "",
        lookup=(desired, state) if desired.addressable else None,
        changes=[] if held else changes,
    )


def _assumed_cluster(objects: ClusterObjects, desired: Desired, state: State) -> GkeCluster:
    """Stand in for a cluster that cannot be read, with the versions that were last known."""
    accepted = state.accepted.get(desired.control_plane, {}).get("version", "")
    version = dig(objects.control_plane, "status.version", "") or accepted
    versions = {
        values[POOL_REF]: values.get(POOL_VERSION)
        for values in state.accepted.values()
        if POOL_REF in values
    }
    pools = {
        name: NodePool(name, "", version=versions.get(owner) or version)
        for owner, name in state.pools.items()
    }
    return GkeCluster("", version=version, pools=pools)


def _assumed_network(desired: Desired, state: State) -> Observed:
    """Stand in for a network that cannot be read: what is neither on record nor shared is new."""
    if not (state.cluster or desired.shared_vpc):
        return Observed()
    known = [s for s in desired.subnets if desired.shared_vpc or subnet_title(s) in state.accepted]
    return Observed(Vpc(desired.network), {(s.region, s.name): s for s in known})


def _is_relevant(doc: Json) -> bool:
    wanted = kinds.API_VERSIONS.get(dig(doc, "kind", ""), "")
    return bool(wanted) and dig(doc, "apiVersion", "").split("/")[0] == wanted.split("/")[0]
