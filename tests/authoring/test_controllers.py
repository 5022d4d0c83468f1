"""What a controller's author can declare, against a real API server."""

import asyncio

import pytest

import netctl
from netctl.testing import eventually
from tests.authoring.kinds import ConfigMap, Theme, Widget, config_map, recording, widget


async def test_status_and_conditions_take_one_write(manager, run_manager, client, namespace, relay):
    @manager.controller(Widget).reconcile
    async def reconcile(obj, ctx):
        async with ctx.status(obj) as status:
            status.seen = "yes"
            status.set_condition("Ready", True, reason="Seen")
            status.set_condition("Large", obj.spec.size > 9, reason="Measured")

    await run_manager(manager, via=relay)
    await client.create(widget(namespace))
    await manager.settled()
    status = (await client.get(Widget, "one", namespace)).status
    assert (status.seen, status.observed_generation) == ("yes", 1)
    assert [(c.status, c.observed_generation) for c in status.conditions] == [
        ("True", 1),
        ("False", 1),
    ]
    assert [request.method for request in relay.requests if request.method != "GET"] == ["PATCH"]


@pytest.mark.parametrize(
    ("when", "expected"),
    [
        pytest.param(None, ["size", "theme", "label", "note"], id="none"),
        pytest.param(netctl.generation_changed, ["size", "theme"], id="generation"),
        pytest.param(netctl.labels_changed, ["label"], id="labels"),
        pytest.param(netctl.annotations_changed, ["note"], id="annotations"),
        pytest.param(netctl.changed(lambda obj: obj.spec.size), ["size"], id="one-value"),
    ],
)
async def test_filters(when, expected, manager, run_manager, client, namespace):
    seen = recording(manager.controller(Widget, when=when))
    patches = {
        "size": {"spec": {"size": 2}},
        "theme": {"spec": {"theme": "dark"}},
        "label": {"metadata": {"labels": {"a": "b"}}},
        "note": {"metadata": {"annotations": {"a": "b"}}},
    }
    objects = [await client.create(widget(namespace, name)) for name in patches]
    await run_manager(manager)
    await manager.settled()
    assert sorted(seen) == sorted(patches)
    seen.clear()
    for obj in objects:
        await client.patch(obj, patches[obj.name])
    await manager.settled()
    assert seen == expected


async def test_an_index_maps_a_watched_object_to_its_users(manager, run_manager, client, namespace):
    widgets, shades = manager.controller(Widget), {}
    widgets.informer.add_index("theme", lambda obj: obj.spec.theme)
    widgets.watch(Theme, lambda theme: widgets.lister.keys_by_index("theme", theme.name))

    @widgets.reconcile
    async def reconcile(obj, ctx):
        theme = ctx.get(Theme, obj.spec.theme)
        shades[obj.name] = theme and theme.shade

    await run_manager(manager)
    await client.create(widget(namespace, "one", theme="night"))
    await client.create(widget(namespace, "two", theme="day"))
    await manager.settled()
    assert shades == {"one": None, "two": None}
    shades.clear()
    await client.create(Theme(metadata=netctl.ObjectMeta(name="night"), shade="black"))
    await manager.settled()
    assert shades == {"one": "black"}


async def test_finalizers_come_first_and_go_last_whatever_the_filter(
    manager, run_manager, client, namespace
):
    widgets = manager.controller(Widget, when=lambda change: change.type == "added")
    calls, released = [], asyncio.Event()

    @widgets.reconcile
    async def reconcile(obj, ctx):
        calls.append((await client.get(Widget, "one", namespace)).metadata.finalizers)

    @widgets.finalize("example.com/first")
    async def first(obj, ctx):
        calls.append("first")

    @widgets.finalize("example.com/second")
    async def second(obj, ctx):
        calls.append("second")
        return None if released.is_set() else netctl.Result(requeue_after=3600)

    await run_manager(manager)
    obj = await client.create(widget(namespace))
    await manager.settled()
    await client.delete(obj)
    await manager.settled()
    both = ["example.com/first", "example.com/second"]
    assert calls == [both, "second"]
    assert (await client.get(Widget, "one", namespace)).metadata.finalizers == both
    released.set()
    widgets.enqueue(obj.key)
    await manager.settled()
    assert calls == [both, "second", "second", "first"]
    assert await client.find(Widget, "one", namespace) is None


async def test_an_error_is_retried_and_a_result_requeues(manager, run_manager, client, namespace):
    outcomes = [OSError("down"), netctl.Result(requeue_after=0.01), None]

    @manager.controller(Widget).reconcile
    async def reconcile(obj, ctx):
        if isinstance(outcome := outcomes.pop(0), Exception):
            raise outcome
        return outcome

    await run_manager(manager)
    await client.create(widget(namespace))
    await eventually(lambda: not outcomes)
    await manager.settled()
    total, results = "controller_runtime_reconcile_total", ("error", "requeue_after", "success")
    assert [manager.metrics.value(total, controller="widget", result=r) for r in results] == [1] * 3


async def test_a_terminal_error_waits_for_a_change(manager, run_manager, client, namespace):
    sizes = []

    @manager.controller(Widget).reconcile
    async def reconcile(obj, ctx):
        sizes.append(obj.spec.size)
        raise netctl.TerminalError("no such size")

    await run_manager(manager)
    obj = await client.create(widget(namespace))
    await manager.settled()
    await client.patch(obj, {"spec": {"size": 2}})
    await manager.settled()
    assert sizes == [1, 2]


async def test_keys_from_outside(manager, run_manager, namespace):
    widgets, themes, keys = manager.controller(Widget), manager.controller(Theme), []

    @themes.reconcile_key
    @widgets.reconcile_key
    async def reconcile(key, ctx):
        keys.append(key)

    await run_manager(manager)
    await asyncio.to_thread(widgets.enqueue, netctl.Key(namespace, "from-a-thread"))
    widgets.enqueue(netctl.Key("unwatched", "dropped"))
    widgets.enqueue(netctl.Key(namespace, "later"), after=0.01)
    themes.enqueue(netctl.Key("needless", "theme"))
    await eventually(lambda: len(keys) >= 3)
    await manager.settled()
    assert sorted(keys) == [("", "theme"), (namespace, "from-a-thread"), (namespace, "later")]


async def test_namespace_and_label_scope(manager, run_manager, client, namespace):
    seen = recording(manager.controller(manager.informer(Widget, labels={"tier": "gold"})))
    await run_manager(manager)
    await client.create(widget(namespace, "chosen", {"tier": "gold"}))
    await client.create(widget("default", "elsewhere", {"tier": "gold"}))
    plain = await client.create(widget(namespace, "promoted"))
    await manager.settled()
    assert seen == ["chosen"]
    await client.patch(plain, {"metadata": {"labels": {"tier": "gold"}}})
    await manager.settled()
    assert seen == ["chosen", "promoted"]


async def test_a_lifespan_surrounds_tasks_and_reconciles(manager, run_manager, client, namespace):
    widgets, story = manager.controller(Widget), []

    @manager.lifespan
    async def pool():
        story.append("opened")
        yield story
        story.append("closed")

    @widgets.reconcile
    async def reconcile(obj, ctx):
        pool.value.append("reconciled")

    @manager.task
    async def task():
        pool.value.append(f"task saw {len(widgets.lister)}")
        try:
            await asyncio.Future()
        finally:
            pool.value.append("cancelled")

    await client.create(widget(namespace))
    await run_manager(manager)
    await manager.settled()
    await run_manager.stop(manager)
    assert story[0] == "opened"
    assert sorted(story[1:3]) == ["reconciled", "task saw 1"]
    assert story[3:] == ["cancelled", "closed"]
    with pytest.raises(RuntimeError, match="pool has a value only while the manager runs"):
        _ = pool.value


async def test_a_failed_task_stops_the_manager(manager, control_plane):
    @manager.task
    async def task():
        raise OSError("no more")

    with pytest.raises(OSError, match="no more"):
        await manager.run(netctl.Settings(kubeconfig=control_plane.kubeconfig, leader_elect=False))


async def test_two_embedded_managers_share_nothing(control_plane, client, namespace):
    managers = [netctl.Manager(name, namespaces=namespace) for name in ("left", "right")]
    left, right = (recording(manager.controller(ConfigMap)) for manager in managers)
    settings = netctl.Settings(kubeconfig=control_plane.kubeconfig, lease_namespace=namespace)
    async with asyncio.TaskGroup() as tasks:
        running = [tasks.create_task(manager.run(settings)) for manager in managers]
        await client.create(config_map(namespace, "one"))
        for manager in managers:
            await manager.settled()
        running[0].cancel()
        await asyncio.wait(running[:1])
        await client.create(config_map(namespace, "two"))
        await managers[1].settled()
        leases = await client.list(netctl.kind("coordination.k8s.io/v1", "Lease"), namespace)
        managers[1].stop()
    assert (left, right) == (["one"], ["one", "two"])
    held = {
        lease["metadata"]["name"]: bool(lease["spec"].get("holderIdentity")) for lease in leases
    }
    assert held == {"left": False, "right": True}
    labels = {"controller": "configmap", "result": "success"}
    counts = [m.metrics.value("controller_runtime_reconcile_total", **labels) for m in managers]
    assert counts == [1, 2]
