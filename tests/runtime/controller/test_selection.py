"""Objects that a controller does not want, or no longer does, and what becomes of finalizers."""

import pytest

import netctl
from netctl.runtime.controller.objects import stored_by
from tests.support import gadgets
from tests.support.gadgets import ConfigMap, Gadget
from tests.support.transports import until

rig = gadgets.rig

FINALIZER = "runtime.netctl.test/clean"
MINE, LEAVE = {"tier": "gold"}, {"metadata": {"labels": None}}


def declare(rig, how, tier="gold", **options):
    """Declare a controller of one tier, and return the list of its calls."""
    calls, source = [], Gadget
    if how == "labels":
        source = rig.manager.informer(Gadget, labels={"tier": tier})
    elif how == "only":
        options["only"] = lambda gadget: gadget.metadata.labels.get("tier") == tier
    controller = rig.manager.controller(source, **options)

    @controller.reconcile
    async def reconcile(gadget, ctx):
        calls.append(f"reconcile {gadget.name}")

    @controller.finalize(FINALIZER)
    async def clean_up(gadget, ctx):
        calls.append(f"clean {gadget.name} {gadget.spec.size}")

    return calls


@pytest.mark.parametrize("restart", [False, True], ids=["running", "restarted"])
@pytest.mark.parametrize("how", ["labels", "only"])
async def test_an_object_that_has_left_is_cleaned_up_on_deletion_only(rig, client, how, restart):
    calls = declare(rig, how)
    gadget = await rig.add(labels=MINE)
    await rig.start()
    await rig.settled()
    calls.clear()
    await rig.patch(LEAVE | {"spec": {"size": 7}})
    await rig.settled()
    assert (calls, (await rig.find()).metadata.finalizers) == ([], [FINALIZER])
    if restart:
        rig.manager.stop()
        await rig.ended()
    await client.delete(gadget)
    if restart:
        await rig.start()
    await rig.settled()
    assert (calls, await rig.find()) == (["clean a 7"], None)


@pytest.mark.parametrize("how", ["labels", "only"])
async def test_the_same_finalizer_of_another_installation_is_left_alone(rig, client, how):
    calls = declare(rig, how)
    await client.delete(await rig.add(labels={"tier": "tin"}, finalizers=[FINALIZER]))
    await rig.start()
    await rig.settled()
    assert (calls, (await rig.find()).metadata.finalizers) == ([], [FINALIZER])


async def test_no_filter_hides_that_an_object_with_our_finalizer_has_left(rig, client):
    source, calls = rig.manager.informer(Gadget, labels=MINE), []
    controller = rig.manager.controller(source, when=lambda change: change.type == "added")

    @controller.finalize(FINALIZER)
    async def clean_up(gadget, ctx):
        calls.append(gadget.metadata.labels)
        if gadget.metadata.labels:
            raise netctl.TerminalError("not while it is gold")

    gadget = await rig.add(labels=MINE)
    await rig.start()
    await rig.settled()
    await client.delete(gadget)
    await until(lambda: calls)
    await rig.patch(LEAVE)
    await client.wait_until_gone(gadget)


def entry(manager, *finalizers):
    owned = {f'v:"{name}"': {} for name in finalizers}
    return {"manager": manager, "fieldsV1": {"f:metadata": {"f:finalizers": owned}}}


@pytest.mark.parametrize(
    ("entries", "expected"),
    [
        pytest.param([entry("us", "a/b"), entry("them", "c/d")], True, id="ours"),
        pytest.param([entry("us", "c/d"), entry("them", "a/b")], False, id="theirs"),
        pytest.param([{"manager": "them"}], True, id="nobody's"),
        pytest.param(None, True, id="managed-fields-cleared"),
    ],
)
def test_who_stored_a_finalizer(entries, expected):
    metadata = {"finalizers": ["a/b", "c/d"], "managedFields": entries}
    assert stored_by({"us"}, "a/b", metadata) is expected


@pytest.mark.parametrize(
    ("selector", "informers"),
    [
        pytest.param({}, 1, id="none"),
        pytest.param({"fields": "metadata.name=a,spec.nodeName=n"}, 1, id="cannot-be-left"),
        pytest.param({"fields": "spec.nodeName="}, 2, id="left-once-scheduled"),
        pytest.param({"labels": "a"}, 2, id="labels"),
    ],
)
def test_only_a_selector_that_can_be_left_costs_a_second_watch(selector, informers):
    async def clean_up(obj, ctx): ...

    manager = netctl.Manager("one")
    controller = manager.controller(manager.informer(netctl.kind("v1", "Pod"), **selector))
    assert len(manager.program.informers) == 1
    controller.finalize(FINALIZER)(clean_up)
    assert len(manager.program.informers) == informers


async def test_nothing_reconciles_an_object_that_fails_the_test_until_it_passes(rig):
    calls = declare(rig, "only", when=netctl.generation_changed, watches={ConfigMap: lambda _: "a"})
    gadget = await rig.add()
    await rig.start()
    [controller] = rig.manager.program.controllers
    await rig.add("map", ConfigMap)
    controller.enqueue_all()
    controller.enqueue(gadget.key)
    await rig.settled()
    assert (calls, rig.writes()) == ([], [])
    await rig.patch({"metadata": {"labels": MINE}})  # which `when` alone would pass over
    await rig.settled()
    assert calls == ["reconcile a"]


async def test_a_key_reconciler_hears_only_of_the_deletions_that_pass_the_test(rig, client):
    names = rig.recording(only=lambda gadget: gadget.name == "a")
    made = [await rig.add(name) for name in "ab"]
    await rig.start()
    await rig.settled()
    for gadget in made:
        await client.delete(gadget)
    await rig.settled()
    assert names == ["a", "a"]


@pytest.mark.parametrize(
    "option",
    [
        pytest.param({"when": lambda change: change.object.metadata.labels["tier"]}, id="when"),
        pytest.param({"only": lambda gadget: gadget.metadata.labels["tier"]}, id="only"),
    ],
)
async def test_a_function_that_raises_holds_up_no_deletion(rig, client, option):
    calls = declare(rig, "", **option)
    gadget = await rig.add(labels=MINE)
    await rig.start()
    await rig.settled()
    await rig.patch(LEAVE)
    await client.delete(gadget)
    await until(lambda: "clean a 0" in calls)


async def test_a_filter_that_raises_hides_no_deletion_from_a_key_reconciler(rig, client):
    names = rig.recording(when=lambda change: 1 / 0)
    gadget = await rig.add()
    await rig.start()
    await client.delete(gadget)
    await rig.settled()
    assert names == ["a"]


async def test_a_filter_that_raises_hides_no_start_of_a_deletion(rig, client, caplog):
    names = rig.recording(when=lambda change: 1 / 0)
    gadget = await rig.add(finalizers=[FINALIZER])
    await rig.start()
    await client.delete(gadget)
    await rig.settled()
    assert names == ["a"]
    assert len(gadgets.records(caplog, "a handler failed")) == 2


async def test_a_filter_that_raises_hides_no_deletion_of_a_watched_object(rig, client):
    names = rig.recording()
    rig.manager.program.controllers[0].watch(ConfigMap, lambda found: "b", when=lambda _: 1 / 0)
    watched = await rig.add(kind=ConfigMap)
    await rig.start()
    await rig.settled()
    assert names == []
    await client.delete(watched)
    await rig.settled()
    assert names == ["b"]
