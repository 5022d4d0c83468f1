"""A reconcile never runs on a cache that lacks this process's writes. Finalizers and status."""

import pytest

import netctl
from tests.support import gadgets
from tests.support.gadgets import NEVER, ConfigMap, records
from tests.support.transports import until

rig = gadgets.rig

WAITS, TIMEOUTS = "netctl_own_write_waits_total", "netctl_own_write_timeouts_total"
FINALIZER = "runtime.netctl.test/clean"


async def one_child(gadget, ctx):
    """Would make a second child if its cache lacked the first."""
    if not ctx.lister(ConfigMap).list():
        child = ConfigMap(metadata=netctl.ObjectMeta(generate_name="child-"))
        await ctx.client.create(child, owner=gadget)
        return netctl.Result(requeue_after=0)
    return None


async def test_a_late_watch_makes_no_second_child(rig, relay, client):
    rig.controller(one_child, owns=[ConfigMap])
    await rig.add()
    relay.delay(2, watches_only=True)
    await rig.start(cache_wait=60)
    await until(lambda: rig.results("success"))
    assert len(await client.list(ConfigMap, rig.namespace)) == 1
    assert (rig.count(WAITS), rig.count(TIMEOUTS)) == (1, 0)


async def test_a_cache_that_stays_behind_requeues_the_key_and_lists(rig, relay, client, caplog):
    rig.controller(one_child, owns=[ConfigMap])
    await rig.add()
    relay.delay(3600, watches_only=True)
    await rig.start(cache_wait=0.1)
    await until(lambda: rig.results("success"))
    assert len(await client.list(ConfigMap, rig.namespace)) == 1
    assert rig.count(TIMEOUTS) == rig.results("requeue") > 0
    assert records(caplog, "retrying")[0]["cause"] == "the cache of ConfigMap is over 0.1 s behind"


async def test_a_lost_reply_makes_no_second_child(rig, relay, client):
    rig.controller(one_child, owns=[ConfigMap])
    await rig.add()
    relay.delay(3600, watches_only=True)
    relay.lose_reply(method="POST", path="/configmaps")
    await rig.start(cache_wait=60)
    await until(lambda: rig.count(WAITS))
    relay.delay(0)
    await until(lambda: rig.results("success"))
    assert len(await client.list(ConfigMap, rig.namespace)) == 1
    assert (rig.results("error"), rig.count(TIMEOUTS)) == (1, 0)


@pytest.mark.parametrize("finalizers", [[], [FINALIZER]], ids=["gone", "terminating"])
async def test_a_delete_is_waited_for(rig, relay, finalizers):
    live = []

    async def reconcile(gadget, ctx):
        child = ctx.get(ConfigMap, "child")
        live.append(child is not None and not child.metadata.deletion_timestamp)
        if live[-1]:
            await ctx.client.delete(child)
            return netctl.Result(requeue_after=0)
        return None

    rig.controller(reconcile, reads=[ConfigMap])
    await rig.add()
    await rig.add("child", ConfigMap, finalizers=finalizers)
    relay.delay(3600, watches_only=True)
    await rig.start(cache_wait=60)
    await until(lambda: rig.count(WAITS))
    relay.delay(0)
    await until(lambda: rig.results("success"))
    assert live == [True, False]


@pytest.mark.parametrize(
    "selector", [{"labels": "mine"}, {"fields": "metadata.name=other"}], ids=["labels", "fields"]
)
async def test_a_write_that_a_cache_will_never_show_is_not_waited_for(rig, relay, selector):
    async def reconcile(gadget, ctx):
        if await ctx.client.find(ConfigMap, "child", rig.namespace):
            return None
        await ctx.client.create(ConfigMap(metadata=netctl.ObjectMeta(name="child")), owner=gadget)
        return netctl.Result(requeue_after=0)

    rig.controller(reconcile, reads=[rig.manager.informer(ConfigMap, **selector)])
    await rig.add()
    relay.delay(3600, watches_only=True)
    await rig.start(cache_wait=3600)
    await until(lambda: rig.results("success"))
    assert rig.manager.metrics.value("netctl_informer_relists_total", kind="ConfigMap") == 0


async def test_a_finalizer_comes_before_any_effect_and_goes_after_the_clean_up(rig, client):
    steps, outcomes = [], [netctl.NetctlError("busy"), netctl.Result(requeue_after=0), None]

    async def reconcile(gadget, ctx):
        steps.append(("effect", (await rig.find()).metadata.finalizers))

    async def clean_up(gadget, ctx):
        steps.append(("clean", (await rig.find()).metadata.finalizers))
        if isinstance(outcome := outcomes.pop(0), Exception):
            raise outcome
        return outcome

    rig.controller(reconcile).finalize(FINALIZER)(clean_up)
    gadget, both = await rig.add(finalizers=["other.test/keep"]), ["other.test/keep", FINALIZER]
    await rig.start()
    await rig.settled()
    assert steps[0] == ("effect", both)
    steps.clear()
    await client.delete(gadget)
    await rig.settled()
    assert steps == [("clean", both)] * 3
    assert (await rig.find()).metadata.finalizers == ["other.test/keep"]


@pytest.mark.parametrize("replaced", [False, True], ids=["edited", "replaced"])
async def test_a_finalizer_is_not_written_over_a_newer_object(rig, relay, client, replaced):
    effects = []

    async def effect(gadget, ctx):
        effects.append(gadget.metadata.finalizers)

    controller = rig.controller(effect, when=lambda change: False, limiter=NEVER)
    controller.finalize(FINALIZER)(effect)
    gadget = await rig.add()
    relay.delay(3600, watches_only=True)
    await rig.start()
    if replaced:
        await client.delete(gadget)
        await rig.add()
    await rig.patch({"metadata": {"finalizers": ["other.test/keep"]}})
    controller.enqueue(gadget.key)
    await until(lambda: rig.results("requeue") or rig.results("error"))
    assert not effects
    assert (await rig.find()).metadata.finalizers == ["other.test/keep"]


async def test_an_unchanged_status_is_not_sent_and_a_write_refreshes_the_object(rig):
    async def reconcile(gadget, ctx):
        async with ctx.status(gadget) as status:
            status.note = "one"
        async with ctx.status(gadget) as status:
            status.set_condition("Ready", True, reason="Done")

    rig.controller(reconcile)
    await rig.add()
    await rig.start()
    await rig.settled()
    assert rig.results("success") > 1
    assert (len(rig.writes()), rig.results("requeue")) == (2, 0)
