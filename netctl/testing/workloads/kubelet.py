"""A manager that stands in for the kubelets of three Nodes, and for a volume provisioner."""

import contextlib
import itertools
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from netctl.api.codec import Json
from netctl.api.kinds import kind
from netctl.api.model import Key
from netctl.client.errors import AlreadyExists, NotFound
from netctl.runtime.controller.context import Context, Result
from netctl.runtime.manager import Manager
from netctl.testing.binaries import KUBERNETES_VERSION
from netctl.testing.workloads.pods import FINISHED, Behaviour, status_of

#: Each Node's range for Pods. These are reserved for documentation, so nothing answers there.
NODES = {"stand-in-a": "192.0.2", "stand-in-b": "198.51.100", "stand-in-c": "203.0.113"}

_PODS_PER_NODE = 250
_PROVISIONED = {"netctl.io/stand-in": "volume"}
# A ReplicaSet replaces a failed Pod at once, so Pods that failed at birth would pile up.
_LEAST_LIFETIME = timedelta(seconds=2)


def node(name: str) -> Json:
    """Return a ready Node that has a zone of its own and room for any ordinary Pod."""
    room = {"cpu": "1k", "memory": "4Ti", "ephemeral-storage": "64Ti", "pods": str(_PODS_PER_NODE)}
    labels = {
        "kubernetes.io/hostname": name,
        "kubernetes.io/os": "linux",
        "kubernetes.io/arch": "amd64",
        "topology.kubernetes.io/zone": name,
    }
    ready = {"type": "Ready", "status": "True", "reason": "StandIn", "message": "runs nothing"}
    info = {
        "kubeletVersion": f"v{KUBERNETES_VERSION}-stand-in",
        "containerRuntimeVersion": "stand-in://runs-nothing",
    }
    return {
        "metadata": {"name": name, "labels": labels},
        "status": {"capacity": room, "allocatable": room, "conditions": [ready], "nodeInfo": info},
    }


class Kubelet:
    """Reports each Pod on `NODES` as `behaviour_of` says, and gives each claim a volume."""

    def __init__(self, behaviour_of: Callable[[Json], Behaviour]) -> None:
        self._behaviour_of = behaviour_of
        self._hosts = {name: itertools.cycle(range(1, 255)) for name in NODES}
        self.manager = manager = Manager("stand-in-kubelet")
        self.pods = manager.controller(kind("v1", "Pod"), workers=4)
        self.pods.informer.add_index("address", _address_in_use)
        self.pods.reconcile_key(self._report)  # `reconcile` skips Pods that are being deleted
        manager.controller(kind("v1", "PersistentVolumeClaim")).reconcile(_provision)
        volumes = manager.informer(kind("v1", "PersistentVolume"), labels=_PROVISIONED)
        manager.controller(volumes).reconcile(_reclaim)

    async def _report(self, key: Key, ctx: Context) -> Result | None:
        pod = self.pods.lister.get(key)
        if pod is None or pod["spec"].get("nodeName") not in NODES:
            return None
        metadata, node_name = pod["metadata"], pod["spec"]["nodeName"]
        behaviour, now = self._behaviour_of(pod), datetime.now(UTC)
        young = now - datetime.fromisoformat(metadata["creationTimestamp"]) < _LEAST_LIFETIME
        deferred = young and behaviour == "fail" and pod["spec"]["restartPolicy"] == "Always"
        with contextlib.suppress(NotFound):
            if pod["status"]["phase"] not in FINISHED:
                address = pod["status"].get("podIP") or self._free_address(node_name)
                shown = "unready" if deferred else behaviour
                status = status_of(pod, shown, address, now.strftime("%Y-%m-%dT%H:%M:%SZ"))
                async with ctx.client.edit(pod, status=True):
                    pod["status"] |= status
            if metadata.get("deletionGracePeriodSeconds"):
                await ctx.client.delete(pod, grace_period=0)
        return Result(requeue_after=0.5) if deferred else None

    def _free_address(self, node_name: str) -> str:
        addresses = (f"{NODES[node_name]}.{host}" for host in self._hosts[node_name])
        for address in itertools.islice(addresses, 254):
            if not self.pods.lister.keys_by_index("address", address):
                return address
        raise LookupError(f"{node_name} has no address left for a Pod")


def _address_in_use(pod: Json) -> str | None:
    return None if pod["status"]["phase"] in FINISHED else pod["status"].get("podIP")


async def _provision(claim: Json, ctx: Context) -> None:
    metadata, spec = claim["metadata"], claim["spec"]
    if spec.get("volumeName") or spec.get("selector") or metadata.get("deletionTimestamp"):
        return
    copied = ("accessModes", "storageClassName", "volumeMode")
    volume = {
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        "metadata": {"name": f"stand-in-{metadata['uid']}", "labels": _PROVISIONED},
        "spec": {
            **{key: spec[key] for key in copied if key in spec},
            "capacity": spec["resources"]["requests"],
            "claimRef": {key: metadata[key] for key in ("namespace", "name", "uid")},
            "csi": {"driver": "stand-in.netctl.io", "volumeHandle": metadata["uid"]},
        },
    }
    with contextlib.suppress(AlreadyExists):
        await ctx.client.create(volume)


async def _reclaim(volume: Json, ctx: Context) -> None:
    if volume["status"].get("phase") == "Released":
        await ctx.client.delete(volume)
