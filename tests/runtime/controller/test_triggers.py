"""Which changes lead to a reconcile, and which do not."""

import asyncio
import itertools

import pytest

import netctl
from tests.support import gadgets
from tests.support.gadgets import API_VERSION, NEVER, ConfigMap
from tests.support.transports import until

rig = gadgets.rig


def owned_by(name, **fields):
    owner = {"apiVersion": API_VERSION, "kind": "Gadget", "name": name, "uid": name}
    return {"metadata": {"ownerReferences": [owner | {"controller": True} | fields]}}


@pytest.mark.parametrize(
    ("new_owner", "expected"),
    [
        pytest.param({}, ["new", "old"], id="both-owners"),
        pytest.param({"apiVersion": "runtime.netctl.test/v9"}, ["new", "old"], id="any-version"),
        pytest.param({"apiVersion": "other.test/v1"}, ["old"], id="another-group"),
        pytest.param({"kind": "Gizmo"}, ["old"], id="another-kind"),
        pytest.param({"controller": False}, ["old"], id="not-the-controller"),
    ],
)
async def test_a_child_that_changes_hands(rig, new_owner, expected):
    await rig.add("child", ConfigMap)
    await rig.patch(owned_by("old"), "child", ConfigMap)
    names = rig.recording(owns=[ConfigMap])
    await rig.start()
    await rig.settled()
    names.clear()
    await rig.patch(owned_by("new", **new_owner), "child", ConfigMap)
    await rig.settled()
    assert sorted(names) == expected


async def test_a_state_that_breaks_the_mapper_hides_neither_neighbour(rig):
    names = rig.recording(watches={ConfigMap: lambda found: found.data["for"]})
    await rig.add("map", ConfigMap)
    await rig.start()
    for target in ("a", None):
        await rig.patch({"data": {"for": target}}, "map", ConfigMap)
        await rig.settled()
    assert names == ["a", "a"]
    assert rig.manager.metrics.value("netctl_informer_handler_errors_total", kind="ConfigMap") == 3


@pytest.mark.parametrize("echo_first", [True, False], ids=["echo-first", "echo-last"])
async def test_only_others_cut_a_back_off_short(rig, relay, echo_first):
    serial = itertools.count()

    async def reconcile(gadget, ctx):
        async with ctx.status(gadget) as status:
            status.note = f"attempt {next(serial)}"
        if echo_first:
            await controller.informer.catch_up()
        raise netctl.NetctlError("broken")

    async def attempts():
        relay.delay(0)
        await controller.informer.catch_up()
        await until(lambda: controller.queue.idle)
        return rig.results("error")

    controller = rig.controller(reconcile, limiter=NEVER)
    await rig.add()
    relay.delay(0 if echo_first else 3600, watches_only=True)
    await rig.start()
    await until(lambda: rig.results("error"))
    assert await attempts() == 1
    await rig.patch({"status": {"note": "someone else's"}}, status=True)
    await until(lambda: rig.results("error") > 1)
    assert await attempts() == 2


@pytest.mark.parametrize(
    "change",
    [
        pytest.param({"spec": {"size": 1}}, id="spec"),
        pytest.param({"metadata": {"labels": {"a": "b"}}}, id="labels"),
        pytest.param({"metadata": {"annotations": {"a": "b"}}}, id="annotations"),
    ],
)
@pytest.mark.parametrize("note", ["same", "new"], ids=["no-op-patch", "merged-by-relist"])
async def test_a_change_that_shares_its_version_with_our_write_is_no_echo(rig, relay, change, note):
    async def reconcile(gadget, ctx):
        if not rig.results("error"):
            await rig.patch(change)
            await ctx.client.patch(gadget, {"status": {"note": note}}, status=True)
            raise netctl.TerminalError("judged by what was read before")

    rig.controller(reconcile)
    await rig.add()
    await rig.patch({"status": {"note": "same"}}, status=True)
    relay.delay(3600, watches_only=True)
    await rig.start()
    await rig.settled()
    assert (rig.results("error"), rig.results("success")) == (1, 1)


async def test_changes_during_a_reconcile_cause_one_more(rig):
    sizes, release = [], asyncio.Event()

    async def reconcile(gadget, ctx):
        sizes.append(gadget.spec.size)
        await release.wait()

    controller = rig.controller(reconcile, workers=4)
    await rig.add()
    await rig.start()
    await until(lambda: sizes)
    for size in (1, 2, 3):
        await rig.patch({"spec": {"size": size}})
    await until(lambda: controller.lister.get("a", rig.namespace).spec.size == 3)
    release.set()
    await rig.settled()
    assert sizes == [0, 3]


async def test_a_real_change_overtakes_the_first_list(rig):
    names, release = [], asyncio.Event()

    async def reconcile(gadget, ctx):
        names.append(gadget.name)
        await release.wait()

    controller = rig.controller(reconcile)
    for name in "abc":
        await rig.add(name)
    await rig.start()
    await rig.add("new")
    await until(lambda: len(controller.queue) == 3)
    release.set()
    await rig.settled()
    assert names[1] == "new"
