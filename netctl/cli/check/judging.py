"""Hands each document to the rules for its kind."""

from itertools import islice

from netctl import webhooks
from netctl.admission import KnownObjects
from netctl.api.validation.fields import MAX_FINDINGS
from netctl.cli.check.cloud import Cloud
from netctl.cli.check.networks import check_networks
from netctl.cli.check.report import Report, names_of
from netctl.cloud import GceConfig
from netctl.documents import Document, Fault


async def judge(documents: list[Document], faults: list[Fault], config: GceConfig | None) -> Report:
    """Judge each object as if it were being created. Only with a `config` is the cloud read."""
    report, cloud = Report(documents, faults), Cloud(config) if config else None
    try:
        await check_networks(documents, cloud, report)
        if any("cluster.x-k8s.io/" in document.obj["apiVersion"] for document in documents):
            from netctl.cli.check.clusters import check_clusters

            await check_clusters(documents, cloud, report)
    finally:
        if cloud:
            await cloud.close()
    known = KnownObjects(document.obj for document in documents)
    for document in documents:
        if found := await webhooks.check(document.obj, known):
            report.checked.add(document)
            report.take(document, found)
    _warn_of_repeats(documents, report)
    return report


def _warn_of_repeats(documents: list[Document], report: Report) -> None:
    """Point out what kubectl would silently drop: all but the last of a key or of an object."""
    seen: dict[tuple[str, ...], Document] = {}
    for document in documents:
        namespace, name = names_of(document)
        group = document.obj["apiVersion"].rpartition("/")[0]
        identity = group, document.obj["kind"], namespace or "default", name
        earlier, seen[identity] = seen.get(identity), document
        if document not in report.checked:
            continue
        if earlier and name and earlier.obj != document.obj:
            place = f"{earlier.file}:{earlier.line_of()}"
            report.warn(document, "metadata.name", f"is also at {place}; the last one counts")
        for field, line in islice(document.repeated_keys(), MAX_FINDINGS):
            report.warn(document, field, f"is also on line {line}; the last one counts")
