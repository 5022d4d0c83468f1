"""Hands each document to the rules for its kind."""

from itertools import islice

from netctl import Client, Config, ConfigError, NetctlError, TransportSettings, webhooks
from netctl.admission import KnownObjects
from netctl.api.validation.findings import MAX_FINDINGS
from netctl.base.text import describe
from netctl.cli.check.cloud import Cloud
from netctl.cli.check.networks import check_networks
from netctl.cli.check.report import Report, names_of
from netctl.cloud import GceConfig
from netctl.documents import Document, Fault


async def check(
    documents: list[Document], faults: list[Fault], gce: GceConfig | None, cluster: Config | None
) -> Report:
    """Check each object. Only with `gce` is the cloud read, and with `cluster` live objects."""
    report, cloud = Report(documents, faults), Cloud(gce) if gce else None
    try:
        await check_networks(documents, cloud, report)
        if any("cluster.x-k8s.io/" in document.obj["apiVersion"] for document in documents):
            await _check_clusters(documents, cloud, report, cluster)
    finally:
        if cloud:
            await cloud.close()
    known = KnownObjects(document.obj for document in documents)
    for document in report.until_full(documents):
        if (found := await webhooks.check(document.obj, known)) is not None:
            report.checked.add(document)
            report.add(document, *found)
    _warn_of_repeats(documents, report)
    return report


async def _check_clusters(
    documents: list[Document], cloud: Cloud | None, report: Report, cluster: Config | None
) -> None:
    from netctl.cli.check.clusters import check_clusters

    if cluster is None:
        await check_clusters(documents, cloud, report, None)
        return
    try:
        async with Client(cluster, settings=TransportSettings(max_retries=2)) as live:
            await check_clusters(documents, cloud, report, live)
    except NetctlError as error:
        cause = f"cannot read the cluster at {cluster.server}: {describe(error)}"
        raise ConfigError(cause) from None


def _warn_of_repeats(documents: list[Document], report: Report) -> None:
    """Point out what kubectl would silently drop: all but the last of a key or of an object."""
    seen: dict[tuple[str, ...], Document] = {}
    for document in report.until_full(documents):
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
