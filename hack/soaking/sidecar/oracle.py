"""The soak's cloud and specs, and the state that each object must come to.

Answers are written out beside the specs. Nothing here imports the rules that it checks.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

Json = dict[str, Any]

FINALIZER = "networking.gke.io/gnp-controller"
POOL_LABEL = "cloud.google.com/gke-np-default-pod-range"
CLUSTER_CIDR = "10.4.0.0/14"
#: Nodes also name `pool-9`, which the subnet lacks.
POOLS = {f"pool-{n}": f"10.{20 + n}.0.0/16" for n in range(8)}
DEVICES = {f"device-{n}": f"10.2.{n}.0/24" for n in range(4)}
SUBNETS = [
    ("nodes", "cluster", "10.0.0.0/20", {"pods": CLUSTER_CIDR, **POOLS}),
    ("blue", "extra", "10.1.0.0/24", {"one": "172.16.1.0/24", "two": "172.16.2.0/24"}),
    ("green", "extra", "10.1.1.0/24", {"one": "172.17.1.0/24"}),
    *((name, "extra", cidr, {}) for name, cidr in DEVICES.items()),
]
VALID, TAKEN = "GNPReady", "DeviceModeSubnetAlreadyInUse"


class Case(NamedTuple):
    """A GKENetworkParamSet's spec, the reason that it must get and, if it is valid, its CIDRs."""

    spec: Json
    reason: str
    cidrs: tuple[str, ...] = ()


def ranged(vpc: str, subnet: str, *ranges: str) -> Json:
    """Return a spec with pod ranges."""
    return {"vpc": vpc, "vpcSubnet": subnet, "podIPv4Ranges": {"rangeNames": list(ranges)}}


def _device(vpc: str, subnet: str) -> Json:
    return {"vpc": vpc, "vpcSubnet": subnet, "deviceMode": "NetDevice"}


CASES = [
    Case(ranged("extra", "blue", "one"), VALID, ("172.16.1.0/24",)),
    Case(ranged("extra", "blue", "two"), VALID, ("172.16.2.0/24",)),
    Case(ranged("extra", "blue", "two", "one"), VALID, ("172.16.1.0/24", "172.16.2.0/24")),
    Case(ranged("extra", "green", "one"), VALID, ("172.17.1.0/24",)),
    Case({"networkAttachment": "projects/p/regions/r/networkAttachments/a"}, VALID),
    *(Case(_device("extra", name), VALID, (cidr,)) for name, cidr in DEVICES.items()),
    Case({"vpc": "extra"}, "GNPConfigInvalid"),
    Case({"networkAttachment": "a"}, "NetworkAttachmentInvalid"),
    Case({"vpc": "extra", "vpcSubnet": "blue"}, "SecondaryRangeAndDeviceModeUnspecified"),
    Case(ranged("extra", "absent", "one"), "SubnetNotFound"),
    Case(ranged("absent", "blue", "one"), "VPCNotFound"),
    Case(ranged("extra", "green", "two"), "SecondaryRangeNotFound"),
    Case(_device("cluster", "nodes"), "DeviceModeCantUseDefaultVPC"),
]


def wrong_condition(written: Json) -> str | None:
    """Say what is wrong with a stored `Ready` at any moment, whatever faults there were."""
    ready, meta = _condition(written, "Ready"), written["metadata"]
    if ready.get("observedGeneration") != meta["generation"]:
        return None  # it is about an earlier spec
    allowed = {VALID} if meta["name"] == "default" else _reasons(written, [])
    if written["spec"].get("vpcSubnet") in DEVICES:
        allowed.add(TAKEN)
    if (ready["status"], ready["reason"]) == ("Unknown", "CloudUnavailable"):
        return None
    return _unless(f"GKENetworkParamSet {meta['name']}", ready, allowed, VALID)


def wrong_at_rest(param_sets: list[Json], networks: list[Json], nodes: list[Json]) -> list[str]:
    """List what is not yet as it must be once changes and faults have stopped."""
    by_name = {found["metadata"]["name"]: found for found in param_sets}
    pools = {node["metadata"].get("labels", {}).get(POOL_LABEL) for node in nodes} - {None}
    problems = [
        _wrong_network(network, by_name.get(_param_set_name(network))) for network in networks
    ]
    for name, found in by_name.items():
        problems += _wrong_binding(found, [n for n in networks if _param_set_name(n) == name])
        if name == "default":
            problems += _wrong_default(found, pools)
        elif "deletionTimestamp" not in found["metadata"]:
            problems += _wrong_status(found, _reasons(found, param_sets), _case(found).cidrs)
    return [problem for problem in problems if problem]


def _wrong_status(found: Json, reasons: set[str], cidrs: tuple[str, ...]) -> Iterator[str | None]:
    label, ready = f"GKENetworkParamSet {found['metadata']['name']}", _condition(found, "Ready")
    yield _unless(label, ready, reasons, VALID)
    if ready.get("observedGeneration") != found["metadata"]["generation"]:
        yield f"{label} has no condition on its present spec"
    stored = found.get("status", {}).get("podCIDRs", {}).get("cidrBlocks", [])
    if ready.get("status") == "True" and tuple(stored) != cidrs:
        yield f"{label} has the CIDRs {stored}, not {list(cidrs)}"


def _wrong_default(found: Json, pools: set[str]) -> Iterator[str | None]:
    names = found["spec"].get("podIPv4Ranges", {}).get("rangeNames", [])
    if found["spec"] != ranged("cluster", "nodes", *names) or sorted(names) != sorted(
        {"pods", *pools}
    ):
        yield f"default has the spec {found['spec']}, and the Nodes name {sorted(pools)}"
    cidrs = (CLUSTER_CIDR, *(cidr for name, cidr in POOLS.items() if name in pools))
    yield from _wrong_status(found, {VALID}, cidrs)


def _wrong_binding(found: Json, referrers: list[Json]) -> Iterator[str]:
    meta, holder = found["metadata"], found.get("status", {}).get("networkName")
    label, ready = (
        f"GKENetworkParamSet {meta['name']}",
        _condition(found, "Ready").get("status") == "True",
    )
    if meta.get("finalizers") != [FINALIZER]:
        yield f"{label} has the finalizers {meta.get('finalizers')}"
    if holder:
        if holder not in (network["metadata"]["name"] for network in referrers):
            yield f"{label} names the Network {holder}, which does not refer to it"
    elif "deletionTimestamp" in meta:
        yield f"{label} is stuck on its finalizer"
    elif ready and any(not _mismatch(network, found["spec"]) for network in referrers):
        yield f"{label} does not name the Network that uses it"


def _wrong_network(network: Json, params: Json | None) -> str | None:
    if params is None:
        reason = "GNPDeleted"
    elif (status := _condition(params, "Ready").get("status")) == "True":
        reason = _mismatch(network, params["spec"]) or "GNPParamsReady"
    elif status == "False":
        reason = "GNPParamsNotReady"
    else:
        return None  # it was deleted before it was validated, or is itself reported
    label, stored = f"Network {network['metadata']['name']}", _condition(network, "ParamsReady")
    return _unless(label, stored, {reason}, "GNPParamsReady")


def _mismatch(network: Json, spec: Json) -> str | None:
    if network["spec"]["type"] == "L3":
        return "L3SecondaryMissing" if "vpcSubnet" in spec and "podIPv4Ranges" not in spec else None
    if "networkAttachment" in spec:
        return "NetworkAttachmentUnsupported"
    return None if "deviceMode" in spec else "DeviceModeMissing"


def _reasons(found: Json, param_sets: list[Json]) -> set[str]:
    """On one device subnet the oldest wins. Timestamps are too coarse for a tie."""
    subnet, born = found["spec"].get("vpcSubnet"), found["metadata"]["creationTimestamp"]
    rivals = [
        other["metadata"]["creationTimestamp"]
        for other in param_sets
        if other is not found and subnet in DEVICES and other["spec"].get("vpcSubnet") == subnet
    ]
    if not rivals or born < min(rivals):
        return {_case(found).reason}
    return {TAKEN} if born > min(rivals) else {VALID, TAKEN}


def _unless(label: str, condition: Json, reasons: set[str], good: str) -> str | None:
    status, reason = condition.get("status"), condition.get("reason")
    if reason in reasons and status == str(reason == good):
        return None
    return f"{label} is {status}/{reason}, not {' or '.join(sorted(reasons))}"


def _case(found: Json) -> Case:
    return next(case for case in CASES if case.spec == found["spec"])


def _condition(obj: Json, name: str) -> Json:
    conditions = obj.get("status", {}).get("conditions", [])
    return next((found for found in conditions if found["type"] == name), {})


def _param_set_name(network: Json) -> str:
    return str(network["spec"]["parametersRef"]["name"])
