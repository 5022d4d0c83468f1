"""The controller's rules on documents from files, with no cluster."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from netctl import Json, Key
from netctl.cloud import Provisioner
from netctl.controllers.managedcluster import kinds
from netctl.controllers.managedcluster.blueprint import Blueprint
from netctl.controllers.managedcluster.facts import Facts, read_network
from netctl.controllers.managedcluster.kinds import Problem, dig, name_of, namespace_of
from netctl.controllers.managedcluster.members import (
    gather,
    link,
    links,
    reference_problems,
    referred,
)
from netctl.controllers.managedcluster.preflight import preflight, read_set
from netctl.controllers.managedcluster.state import OWNER_KEY, VERSION, State


@dataclass(frozen=True)
class Finding:
    """The verdict on the set of the GCPManagedCluster `key`, judged as if it were new.

    `incomplete` says what the documents lack. `primary_subnet` is empty unless the rules name one.
    `members` are the documents that were judged. `plan` is set if `read_facts` can look it up.
    """

    key: Key
    problems: list[Problem]
    incomplete: str = ""
    primary_subnet: str = ""
    members: list[Json] = field(default_factory=list, compare=False, repr=False)
    plan: Blueprint | None = field(default=None, compare=False, repr=False)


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
    documents: Iterable[Json], facts: Mapping[Key, Facts] | None = None
) -> list[Finding]:
    """Judge each set among `documents`. Rules that need the cloud run for the sets in `facts`."""
    catalog = Documents(documents)
    findings = []
    for obj in catalog.objects.values():
        if obj["kind"] == kinds.MANAGED_CLUSTER:
            key = Key(namespace_of(obj), name_of(obj))
            findings.append(_judge(catalog, obj, key, (facts or {}).get(key)))
        elif obj["kind"] == kinds.CLUSTER and (name := referred(obj, kinds.MANAGED_CLUSTER)):
            key = Key(namespace_of(obj), name)
            if not catalog.get(kinds.MANAGED_CLUSTER, *key):
                lack = (
                    f"{kinds.title(obj)} has no {kinds.MANAGED_CLUSTER} at its infrastructureRef."
                )
                findings.append(Finding(key, list(reference_problems(obj)), lack, members=[obj]))
    return findings


async def read_facts(cloud: Provisioner, plan: Blueprint) -> Facts | None:
    """Read the cloud, or raise `CloudError`. None if netctl has already built the cluster."""
    cluster = await cloud.get_cluster(plan.cluster_id)
    if cluster and OWNER_KEY in cluster.labels:
        return None
    facts = await read_network(cloud, plan, placing=True)
    return replace(facts, foreign_cluster=cluster is not None)


def _judge(catalog: Documents, managed: Json, key: Key, facts: Facts | None) -> Finding:
    state = State(VERSION, str(key), "")
    members = gather(catalog, managed, state)
    plan, problems = read_set(members)
    primary, more = preflight(plan, facts, state) if plan else (None, [])
    missing = members.missing()
    return Finding(
        key,
        problems + more,
        missing[1] if missing else "",
        primary.name if primary else "",
        members.everything,
        plan if plan and plan.addressable else None,
    )


def _is_relevant(doc: Json) -> bool:
    wanted = kinds.API_VERSIONS.get(dig(doc, "kind", ""), "")
    return bool(wanted) and dig(doc, "apiVersion", "").split("/")[0] == wanted.split("/")[0]
