"""Each common mistake gets a message that says what to change."""

import time
from datetime import timedelta

import pytest
from kubernetes.client import V1ConfigMap, V1PodSpec

import netctl
from netctl.testing import eventually
from tests.authoring.kinds import API, ConfigMap, Theme, Widget, config_map, recording, widget


class Nameless(netctl.Resource):
    pass


def plain(obj, ctx): ...
async def proper(obj, ctx): ...
async def as_in_kopf(spec, **_): ...


def twice(register):
    return [register(proper) for _ in range(2)]


MISTAKES = {
    "name-as-kind": (lambda m: m.controller("widgets"), "pass a netctl.Resource class"),
    "part-as-kind": (lambda m: m.controller(V1PodSpec), "V1PodSpec is not a kind"),
    "no-api-version": (lambda m: m.controller(Nameless), "class Nameless(netctl.Resource, api_v"),
    "owns-no-list": (lambda m: m.controller(Widget, owns=ConfigMap), "owns=[V1ConfigMap]"),
    "watches-no-map": (lambda m: m.controller(Widget, watches=[Theme]), "watches={Theme: "),
    "async-mapper": (lambda m: m.controller(Widget).watch(Theme, proper), "a plain function"),
    "async-filter": (lambda m: m.controller(Widget, when=proper), "a plain function"),
    "not-async": (lambda m: m.controller(Widget).reconcile(plain), "plain must be `async def`"),
    "other-arguments": (
        lambda m: m.controller(Widget).reconcile(as_in_kopf),
        "as_in_kopf(obj, ctx)",
    ),
    "task-arguments": (lambda m: m.task(proper), "`async def proper()`"),
    "two-reconcilers": (lambda m: twice(m.controller(Widget).reconcile), "make another controller"),
    "same-name": (lambda m: twice(lambda _: m.controller(Widget)), "pass name="),
    "bare-finalize": (
        lambda m: m.controller(Widget).finalize(proper),
        'finalize("example.com/dns")',
    ),
    "no-yield": (lambda m: m.lifespan(proper), "one `yield`"),
    "stray-informer": (lambda m: m.controller(netctl.Informer(Widget)), "manager.informer(...)"),
    "unknown-verb": (lambda m: m.allow(Widget, "read"), "'read' is no verb: use get, list"),
    "no-verb": (lambda m: m.allow(Widget), "say what to allow on Widget"),
    "no-attempts": (lambda m: m.controller(Widget, max_attempts=0), "must be positive"),
    "timedelta": (lambda m: netctl.Result(requeue_after=timedelta(1)), "a number of seconds"),
    "manager-name": (lambda m: netctl.Manager("My Sites"), "a-z, 0-9 and dashes"),
}


@pytest.mark.parametrize(("declare", "advice"), MISTAKES.values(), ids=MISTAKES)
def test_in_a_declaration(declare, advice):
    with pytest.raises(netctl.ConfigError) as raised:
        declare(netctl.Manager("mistaken"))
    assert advice in str(raised.value)


def test_a_name_is_no_key_of_a_namespaced_kind():
    with pytest.raises(ValueError, match=r"pass Key\(namespace, name\)"):
        netctl.Manager("mistaken").controller(Widget).enqueue("one")


@pytest.mark.parametrize(
    ("api_version", "name", "advice"),
    [
        pytest.param(API, "Widgets", 'did you mean kind="Widget"', id="misspelt"),
        pytest.param("apps/v2", "Deployment", 'as api_version="apps/v1"', id="other-version"),
        pytest.param("absent.example.com/v1", "Thing", "install its CRD", id="not-installed"),
    ],
)
async def test_a_wrong_kind(api_version, name, advice, manager, run_manager):
    recording(manager.controller(netctl.kind(api_version, name)))
    with pytest.raises(netctl.KindNotServed, match=advice):
        await run_manager(manager)


async def test_a_controller_without_a_reconciler(manager, run_manager):
    manager.controller(Widget)
    with pytest.raises(netctl.ConfigError, match="decorate an async function with its `reconcile`"):
        await run_manager(manager)


async def undeclared_read(obj, ctx):
    ctx.get(Theme, "night")


async def read_in_another_form(obj, ctx):
    ctx.lister(V1ConfigMap)


async def read_out_of_scope(obj, ctx):
    ctx.get(ConfigMap, "one", "kube-system")


async def undeclared_index(obj, ctx):
    ctx.lister(Widget).by_index("theme", "night")


async def undeclared_write(obj, ctx):
    await ctx.client.create(config_map(obj.namespace))


async def status_in_an_edit(obj, ctx):
    async with ctx.client.edit(obj):
        obj.status = {"seen": "yes"}


async def owning_across_namespaces(obj, ctx):
    await ctx.client.apply(config_map("default"), owner=obj)


async def another_result(obj, ctx):
    return {"ready": True}


async def blocking_call(obj, ctx):
    time.sleep(0.5)  # noqa: ASYNC251
    return netctl.Result(requeue_after=0.01)  # on a busy machine, the watchdog may miss one


@pytest.mark.parametrize(
    ("reconcile", "advice"),
    [
        (undeclared_read, "add it to the controller's reads=[...]"),
        (read_in_another_form, "no cache of ConfigMap (v1) as this model"),
        (read_out_of_scope, "add it to the cache's namespaces"),
        (undeclared_index, "declare it with add_index("),
        (undeclared_write, "declare it with controller.allow(kind, verb)"),
        (status_in_an_edit, "make it with ctx.status(obj)"),
        (owning_across_namespaces, "with a finalizer instead"),
        (another_result, "returns None or a Result"),
        (blocking_call, "await asyncio.to_thread(...)"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
async def test_in_a_reconciler(reconcile, advice, manager, run_manager, client, namespace, caplog):
    def logged(text):
        records = [record.msg for record in caplog.records if isinstance(record.msg, dict)]
        return any(text in str(value) for fields in records for value in fields.values())

    manager.controller(Widget, reads=[ConfigMap]).reconcile(reconcile)
    await run_manager(manager, netctl.Settings(leader_elect=False, blocking_after=0.2))
    await client.create(widget(namespace))
    await eventually(lambda: logged(advice))
    if reconcile is blocking_call:
        await eventually(lambda: logged("in blocking_call"))


async def test_settled_names_the_error_that_keeps_it_waiting(
    manager, run_manager, client, namespace
):
    widgets = manager.controller(Widget, limiter=netctl.Exponential(base=600))
    widgets.reconcile(undeclared_read)
    await run_manager(manager)
    obj = await client.create(widget(namespace))
    await eventually(lambda: widgets.queue.failures(obj.key))
    with pytest.raises(TimeoutError, match=f"retrying {obj.key}: .* no cache of Theme"):
        await manager.settled(timeout=0.1)


async def misspelt(obj, ctx):
    return obj.sepc


@pytest.mark.parametrize(
    ("reconcile", "cause"), [(misspelt, "AttributeError: .*sepc"), (undeclared_write, "Forbidden")]
)
async def test_settled_does_not_sit_out_a_mistake(
    reconcile, cause, manager, run_manager, client, namespace
):
    manager.controller(Widget, limiter=netctl.Exponential(cap=0.01)).reconcile(reconcile)
    await run_manager(manager)
    obj = await client.create(widget(namespace))
    with pytest.raises(AssertionError, match=f"keeps failing on {obj.key}: {cause}"):
        await manager.settled()
