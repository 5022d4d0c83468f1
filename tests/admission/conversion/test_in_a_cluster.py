"""Conversion and migration as a real API server drives them."""

import asyncio
import threading

import pytest
import yaml

import netctl
from netctl.admission import MigrationFailed, migrate_storage
from netctl.admission.conversion import command
from netctl.admission.registration import CRD
from netctl.runtime.manifests import crd_for
from netctl.testing import eventually
from netctl.testing.controlplane.rbac import install_rbac
from tests.support.admission import resource
from tests.support.versions import GROUP, OldSpec, Port, Spec, declare

V1, BETA = f"{GROUP}/v1", f"{GROUP}/v1beta1"


async def test_every_version_reads_and_writes_one_object(
    control_plane, run_manager, client, namespace
):
    manager, Proxy, Beta, Alpha = declare(deprecated=True)

    @manager.controller(Proxy).reconcile
    async def count(proxy, ctx):
        async with ctx.client.edit(proxy, status=True):
            proxy.status.seen = proxy.spec.replicas

    await run_manager(manager)
    metadata = netctl.ObjectMeta(name="a", namespace=namespace, labels={"team": "net"})
    spec = Spec(hosts=["one", "two"], ports=[Port(name="web", tls=True)], notes="keep")
    await client.create(Proxy(metadata=metadata, spec=spec))
    await manager.settled()

    async with client.edit(await client.get(Beta, "a", namespace)) as old:
        assert (old.spec.host, old.status.seen) == ("one", 1)
        old.spec.copies, old.spec.legacy, old.spec.ports[0].number = 3, "old only", 8443
    await manager.settled()
    async with client.edit(await client.get(Alpha, "a", namespace)) as oldest:
        oldest.host = "first"

    stored = await client.get(Proxy, "a", namespace)
    ports = [Port(name="web", number=8443, tls=True)]
    assert stored.spec == Spec(hosts=["first", "two"], replicas=3, ports=ports, notes="keep")
    assert (stored.status.seen, stored.metadata.labels) == (3, {"team": "net"})
    assert list(stored.metadata.annotations) == ["conversion.netctl.io/v1beta1"]
    assert [found.spec.legacy for found in await client.list(Beta, namespace)] == ["old only"]
    crd = await client.get(CRD, f"proxies.{GROUP}")
    assert [(v["name"], v["storage"], v.get("deprecated")) for v in crd["spec"]["versions"]] == [
        ("v1", True, None),
        ("v1beta1", False, True),
        ("v1alpha1", False, None),
    ]

    with pytest.raises(netctl.ApiError, match="KeyError; see the webhook's log") as refusal:
        await client.patch(old, {"spec": {"host": "boom"}})
    assert "hush" not in str(refusal.value)


async def test_the_loop_runs_while_a_large_object_is_converted(run_manager, client, namespace):
    class Tome(netctl.Resource, api_version=V1, crd=True):
        text: str

    class Scroll(netctl.Resource, api_version=BETA, kind="Tome"):
        text: str

    loop = asyncio.get_running_loop()

    def to_stored(old):
        loop.call_soon_threadsafe((answered := threading.Event()).set)
        assert answered.wait(20)
        return Tome(text=old.text)

    manager = netctl.Manager("tomes")
    netctl.Webhooks(manager).convert(
        Scroll, Tome, to_stored=to_stored, from_stored=lambda new: Scroll(text=new.text)
    )
    await run_manager(manager)
    await client.create(resource(BETA, "Tome", "a", namespace, text="a" * 100_000))
    assert len((await client.get(Tome, "a", namespace)).text) == 100_000


async def test_an_applier_can_move_to_the_new_version(run_manager, client, namespace):
    await run_manager(declare()[0])
    other = client.view(field_manager="other")
    await client.apply(resource(BETA, "Proxy", "a", namespace, spec={"host": "one", "copies": 2}))
    await other.apply(resource(V1, "Proxy", "a", namespace, spec={"notes": "theirs"}))
    await client.apply(resource(BETA, "Proxy", "a", namespace, spec={"host": "one", "copies": 3}))
    spec = {"hosts": ["one", "two"], "replicas": 4}
    stored = await client.apply(resource(V1, "Proxy", "a", namespace, spec=spec))
    assert stored["spec"] == spec | {"notes": "theirs"}
    assert "annotations" not in stored["metadata"]


async def test_appliers_of_different_versions_keep_and_drop_their_own(
    run_manager, client, namespace
):
    await run_manager(declare()[0])

    async def apply(version, **spec):
        writer = client.view(field_manager=version)
        await writer.apply(resource(version, "Proxy", "a", namespace, spec=spec))
        return (await client.get(netctl.kind(V1, "Proxy"), "a", namespace))["spec"]

    await apply(V1, hosts=["one", "two"])
    await apply(BETA, copies=5, ports=[{"name": "web"}])
    spec = await apply(BETA, ports=[{"name": "web"}])
    assert (spec["hosts"], spec["replicas"]) == (["one", "two"], 1)
    assert [port["name"] for port in spec["ports"]] == ["web"]
    assert await apply(BETA, copies=2) == {"hosts": ["one", "two"], "replicas": 2}


async def test_an_upgrade_from_one_version_to_the_next(
    control_plane, run_manager, client, namespace, capsys
):
    manager, Relay, Beta, _ = declare("Relay")
    name, seen = f"relays.{GROUP}", set()
    control_plane.install_crds(crd_for(Beta))
    for index in range(20):
        metadata = netctl.ObjectMeta(name=f"r{index}", namespace=namespace)
        await client.create(Beta(metadata=metadata, spec=OldSpec(host=f"h{index}")))

    @manager.controller(Relay).reconcile
    async def note(relay, ctx):
        seen.update(relay.spec.hosts)

    async def stored_versions():
        return (await client.get(CRD, name))["status"]["storedVersions"]

    with pytest.raises(netctl.ConfigError, match="apply the manifests first"):
        await migrate_storage(client, Relay)
    # Its cache cannot be filled without its own webhook.
    await run_manager(manager, replace_crds=True)
    await eventually(lambda: len(seen) == 20)
    with pytest.raises(netctl.ConfigError, match=r"stores .* as v1, not v1beta1"):
        await migrate_storage(client, Beta)

    def interrupt(done, total):
        if done == 5:
            task.cancel()

    task = asyncio.create_task(migrate_storage(client, Relay, interrupt))
    await asyncio.wait([task])
    assert task.cancelled()
    assert await stored_versions() == ["v1beta1", "v1"]

    assert command.main(manager, ["--print-rbac", namespace], None) == 0
    user = install_rbac(control_plane, list(yaml.safe_load_all(capsys.readouterr().out)))
    words = ["relay", "--kubeconfig", str(control_plane.kubeconfig_for(user))]
    assert await asyncio.to_thread(command.main, manager, words, None) == 0
    printed = capsys.readouterr()
    assert printed.out == f"{name}: all stored as v1; rewrote 20\n"
    assert f"{name}: 20/20" in printed.err
    assert await stored_versions() == ["v1"]
    assert await migrate_storage(client, Relay) == 0

    await run_manager.stop(manager)
    assert {host for relay in await client.list(Relay) for host in relay.spec.hosts} == seen


async def test_a_migration_that_misses_an_object_trims_nothing(
    control_plane, run_manager, client, relay, namespace
):
    manager, Gate, Beta, _ = declare("Gate")
    control_plane.install_crds(crd_for(Beta))
    for name in ("good", "bad"):
        await client.create(resource(BETA, "Gate", name, namespace, spec={"host": name}))
    await run_manager(manager, replace_crds=True)
    relay.fail(404, path="/gates/bad")
    async with netctl.Client(netctl.load_config(relay.kubeconfig)) as faulty:
        with pytest.raises(MigrationFailed, match=f"1 of 2 .*{namespace}/bad"):
            await migrate_storage(faulty, Gate)
    crd = await client.get(CRD, f"gates.{GROUP}")
    assert crd["status"]["storedVersions"] == ["v1beta1", "v1"]
