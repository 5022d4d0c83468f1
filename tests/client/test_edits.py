"""Writes through a partial model keep what it does not declare."""

import json

import pytest
from kubernetes.client import V1Pod

from netctl import (
    ApiError,
    Client,
    ConfigError,
    Conflict,
    Invalid,
    Model,
    NotFound,
    Ref,
    Resource,
    kind,
    load_config,
    set_condition,
)
from netctl.api.kinds import kind_of
from netctl.base.clock import Clock
from tests.support.informers import gizmos, relayed  # noqa: F401 - fixtures
from tests.support.kinds import ConfigMap, Gizmo, Part, config_map, gizmo

pytestmark = pytest.mark.usefixtures("gizmos")

WHOLE = kind("core.netctl.test/v1", "Gizmo")
A, B, TWIN = ({"name": name, "size": 1, "hidden": hidden} for name, hidden in ("a1", "b2", "b3"))
SPEC = {"size": 1, "hidden": 0, "parts": [A, B, TWIN], "slots": {"x": A}}


def rename(spec):
    spec.parts[0].name = "z"


def resize(spec):
    spec.parts[2].size = None


EDITS = {
    "field-in-a-list": (resize, {"parts": [A, B, {"name": "b", "hidden": "3"}]}),
    "rename": (rename, {"parts": [A | {"name": "z"}, B, TWIN]}),
    "remove": (lambda spec: spec.parts.pop(0), {"parts": [B, TWIN]}),
    "insert": (lambda s: s.parts.insert(0, Part(name="n")), {"parts": [{"name": "n"}, A, B, TWIN]}),
    "rotate": (lambda spec: spec.parts.append(spec.parts.pop(0)), {"parts": [B, TWIN, A]}),
    "replace": (lambda s: setattr(s, "parts", [Part(name="n")]), {"parts": [{"name": "n"}]}),
    "reverse": (lambda spec: spec.parts.reverse(), {"parts": [TWIN, B, A]}),
    "remove-a-twin": (lambda spec: spec.parts.pop(1), {"parts": [A, TWIN]}),
    "other-list": (lambda s: s.spares.append(s.parts.pop()), {"parts": [A, B], "spares": [TWIN]}),
    "other-key": (lambda spec: spec.slots.update(y=spec.slots.pop("x")), {"slots": {"y": A}}),
}


@pytest.fixture
async def obj(client, namespace):
    await client.create(gizmo(namespace, "a", **SPEC))
    return await client.get(Gizmo, "a", namespace)


@pytest.mark.parametrize("verb", ["modify", "update"])
async def test_undeclared_fields_survive(client, namespace, verb):
    for name, (change, expected) in EDITS.items():
        await client.create(gizmo(namespace, name, **SPEC))
        obj = await client.get(Gizmo, name, namespace)
        if verb == "modify":
            await client.modify(obj, lambda fresh, change=change: change(fresh.spec))
        else:
            change(obj.spec)
            await client.update(obj)
        assert (await client.get(WHOLE, name, namespace))["spec"] == SPEC | expected, name


async def test_a_write_sends_only_what_differs(relayed, relay, obj):  # noqa: F811
    conditions = {"resourceVersion": obj.metadata.resource_version, "uid": obj.metadata.uid}
    async with relayed.edit(obj):
        obj.spec.slots["x"].size = 2
    (request,) = [request for request in relay.requests if "/gizmos" in request.path]
    assert json.loads(request.body) == {
        "spec": {"slots": {"x": {"size": 2}}},
        "metadata": conditions,
    }


async def test_an_edit_inside_a_list_is_conditional(client, obj):
    await client.patch(obj, {"spec": {"parts": [B, A]}})
    with pytest.raises(Conflict):
        async with client.edit(obj):
            rename(obj.spec)


async def test_a_condition_keeps_its_undeclared_fields(client, obj, namespace):
    theirs = {"type": "Ready", "status": "True", "severity": "Info"}
    obj = await client.patch(obj, {"status": {"conditions": [theirs], "hidden": 1}}, status=True)
    async with client.edit(obj, status=True):
        obj.status.set_condition("Ready", False, reason="Down")
    status = (await client.get(WHOLE, "a", namespace))["status"]
    (ready,) = status["conditions"]
    assert (status["hidden"], ready["severity"], ready["status"]) == (1, "Info", "False")


@pytest.mark.usefixtures("obj")
async def test_what_a_transform_trimmed_from_a_dict_survives(client, namespace):
    trimmed = await client.get(WHOLE, "a", namespace)
    for part in trimmed["spec"]["parts"]:
        del part["hidden"]
    async with client.edit(trimmed):
        del trimmed["spec"]["parts"][0]
    assert trimmed["spec"]["parts"] == [B, TWIN]


@pytest.mark.parametrize("disturb", [list.pop, list.reverse], ids=["trimmed", "reordered"])
async def test_a_list_that_no_longer_lines_up_is_not_stored(client, obj, namespace, disturb):
    disturb(obj.spec.parts)
    with pytest.raises(ConfigError, match="would lose data"):
        async with client.edit(obj):
            rename(obj.spec)
    assert (await client.get(WHOLE, "a", namespace))["spec"] == SPEC


@pytest.mark.parametrize("rivals", [4, 5])
async def test_modify_reads_afresh_five_times(control_plane, namespace, rivals):
    waits, seen = [], []

    class Noting(Clock):
        async def sleep(self, delay):
            waits.append(delay)

    def change(obj):
        seen.append(obj.data["n"])
        obj.data["ours"] = "yes"
        if len(seen) <= rivals:
            path = f"/api/v1/namespaces/{namespace}/configmaps/a"
            control_plane.request("PATCH", path, {"data": {"n": str(len(seen))}})

    async with Client(load_config(control_plane.kubeconfig), clock=Noting()) as client:
        await client.create(config_map(namespace, "a", n="0"))
        modify = client.modify(Ref(ConfigMap, "a", namespace), change)
        if rivals == 5:
            with pytest.raises(Conflict):
                await modify
        else:
            assert (await modify).data == {"n": "4", "ours": "yes"}
    assert seen == list("01234")
    assert [0.010 <= wait <= 0.011 for wait in waits] == [True] * 4


@pytest.mark.parametrize("form", [Gizmo, WHOLE], ids=["own", "dict"])
async def test_a_status_with_conditions_costs_one_request(relayed, relay, obj, namespace, form):  # noqa: F811
    obj = await relayed.get(form, "a", namespace)
    before = len(relay.requests)
    for message in "first", "<&\u2028>", "<&\u2028>", "last":
        async with relayed.edit(obj, status=True):
            set_condition(kind_of(obj).status_of(obj), "Ready", True, reason="Up", message=message)
    assert [request.method for request in relay.requests[before:]] == ["PATCH"] * 3


async def test_a_kubernetes_models_conditions_cost_one_request(relayed, relay, namespace):  # noqa: F811
    spec = {"containers": [{"name": "a", "image": "a"}]}
    pod = await relayed.create(V1Pod(metadata={"name": "a", "namespace": namespace}, spec=spec))
    before = len(relay.requests)
    for ready in True, False:  # the server adds `lastProbeTime: null` to each
        async with relayed.edit(pod, status=True):
            set_condition(pod.status, "example.com/ready", ready, reason="Checked")
    assert [request.method for request in relay.requests[before:]] == ["PATCH"] * 2


async def test_a_misspelt_field_inside_a_list_is_named(client, namespace):
    spec = {"clusterIP": "None", "ports": [{"port": 80}]}
    head = {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": "a", "namespace": namespace},
    }
    service = await client.create(head | {"spec": spec})
    with pytest.raises(Invalid, match="target_port"):
        async with client.edit(service):
            service["spec"]["ports"][0]["target_port"] = 81
    assert "target_port" not in service["spec"]["ports"][0]


async def test_modify_awaits_its_change(client, obj):
    async def change(fresh):
        fresh.spec.size = 7

    assert (await client.modify(obj, change)).spec.size == 7


async def test_modify_spares_a_namesake(client, obj, namespace):
    await client.delete(obj)
    await client.create(gizmo(namespace, "a", size=1))
    with pytest.raises(NotFound, match="another has taken its name"):
        await client.modify(obj, lambda fresh: setattr(fresh.spec, "size", 2))
    assert (await client.get(Gizmo, "a", namespace)).spec.size == 1


async def test_only_the_servers_word_ends_the_removal_of_a_finalizer(relayed, relay, namespace):  # noqa: F811
    found = await relayed.create(config_map(namespace, "a", finalizers=["example.com/a"]))
    with relay.fail(404), pytest.raises(ApiError, match="404"):
        await relayed.remove_finalizer(found, "example.com/a")
    await relayed.patch(found, {"metadata": {"finalizers": None}})
    await relayed.delete(found)
    await relayed.remove_finalizer(found, "example.com/a")


async def test_an_edit_after_a_dry_run_is_not_misled_by_it(client, obj, namespace):
    async with client.dry_run().edit(obj):
        del obj.spec.parts[0]
    with pytest.raises(ConfigError, match="would lose data"):
        async with client.edit(obj):
            rename(obj.spec)


@pytest.mark.parametrize("field", ["spec", "status"])
@pytest.mark.parametrize("as_steps", [False, True], ids=["merge", "json"])
@pytest.mark.parametrize("custom", [False, True], ids=["built-in", "custom"])
async def test_patch_spares_a_namesake(client, namespace, field, as_steps, custom):
    new = gizmo(namespace, "a", size=1)
    if not custom:
        new |= {"apiVersion": "v1", "kind": "ResourceQuota", "spec": {}}
    old = await client.create(new)
    await client.delete(old)
    namesake = await client.create(new)
    value = {"hard": {"pods": "1"}}
    patch = [{"op": "add", "path": f"/{field}", "value": value}] if as_steps else {field: value}
    with pytest.raises(NotFound, match="another has taken its name"):
        await client.patch(old, patch, status=field == "status")
    assert await client.get(kind_of(new), "a", namespace) == namesake
    await client.patch(namesake, {"metadata": {"labels": {"now": "stale"}}})
    patched = await client.patch(namesake, patch, status=field == "status")
    assert patched[field]["hard"] == value["hard"]


class ServiceSpec(Model):
    publish_not_ready_addresses: bool = False


class Service(Resource, api_version="v1"):
    spec: ServiceSpec


async def test_an_empty_value_that_the_server_drops_is_sent_once(client, namespace):
    head = {"apiVersion": "v1", "kind": "Service"}
    metadata = {"name": "a", "namespace": namespace}
    await client.create(head | {"metadata": metadata, "spec": {"clusterIP": "None"}})

    async def writes_to_assign(value):
        writes = []
        service = await client.get(Service, "a", namespace)
        async with client.view(on_write=writes.append).edit(service):
            service.spec.publish_not_ready_addresses = value
        assert (await client.get(Service, "a", namespace)).spec.publish_not_ready_addresses is value
        return len(writes)

    values = [False, False, True, False, False]
    assert [await writes_to_assign(value) for value in values] == [1, 0, 1, 1, 0]
