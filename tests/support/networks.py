"""Sets, Networks and Nodes for tests."""

from datetime import UTC, datetime, timedelta

from netctl import Condition, ObjectMeta
from netctl.controllers.kinds import (
    Network,
    NetworkSpec,
    ParametersRef,
    ParamSet,
    ParamSetSpec,
    PodCidrs,
    PodRanges,
)
from netctl.controllers.podranges import Node
from netctl.controllers.podranges.rules import POD_RANGE_LABEL

ATTACHMENT = "projects/tenant/regions/us-central1/networkAttachments/link"
CLUSTER_CIDR = "10.4.0.0/14"
HOME_RANGES = {"pods": CLUSTER_CIDR, "web": "10.8.0.0/16", "batch": "10.9.0.0/16"}
DATA_RANGES = {"hot": "10.21.0.0/20", "cold": "10.22.0.0/20"}


def param_set(name, vpc="", subnet="", ranges=(), mode=None, attachment="", **metadata):
    spec = ParamSetSpec(vpc=vpc, vpc_subnet=subnet, device_mode=mode, network_attachment=attachment)
    spec.pod_ranges = PodRanges(range_names=list(ranges)) if ranges else None
    return ParamSet(metadata=ObjectMeta(name=name, **metadata), spec=spec)


def l3(name="data", ranges=("hot",), **metadata):
    return param_set(name, "data-vpc", "data", ranges, **metadata)


def device(name="rail", subnet="rail", **metadata):
    return param_set(name, "gpu-vpc", subnet, mode="RDMA", **metadata)


def network(name, params=None, network_type="L3", kind="GKENetworkParamSet", **metadata):
    reference = ParametersRef(group="networking.gke.io", kind=kind, name=params or name)
    spec = NetworkSpec(type=network_type, parameters_ref=reference)
    return Network(metadata=ObjectMeta(name=name, **metadata), spec=spec)


def node(name, pod_range):
    return Node(metadata=ObjectMeta(name=name, labels={POD_RANGE_LABEL: pod_range}))


def at(second):
    """Metadata for an object that was created at this second."""
    return {"creation_timestamp": datetime(2027, 1, 1, tzinfo=UTC) + timedelta(seconds=second)}


def with_condition(obj, status="True", reason="GNPReady", *, message="", generation=None, cidrs=()):
    """Give an object the condition that its controller writes."""
    name = "Ready" if isinstance(obj, ParamSet) else "ParamsReady"
    obj.status.conditions = [
        Condition(
            type=name,
            status=status,
            reason=reason,
            message=message,
            observed_generation=generation,
            last_transition_time=at(0)["creation_timestamp"],
        )
    ]
    if cidrs:
        obj.status.pod_cidrs = PodCidrs(cidr_blocks=list(cidrs))
    return obj


def condition(obj):
    return obj.status.condition("Ready" if isinstance(obj, ParamSet) else "ParamsReady")


def state(obj):
    found = condition(obj)
    return found and f"{found.status}/{found.reason}"
