"""Cluster API objects, put to the rules of the managedcluster controller."""

import asyncio
from collections.abc import Iterator, Mapping
from functools import partial

from netctl.admission import Findings
from netctl.cli.check.cloud import NO_CLOUD, Cloud, Unasked
from netctl.cli.check.report import Report
from netctl.controllers.managedcluster import kinds
from netctl.controllers.managedcluster.offline import Documents, check_documents, observe
from netctl.controllers.managedcluster.preflight.observed import Observed
from netctl.controllers.managedcluster.spec.fields import check_spec_fields
from netctl.controllers.managedcluster.spec.read import with_condition_reasons
from netctl.documents import Document

_BUILT = Unasked("netctl has built this cluster already, and the cloud's checks are for new ones")


async def check_clusters(documents: list[Document], cloud: Cloud | None, report: Report) -> None:
    """Check each managed cluster as if it were new, as far as the files hold its parts."""
    objects = [document.obj for document in documents]
    by_identity = dict(zip(map(id, objects), documents, strict=True))
    by_title = {
        (kinds.namespace_of(obj), kinds.title(obj)): by_identity[id(obj)]
        for obj in Documents(objects).objects.values()
    }
    clusters = check_documents(objects)
    wanted = {cluster.key: cluster.desired for cluster in clusters if cluster.desired}
    unasked = dict.fromkeys(wanted, NO_CLOUD)
    if cloud and wanted:
        reads = (partial(observe, cloud.provisioner, desired) for desired in wanted.values())
        answers = dict(zip(wanted, await asyncio.gather(*map(cloud.ask, reads)), strict=True))
        observed = {key: found for key, found in answers.items() if isinstance(found, Observed)}
        unasked = {k: a or _BUILT for k, a in answers.items() if not isinstance(a, Observed)}
        clusters = check_documents(objects, observed)

    for cluster in clusters:
        parts = [by_identity[id(obj)] for obj in cluster.objects]
        report.checked.update(parts)
        namespace, name = cluster.key
        head = by_title.get((namespace, f"{kinds.MANAGED_CLUSTER}/{name}"), parts[0])
        for finding in cluster.findings:
            document, path = _locate(by_title, namespace, finding.field, head)
            report.checked.add(document)
            report.add(document, finding._replace(field=path))
        if cluster.incomplete:
            message = f"the files hold only part of the cluster: {cluster.incomplete}"
            report.skip(head, "", message)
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
    by_title: Mapping[tuple[str, str], Document], namespace: str, field: str, fallback: Document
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
