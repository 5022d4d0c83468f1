"""Writes through a partial model keep what it does not declare."""

import json

import pytest

from netctl import Client, ConfigError, Conflict, Ref, kind, load_config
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
