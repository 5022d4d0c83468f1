"""Every verb of the client, in each form of object."""

import contextlib

import pytest
from kubernetes.client.models import V1Secret, V1Service
from msgspec.json import encode

from netctl import (
    AlreadyExists,
    ConfigError,
    Conflict,
    Gone,
    Model,
    NotFound,
    Ref,
    Resource,
    Status,
    kind,
    meta,
    set_condition,
)
from netctl.api.codec import dump
from netctl.api.kinds import as_kind
from tests.support.informers import relayed  # noqa: F401 - a fixture
from tests.support.kinds import ConfigMap, config_map

HELD = "netctl.test/held"


class ServiceSpec(Model):
    type: str = ""
    external_name: str = ""


class Service(Resource, api_version="v1"):
    spec: ServiceSpec
    status: Status | None = None


class Names(Resource, api_version="v1", kind="ConfigMap"):
    pass


@pytest.fixture(params=[Service, V1Service, kind("v1", "Service")], ids=["own", "package", "dict"])
def form(request):
    return as_kind(request.param)


@pytest.fixture
def new(form, namespace):
    def make(name="a", host="one.test", **metadata):
        metadata = {"name": name, "namespace": namespace} | metadata
        spec = {"type": "ExternalName", "externalName": host}
        return form.decode(encode({"metadata": metadata, "spec": spec}))

    return make


def host(obj):
    return dump(obj)["spec"]["externalName"]


def set_host(obj, value):
    if isinstance(obj, dict):
        obj["spec"]["externalName"] = value
    else:
        obj.spec.external_name = value


async def test_create_get_find_and_list(client, form, new, namespace):
    made = await client.create(new(labels={"tier": "x"}))
    await client.create(new("b"))
    assert type(made) is type(new())
    assert await client.get(form, "a", namespace) == await client.find(form, "a", namespace) == made
    assert [meta(obj).name for obj in await client.list(form, namespace)] == ["a", "b"]
    selected = await client.list(form, namespace, labels="tier", fields={"metadata.name": "a"})
    assert [meta(obj) for obj in selected] == [meta(made)]
    with pytest.raises(AlreadyExists):
        await client.create(new())
    with pytest.raises(NotFound):
        await client.get(form, "c", namespace)
    assert await client.find(form, "c", namespace) is None


async def test_apply_owns_what_it_names(client, relayed, new):  # noqa: F811
    await client.apply(new(labels={"tier": "x"}))
    assert meta(await client.apply(new())).labels == {}
    await client.patch(new(), {"spec": {"externalName": "rival.test"}})
    with pytest.raises(Conflict):
        await relayed.apply(new(host="two.test"), force=False)
    assert host(await relayed.apply(new(host="two.test"))) == "two.test"


async def test_patches_of_each_sort(client, form, new, namespace):
    made = await client.create(new(finalizers=[HELD]))
    assert host(await client.patch(made, {"spec": {"externalName": "two.test"}})) == "two.test"
    step = {"op": "replace", "path": "/spec/externalName", "value": "three.test"}
    assert host(await client.patch(Ref(form, "a", namespace), [step])) == "three.test"
    more = await client.patch(made, {"metadata": {"finalizers": ["a.test/b"]}}, strategic=True)
    assert set(meta(more).finalizers) == {HELD, "a.test/b"}


async def test_edit_update_and_modify(client, form, new, namespace):
    obj = await client.create(new())
    stale = await client.get(form, "a", namespace)
    for value in "two.test", "three.test":
        async with client.edit(obj):
            set_host(obj, value)
        assert (host(obj), obj) == (value, await client.get(form, "a", namespace))
    set_host(obj, "four.test")
    assert host(await client.update(obj)) == "four.test"
    with pytest.raises(Conflict):
        async with client.edit(stale):
            set_host(stale, "lost.test")
    with pytest.raises(Conflict):
        await client.update(stale)
    assert host(await client.modify(stale, lambda o: set_host(o, "x." + host(o)))) == "x.four.test"


async def test_a_status_is_written_only_when_it_differs(relayed, relay, form, new):  # noqa: F811
    obj = await relayed.create(new())
    relay.requests.clear()
    for _ in range(2):
        async with relayed.edit(obj, status=True):
            set_condition(form.status_of(obj), "Ready", True, reason="Up")
    assert [(r.method, r.path.rpartition("/")[2]) for r in relay.requests] == [("PATCH", "status")]
    assert dump(obj)["status"]["conditions"][0]["reason"] == "Up"


async def test_a_change_that_the_server_would_ignore_is_refused(client, form, new):
    obj = await client.create(new())
    with pytest.raises(ConfigError, match="status=True"):
        async with client.edit(obj):
            set_condition(form.status_of(obj), "Ready", True, reason="Up")
    with pytest.raises(ConfigError, match="nothing else"):
        async with client.edit(obj, status=True):
            set_host(obj, "two.test")


async def test_a_failed_edit_can_be_made_again(relayed, relay, form, new, namespace):  # noqa: F811
    obj = await relayed.create(new())
    relay.fail(409, method="PATCH", times=1)
    for failure in KeyError, Conflict, None:
        assert host(obj) == "one.test"
        with pytest.raises(failure) if failure else contextlib.nullcontext():
            async with relayed.edit(obj):
                set_host(obj, "two.test")
                if failure is KeyError:
                    raise KeyError
    assert host(await relayed.get(form, "a", namespace)) == "two.test"


async def test_finalizers_and_delete(client, form, new, namespace):
    obj = await client.create(new(finalizers=["a.test/b"]))
    stale = await client.get(form, "a", namespace)
    for _ in range(2):
        await client.add_finalizer(obj, HELD)
    assert meta(obj).finalizers == ["a.test/b", HELD]
    with pytest.raises(Conflict):
        await client.remove_finalizer(stale, "a.test/b")
    await client.remove_finalizer(obj, "a.test/b")
    assert await client.delete(obj)
    await client.remove_finalizer(await client.get(form, "a", namespace), HELD)
    assert not await client.delete(obj)
    await client.create(new())
    assert not await client.delete(obj), "a namesake is spared"
    assert await client.delete(Ref(form, "a", namespace))


async def test_an_owner_lends_its_namespace_and_no_other(client, new, namespace):
    owner = await client.create(new())
    for write, name in (client.create, "created"), (client.apply, "applied"):
        child = meta(await write(new(name, namespace=""), owner=owner))
        (reference,) = child.owner_references
        assert (child.namespace, reference.uid) == (namespace, meta(owner).uid)
        assert (reference.kind, reference.controller) == ("Service", True)
    with pytest.raises(ConfigError, match="its own namespace only"):
        await client.create(new(namespace="default"), owner=owner)
    with pytest.raises(ConfigError, match="has no uid"):
        await client.create(new("b"), owner=new())


async def test_a_watch_gives_what_exists_and_resumes(client, relayed, relay, form, new, namespace):  # noqa: F811
    made = [await client.create(new(name)) for name in "cba"]
    async with contextlib.aclosing(relayed.watch(form, namespace)) as events:

        async def heard():
            event = await anext(events)
            return event.type, meta(event.object).name

        assert [await heard() for _ in made] == [("ADDED", name) for name in "abc"]
        relay.fail(200, watch=True, times=1, body=b"")
        await client.patch(made[0], {"spec": {"externalName": "two.test"}})
        await client.delete(made[1])
        assert [await heard(), await heard()] == [("MODIFIED", "c"), ("DELETED", "b")]
        relay.expire_watches()
        with pytest.raises(Gone):
            await heard()


async def test_metadata_alone_can_be_read_edited_and_deleted(client, namespace):
    await client.create(config_map(namespace, "a", k="v"))
    (obj,) = await client.list(Names, namespace)
    async with client.edit(obj):
        obj.metadata.labels["tier"] = "x"
    whole = await client.get(ConfigMap, "a", namespace)
    assert (whole.data, whole.metadata.labels) == ({"k": "v"}, {"tier": "x"})
    assert await client.delete(obj)


async def test_a_secrets_bytes_survive_a_round_trip(client, namespace):
    class Secret(Resource, api_version="v1"):
        data: dict[str, bytes] = {}

    await client.create(Secret(metadata=config_map(namespace, "a").metadata, data={"k": b"\xff\0"}))

    def label(secret):
        secret.metadata.labels = {"tier": "x"}

    await client.modify(Ref(V1Secret, "a", namespace), label)
    assert (await client.get(Secret, "a", namespace)).data == {"k": b"\xff\0"}


@pytest.mark.parametrize("name", ["", "..", "a/status", "a%2Fb"])
async def test_a_name_cannot_lead_to_another_path(client, namespace, name):
    assert await client.find(ConfigMap, name, namespace) is None
    with pytest.raises(ValueError, match="cannot be the name"):
        await client.delete(Ref(ConfigMap, name, namespace))


async def test_a_namespace_is_never_guessed(client):
    with pytest.raises(ValueError, match="say which namespace"):
        await client.create(config_map("", "a"))
