"""The controller's rules on documents from files, with no cluster."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from netctl import Json, Key
from netctl.admission import Finding
from netctl.cloud import Provisioner
from netctl.controllers.managedcluster import kinds
from netctl.controllers.managedcluster.kinds import dig, name_of, namespace_of
from netctl.controllers.managedcluster.preflight.checks import preflight
from netctl.controllers.managedcluster.preflight.observed import Observed, observe_network
from netctl.controllers.managedcluster.spec.desired import Desired
from netctl.controllers.managedcluster.spec.objects import (
    find_objects,
    link,
    links,
    reference_findings,
    referred,
)
from netctl.controllers.managedcluster.spec.read import read_spec
from netctl.controllers.managedcluster.state import OWNER_KEY, VERSION, State


@dataclass(frozen=True)
class CheckedCluster:
    """What the rules say of the GCPManagedCluster `key` and its `objects`, as if they were new."""

    key: Key
    objects: Sequence[Json]
    findings: Sequence[Finding]
    #: What the documents lack, if anything.
    incomplete: str = ""
    #: Empty unless the rules name one.
    primary_subnet: str = ""
    #: Set if `observe` can look it up.
    desired: Desired | None = None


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
    documents: Iterable[Json], observed: Mapping[Key, Observed] | None = None
) -> list[CheckedCluster]:
    """Check each cluster among `documents`. Rules that need the cloud run for those `observed`."""
    catalog = Documents(documents)
    checked = []
    for obj in catalog.objects.values():
        if obj["kind"] == kinds.MANAGED_CLUSTER:
            key = Key(namespace_of(obj), name_of(obj))
            checked.append(_check(catalog, obj, key, (observed or {}).get(key)))
        elif obj["kind"] == kinds.CLUSTER and (name := referred(obj, kinds.MANAGED_CLUSTER)):
            key = Key(namespace_of(obj), name)
            if not catalog.get(kinds.MANAGED_CLUSTER, *key):
                lack = (
                    f"{kinds.title(obj)} has no {kinds.MANAGED_CLUSTER} at its infrastructureRef."
                )
                checked.append(CheckedCluster(key, [obj], list(reference_findings(obj)), lack))
    return checked


async def observe(cloud: Provisioner, desired: Desired) -> Observed | None:
    """Read the cloud, or raise `CloudError`. None if netctl has already built the cluster."""
    cluster = await cloud.get_cluster(desired.cluster_id)
    if cluster and OWNER_KEY in cluster.labels:
        return None
    observed = await observe_network(cloud, desired, placing=True)
    return replace(observed, foreign_cluster=cluster is not None)


def _check(
    catalog: Documents, managed: Json, key: Key, observed: Observed | None
) -> CheckedCluster:
    state = State(VERSION, str(key), "")
    objects = find_objects(catalog, managed, state)
    desired, findings = read_spec(objects)
    primary, more = preflight(desired, observed, state) if desired else (None, [])
    missing = objects.missing()
    return CheckedCluster(
        key,
        objects.everything,
        findings + more,
        missing[1] if missing else "",
        primary.name if primary else "",
        desired if desired and desired.addressable else None,
    )


def _is_relevant(doc: Json) -> bool:
    wanted = kinds.API_VERSIONS.get(dig(doc, "kind", ""), "")
    return bool(wanted) and dig(doc, "apiVersion", "").split("/")[0] == wanted.split("/")[0]
