"""An own model, a `kubernetes` model and a dict work in every place."""

import pytest
from kubernetes.client import V1ConfigMap, V1ObjectMeta, V1Service

import netctl
from tests.authoring.kinds import ConfigMap, Widget, config_map, recording, widget

SERVICE, CONFIG_MAP = netctl.kind("v1", "Service"), netctl.kind("v1", "ConfigMap")


class Port(netctl.Model):
    port: int


class ServiceSpec(netctl.Model):
    ports: list[Port] = []


class Service(netctl.Resource, api_version="v1"):
    spec: ServiceSpec
    status: netctl.Status | None = None


def service(namespace):
    return {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": "one", "namespace": namespace},
        "spec": {"clusterIP": "None", "ports": [{"name": "web", "port": 80, "protocol": "UDP"}]},
    }


@pytest.mark.parametrize("kind", [Service, V1Service, SERVICE], ids=["own", "package", "dict"])
async def test_as_the_controllers_kind(kind, manager, run_manager, client, namespace):
    services = manager.controller(kind, writes_status=True)
    forms, finalized = set(), []

    @services.reconcile
    async def reconcile(obj, ctx):
        forms.add(type(obj))
        async with ctx.client.edit(obj):
            if kind is SERVICE:
                obj["spec"]["ports"][0]["port"] = 81
            else:
                obj.spec.ports[0].port = 81
        async with ctx.status(obj) as status:
            netctl.set_condition(status, "Ready", True, reason="Seen")
        ctx.event(obj, "Seen", "It was seen")

    @services.finalize("example.com/note")
    async def finalize(obj, ctx):
        finalized.append(netctl.meta(obj).name)

    await run_manager(manager)
    await client.create(service(namespace))
    await manager.settled()
    stored = await client.get(SERVICE, "one", namespace)
    assert forms == {dict if kind is SERVICE else kind}
    assert stored["spec"]["ports"] == [
        {"name": "web", "port": 81, "protocol": "UDP", "targetPort": 80}
    ]
    assert [(c["type"], c["status"]) for c in stored["status"]["conditions"]] == [("Ready", "True")]
    assert stored["metadata"]["finalizers"] == ["example.com/note"]
    events = await client.list(netctl.kind("events.k8s.io/v1", "Event"), namespace)
    assert {event["regarding"]["uid"] for event in events} == {stored["metadata"]["uid"]}

    await client.delete(stored)
    await manager.settled()
    assert finalized == ["one"]
    assert await client.find(SERVICE, "one", namespace) is None


PAGES = [
    pytest.param(ConfigMap, config_map("", text="hi"), id="own"),
    pytest.param(
        V1ConfigMap,
        V1ConfigMap(metadata=V1ObjectMeta(name="one"), data={"text": "hi"}),
        id="package",
    ),
    pytest.param(
        CONFIG_MAP,
        {
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": "one"},
            "data": {"text": "hi"},
        },
        id="dict",
    ),
]


@pytest.mark.parametrize(("kind", "page"), PAGES)
async def test_as_an_owned_kind(kind, page, manager, run_manager, client, namespace):
    cached = []

    @manager.controller(Widget, owns=[kind]).reconcile
    async def reconcile(obj, ctx):
        cached.append(ctx.get(kind, "one"))
        await ctx.client.apply(page, owner=obj)

    await run_manager(manager)
    owner = await client.create(widget(namespace))
    await manager.settled()
    await client.patch(netctl.Ref(ConfigMap, "one", namespace), {"data": {"text": "x", "b": "c"}})
    await manager.settled()
    stored = await client.get(ConfigMap, "one", namespace)
    assert stored.data == {"text": "hi", "b": "c"}
    [reference] = stored.metadata.owner_references
    assert (reference.uid, reference.controller) == (owner.metadata.uid, True)
    assert cached[0] is None
    assert type(cached[-1]) is type(page)


@pytest.mark.parametrize(
    "kind", [ConfigMap, V1ConfigMap, CONFIG_MAP], ids=["own", "package", "dict"]
)
async def test_as_a_watched_kind_and_a_mappers_answer(
    kind, manager, run_manager, client, namespace
):
    # The mapper answers with the object itself, and so with its namespace and name.
    seen = recording(manager.controller(Widget, watches={kind: lambda obj: obj}))
    for name in ("one", "two"):
        await client.create(widget(namespace, name))
    await run_manager(manager)
    await manager.settled()
    seen.clear()
    await client.create(config_map(namespace, "two"))
    await manager.settled()
    assert seen == ["two"]
