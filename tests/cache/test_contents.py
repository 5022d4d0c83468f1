"""What a cache holds: its scope, objects that do not decode, and reads."""

import sys

import pytest
from kubernetes.client.models import V1ConfigMap

from netctl import (
    ConfigError,
    Context,
    DecodeError,
    Informer,
    Key,
    Manager,
    NotSynced,
    Resource,
    kind,
    meta,
)
from netctl.api.codec import dump
from tests.support.informers import is_list, warnings
from tests.support.kinds import ConfigMap, Gizmo, config_map, gizmo
from tests.support.transports import until

DICTS = kind("v1", "ConfigMap")
FORMS = pytest.mark.parametrize("form", [ConfigMap, V1ConfigMap, DICTS], ids=str)


class Names(Resource, api_version="v1", kind="ConfigMap"):
    pass


@pytest.fixture
def other(control_plane, namespace):
    control_plane.request("POST", "/api/v1/namespaces", {"metadata": {"name": f"{namespace}-2"}})
    return f"{namespace}-2"


@pytest.mark.usefixtures("gizmos")
async def test_an_object_that_does_not_decode_is_set_aside(follow, client, namespace, caplog):
    bad = await client.create(gizmo(namespace, "bad", size="huge"))
    await client.create(gizmo(namespace, "good", size=1))
    followed = await follow(Gizmo)
    await followed.informer.refresh()
    await followed.hears("added good")
    assert (followed.names, len(followed.lister)) == (["good"], 1)
    assert followed.lister.undecodable() == [Key(namespace, "bad")]
    with pytest.raises(DecodeError, match=r"bad is unreadable: spec\.size"):
        followed.lister.get("bad", namespace)
    assert len(warnings(caplog)) == 1
    assert followed.metric("decode_errors_total") == followed.metric("undecodable_objects") == 1
    await client.patch(bad, {"spec": {"size": 2}})
    await followed.hears("added bad")
    assert followed.lister.undecodable() == []


@pytest.mark.usefixtures("gizmos")
async def test_an_object_that_goes_bad_is_not_reported_as_deleted(follow, client, namespace):
    obj = await client.create(gizmo(namespace, "a", size=1))
    followed = await follow(Gizmo)

    async def spoil():
        await client.patch(obj, {"spec": {"size": "huge"}})
        await until(followed.lister.undecodable)
        await followed.informer.refresh()

    await spoil()
    await client.patch(obj, {"spec": {"size": 2}})
    _, update = await followed.hears("added a", "updated a")
    assert [state.spec.size for state in update.states] == [1, 2]
    await spoil()
    await client.delete(obj)
    (delete,) = await followed.hears("deleted a")
    assert delete.object.spec.size == 2
    assert (followed.lister.undecodable(), followed.lister.get("a", namespace)) == ([], None)


@pytest.mark.usefixtures("gizmos")
@pytest.mark.parametrize(
    "form", [Gizmo, kind("core.netctl.test/v1", "Gizmo")], ids=["model", "dict"]
)
async def test_a_deeply_nested_object_stalls_nothing(
    follow, client, control_plane, namespace, form, request
):
    path = f"/apis/core.netctl.test/v1/namespaces/{namespace}/gizmos"

    async def create_deep(name):
        nest = "[" * 3000 + '"]\\"["' + "]" * 3000
        body = '{"apiVersion":"core.netctl.test/v1","kind":"Gizmo","metadata":{"name":"%s"},"x":%s}'
        await client.transport.request("POST", path, body=(body % (name, nest)).encode())
        request.addfinalizer(lambda: control_plane.request("DELETE", f"{path}/{name}"))

    await create_deep("listed")
    followed = await follow(form)
    await create_deep("watched")
    await client.create(gizmo(namespace, "plain"))
    await until(lambda: "plain" in followed.names)
    readable = [meta(obj).name for obj in followed.lister.list()]
    aside = [key.name for key in followed.lister.undecodable()]
    # The model does not declare the field, and later Pythons can build a dict this deep.
    if form is Gizmo or (not aside and sys.version_info >= (3, 12)):
        assert (readable, aside) == (["listed", "plain", "watched"], [])
    else:
        assert (readable, aside) == (["plain"], ["listed", "watched"])


async def test_selectors_go_to_the_server(follow, client, namespace):
    kept = await client.create(config_map(namespace, "a", {"tier": "x"}))
    await client.create(config_map(namespace, "b", {"tier": "x"}))
    await client.create(config_map(namespace, "c"))
    followed = await follow(labels={"tier": "x"}, fields="metadata.name!=b")
    for query in followed.lists + followed.watches:
        assert (query["labelSelector"], query["fieldSelector"]) == ("tier=x", "metadata.name!=b")
    await client.patch(kept, {"metadata": {"labels": None}})
    _, delete = await followed.hears("added a", "deleted a")
    assert not delete.final_state_unknown


async def test_a_model_of_metadata_alone_is_sent_nothing_else(follow, relay, client, namespace):
    followed = await follow(Names)
    await client.create(config_map(namespace, "a", {"tier": "x"}, k="v"))
    (add,) = await followed.hears("added a")
    assert add.object.metadata.labels == {"tier": "x"}
    media = [r.headers["Accept"] for r in relay.requests if r.watch or is_list(r)]
    assert ["as=PartialObjectMetadataList;" in accept for accept in media] == [True, False]
    assert "as=PartialObjectMetadata;" in media[1]


@FORMS
async def test_a_transform_runs_before_storing(follow, client, namespace, form):
    def trim(obj):
        if meta(obj).name == "forgotten":
            return None
        (obj["data"] if isinstance(obj, dict) else obj.data).pop("bulk")
        return obj

    await client.create(config_map(namespace, "a", bulk="x", k="v"))
    await client.create(config_map(namespace, "forgotten"))
    await client.create(config_map(namespace, "raises", k="v"))
    followed = await follow(form, transform=trim)
    assert [dump(obj)["data"] for obj in followed.lister.list()] == [{"k": "v"}]
    with pytest.raises(DecodeError, match="transform returned None"):
        followed.lister.get("forgotten", namespace)
    with pytest.raises(DecodeError, match="KeyError"):
        followed.lister.get("raises", namespace)


async def test_namespaces_come_and_go(follow, relay, client, namespace, other):
    await client.create(config_map(namespace, "here"))
    await client.create(config_map(other, "there"))
    followed = await follow()
    followed.informer.set_namespaces([namespace, other])
    assert followed.lister.get("here", namespace)
    with pytest.raises(NotSynced):
        followed.lister.get("there", other)
    await followed.hears("added here", "added there")
    followed.informer.set_namespaces(other)
    await followed.hears("deleted here")
    assert followed.names == ["there"]
    await until(lambda: relay.open_watches == 1)


async def test_what_stays_in_scope_is_not_reported_as_deleted(follow, client, namespace, other):
    labels = {"test": namespace}
    here = await client.create(config_map(namespace, "here", labels))
    await client.create(config_map(other, "there", labels))
    followed = await follow(labels=labels)
    followed.informer.set_namespaces(None)
    await followed.hears("added here", "added there")
    followed.informer.set_namespaces(namespace)
    await client.delete(here)
    await followed.hears("deleted there", "deleted here")


async def test_the_key_is_the_namespace_and_the_name(follow, client, namespace, other):
    for where in other, namespace:
        await client.create(config_map(where, "a", where=where))
    lister = (await follow(namespaces=[namespace, other])).lister
    assert lister.keys() == [Key(namespace, "a"), Key(other, "a")]
    assert lister.get(Key(other, "a")).data == {"where": other}
    assert [obj.namespace for obj in lister.list(namespace)] == [namespace]
    with pytest.raises(ValueError, match="say which namespace"):
        lister.get("a")


async def test_a_cluster_scoped_kind_ignores_namespaces(follow, namespace):
    lister = (await follow(kind("v1", "Namespace"), namespaces="elsewhere")).lister
    assert lister.get(namespace) == lister.get(namespace, "any") is not None


def test_equal_requests_share_an_informer():
    informer = Manager("test").informer
    assert informer(ConfigMap, labels="a=1,b") is informer(ConfigMap, labels="b, a in (1)")
    assert informer(DICTS) is informer(kind(api_version="v1", name="ConfigMap", plural=None))
    distinct = [{}, {"labels": "a"}, {"fields": "a=b"}, {"namespaces": "n"}]
    assert len({informer(DICTS), *(informer(ConfigMap, **scope) for scope in distinct)}) == 5


@FORMS
async def test_nothing_done_to_a_read_object_changes_the_cache(follow, client, namespace, form):
    def spoil(obj):
        (obj["data"] if isinstance(obj, dict) else obj.data).clear()
        return "all"

    followed = await follow(form)
    followed.informer.add_index("spoiler", spoil)
    followed.informer.subscribe(lambda change: spoil(change.object))
    await client.create(config_map(namespace, "a", k="v"))
    (change,) = await followed.hears("added a")
    lister = followed.lister
    for obj in lister.get("a", namespace), *lister.list(), *lister.by_index("spoiler", "all"):
        spoil(obj)
    assert dump(lister.get("a", namespace))["data"] == dump(change.object)["data"] == {"k": "v"}


async def test_a_lister_selects_and_sorts(follow, client, namespace):
    followed = await follow()
    for name, labels in {"c": {"t": "x"}, "a": {"t": "y"}, "b": {}}.items():
        await client.create(config_map(namespace, name, labels))
    await followed.hears("added c", "added a", "added b")
    table = {"": "abc", "t=x": "c", "t==x": "c", "t!=x": "ab", "t in (x,y)": "ac"}
    for selector, names in (table | {"t notin (y)": "bc", "t": "ac", "!t": "b"}).items():
        assert "".join(obj.name for obj in followed.lister.list(labels=selector)) == names
        assert "".join([obj.name async for obj in followed.lister.scan(labels=selector)]) == names


async def test_indexes_cover_old_and_new_objects(follow, client, namespace):
    first = await client.create(config_map(namespace, "b", x="", y=""))
    followed = await follow()
    followed.informer.add_index("keys", lambda obj: list(obj.data))
    await client.create(config_map(namespace, "a", x=""))
    await followed.hears("added b", "added a")
    lister = followed.lister
    assert [obj.name for obj in lister.by_index("keys", "x")] == ["a", "b"]
    await client.delete(first)
    await followed.informer.refresh()
    assert lister.index_values("keys") == ["x"]
    assert lister.keys_by_index("keys", "x") == [Key(namespace, "a")]
    with pytest.raises(ConfigError, match="add_index"):
        lister.by_index("other", "x")
    with pytest.raises(ConfigError, match="keys"):
        followed.informer.add_index("keys", lambda obj: None)


async def test_a_failing_index_function_costs_one_entry(follow, client, namespace, caplog):
    followed = await follow()
    followed.informer.add_index("k", lambda obj: obj.data["k"])
    await client.create(config_map(namespace, "bad"))
    await client.create(config_map(namespace, "good", k="v"))
    await followed.hears("added bad", "added good")
    assert followed.names == ["bad", "good"]
    assert followed.lister.keys_by_index("k", "v") == [Key(namespace, "good")]
    assert followed.metric("index_errors_total") == 1
    assert f"{namespace}/bad" in warnings(caplog)[0]


async def test_a_read_never_guesses(follow, relay, namespace):
    with pytest.raises(NotSynced, match="not running"):
        Informer(ConfigMap).lister.get("a", namespace)
    with relay.fail(500, when=is_list):
        followed = await follow(sync=False)
        lister = followed.lister
        await until(lambda: followed.informer.trouble)
        for read in (
            lister.list,
            lister.keys,
            lister.undecodable,
            lambda: lister.get("a", namespace),
        ):
            with pytest.raises(NotSynced):
                read()
    await followed.informer.wait_synced()
    for read in lambda: lister.get("a", "default"), lambda: lister.list("default"):
        with pytest.raises(ConfigError, match="does not cover the namespace 'default'"):
            read()


async def test_an_undeclared_kind_cannot_be_read_from_a_cache(client):
    context = Context(Manager("sites").controller(Gizmo), Key("default", "a"), client, None)
    with pytest.raises(ConfigError, match="has no cache of ConfigMap"):
        context.get(ConfigMap, "a")
