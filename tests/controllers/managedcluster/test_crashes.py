"""The controller dies at each cloud write, and the job still ends with nothing twice or left."""

import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from netctl.testing.gce import Hangup
from tests.controllers.managedcluster.manifests import (
    CP,
    MC,
    MP,
    POOL,
    another_pool,
    authorize,
    choose,
    pool_version,
    private,
    sample,
    spec,
)

CREATIONS = ["networks", "subnetworks", "subnetworks", "clusters"]


class Victim:
    """A controller process that `strike` kills and replaces, once for each distinct write."""

    def __init__(self, rig, folder):
        config = rig.gce.write_config(folder / "gce.conf")
        self._command = [sys.executable, "-m", "tests.controllers.managedcluster.program"]
        self._command += [rig.kubeconfig, config, rig.namespace]
        self._environment = os.environ | rig.gce.environ
        self.struck = []

    def __enter__(self):
        root = Path(__file__).parents[3]
        self._process = subprocess.Popen(self._command, env=self._environment, cwd=root)
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()

    def strike(self, call):
        write = (str(call), call.body.get("name"))
        if write not in self.struck:
            self.struck.append(write)
            self.__exit__()
            self.__enter__()
            raise Hangup


@pytest.mark.parametrize("hook", ["before_write", "after_write"])
async def test_killed_at_every_write(rig, tmp_path, hook):
    gce = rig.gce
    gce.add_subnet("bystander", "other-vpc", "10.10.0.0/22")
    gce.operation_time, before, operations = 0.05, gce.snapshot(), set()
    record = gce.after_call

    def note_operation(call):
        record(call)
        if call.is_write and call.status == 200:
            operations.add(call.reply["name"])

    gce.after_call = note_operation
    await rig.apply(sample(private(enablePrivateNodes=True)) + another_pool("db"))
    with Victim(rig, tmp_path) as victim:
        setattr(gce, hook, victim.strike)
        await rig.ready()
        created = [write.rpartition("/")[2] for write, _ in victim.struck]
        assert created == [*CREATIONS[:-1], "routers", "clusters"]
        await rig.patch(*spec(MP, replicas=6))
        await rig.in_effect(MP, "replicas", 6)
        await rig.nodes(6)
        assert rig.cluster["subnetwork"] == "nodes"
        await rig.delete(POOL, "db")
        await rig.gone(POOL, "db")
        await rig.delete(CP)
        await rig.gone(CP)
        await rig.delete_all()
        await rig.all_gone()
    assert gce.snapshot() == before
    assert len(victim.struck) == 12
    # A repeated creation got the first one's operation back. Only the resize may run twice.
    assert len(operations) <= 13
    assert len(gce.writes) == (12 if hook == "before_write" else 17)


EDITS = [
    authorize("192.0.2.0/24"),
    spec(CP, releaseChannel="stable", version="1.34.1"),
    spec(MC, additionalLabels={"team": "a"}),
    spec(MP, replicas=6),
    spec(
        POOL,
        kubernetesLabels={"a": "b"},
        kubernetesTaints=[{"key": "k", "value": "", "effect": "NoExecute"}],
    ),
    pool_version("1.34.1"),
]


@pytest.mark.parametrize("hook", ["before_write", "after_write"])
async def test_stopped_at_every_update(rig, hook):
    """The controller is cancelled with each write unanswered, which leaves what a kill would."""
    await rig.apply(sample())
    async with rig.running():
        await rig.ready()
    for edit in EDITS:
        await rig.patch(*edit)
    await rig.apply(another_pool("db", scaling={"maxCount": 4}))
    rig.gce.operation_time, seen, stops = 0.02, [], [threading.Event() for _ in range(9)]

    def strike(call):
        if (write := (str(call), str(call.body))) not in seen:
            seen.append(write)
            stops[seen.index(write)].wait()
            if hook == "before_write":
                raise Hangup

    setattr(rig.gce, hook, strike)
    for count, stopped in enumerate(stops, 1):
        async with rig.running():
            await rig.until(lambda count=count: len(seen) == count)
        stopped.set()
    async with rig.running():
        await rig.in_effect(MP, "template.spec.version", "1.34.1")
        await rig.nodes(6)
        await rig.nodes(3, "db")
    cluster = rig.cluster
    web, db = cluster["nodePools"]
    assert {cluster["currentMasterVersion"], web["version"], db["version"]} == {"1.34.1-gke.100"}
    assert (cluster["releaseChannel"], cluster["resourceLabels"]["team"]) == (
        {"channel": "STABLE"},
        "a",
    )
    assert "192.0.2.0/24" in str(cluster["controlPlaneEndpointsConfig"])
    assert (web["config"]["labels"], len(web["config"]["taints"])) == ({"a": "b"}, 1)
    assert len(seen) == 9


async def stop_at(rig, hook, index):
    """Run until the write `index` is at `hook`, and hold it there until the event is set."""
    seen, release = [], threading.Event()

    def hold(call):
        seen.append(call)
        if len(seen) == index + 1:
            release.wait()

    setattr(rig.gce, hook, hold)
    async with rig.running():
        await rig.until(lambda: len(seen) > index)
    return release


@pytest.mark.parametrize("index", range(4), ids=CREATIONS)
@pytest.mark.parametrize("hook", ["before_write", "after_write"])
async def test_deleted_while_a_creation_is_unanswered(rig, hook, index):
    await rig.apply(sample())
    release = await stop_at(rig, hook, index)
    await rig.delete_all()
    async with rig.running():
        if hook == "before_write":  # the request is still on its way, so absence proves nothing
            await rig.passes(5)
            assert await rig.get(MC)
        release.set()
        await rig.all_gone()
    assert rig.gce.is_empty()
    assert len(rig.gce.writes) == 2 * (index + 1)


async def test_deletion_does_not_wait_for_ever_on_a_creation_that_never_arrived(rig):
    await rig.apply(sample())

    def drop(call):
        if call.api == "container":
            raise Hangup

    rig.gce.before_write = drop
    async with rig.running():
        await rig.condition(CP, "GKEControlPlaneReconciliationFailed")
    await rig.delete_all()
    async with rig.running(timing={"doubt": 0.2}):
        await rig.all_gone()
    assert rig.gce.is_empty()


async def test_primary_subnet_is_fixed_while_the_creation_may_be_in_flight(rig):
    await rig.apply(sample())
    release = await stop_at(rig, "before_write", 3)
    await rig.patch(*choose("batch"))
    async with rig.running():
        await rig.condition(MC, "PrimarySubnetImmutable", of="SpecAccepted")
        release.set()
        await rig.ready()
    assert (rig.cluster["subnetwork"], len(rig.gce.writes)) == ("nodes", 4)


async def test_what_was_there_before_is_used_as_found(rig):
    rig.gce.add_subnet("nodes", "shop-vpc", "10.10.0.0/22", {"theirs": "10.30.0.0/16"})
    before = rig.gce.snapshot()
    await rig.apply(sample())
    (await stop_at(rig, "after_write", 0)).set()
    async with rig.running():
        await rig.ready()
        await rig.delete_all()
        await rig.all_gone()
    assert rig.gce.snapshot() == before
    assert not [write for write in rig.gce.writes if write.endswith(("/nodes", "/shop-vpc"))]
