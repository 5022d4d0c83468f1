"""Workloads that come up: Kubernetes' controllers and scheduler, and a stand-in kubelet."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import dataclass
from typing import Self

from netctl.api.codec import Json
from netctl.api.selectors import Labels, Selector
from netctl.runtime.settings import Settings
from netctl.testing.background import Background
from netctl.testing.controlplane.errors import RequestFailed
from netctl.testing.controlplane.plane import ControlPlane
from netctl.testing.workloads.kubelet import NODES, Kubelet, node
from netctl.testing.workloads.pods import BEHAVIOURS, Behaviour

ANNOTATION = "netctl.io/stand-in"

_CONTROLLERS = (
    "cronjob",
    "daemonset",
    "deployment",
    "disruption",
    "endpointslice",
    "garbage-collector",
    "job",
    "namespace",
    "persistentvolume-binder",
    "persistentvolume-protection",
    "persistentvolumeclaim-protection",
    "replicaset",
    "statefulset",
    "ttl-after-finished",
)
_UNTHROTTLED = ("--kube-api-qps=500", "--kube-api-burst=1000")


@dataclass(eq=False)
class PodFault:
    """A rule for Pods, present and future. As a context manager it ends on exit."""

    behaviour: Behaviour
    matches: Callable[[Json], bool]
    _on_remove: Callable[["PodFault"], None]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()

    def remove(self) -> None:
        """Let the Pods recover, except those that have failed for good."""
        self._on_remove(self)


class Workloads:
    """Brings up Deployments, StatefulSets, DaemonSets and Jobs for the length of a `with` block.

    Kubernetes' own controller manager and scheduler do the work, on three Nodes whose kubelet is a
    stand-in: it runs nothing, and reports each Pod as ready or, if it is not meant to restart, as
    succeeded. Claims get volumes, owner references are honoured, and namespaces finish deleting.
    Every method blocks and may be called from any thread.
    """

    def __init__(self, control_plane: ControlPlane) -> None:
        self._plane = control_plane
        self._faults: tuple[PodFault, ...] = ()
        self._kubelet = Kubelet(self._behaviour_of)

    def __enter__(self) -> Self:
        plane = self._plane
        with contextlib.ExitStack() as stack:
            for name in NODES:
                stack.enter_context(self._node(name))
            stack.enter_context(plane.start_scheduler(flags=_UNTHROTTLED))
            self._start_controllers()
            stack.callback(lambda: self._controllers.kill())
            stack.enter_context(plane.on_new_crds(self._restart_controllers))
            self._thread = stack.enter_context(Background("stand-in-kubelet", self._running))
            self._resources = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def crash(
        self, name: str = "", namespace: str = "", *, labels: Labels = None, image: str = ""
    ) -> PodFault:
        """Put matching Pods in CrashLoopBackOff, or fail those that are never restarted.

        A Pod matches if it has all that is given: `name`, `namespace`, `labels`, and a container
        with this `image`. The newest matching fault wins.
        """
        return self._add("crash", name, namespace, labels, image)

    def unready(
        self, name: str = "", namespace: str = "", *, labels: Labels = None, image: str = ""
    ) -> PodFault:
        """Keep matching Pods (see `crash`) running but not ready. A Job's Pods do not finish."""
        return self._add("unready", name, namespace, labels, image)

    def fail(
        self, name: str = "", namespace: str = "", *, labels: Labels = None, image: str = ""
    ) -> PodFault:
        """End matching Pods (see `crash`) for good, in the phase Failed with exit code 1."""
        return self._add("fail", name, namespace, labels, image)

    def heal(self) -> None:
        """Remove every fault."""
        self._set_faults(())

    def _add(
        self, behaviour: Behaviour, name: str, namespace: str, labels: Labels, image: str
    ) -> PodFault:
        selector = Selector.of(labels)

        def matches(pod: Json) -> bool:
            metadata = pod["metadata"]
            return (
                name in ("", metadata["name"])
                and namespace in ("", metadata["namespace"])
                and selector.matches(metadata.get("labels", {}))
                and image in ("", *(found["image"] for found in pod["spec"]["containers"]))
            )

        fault = PodFault(behaviour, matches, self._remove)
        self._set_faults((fault, *self._faults))
        return fault

    def _remove(self, fault: PodFault) -> None:
        self._set_faults(tuple(other for other in self._faults if other is not fault))

    def _set_faults(self, faults: tuple[PodFault, ...]) -> None:
        self._faults = faults
        self._thread.call(self._kubelet.pods.enqueue_all)

    def _behaviour_of(self, pod: Json) -> Behaviour:
        for fault in self._faults:
            if fault.matches(pod):
                return fault.behaviour
        asked = pod["metadata"].get("annotations", {}).get(ANNOTATION)
        return next((known for known in BEHAVIOURS if known == asked), "run")

    @contextlib.contextmanager
    def _node(self, name: str) -> Iterator[None]:
        path = f"/api/v1/nodes/{name}"
        self._plane.request("POST", "/api/v1/nodes", node(name))
        try:
            # The API server taints each new Node as not ready, for a controller that we do not run.
            self._plane.request("PATCH", path, {"spec": {"taints": None}})
            yield
        finally:
            with contextlib.suppress(ConnectionError, RequestFailed):  # a test may have deleted it
                self._plane.request("DELETE", path)

    def _start_controllers(self) -> None:
        names = (f"{name}-controller" for name in _CONTROLLERS)
        flags = (*_UNTHROTTLED, "--pvclaimbinder-sync-period=1s")
        self._controllers = self._plane.start_controller_manager(*names, flags=flags)

    def _restart_controllers(self) -> None:
        """Show a new kind to the garbage collector, which would look for it only after 30 s."""
        self._controllers.kill()
        self._start_controllers()

    @contextlib.asynccontextmanager
    async def _running(self) -> AsyncIterator[None]:
        manager = self._kubelet.manager
        kubeconfig = self._plane.kubeconfig_for("kubelet")
        settings = Settings(kubeconfig=kubeconfig, leader_elect=False, shutdown_grace=0)
        async with asyncio.TaskGroup() as group:
            group.create_task(manager.run(settings))
            await manager.started()
            yield
            manager.stop()
