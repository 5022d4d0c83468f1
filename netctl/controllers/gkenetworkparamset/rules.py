"""A GKENetworkParamSet's `Ready` condition, CIDRs and bound Networks, as pure functions."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import NamedTuple

import netctl
from netctl import Finding, quoted
from netctl.cloud import Placement, Subnet, subnet_name, vpc_name
from netctl.controllers.common import false_condition
from netctl.controllers.kinds import READY, Network, ParamSet, ParamSetSpec
from netctl.controllers.networksync.rules import check_type

FINALIZER = "networking.gke.io/gnp-controller"

_ATTACHMENT = re.compile(r"projects/[^/\s]+/regions/[^/\s]+/networkAttachments/[^/\s]+")
_RANGES = "spec.podIPv4Ranges"
_NOT_YET_CREATED = datetime.max.replace(tzinfo=UTC)


class SubnetLookup(NamedTuple):
    """What the cloud says about the subnet and the VPC that a spec names."""

    placement: Placement
    subnet: Subnet | None
    #: Also true where that cannot be checked, on a Shared VPC.
    vpc_exists: bool


def check_spec(spec: ParamSetSpec) -> Finding | None:
    """Find what is wrong with a spec, as far as that can be told without the cloud."""
    if spec.network_attachment:
        return _check_attachment(spec)
    if not (spec.vpc and spec.vpc_subnet):
        absent = "vpcSubnet" if spec.vpc else "vpc"
        message = f"{absent} is not set. Set both vpc and vpcSubnet, or networkAttachment alone."
        return Finding(f"spec.{absent}", "GNPConfigInvalid", message)
    if not spec.range_names and not spec.device_mode:
        message = "Set podIPv4Ranges for an L3 Network, or deviceMode for a Device Network."
        return Finding(_RANGES, "SecondaryRangeAndDeviceModeUnspecified", message)
    if spec.range_names and spec.device_mode:
        message = f"deviceMode {quoted(spec.device_mode)} excludes podIPv4Ranges. Remove either."
        return Finding("spec.deviceMode", "DeviceModeCantBeUsedWithSecondaryRange", message)
    return None


def check_cloud(
    param_set: ParamSet,
    lookup: SubnetLookup,
    others: Iterable[ParamSet],
    *,
    ranges_may_lag: bool = False,
) -> Finding | None:
    """Check a well-formed spec against the cloud. `others` are those that may name its subnet.

    `ranges_may_lag` is for `default`, which names a node pool's range as soon as a Node does.
    """
    spec, (placement, subnet, vpc_exists) = param_set.spec, lookup
    project = quoted(placement.network_project)
    if subnet is None:
        message = (
            f"Subnet {quoted(spec.vpc_subnet)} does not exist in project {project}, "
            f"region {quoted(placement.region)}. Create it, or correct vpcSubnet."
        )
        return Finding("spec.vpcSubnet", "SubnetNotFound", message)
    if not vpc_exists:
        message = f"VPC {quoted(spec.vpc)} does not exist in project {project}. Correct vpc."
        return Finding("spec.vpc", "VPCNotFound", message)
    name = quoted(subnet.name)
    if subnet.vpc != vpc_name(spec.vpc, placement):
        message = (
            f"Subnet {name} belongs to VPC {quoted(subnet.vpc)}, not to {quoted(spec.vpc)}. "
            "Correct vpc or vpcSubnet."
        )
        return Finding("spec.vpcSubnet", "SubnetNotFound", message)
    lacking = [wanted for wanted in spec.range_names if wanted not in subnet.ranges]
    if lacking and not ranges_may_lag:
        message = (
            f"Subnet {name} has no secondary range {quoted(lacking[0])}. "
            "Add it to the subnet, or correct rangeNames."
        )
        return Finding(f"{_RANGES}.rangeNames", "SecondaryRangeNotFound", message)
    if spec.device_mode and subnet.vpc == placement.vpc:
        message = f"deviceMode cannot use {quoted(subnet.vpc)}, the cluster's VPC. Use another."
        return Finding("spec.vpc", "DeviceModeCantUseDefaultVPC", message)
    sharing = (o for o in others if subnet_name(o.spec.vpc_subnet, placement) == subnet.name)
    return check_sharing(param_set, sharing)


def check_sharing(param_set: ParamSet, sharing: Iterable[ParamSet]) -> Finding | None:
    """Refuse device mode if another GKENetworkParamSet has the better claim to the subnet."""
    if not param_set.spec.device_mode:
        return None
    others = (other for other in sharing if other.name != param_set.name)
    holder = min([param_set, *others], key=claim)
    if holder is param_set:
        return None
    message = (
        f"deviceMode needs a subnet to itself, and GKENetworkParamSet {quoted(holder.name)} "
        f"already has {quoted(param_set.spec.vpc_subnet)}. Use another subnet, or delete that one."
    )
    return Finding("spec.vpcSubnet", "DeviceModeSubnetAlreadyInUse", message)


def claim(param_set: ParamSet) -> tuple[datetime, bool, str]:
    """Sort key of the GKENetworkParamSets that name one subnet. The first has the best claim."""
    return _created(param_set), not param_set.ready, param_set.name


def ready(spec: ParamSetSpec, subnet: Subnet | None) -> netctl.Condition:
    """Return the condition of a valid spec, which has a subnet or else a network attachment."""
    if subnet:
        message = f"Subnet {quoted(subnet.name)} of VPC {quoted(subnet.vpc)} is ready."
    else:
        message = f"Network attachment {quoted(spec.network_attachment)} is well formed."
    return netctl.Condition(type=READY, status="True", reason="GNPReady", message=message)


def not_ready(finding: Finding) -> netctl.Condition:
    """Return the condition of a spec that a rule has refused."""
    return false_condition(READY, finding)


def cloud_unavailable(cause: str) -> netctl.Condition:
    """Return the condition of a spec that could not be checked."""
    message = f"Google Cloud cannot be read: {cause[:512]}. netctl keeps trying."
    return netctl.Condition(
        type=READY, status="Unknown", reason="CloudUnavailable", message=message
    )


def pod_cidrs(spec: ParamSetSpec, subnet: Subnet) -> list[str]:
    """Return a valid spec's CIDRs: the primary range in device mode, else the named ones."""
    if spec.device_mode:
        return [subnet.cidr] if subnet.cidr else []
    named = set(spec.range_names)
    return [cidr for name, cidr in subnet.ranges.items() if name in named]


def bound_networks(param_set: ParamSet, referrers: Iterable[Network]) -> list[str]:
    """Return the Networks that block its deletion: `networkName`, then the rest by age."""
    holder = param_set.status.network_name
    open_to_others = param_set.ready or bool(holder)
    bound = [
        network
        for network in referrers
        if network.name == holder or (open_to_others and not check_type(network, param_set.spec))
    ]
    bound.sort(key=lambda network: (network.name != holder, _created(network), network.name))
    return [network.name for network in bound]


def _check_attachment(spec: ParamSetSpec) -> Finding | None:
    name, field = quoted(spec.network_attachment), "spec.networkAttachment"
    others = {
        "vpc": spec.vpc,
        "vpcSubnet": spec.vpc_subnet,
        "deviceMode": spec.device_mode,
        "podIPv4Ranges": spec.pod_ranges,
    }
    if extra := [key for key, value in others.items() if value]:
        message = f"networkAttachment {name} must stand alone. Remove it, or {', '.join(extra)}."
        return Finding(field, "GNPConfigInvalid", message)
    if not _ATTACHMENT.fullmatch(spec.network_attachment):
        form = "projects/PROJECT/regions/REGION/networkAttachments/NAME"
        message = f"networkAttachment {name} is malformed. Write it as {form}."
        return Finding(field, "NetworkAttachmentInvalid", message)
    return None


def _created(obj: netctl.Resource) -> datetime:
    return obj.metadata.creation_timestamp or _NOT_YET_CREATED
