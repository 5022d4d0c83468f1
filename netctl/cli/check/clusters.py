"""Cluster API objects, put to the rules of the managedcluster controller."""

import asyncio
from functools import partial

from netctl.cli.check.cloud import NO_CLOUD, Cloud, Unasked
from netctl.cli.check.report import Report
from netctl.controllers.managedcluster import Facts, kinds
from netctl.controllers.managedcluster.fields import field_problems
from netctl.controllers.managedcluster.offline import Documents, check_documents, read_facts
from netctl.documents import Document

_BUILT = Unasked("netctl has built this cluster already, and the cloud's checks are for new ones")


async def check_clusters(documents: list[Document], cloud: Cloud | None, report: Report) -> None:
    """Judge each managed cluster as if it were new, as far as the files hold its parts."""
    objects = [document.obj for document in documents]
    by_identity = dict(zip(map(id, objects), documents, strict=True))
    by_name = {
        (obj["kind"], kinds.namespace_of(obj), kinds.name_of(obj)): by_identity[id(obj)]
        for obj in Documents(objects).objects.values()
    }
    verdicts = check_documents(objects)
    plans = {verdict.key: verdict.plan for verdict in verdicts if verdict.plan}
    unasked = dict.fromkeys(plans, NO_CLOUD)
    if cloud and plans:
        reads = (partial(read_facts, cloud.provisioner, plan) for plan in plans.values())
        answers = dict(zip(plans, await asyncio.gather(*map(cloud.ask, reads)), strict=True))
        facts = {key: found for key, found in answers.items() if isinstance(found, Facts)}
        unasked = {k: a or _BUILT for k, a in answers.items() if not isinstance(a, Facts)}
        verdicts = check_documents(objects, facts)

    for verdict in verdicts:
        members = [by_identity[id(obj)] for obj in verdict.members]
        report.checked.update(members)
        head = by_name.get((kinds.MANAGED_CLUSTER, *verdict.key), members[0])
        for problem in verdict.problems:
            document = by_name[problem.kind, problem.namespace, problem.name]
            report.checked.add(document)
            report.find(document, problem.path, problem.reason, problem.message)
        if verdict.incomplete:
            message = f"the files hold only part of the cluster: {verdict.incomplete}"
            report.skip(head, "", message)
        if verdict.key in unasked:
            report.skip(head, "spec.network", unasked[verdict.key].why)

    for document in documents:
        if document not in report.checked and _is_provider_kind(document):
            report.checked.add(document)
            for problem in field_problems(document.obj):
                report.find(document, problem.path, problem.reason, problem.message)
            message = "no cluster among the files has it, so only names and types were checked"
            report.skip(document, "spec", message)


def _is_provider_kind(document: Document) -> bool:
    group = f"{kinds.PROVIDER_GROUP}/"
    versions = document.obj["apiVersion"], kinds.API_VERSIONS.get(document.obj["kind"], "")
    return all(version.startswith(group) for version in versions)
