"""A manager of Gadgets in one namespace, behind a relay, for tests of the runtime itself."""

import asyncio
import functools
import http.client
import logging
import time
from contextlib import closing

import pytest

import netctl
from netctl.runtime.manifests import crd_for
from netctl.testing import RequestFailed
from netctl.testing.controlplane.process import LOOPBACK, free_port
from tests.support.transports import config_for

API_VERSION = "runtime.netctl.test/v1"


class GadgetSpec(netctl.Model):
    size: int = 0


class GadgetStatus(netctl.Status):
    note: str = ""


class Gadget(netctl.Resource, api_version=API_VERSION, crd=True):
    spec: GadgetSpec = netctl.field(default_factory=GadgetSpec)
    status: GadgetStatus = netctl.field(default_factory=GadgetStatus)


class ConfigMap(netctl.Resource, api_version="v1"):
    data: dict[str, str] = {}


#: A retry that comes only when the test's patience has long run out.
NEVER = netctl.Exponential(3600, 3600)
#: Quick to notice a change of holder, and slow to time out on a busy machine.
STEADY = netctl.ElectionSettings(lease_duration=120, renew_deadline=100, retry_period=0.05)


def http_get(port, path):
    """Return the status and body, or status 0 if nothing listens."""
    with closing(http.client.HTTPConnection(LOOPBACK, port, timeout=60)) as link:
        try:
            link.request("GET", path)
            reply = link.getresponse()
        except ConnectionError:
            return 0, ""
        return reply.status, reply.read().decode()


def records(caplog, event):
    """Return the fields and level of each log record whose event contains this text."""
    found = (record for record in caplog.records if isinstance(record.msg, dict))
    return [r.msg | {"level": r.levelno} for r in found if event in r.msg["event"]]


def errors(caplog):
    return [record.getMessage() for record in caplog.records if record.levelno >= logging.ERROR]


class Rig:
    """Unlike `run_manager`, it hands over the task, so that a test can see how the run ends."""

    def __init__(self, plane, relay, client, namespace):
        self._plane, self._relay, self._client, self.namespace = plane, relay, client, namespace
        self.port = free_port()
        self.lease_path = f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases/rig"
        self.task, self._stalled, self._clock = None, 0, netctl.Clock()
        self._clock.now = lambda: time.monotonic() + self._stalled
        self.renew()

    def renew(self, **informer_settings):
        """Replace the manager with one whose informers have these settings."""
        quick = {
            "backoff": 0.02,
            "backoff_cap": 0.1,
            "discovery_retry": 0.05,
            "shortest_watch": 0.1,
        }
        settings = netctl.InformerSettings(**quick | informer_settings)
        self.manager = netctl.Manager(
            "rig", namespaces=self.namespace, informer_settings=settings, clock=self._clock
        )

    def stall(self, seconds):
        """Move the manager's clock on and fire no timer, as on waking from SIGSTOP."""
        self._stalled += seconds

    def controller(self, reconcile, **options):
        controller = self.manager.controller(Gadget, **options)
        controller.reconcile(reconcile)
        return controller

    def recording(self, **options):
        """Declare a controller, and return the list of the names that it is run for."""
        names = []

        async def reconcile(key, ctx):
            names.append(key.name)

        self.manager.controller(Gadget, **options).reconcile_key(reconcile)
        return names

    def launch(self, *, user="controller", election=None, probes=False, **settings):
        address = f"{LOOPBACK}:{self.port}" if probes else None
        made = netctl.Settings(
            kubeconfig=config_for(self._plane, self._relay, user),
            leader_elect=election is not None,
            election=election or netctl.ElectionSettings(),
            lease_namespace=self.namespace,
            health_address=address,
            metrics_address=address,
            **{"status_address": address} | settings,
        )
        self.task = asyncio.create_task(self.manager.run(made))

    async def start(self, **settings):
        self.launch(**settings)
        await self.manager.started(60)

    async def settled(self):
        await self.manager.settled(60)

    async def ended(self):
        """Wait for the run to end, and raise what it raised."""
        assert (await asyncio.wait([self.task], timeout=60))[0], "the manager is still running"
        self.task.result()

    async def add(self, name="a", kind=Gadget, **metadata):
        metadata = netctl.ObjectMeta(name=name, namespace=self.namespace, **metadata)
        return await self._client.create(kind(metadata=metadata))

    async def patch(self, patch, name="a", kind=Gadget, **options):
        return await self._client.patch(netctl.Ref(kind, name, self.namespace), patch, **options)

    async def find(self, name="a"):
        return await self._client.find(Gadget, name, self.namespace)

    async def warnings(self):
        events = await self._client.list(netctl.kind("events.k8s.io/v1", "Event"), self.namespace)
        return [event for event in events if event["type"] == "Warning"]

    async def get(self, path):
        return await asyncio.to_thread(http_get, self.port, path)

    async def answers(self, path, status, text=""):
        """Wait for a probe to give this status, with this in its body, and return the body."""
        async with asyncio.timeout(60):
            while (reply := await self.get(path))[0] != status or text not in reply[1]:  # noqa: ASYNC110
                await asyncio.sleep(0.01)
        return reply[1]

    def count(self, name, **labels):
        return self.manager.metrics.value(name, controller="gadget", **labels)

    def results(self, result):
        return self.count("controller_runtime_reconcile_total", result=result)

    def writes(self):
        """The path of each write that reached the relay, other than to the Lease."""
        sent = (request.path for request in self._relay.requests if request.method != "GET")
        return [path for path in sent if "/leases" not in path]

    def holder(self):
        try:
            return self._plane.request("GET", self.lease_path)["spec"]["holderIdentity"]
        except RequestFailed:
            return None

    def give_lease(self, holder):
        spec = {"holderIdentity": holder, "leaseDurationSeconds": 3600}
        if self.holder() is None:
            lease = {"metadata": {"name": "rig"}, "spec": spec}
            self._plane.request("POST", self.lease_path.removesuffix("/rig"), lease)
        else:
            self._plane.request("PATCH", self.lease_path, {"spec": spec})


@functools.cache
def install(plane):
    plane.install_crds(crd_for(Gadget))


@pytest.fixture
async def rig(control_plane, relay, client, namespace):
    install(control_plane)
    made = Rig(control_plane, relay, client, namespace)
    yield made
    if made.task and not made.task.done():
        relay.heal()
        made.manager.stop()
        await made.ended()
