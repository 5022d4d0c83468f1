"""Cluster API objects, put to the rules of the managedcluster controller."""

import asyncio
from collections.abc import Iterator, Mapping
from functools import partial

from netctl import Client
from netctl.admission import Findings
from netctl.cli.check.cloud import NO_CLOUD, Cloud, Unasked
from netctl.cli.check.live import as_applied
from netctl.cli.check.report import Report
from netctl.controllers.managedcluster import kinds
from netctl.controllers.managedcluster.offline import (
    CheckedCluster,
    Documents,
    check_documents,
    read_cloud,
)
from netctl.controllers.managedcluster.preflight.observed import Observed
from netctl.controllers.managedcluster.spec.fields import check_spec_fields
from netctl.controllers.managedcluster.spec.read import with_condition_reasons
from netctl.documents import Document

_BUILT = Unasked("netctl has built this cluster already; --plan checks edits of it")


async def check_clusters(
    documents: list[Document], cloud: Cloud | None, report: Report, live: Client | None
) -> None:
    """Check each managed cluster in the files: as a new one or, with `live`, as an edit."""
    by_identity = {id(document.obj): document for document in documents}
    objects = list(Documents(document.obj for document in documents).objects.values())
    by_title = {
        (kinds.namespace_of(obj), kinds.title(obj)): by_identity[id(obj)] for obj in objects
    }
    if live:
        objects = await as_applied(live, objects)

    def parts_of(cluster: CheckedCluster) -> list[Document]:
        found = (by_title.get((cluster.key.namespace, kinds.title(o))) for o in cluster.objects)
        return [document for document in found if document]

    clusters = check_documents(objects, live=bool(live))
    wanted = {c.key: c.lookup for c in clusters if c.lookup and parts_of(c)}
    unasked = dict.fromkeys(wanted, NO_CLOUD)
    if cloud and wanted:
        reads = (partial(read_cloud, cloud.provisioner, *lookup) for lookup in wanted.values())
        answers = dict(zip(wanted, await asyncio.gather(*map(cloud.ask, reads)), strict=True))
        observed = {key: found for key, found in answers.items() if isinstance(found, Observed)}
        unasked = {k: a or _BUILT for k, a in answers.items() if not isinstance(a, Observed)}
        clusters = check_documents(objects, observed, live=bool(live))

    for cluster in filter(parts_of, clusters):
        parts = parts_of(cluster)
        report.checked.update(parts)
        namespace, name = cluster.key
        head = by_title.get((namespace, f"{kinds.MANAGED_CLUSTER}/{name}"), parts[0])
        locate = partial(_locate, by_title, namespace, head)
        for finding in cluster.findings:
            document, path = locate(finding.field)
            report.checked.add(document)
            report.add(document, finding._replace(field=path))
        for change in cluster.changes if live else ():
            if change.request:
                report.plan(*locate(change.field), change.summary)
            else:
                report.warn(*locate(change.field), "this edit changes nothing in the cloud")
        if cluster.incomplete:
            lack = "even with the live objects, this is" if live else "the files hold"
            report.skip(head, "", f"{lack} only part of the cluster: {cluster.incomplete}")
        if cluster.key in unasked:
            report.skip(head, "spec.network", unasked[cluster.key].why)

    for document in _unattached(documents, report):
        report.checked.add(document)
        findings = Findings()
        check_spec_fields(document.obj, findings)
        prefix = kinds.located(document.obj, "")
        for finding in with_condition_reasons(findings):
            report.add(document, finding._replace(field=finding.field.removeprefix(prefix)))
        message = "no cluster among the files has it, so only names and types were checked"
        report.skip(document, "spec", message)


def _locate(
    by_title: Mapping[tuple[str, str], Document], namespace: str, fallback: Document, field: str
) -> tuple[Document, str]:
    """Split a field such as `MachinePool/web spec.replicas` into its document and its path."""
    title, _, path = field.partition(" ")
    document = by_title.get((namespace, title))
    return (document, path) if document else (fallback, field)


def _unattached(documents: list[Document], report: Report) -> Iterator[Document]:
    """Yield the GCPManaged objects that belong to no cluster among the files."""
    group = f"{kinds.PROVIDER_GROUP}/"
    for document in report.until_full(documents):
        versions = document.obj["apiVersion"], kinds.API_VERSIONS.get(document.obj["kind"], "")
        if document not in report.checked and all(v.startswith(group) for v in versions):
            yield document
