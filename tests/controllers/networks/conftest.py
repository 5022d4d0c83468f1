import asyncio

import pytest

import netctl
from netctl.controllers import Host, catalog
from netctl.controllers.kinds import Network, ParamSet
from netctl.controllers.podranges import Node
from netctl.controllers.podranges.rules import POD_RANGE_LABEL
from netctl.runtime.manifests import crd_for
from netctl.testing import eventually
from tests.support.networks import CLUSTER_CIDR, DATA_RANGES, HOME_RANGES, state


class Sidecar:
    """The network controllers in this process, under their own RBAC, behind a fault relay."""

    def __init__(self, client, gce, relay, run_manager):
        self.client, self.gce, self.relay, self._run = client, gce, relay, run_manager
        self.config, self.history = {}, []

    async def start(self, *controllers, cluster_cidr=CLUSTER_CIDR, period=30, **options):
        self.manager = netctl.Manager("netctl")
        config = self.gce.config("home-vpc", "home", **self.config)
        host = Host(
            self.manager,
            enabled=catalog.choose(controllers or ["*"]),
            cloud_config=lambda: config,
            cluster_cidr=cluster_cidr,
            cloud_period=period,
        )
        catalog.declare(host)
        await self._run(self.manager, via=self.relay, **options)

    async def stop(self):
        await self._run.stop(self.manager)

    async def create(self, *objects):
        """Create objects, with the status that they have."""
        for obj in objects:
            await self.client.create(obj)
            if getattr(obj, "status", None) and obj.status.conditions:
                await self.client.patch(obj, {"status": obj.status}, status=True)

    async def get(self, obj):
        return await self.client.find(type(obj), obj.name)

    async def settled(self, obj):
        await self.manager.settled()
        return await self.get(obj)

    async def until(self, obj, wanted):
        async def reached():
            found = await self.get(obj)
            return found if state(found) == wanted else None

        return await eventually(reached)

    async def states(self, obj):
        """Return each state that an object has been in, in order."""
        last = (await self.get(obj)).metadata.resource_version

        def seen():
            own = [o for o in self.history if (type(o), o.name) == (type(obj), obj.name)]
            return own if own and own[-1].metadata.resource_version == last else None

        found = [state(version) for version in await eventually(seen) if state(version)]
        return [now for before, now in zip([None, *found], found, strict=False) if now != before]

    async def events(self, obj):
        fields = {"involvedObject.uid": (await self.get(obj)).metadata.uid}
        found = await self.client.list(netctl.kind("v1", "Event"), fields=fields)
        return sorted((event["type"], event["reason"]) for event in found)

    @property
    def writes(self):
        return [
            (request.path.removeprefix("/apis/networking.gke.io/v1/"), request.status)
            for request in self.relay.requests
            if request.method != "GET" and "/events" not in request.path
        ]


@pytest.fixture
async def sidecar(control_plane, client, gce, relay, run_manager):
    control_plane.install_crds(crd_for(ParamSet), crd_for(Network))
    for kind, labels in ((Network, None), (ParamSet, None), (Node, POD_RANGE_LABEL)):
        for obj in await client.list(kind, labels=labels):
            await client.patch(obj, {"metadata": {"finalizers": None}})
            await client.delete(obj)
    gce.add_subnet("home", "home-vpc", "10.0.0.0/20", HOME_RANGES)
    gce.add_subnet("data", "data-vpc", "10.20.0.0/20", DATA_RANGES)
    gce.add_subnet("rail", "gpu-vpc", "192.168.0.0/24")
    sidecar = Sidecar(client, gce, relay, run_manager)
    informers = [netctl.Informer(ParamSet), netctl.Informer(Network)]
    tasks = [asyncio.create_task(informer.run(client)) for informer in informers]
    for informer in informers:
        informer.subscribe(lambda change: sidecar.history.append(change.object))
        await informer.wait_synced()
    yield sidecar
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)
