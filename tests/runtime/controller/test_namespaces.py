"""A namespace or a kind that cannot be read stops only the keys that need it."""

import asyncio

import netctl
from netctl.runtime.manifests import crd_for
from tests.support import gadgets
from tests.support.gadgets import STEADY, ConfigMap, Gadget
from tests.support.transports import until

rig = gadgets.rig


async def test_a_lost_namespace_is_named_and_its_keys_wait_while_others_go_on(rig, relay, client):
    lost = f"{rig.namespace}-lost"
    await client.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": lost}})
    await client.create(Gadget(metadata=netctl.ObjectMeta(name="there", namespace=lost)))
    await rig.add("here")
    names = rig.recording(reads=[ConfigMap])
    with relay.fail(403, path=f"/{lost}/configmaps"):
        await rig.start(
            namespaces=(rig.namespace, lost), election=STEADY, probes=True, unready_after=0
        )
        await rig.settled()
        assert names == ["here"]
        assert lost in await rig.answers("/readyz/informers", 200)
        report = await rig.manager.status()
        assert [(row.name, row.state) for row in report.controllers[0].objects] == [
            ("there", "parked")
        ]
        assert lost in report.problems[0]
    await until(lambda: "there" in names)
    assert rig.results("error") == 0


async def test_a_kind_that_is_no_longer_served_is_named_and_heals(rig, control_plane, client):
    class Disk(netctl.Resource, api_version=f"{rig.namespace}.netctl.test/v1", crd=True):
        pass

    async def serve(served):
        crd = crd_for(Disk)
        [version] = crd["spec"]["versions"]
        crd["spec"]["versions"] = [
            version | {"served": served},
            version | {"name": "v2", "storage": False},
        ]
        await asyncio.to_thread(control_plane.install_crds, crd)

    found = []

    async def reconcile(key, ctx):
        found.append(ctx.get(Disk, key.name) is not None)

    controller = rig.manager.controller(Disk)
    controller.reconcile_key(reconcile)
    await serve(True)
    disk = await rig.add(kind=Disk)
    await rig.start(probes=True)
    await rig.settled()
    await serve(False)
    await rig.answers("/readyz/informers", 500, "Disk")
    controller.enqueue(disk.key)
    await until(lambda: controller.queue.idle)
    assert found == [True]
    await serve(True)
    await rig.answers("/readyz", 200)
    await until(lambda: len(found) > 1)
    assert all(found)
