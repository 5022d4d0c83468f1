"""GKENetworkParamSets and Networks, put to the rules of the three network controllers."""

import asyncio
import contextlib
from collections import defaultdict
from functools import partial
from typing import NamedTuple, TypeVar

from netctl import DecodeError, Resource, quoted
from netctl.api.codec import load
from netctl.api.names import is_dns_subdomain
from netctl.api.validation.fields import Field
from netctl.api.validation.schema import check_fields, closest
from netctl.cli.check.cloud import NO_CLOUD, Cloud, Unasked
from netctl.cli.check.report import Report, names_of
from netctl.cloud import Placement, subnet_name
from netctl.cloud.names import last_part
from netctl.controllers.gkenetworkparamset import rules
from netctl.controllers.gkenetworkparamset.lookup import look_up_subnet
from netctl.controllers.kinds import API_VERSION, Network, ParamSet, ParamSetSpec
from netctl.controllers.networksync.rules import check_type
from netctl.controllers.podranges.rules import desired_spec, is_managed
from netctl.documents import Document

R = TypeVar("R", bound=Resource)

PARAM_SET, NETWORK = "GKENetworkParamSet", "Network"
# Close enough for a slip of the finger, but not for the group's other kinds, such as NetworkList.
_ALIKE = 0.85
# Stands for the spec that podranges gives the default GKENetworkParamSet. A Network's check
# depends only on which fields are set, so the names are arbitrary.
_FILLED_IN = desired_spec(ParamSetSpec(), Placement("", "", "", "vpc", "subnet"), "pods", ())


class _ParamSetDocument(NamedTuple):
    document: Document
    params: ParamSet


async def check_networks(documents: list[Document], cloud: Cloud | None, report: Report) -> None:
    """Check both kinds. One mistake is one finding: errors that follow from it are left out."""
    #: By name, the spec that each GKENetworkParamSet would have in a cluster; None if refused.
    specs: dict[str, ParamSetSpec | None] = {}
    networks, placed = list[tuple[Document, Network]](), list[_ParamSetDocument]()
    for document in report.until_full(documents):
        kind = _kind(document, report)
        if kind == NETWORK and (network := _read(document, Network, report)):
            networks.append((document, network))
        elif kind == PARAM_SET:
            params = _read(document, ParamSet, report)
            spec = _check_spec(document, params, report) if params else None
            specs[names_of(document)[1]] = spec
            if params and params.spec.vpc_subnet and not is_managed(params):
                placed.append(_ParamSetDocument(document, params))
    await _check_subnets(placed, cloud, report)
    for document, network in networks:
        _check_network(document, network, specs, report)


def _kind(document: Document, report: Report) -> str | None:
    """Say which of the two kinds it is. A near miss is a finding, as no cluster would take it."""
    version, kind = document.obj["apiVersion"], document.obj["kind"]
    if kind in (PARAM_SET, NETWORK) and version == API_VERSION:
        return str(kind)
    if kind == PARAM_SET or (kind == NETWORK and closest(version, [API_VERSION], 0.8)):
        field, given, meant = "apiVersion", version, API_VERSION
    elif version == API_VERSION and (close := closest(kind, (PARAM_SET, NETWORK), _ALIKE)):
        field, given, meant = "kind", kind, close
    else:
        return None
    report.checked.add(document)
    message = f"{quoted(given)} is not known; did you mean {quoted(meant)}?"
    report.find(document, field, "FieldValueNotSupported", message)
    return None


def _read(document: Document, model: type[R], report: Report) -> R | None:
    report.checked.add(document)
    root = Field(document.obj)
    check_fields(root, model)
    _check_name(root["metadata"])
    report.add(document, *root.findings)
    if root.findings.errors:
        return None
    metadata = document.obj["metadata"]
    labels = {key: value or "" for key, value in (metadata.get("labels") or {}).items()}
    obj = document.obj | {"metadata": metadata | {"labels": labels, "annotations": {}}}
    # A saved status says which of two objects on one subnet is Ready, so it is used if it can be
    # read. kubectl does not apply it, so one that cannot be read is no error.
    with contextlib.suppress(DecodeError):
        return load(obj, model)
    return load(obj | {"status": None}, model)


def _check_name(metadata: Field) -> None:
    name = metadata["name"]
    if name.empty and metadata["generateName"].empty:
        name.required()
    elif name.value and isinstance(name.value, str) and not is_dns_subdomain(name.value):
        name.invalid(
            "must be at most 253 lower-case letters, digits, - and ., "
            "and begin and end with a letter or digit"
        )


def _check_spec(document: Document, params: ParamSet, report: Report) -> ParamSetSpec | None:
    if is_managed(params):
        if params.spec.device_mode or params.spec.network_attachment:
            report.warn(
                document, "spec", "podranges replaces the spec of the default GKENetworkParamSet"
            )
        return _FILLED_IN
    finding = rules.check_spec(params.spec)
    report.add(document, finding)
    return None if finding else params.spec


async def _check_subnets(
    param_sets: list[_ParamSetDocument], cloud: Cloud | None, report: Report
) -> None:
    waiting = [found for found in param_sets if rules.check_spec(found.params.spec) is None]
    answers: list[rules.SubnetLookup | Unasked] = [NO_CLOUD] * len(waiting)
    if cloud and waiting:
        await cloud.networks.refresh()  # imports the Google client outside a read's time limit
        reads = (partial(look_up_subnet, cloud.networks, found.params.spec) for found in waiting)
        answers = await asyncio.gather(*map(cloud.ask, reads))
    placement = next((a.placement for a in answers if isinstance(a, rules.SubnetLookup)), None)
    holders = _holders([found.params for found in param_sets], placement)
    for (document, params), answer in zip(waiting, answers, strict=True):
        rival = [holders[params.spec.vpc_subnet]]
        if isinstance(answer, Unasked):
            report.skip(document, "spec.vpcSubnet", answer.why)
            report.add(document, rules.check_sharing(params, rival))
        else:
            report.add(document, rules.check_cloud(params, answer, rival))


def _holders(param_sets: list[ParamSet], placement: Placement | None) -> dict[str, ParamSet]:
    """Find, for each spelling of a subnet, the GKENetworkParamSet that gets that subnet."""
    subnets = _subnets({params.spec.vpc_subnet for params in param_sets}, placement)
    best: dict[str, ParamSet] = {}
    for params in sorted(param_sets, key=rules.claim):
        best.setdefault(subnets[params.spec.vpc_subnet], params)
    return {spelling: best[subnet] for spelling, subnet in subnets.items()}


def _subnets(spellings: set[str], placement: Placement | None) -> dict[str, str]:
    """Give names, paths and URLs one value if they mean one subnet."""
    if placement:
        return {text: subnet_name(text, placement) or text for text in spellings}
    # Without the cloud, the cluster's project and region are unknown. A bare name then means the
    # same subnet as a path that ends in it, unless several different paths do.
    paths = {text: text.rpartition("projects/")[2] for text in spellings}
    endings: dict[str, set[str]] = defaultdict(set)
    for path in paths.values():
        if "/" in path:
            endings[last_part(path)].add(path)
    return {
        text: path if len(endings[last_part(path)]) > 1 else last_part(path)
        for text, path in paths.items()
    }


def _check_network(
    document: Document, network: Network, specs: dict[str, ParamSetSpec | None], report: Report
) -> None:
    reference = network.spec.parameters_ref if network.spec else None
    if network.param_set_name is None:
        if reference and closest(reference.kind, [PARAM_SET], _ALIKE):
            message = f"netctl leaves this Network alone; did you mean {quoted(PARAM_SET)}?"
            report.warn(document, "spec.parametersRef.kind", message)
    elif network.param_set_name not in specs:
        message = f"{PARAM_SET} {quoted(network.param_set_name)} is not among the objects given"
        report.skip(document, "spec.parametersRef.name", message)
    elif spec := specs[network.param_set_name]:
        report.add(document, check_type(network, spec))
