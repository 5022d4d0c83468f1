"""A Network's `ParamsReady`, as pure functions."""

import re

from netctl import quoted
from netctl.controllers.kinds import (
    DEFAULT_SET,
    PARAMS_READY,
    Network,
    ParamSet,
    ParamSetSpec,
    Verdict,
)

_REFERENCE = "spec.parametersRef.name"
# A stored format: whatever its wording, a True message records exactly the CIDRs that it contains.
_CIDR = re.compile(r"(?:\d{1,3}\.){3}\d{1,3}/\d{1,2}")

#: The False half of the pulse that makes GKE's network controller refresh its routes.
PULSE = Verdict(
    False, "GNPParamsNotReady", "The pod CIDRs have changed. This clears by itself in a moment."
)


def missing(set_name: str) -> Verdict:
    """Judge a Network whose set does not exist."""
    message = f"GKENetworkParamSet {quoted(set_name)} does not exist. Create it, or name another."
    return Verdict(False, "GNPDeleted", message, _REFERENCE)


def judge(network: Network, params: ParamSet) -> Verdict | None:
    """Judge a Network by its set. None means that the set's own verdict is still open."""
    verdict, name = params.verdict, quoted(params.name)
    if verdict is None or verdict.status == "Unknown":
        return None
    if verdict.status != "True":
        message = f"GKENetworkParamSet {name} is not ready: {verdict.reason}. Fix that set."
        return Verdict(False, "GNPParamsNotReady", message, _REFERENCE)
    if fault := mismatch(network, params.spec):
        return fault
    message = f"GKENetworkParamSet {name} is ready."
    if params.name == DEFAULT_SET:
        if _cidrs_changed(network, params.status.cidrs):
            return PULSE
        message += f" Pod CIDRs: {', '.join(sorted(params.status.cidrs)) or 'none'}."
    return Verdict(True, "GNPParamsReady", message)


def mismatch(network: Network, spec: ParamSetSpec) -> Verdict | None:
    """Say why a Network's type does not go with a set's spec, if it does not."""
    kind = network.spec.type if network.spec else ""
    name = f"GKENetworkParamSet {quoted(network.set_name or '')}"
    if kind == "L3" and spec.vpc_subnet and not spec.range_names:
        reason = "L3SecondaryMissing"
        message = f"An L3 Network needs pod ranges, and {name} has none. Set its podIPv4Ranges."
    elif kind != "L3" and spec.network_attachment:
        reason = "NetworkAttachmentUnsupported"
        message = f"{name} has a networkAttachment, so the type must be L3, not {quoted(kind)}."
    elif kind == "Device" and not spec.device_mode:
        reason = "DeviceModeMissing"
        message = f"A Device Network needs a device mode, and {name} has none. Set its deviceMode."
    else:
        return None
    return Verdict(False, reason, message, "spec.type")


def _cidrs_changed(network: Network, cidrs: list[str]) -> bool:
    """Compare with the CIDRs in a True message. An empty one, as Go leaves it, is adopted."""
    stored = network.status.condition(PARAMS_READY)
    if stored is None or stored.status != "True" or not stored.message:
        return False
    return set(_CIDR.findall(stored.message)) != set(_CIDR.findall(" ".join(cidrs)))
