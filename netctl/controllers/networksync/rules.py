"""A Network's `ParamsReady`, as pure functions."""

import re

from netctl import Condition, Finding, quoted
from netctl.controllers.common import false_condition
from netctl.controllers.kinds import (
    DEFAULT_PARAM_SET,
    PARAMS_READY,
    Network,
    ParamSet,
    ParamSetSpec,
)

# A stored format: whatever its wording, a True message records exactly the CIDRs that it contains.
_CIDR = re.compile(r"(?:\d{1,3}\.){3}\d{1,3}/\d{1,2}")


def _unusable(reason: str, message: str) -> Condition:
    return false_condition(PARAMS_READY, Finding("spec.parametersRef.name", reason, message))


#: The False half of the pulse that makes GKE's network controller refresh its routes.
PULSE = _unusable(
    "GNPParamsNotReady", "The pod CIDRs have changed. This clears by itself in a moment."
)


def missing(name: str) -> Condition:
    """Return the condition of a Network whose GKENetworkParamSet does not exist."""
    message = f"GKENetworkParamSet {quoted(name)} does not exist. Create it, or name another."
    return _unusable("GNPDeleted", message)


def params_ready(network: Network, param_set: ParamSet) -> Condition | None:
    """Return a Network's condition, or None while its GKENetworkParamSet awaits validation."""
    ready, name = param_set.current_ready, quoted(param_set.name)
    if ready is None or ready.status == "Unknown":
        return None
    if ready.status != "True":
        message = f"GKENetworkParamSet {name} is not ready: {ready.reason}. Fix that first."
        return _unusable("GNPParamsNotReady", message)
    if finding := check_type(network, param_set.spec):
        return false_condition(PARAMS_READY, finding)
    message = f"GKENetworkParamSet {name} is ready."
    if param_set.name == DEFAULT_PARAM_SET:
        if _cidrs_changed(network, param_set.status.cidrs):
            return PULSE
        message += f" Pod CIDRs: {', '.join(sorted(param_set.status.cidrs)) or 'none'}."
    return Condition(type=PARAMS_READY, status="True", reason="GNPParamsReady", message=message)


def check_type(network: Network, spec: ParamSetSpec) -> Finding | None:
    """Say why a Network's type does not go with a GKENetworkParamSet's spec, if it does not."""
    kind = network.spec.type if network.spec else ""
    name = f"GKENetworkParamSet {quoted(network.param_set_name or '')}"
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
    return Finding("spec.type", reason, message)


def _cidrs_changed(network: Network, cidrs: list[str]) -> bool:
    """Compare with the CIDRs in a True message. The Go controller's empty one is no change."""
    stored = network.status.condition(PARAMS_READY)
    if stored is None or stored.status != "True" or not stored.message:
        return False
    return set(_CIDR.findall(stored.message)) != set(_CIDR.findall(" ".join(cidrs)))
