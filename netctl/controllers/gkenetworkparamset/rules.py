"""A set's `Ready` condition, CIDRs and bound Networks, as pure functions."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import NamedTuple

import netctl
from netctl import quoted
from netctl.cloud import Placement, Subnet, subnet_name, vpc_name
from netctl.controllers.kinds import Network, ParamSet, ParamSetSpec, Verdict
from netctl.controllers.networksync.rules import mismatch

FINALIZER = "networking.gke.io/gnp-controller"

_ATTACHMENT = re.compile(r"projects/[^/\s]+/regions/[^/\s]+/networkAttachments/[^/\s]+")
_RANGES = "spec.podIPv4Ranges"
_NOT_YET_CREATED = datetime.max.replace(tzinfo=UTC)


class Facts(NamedTuple):
    """What the cloud says about the subnet and the VPC that a set names."""

    placement: Placement
    subnet: Subnet | None
    #: Also true where that cannot be checked, on a Shared VPC.
    vpc_exists: bool


def judge_spec(spec: ParamSetSpec) -> Verdict | None:
    """Judge what can be judged from the spec alone. None means that the cloud has to be asked."""
    if spec.network_attachment:
        return _judge_attachment(spec)
    if not (spec.vpc and spec.vpc_subnet):
        absent = "vpcSubnet" if spec.vpc else "vpc"
        message = f"{absent} is not set. Set both vpc and vpcSubnet, or networkAttachment alone."
        return Verdict(False, "GNPConfigInvalid", message, f"spec.{absent}")
    if not spec.range_names and not spec.device_mode:
        message = "Set podIPv4Ranges for an L3 Network, or deviceMode for a Device Network."
        return Verdict(False, "SecondaryRangeAndDeviceModeUnspecified", message, _RANGES)
    if spec.range_names and spec.device_mode:
        message = f"deviceMode {quoted(spec.device_mode)} excludes podIPv4Ranges. Remove either."
        return Verdict(False, "DeviceModeCantBeUsedWithSecondaryRange", message, "spec.deviceMode")
    return None


def judge_cloud(
    params: ParamSet, facts: Facts, others: Iterable[ParamSet], *, ranges_may_lag: bool = False
) -> Verdict:
    """Judge a set that `judge_spec` left open. `others` are the sets that may name its subnet.

    `ranges_may_lag` is for the default set, which names a node pool's range as soon as a Node does.
    """
    spec, (placement, subnet, vpc_exists) = params.spec, facts
    project = quoted(placement.network_project)
    if subnet is None:
        message = (
            f"Subnet {quoted(spec.vpc_subnet)} does not exist in project {project}, "
            f"region {quoted(placement.region)}. Create it, or correct vpcSubnet."
        )
        return Verdict(False, "SubnetNotFound", message, "spec.vpcSubnet")
    if not vpc_exists:
        message = f"VPC {quoted(spec.vpc)} does not exist in project {project}. Correct vpc."
        return Verdict(False, "VPCNotFound", message, "spec.vpc")
    name = quoted(subnet.name)
    if subnet.vpc != vpc_name(spec.vpc, placement):
        message = (
            f"Subnet {name} belongs to VPC {quoted(subnet.vpc)}, not to {quoted(spec.vpc)}. "
            "Correct vpc or vpcSubnet."
        )
        return Verdict(False, "SubnetNotFound", message, "spec.vpcSubnet")
    lacking = [wanted for wanted in spec.range_names if wanted not in subnet.ranges]
    if lacking and not ranges_may_lag:
        message = (
            f"Subnet {name} has no secondary range {quoted(lacking[0])}. "
            "Add it to the subnet, or correct rangeNames."
        )
        return Verdict(False, "SecondaryRangeNotFound", message, f"{_RANGES}.rangeNames")
    if spec.device_mode and subnet.vpc == placement.vpc:
        message = f"deviceMode cannot use {quoted(subnet.vpc)}, the cluster's VPC. Use another."
        return Verdict(False, "DeviceModeCantUseDefaultVPC", message, "spec.vpc")
    sharing = (o for o in others if subnet_name(o.spec.vpc_subnet, placement) == subnet.name)
    return judge_sharing(params, sharing) or Verdict(
        True, "GNPReady", f"Subnet {name} of VPC {quoted(subnet.vpc)} is ready."
    )


def judge_sharing(params: ParamSet, sharing: Iterable[ParamSet]) -> Verdict | None:
    """Refuse a set in device mode if another that names its subnet has the better claim."""
    if not params.spec.device_mode:
        return None
    others = (other for other in sharing if other.name != params.name)
    holder = min([params, *others], key=claim)
    if holder is params:
        return None
    message = (
        f"deviceMode needs a subnet to itself, and GKENetworkParamSet {quoted(holder.name)} "
        f"already has {quoted(params.spec.vpc_subnet)}. Use another subnet, or delete that set."
    )
    return Verdict(False, "DeviceModeSubnetAlreadyInUse", message, "spec.vpcSubnet")


def claim(params: ParamSet) -> tuple[datetime, bool, str]:
    """Order the sets that name one subnet. The least has the best claim to it."""
    return _created(params), not params.ready, params.name


def pod_cidrs(spec: ParamSetSpec, subnet: Subnet) -> list[str]:
    """Return a valid set's CIDRs: the primary range in device mode, else the named ones."""
    if spec.device_mode:
        return [subnet.cidr] if subnet.cidr else []
    named = set(spec.range_names)
    return [cidr for name, cidr in subnet.ranges.items() if name in named]


def bound_networks(params: ParamSet, referrers: Iterable[Network]) -> list[str]:
    """Return the Networks that hold the set: the one in `networkName`, then the rest by age."""
    holder = params.status.network_name
    open_to_others = params.ready or bool(holder)
    bound = [
        network
        for network in referrers
        if network.name == holder or (open_to_others and not mismatch(network, params.spec))
    ]
    bound.sort(key=lambda network: (network.name != holder, _created(network), network.name))
    return [network.name for network in bound]


def _judge_attachment(spec: ParamSetSpec) -> Verdict:
    name, field = quoted(spec.network_attachment), "spec.networkAttachment"
    others = {
        "vpc": spec.vpc,
        "vpcSubnet": spec.vpc_subnet,
        "deviceMode": spec.device_mode,
        "podIPv4Ranges": spec.pod_ranges,
    }
    if extra := [key for key, value in others.items() if value]:
        message = f"networkAttachment {name} must stand alone. Remove it, or {', '.join(extra)}."
        return Verdict(False, "GNPConfigInvalid", message, field)
    if not _ATTACHMENT.fullmatch(spec.network_attachment):
        form = "projects/PROJECT/regions/REGION/networkAttachments/NAME"
        message = f"networkAttachment {name} is malformed. Write it as {form}."
        return Verdict(False, "NetworkAttachmentInvalid", message, field)
    return Verdict(True, "GNPReady", f"Network attachment {name} is well formed.")


def _created(obj: netctl.Resource) -> datetime:
    return obj.metadata.creation_timestamp or _NOT_YET_CREATED
