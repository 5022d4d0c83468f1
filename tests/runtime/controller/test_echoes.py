"""A key that its own writes wake is run again, but can neither spin nor escape its back-off."""

import asyncio
import itertools
import uuid

import pytest

import netctl
from netctl.runtime.controller.echoes import FREE_WAKES, parts_written, self_wake_delay
from tests.support import gadgets
from tests.support.gadgets import NEVER, ConfigMap, records
from tests.support.transports import until

rig = gadgets.rig

SLOWED = "netctl_reconciles_slowed_total"


@pytest.mark.parametrize(
    ("streak", "delay"),
    [
        pytest.param(FREE_WAKES - 1, 0, id="the-last-free-one"),
        pytest.param(FREE_WAKES, 0.15, id="the-first-delay"),
        pytest.param(10**9, 30, id="the-cap"),
    ],
)
def test_the_delay_of_a_key_that_wakes_itself(streak, delay):
    assert self_wake_delay(streak) == delay


def test_fifty_steps_take_under_twenty_seconds():
    assert sum(map(self_wake_delay, range(50))) < 20


@pytest.mark.parametrize(
    ("body", "parts"),
    [
        pytest.param({"status": {}, "metadata": {"uid": "u"}}, {"status"}, id="status"),
        pytest.param({"metadata": {"finalizers": []}}, set(), id="finalizers"),
        pytest.param({"kind": "K", "data": {}, "metadata": {"labels": {}}}, {"spec", "labels"}),
        pytest.param([], {"spec", "status", "labels", "annotations"}, id="json-patch"),
    ],
)
def test_what_a_body_can_change(body, parts):
    assert set(parts_written(body)) == parts


def child(name, text):
    return ConfigMap(metadata=netctl.ObjectMeta(name=name), data={"text": text})


async def stamp_status(gadget, ctx):
    async with ctx.status(gadget) as status:
        status.note = uuid.uuid4().hex


async def stamp_annotation(gadget, ctx):
    await ctx.client.patch(gadget, {"metadata": {"annotations": {"at": uuid.uuid4().hex}}})


async def grow_spec(gadget, ctx):
    async with ctx.client.edit(gadget):
        gadget.spec.size += 1


async def stamp_child(gadget, ctx):
    await ctx.client.apply(child(gadget.name, uuid.uuid4().hex), owner=gadget)


async def make_and_delete_child(gadget, ctx):
    await ctx.client.delete(await ctx.client.create(child("brief", ""), owner=gadget))


async def requeue(gadget, ctx):
    return netctl.Result(requeue_after=0)


WRITERS = {
    stamp_status: "Gadget: status.note",
    stamp_annotation: "Gadget: metadata.annotations.at",
    grow_spec: "Gadget: spec.size",
    stamp_child: "ConfigMap: data.text",
    make_and_delete_child: "ConfigMap: the whole object",
}


@pytest.mark.parametrize(("body", "field"), [*WRITERS.items(), (requeue, "requeue_after=0")])
async def test_a_key_that_keeps_waking_itself_is_slowed_and_named_once(rig, caplog, body, field):
    rig.controller(body, owns=[ConfigMap])
    await rig.add()
    await rig.start()
    await until(lambda: rig.count(SLOWED) >= 2)
    runs = rig.results("success") + rig.results("requeue_after")
    assert runs - rig.count(SLOWED) in (FREE_WAKES, FREE_WAKES + 1)
    assert [record["keeps_changing"] for record in records(caplog, "waking itself")] == [field]


@pytest.mark.parametrize("where", ["itself", "task", "thread"])
async def test_enqueueing_its_own_key_is_slowed_too(rig, where):
    async def enqueue(key):
        controller.enqueue(key)

    async def reconcile(gadget, ctx):
        if where == "thread":
            await asyncio.to_thread(controller.enqueue, ctx.key)
        else:
            await (asyncio.gather(enqueue(ctx.key)) if where == "task" else enqueue(ctx.key))

    controller = rig.controller(reconcile)
    await rig.add()
    await rig.start()
    await until(lambda: rig.count(SLOWED))
    assert rig.results("success") - rig.count(SLOWED) == FREE_WAKES


@pytest.mark.parametrize("body", WRITERS)
async def test_no_write_cuts_its_own_back_off_short(rig, body):
    async def reconcile(gadget, ctx):
        await body(gadget, ctx)
        raise netctl.NetctlError("broken")

    controller = rig.controller(reconcile, owns=[ConfigMap], limiter=NEVER)
    await rig.add()
    await rig.start()
    await until(lambda: rig.results("error"))
    for informer in controller.informers:
        await informer.catch_up()
    await until(lambda: controller.queue.idle)
    assert rig.results("error") == 1


async def test_a_stranger_editing_the_child_cuts_a_back_off_short(rig):
    async def reconcile(gadget, ctx):
        await stamp_child(gadget, ctx)
        raise netctl.NetctlError("broken")

    rig.controller(reconcile, owns=[ConfigMap], limiter=NEVER)
    await rig.add()
    await rig.start()
    await until(lambda: rig.results("error"))
    await rig.patch({"data": {"text": "drift"}}, kind=ConfigMap)
    await until(lambda: rig.results("error") == 2)


async def test_someone_elses_change_comes_at_once_to_a_slowed_key(rig, monkeypatch):
    monkeypatch.setattr("netctl.runtime.controller.echoes._FIRST_DELAY", 3600)
    monkeypatch.setattr("netctl.runtime.controller.echoes._LONGEST_DELAY", 3600)
    rig.controller(stamp_status)
    await rig.add()
    await rig.start()
    await until(lambda: rig.count(SLOWED))
    [row] = (await rig.manager.status()).controllers[0].objects
    assert (row.state, row.slowed_by) == ("slowed", "Gadget: status.note")
    await rig.patch({"spec": {"size": 1}})
    await until(lambda: rig.count(SLOWED) == 2)
    assert rig.results("success") == 2 * (FREE_WAKES + 1)


async def test_a_reconciler_steps_through_its_own_status(rig):
    steps = FREE_WAKES + 3

    async def reconcile(gadget, ctx):
        async with ctx.status(gadget) as status:
            status.note = "x" * min(len(status.note) + 1, steps)

    rig.controller(reconcile)
    await rig.add()
    await rig.start()
    await rig.settled()
    assert (len((await rig.find()).status.note), rig.results("success")) == (steps, steps + 1)


@pytest.mark.parametrize("lag", [0, 0.05], ids=["echoes-first", "echoes-last"])
async def test_all_echoes_of_a_reconcile_cause_one_more(rig, relay, lag):
    runs = itertools.count()

    async def reconcile(gadget, ctx):
        if next(runs) == 0:
            await asyncio.gather(*(ctx.client.create(child(n, ""), owner=gadget) for n in "xyz"))
            await stamp_status(gadget, ctx)

    rig.controller(reconcile, owns=[ConfigMap], workers=4)
    await rig.add()
    relay.delay(lag, watches_only=True)
    await rig.start()
    await until(lambda: rig.results("success") >= 2)
    await rig.settled()
    assert rig.results("success") == 2
