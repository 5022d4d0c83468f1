"""`NETCTL_CAPI_CRDS` names a folder of real CRDs to use in place of the stand-ins."""

import asyncio
import os
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
import tenacity

import netctl
from netctl.cli.dev.standins import standin_crds
from netctl.controllers.managedcluster.kinds import API_VERSIONS
from netctl.controllers.managedcluster.state import read_state
from netctl.documents import read_objects
from tests.controllers.managedcluster.manifests import CP, MC, POOL, merged, sample
from tests.controllers.managedcluster.program import make_manager, settings
from tests.support.discovery import checked_emulator

PATIENCE = 90


@pytest.fixture(scope="session")
def crds(control_plane):
    sources = standin_crds()
    if folder := os.environ.get("NETCTL_CAPI_CRDS"):
        names = (crd["metadata"]["name"].split(".", 1) for crd in sources)
        sources = read_objects([Path(folder, f"{group}_{plural}.yaml") for plural, group in names])
    control_plane.install_crds(*sources)
    return sources


@pytest.fixture
def gce():
    with checked_emulator() as emulator:
        yield emulator


@pytest.fixture
async def rig(control_plane, crds, namespace, gce, monkeypatch):
    monkeypatch.setattr(tenacity, "wait_random_exponential", lambda **_: tenacity.wait_none())
    async with netctl.Client(netctl.load_config(control_plane.kubeconfig)) as client:
        yield Rig(client, control_plane.kubeconfig_for("controller"), namespace, gce)


@pytest.fixture
async def up(rig):
    """The rig, with the sample ready and the controller running."""
    await rig.apply(sample())
    async with rig.running():
        await rig.ready()
        rig.gce.writes.clear()
        yield rig


class Rig:
    """One cluster in a namespace of its own, and its cloud."""

    def __init__(self, client, kubeconfig, namespace, gce):
        self.client, self.kubeconfig, self.namespace, self.gce = client, kubeconfig, namespace, gce
        self.documents = []
        self.manager = None

    @asynccontextmanager
    async def running(self, **options):
        self.manager = make_manager(self.gce.config(), self.namespace, **options)
        task = asyncio.create_task(self.manager.run(settings(self.kubeconfig)))
        try:
            yield
        finally:
            self.manager.stop()
            await task
        assert not self.metric("reconcile_panics_total")

    def metric(self, name, **labels):
        name = f"controller_runtime_{name}"
        return self.manager.metrics.value(name, controller="managedcluster", **labels) or 0

    async def passes(self, count=3):
        """Let the controller go round a few more times."""
        enough = self.metric("reconcile_time_seconds_count") + count
        await self.until(lambda: self.metric("reconcile_time_seconds_count") >= enough)

    async def apply(self, documents):
        for document in documents:
            self.documents.append(merged(document, {"metadata": {"namespace": self.namespace}}))
            await self.client.create(self.documents[-1])

    def ref(self, kind, name=None):
        name = name or next(d["metadata"]["name"] for d in self.documents if d["kind"] == kind)
        return netctl.Ref(netctl.kind(API_VERSIONS.get(kind, "v1"), kind), name, self.namespace)

    async def get(self, kind, name=None):
        ref = self.ref(kind, name)
        return await self.client.find(ref.kind, ref.name, ref.namespace)

    async def patch(self, kind, patch, name=None):
        await self.client.patch(self.ref(kind, name), patch)

    async def delete(self, kind, name=None):
        await self.client.delete(self.ref(kind, name))

    async def until(self, check):
        async with asyncio.timeout(PATIENCE):
            while True:
                result = check()
                if result := await result if asyncio.iscoroutine(result) else result:
                    return result
                await asyncio.sleep(0.02)

    async def condition(self, kind, expected, *, of="Ready", name=None):
        """Wait for a condition to be true, or false with the reason `expected`, and return it."""
        last = {}

        async def reached():
            nonlocal last
            found = (await self.get(kind, name)).get("status", {}).get("conditions", ())
            last = next((c for c in found if c["type"] == of), {})
            return (last.get("status") == "True" or last.get("reason")) == expected

        try:
            await self.until(reached)
        except TimeoutError:
            pytest.fail(f"{kind} never had {of} {expected}; last: {last}")
        return last

    async def ready(self):
        for kind in CP, POOL, MC:
            await self.condition(kind, True)

    async def gone(self, kind, name=None):
        async def absent():
            return await self.get(kind, name) is None

        await self.until(absent)

    async def delete_all(self):
        for document in self.documents:
            await self.client.delete(document)

    async def all_gone(self):
        for document in self.documents:
            await self.gone(document["kind"], document["metadata"]["name"])

    async def events(self, reason):
        kind = netctl.kind("events.k8s.io/v1", "Event")
        return [e for e in await self.client.list(kind, self.namespace) if e["reason"] == reason]

    async def nodes(self, count, name=None):
        async def reached():
            return (await self.get(POOL, name)).get("status", {}).get("replicas") == count

        await self.until(reached)

    async def in_effect(self, kind, path, value):
        """Wait until the record has accepted a value of the sample's object of this kind."""

        async def reached():
            accepted = read_state(await self.get(MC)).accepted
            return accepted[f"{kind}/{self.ref(kind).name}"].get(path) == value

        await self.until(reached)

    @property
    def cluster(self):
        [cluster] = self.gce.snapshot("clusters").values()
        return cluster

    def change_cluster(self, **fields):
        [path] = self.gce.snapshot("clusters")
        with self.gce.edit() as resources:
            resources[path].update(fields)
