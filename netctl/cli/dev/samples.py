"""The sample cluster: its subnets in the cloud, and its objects."""

import ipaddress
from typing import NamedTuple

from netctl import ConfigError, Json, quoted
from netctl.controllers.kinds import API_VERSION
from netctl.controllers.podranges.rules import POD_RANGE_LABEL

CLUSTER_VPC, CLUSTER_SUBNET = "cluster-vpc", "cluster-subnet"
_RAILS = range(8)


class SampleSubnet(NamedTuple):
    """A subnet for the emulator."""

    name: str
    vpc: str
    cidr: str
    ranges: dict[str, str]

    @classmethod
    def parse(cls, text: str) -> "SampleSubnet":
        """Read `VPC/NAME=CIDR[,RANGE=CIDR...]`."""
        try:
            (path, cidr), *ranges = (part.split("=") for part in text.split(","))
            vpc, name = path.split("/")
            found = cls(name, vpc, cidr, dict(ranges))
            for block in (cidr, *found.ranges.values()):
                ipaddress.IPv4Network(block)
        except ValueError:
            form = "VPC/NAME=CIDR[,RANGE=CIDR...]"
            raise ConfigError(f"--subnet: {quoted(text)} is not {form}") from None
        return found


SUBNETS = [
    SampleSubnet(
        CLUSTER_SUBNET,
        CLUSTER_VPC,
        "10.0.0.0/20",
        {
            "pods": "10.4.0.0/14",
            "web-pods": "10.8.0.0/16",
            "gpu-pods": "10.9.0.0/16",
            "batch-pods": "10.10.0.0/16",
        },
    ),
    SampleSubnet("storage", "storage-vpc", "10.20.0.0/20", {"storage-pods": "10.21.0.0/18"}),
    *(SampleSubnet(f"rdma-{i}", "rdma-vpc", f"192.168.{i}.0/24", {}) for i in _RAILS),
]

THINGS_TO_TRY = {
    "look": "kubectl get gkenetworkparamsets,networks",
    "add a pod range": f"kubectl label node web-1 --overwrite {POD_RANGE_LABEL}=batch-pods",
    "break one": """kubectl patch gkenetworkparamset storage --type=merge"""
    """ -p '{"spec":{"vpcSubnet":"typo"}}'""",
    "delete one in use": "kubectl delete gkenetworkparamset rdma-7 --wait=false",
    "and release it": "kubectl delete network rdma-7",
}
#: By webhook, an object that it refuses.
REFUSED = {
    "ipaddress": {
        "apiVersion": "ipam.cluster.x-k8s.io/v1beta2",
        "kind": "IPAddress",
        "metadata": {"name": "bad"},
        "spec": {"address": "10.0.0.256"},
    },
    "shoot": {
        "apiVersion": "core.gardener.cloud/v1beta1",
        "kind": "Shoot",
        "metadata": {"name": "bad"},
        "spec": {"provider": {"type": "alicloud", "workers": [{"name": "pool"}]}},
    },
}


def objects() -> list[Json]:
    """The default network with two node pools, an L3 network, and a GPU cluster's RDMA rails."""
    nodes = [
        _object("v1", "Node", f"{pool}-{i}", {POD_RANGE_LABEL: f"{pool}-pods"})
        for pool in ("web", "gpu")
        for i in range(2)
    ]
    storage = {"vpc": "storage-vpc", "vpcSubnet": "storage"}
    rail = {"vpc": "rdma-vpc", "deviceMode": "RDMA"}
    return [
        *nodes,
        *_pair("default", "L3", {}),  # podranges fills this one in
        *_pair("storage", "L3", storage | {"podIPv4Ranges": {"rangeNames": ["storage-pods"]}}),
        *(
            o
            for i in _RAILS
            for o in _pair(f"rdma-{i}", "Device", rail | {"vpcSubnet": f"rdma-{i}"})
        ),
    ]


def _pair(name: str, network_type: str, spec: Json) -> list[Json]:
    kind = "GKENetworkParamSet"
    reference = {"group": "networking.gke.io", "kind": kind, "name": name}
    network = {"type": network_type, "parametersRef": reference}
    return [
        _object(API_VERSION, kind, name) | {"spec": spec},
        _object(API_VERSION, "Network", name) | {"spec": network},
    ]


def _object(api_version: str, kind: str, name: str, labels: Json | None = None) -> Json:
    metadata = {"name": name} | ({"labels": labels} if labels else {})
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata}
