"""Who owns what is applied, and what becomes of fields that were applied in an earlier manner."""

import base64

import pytest

from netctl import AlreadyExists, ConfigError, Conflict, NotFound, ObjectMeta, kind
from netctl.client.apply import bodies
from tests.support.kinds import ConfigMap, config_map, crd, gizmo, new_group

CONFIG_MAP, SECRET = kind("v1", "ConfigMap"), kind("v1", "Secret")


def managers(obj):
    return sorted(entry["manager"] for entry in obj["metadata"]["managedFields"])


async def test_controllers_of_one_program_keep_each_others_fields(controller, client, namespace):
    for name in "left", "right":
        ours, _ = await controller(ConfigMap, name, alone=False)
        await ours.apply(config_map(namespace, "a", **{name: "yes"}))
    stored = await client.get(CONFIG_MAP, "a", namespace)
    assert stored["data"] == {"left": "yes", "right": "yes"}
    assert managers(stored) == ["netctl/left", "netctl/right"]


@pytest.mark.parametrize("cached", [ConfigMap, SECRET], ids=["cached", "not-cached"])
@pytest.mark.parametrize(
    ("before", "after"),
    [("netctl", "netctl/one"), ("netctl/one", "netctl")],
    ids=["grown", "shrunk"],
)
async def test_fields_follow_a_change_of_name(controller, client, namespace, cached, before, after):
    await client.view(field_manager=before).apply(config_map(namespace, "a", kept="1", dropped="1"))
    ours, _ = await controller(cached, alone=after == "netctl")
    assert (await ours.apply(config_map(namespace, "a", kept="1"))).data == {"kept": "1"}
    assert managers(await client.get(CONFIG_MAP, "a", namespace)) == [after]
    assert (await ours.apply(config_map(namespace, "a"))).data == {}


def secret(namespace, **text):
    metadata = {"name": "a", "namespace": namespace}
    return {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": text}


async def test_a_string_data_key_goes_when_it_is_dropped(client, namespace):
    await client.apply(secret(namespace, user="é", token="t"))
    stored = await client.apply(secret(namespace, user="é"))
    assert stored["data"] == {"user": base64.b64encode("é".encode()).decode()}


async def test_so_does_one_that_was_sent_as_string_data(controller, control_plane, namespace):
    path = f"/api/v1/namespaces/{namespace}/secrets/a?fieldManager=netctl"
    headers = {"Content-Type": "application/apply-patch+yaml"}
    control_plane.request("PATCH", path, secret(namespace, user="u", token="t"), headers=headers)
    ours, _ = await controller(SECRET)
    assert list((await ours.apply(secret(namespace, user="u")))["data"]) == ["user"]


async def test_a_fetched_object_is_applied_unless_it_is_stale(client, namespace):
    await client.create(config_map(namespace, "a", size="1"))
    found = await client.get(CONFIG_MAP, "a", namespace)
    assert (await client.apply(found | {"data": {"size": "2"}}))["data"] == {"size": "2"}
    with pytest.raises(Conflict):
        await client.apply(found | {"data": {"size": "3"}})


async def test_a_status_with_no_subresource_leaves_the_rest_alone(control_plane, client, namespace):
    definition = crd(group := new_group())
    del definition["spec"]["versions"][0]["subresources"]
    control_plane.install_crds(definition)
    flat = gizmo(namespace, "a", f"{group}/v1", size=3)
    await client.apply(flat)
    stored = await client.apply(flat | {"spec": {}, "status": {"a": 1, "b": 2}}, status=True)
    await client.apply(flat)
    stored = await client.apply(flat | {"status": {"a": 1}}, status=True)
    assert (stored["spec"], stored["status"]) == ({"size": 3}, {"a": 1})
    await client.delete(stored)
    with pytest.raises(NotFound):
        await client.apply(flat | {"status": {"a": 1}}, status=True)


async def test_a_generated_name_that_is_taken_is_chosen_again(client, namespace, monkeypatch):
    names = iter(["x-1", "x-1", "x-2"])
    monkeypatch.setattr(bodies, "generated_name", lambda _: next(names, "x-1"))
    obj = ConfigMap(metadata=ObjectMeta(generate_name="x-", namespace=namespace))
    assert [(await client.create(obj)).name for _ in range(2)] == ["x-1", "x-2"]
    with pytest.raises(AlreadyExists):
        await client.create(obj)


def test_a_generated_name_fits_in_a_label():
    assert len(bodies.generated_name("x" * 100)) == 63


async def test_a_trimmed_copy_is_not_applied(controller, client, namespace):
    await client.create(config_map(namespace, "a", size="1"))
    ours, informer = await controller(CONFIG_MAP, transform=lambda obj: obj | {"data": {}})
    with pytest.raises(ConfigError, match="trimmed"):
        await ours.apply(informer.lister.get("a", namespace))


@pytest.mark.parametrize("name", ["netctl", "other"])
async def test_a_view_with_another_name_takes_nothing_over(
    controller, sent, client, namespace, name
):
    await client.view(field_manager="netctl").apply(config_map(namespace, "a", old="1"))
    ours, informer = await controller(ConfigMap, alone=False)
    view, expected = ours.view(field_manager=name), {"new": "1"}
    expected |= {"old": "1"} if name == "other" else {}
    for namesake in "a", "b":
        sent()
        await view.apply(config_map(namespace, namesake, new="1"))
        await informer.catch_up()
        await view.apply(config_map(namespace, namesake, new="1"))
        assert sent() == ["PATCH"]
    assert (await client.get(ConfigMap, "a", namespace)).data == expected
