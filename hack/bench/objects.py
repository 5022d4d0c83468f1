"""The objects that the benchmarks use."""

import hashlib
import time

import netctl
from hack.bench.harness import for_each
from netctl.controllers.kinds import API_VERSION
from netctl.controllers.podranges.rules import POD_RANGE_LABEL

POD_RANGES = {"pods": "10.4.0.0/14", "pool-1": "10.8.0.0/16", "pool-2": "10.9.0.0/16"}
_CONDITIONS = (
    "Ready MemoryPressure DiskPressure PIDPressure NetworkUnavailable KernelDeadlock "
    "ReadonlyFilesystem FrequentKubeletRestart FrequentDockerRestart FrequentContainerdRestart "
    "FrequentUnregisterNetDevice CorruptDockerOverlay2 SysctlChanged DeprecatedUsingV1Alpha2Cri "
    "DeprecatedPullingSchemaV1Image ResourceExhausted XfsShutdown CperHardwareErrorFatal "
    "StoragePressureRootFileSystem Swap"
)


class Node(netctl.Resource, api_version="v1"):
    """A Node's metadata."""


def node_name(number: int) -> str:
    """Return the name of a Node."""
    return f"gke-shop-pool-{number % 5}-{number:06}"


def node(number: int, *, full: bool) -> netctl.Json:
    """Return a Node with 25 labels. A `full` one is 14 kB, as on a busy cluster: 50 images."""
    name, pod_range = node_name(number), list(POD_RANGES)[number % len(POD_RANGES)]
    labels = {f"example.com/attribute-{n}": f"choice-{(number + n) % 10}" for n in range(24)}
    metadata = {"name": name, "labels": labels | {POD_RANGE_LABEL: pod_range}}
    made: netctl.Json = {"apiVersion": "v1", "kind": "Node", "metadata": metadata}
    if not full:
        return made
    metadata["annotations"] = {f"example.com/report-{n}": _digest(name, n) for n in range(6)}
    size = {"cpu": "8", "memory": "32864012Ki", "pods": "110", "ephemeral-storage": "47060071478"}
    seen = dict.fromkeys(("lastHeartbeatTime", "lastTransitionTime"), "2027-01-01T12:00:00Z")
    healthy = {"status": "False", "message": "checked, and found to be in order", **seen}
    repositories = [f"registry.example/shop/service-{n}" for n in range(50)]
    status = {
        "capacity": size,
        "allocatable": size,
        "addresses": [{"type": "Hostname", "address": name}],
        "conditions": [{"type": t, "reason": f"No{t}", **healthy} for t in _CONDITIONS.split()],
        "images": [
            {"names": [f"{r}@sha256:{_digest(r, 0)}", f"{r}:stable"], "sizeBytes": 48_000_000}
            for r in repositories
        ],
    }
    return made | {"spec": {"providerID": f"gce://shop/us-central1-b/{name}"}, "status": status}


async def create_nodes(client: netctl.Client, numbers: range, *, full: bool) -> None:
    """Create these Nodes."""
    await for_each(numbers, lambda number: client.create(node(number, full=full)))


async def heartbeats(client: netctl.Client, count: int) -> None:
    """Have each of the first Nodes report its status once."""
    report = {"status": {"nodeInfo": {"bootID": str(time.time_ns())}}}
    references = (netctl.Ref(Node, node_name(number)) for number in range(count))
    await for_each(references, lambda found: client.patch(found, report, status=True))


def pair(name: str, vpc: str) -> list[netctl.Json]:
    """Return an L3 Network, and its set, which names the subnet of the same name."""
    head = {"apiVersion": API_VERSION, "metadata": {"name": name}}
    reference = {"group": "networking.gke.io", "kind": "GKENetworkParamSet", "name": name}
    spec = {"vpc": vpc, "vpcSubnet": name, "podIPv4Ranges": {"rangeNames": ["pods"]}}
    return [
        head | {"kind": "Network", "spec": {"type": "L3", "parametersRef": reference}},
        head | {"kind": "GKENetworkParamSet", "spec": spec},
    ]


def _digest(text: str, salt: int) -> str:
    return hashlib.sha256(f"{text}/{salt}".encode()).hexdigest()
