"""Read your writes: `catch_up` waits for a client's writes, and for none it will never see."""

import asyncio

import pytest

from netctl import ApiError, ObjectMeta, OutcomeUnknown, Ref, kind
from netctl.testing import FakeClock
from tests.support.kinds import ConfigMap, config_map, gizmo
from tests.support.transports import until

HELD = "netctl.test/held"


async def waits_for_the_watch(followed, write):
    """Make a write while events are held back: catching up must take until they arrive."""
    await followed.informer.catch_up()
    followed.relay.delay(600, watches_only=True)
    result = await write
    catching_up = asyncio.create_task(followed.informer.catch_up())
    assert not (await asyncio.wait([catching_up], timeout=0.1))[0]
    followed.relay.delay(0)
    await asyncio.wait_for(catching_up, 30)
    assert followed.informer.own_writes() is None
    return result


async def test_creates_updates_and_deletes_are_awaited(follow, namespace):
    followed = await follow()
    client, lister = followed.client, followed.lister
    made = await waits_for_the_watch(followed, client.create(config_map(namespace, "a")))
    assert lister.get(made.key) == made
    patched = await waits_for_the_watch(followed, client.patch(made, {"data": {"k": "v"}}))
    assert lister.get(made.key) == patched
    await waits_for_the_watch(followed, client.delete(Ref(ConfigMap, "a", namespace)))
    assert lister.get(made.key) is None
    assert len(followed.lists) == 1


async def test_a_clock_that_stands_still_hides_no_write(follow, client, namespace):
    followed = await follow(clock=FakeClock())
    await waits_for_the_watch(followed, followed.client.create(config_map(namespace, "a")))
    followed.relay.delay(600, watches_only=True)
    await client.create(config_map(namespace, "b"))
    await followed.informer.refresh()
    assert followed.names == ["a", "b"]


async def test_later_writes_do_not_prolong_a_wait(follow, relay, namespace):
    followed = await follow()
    relay.delay(600, watches_only=True)
    await followed.client.create(config_map(namespace, "a"))
    wait = followed.informer.own_writes()
    relay.delay(0)
    await followed.hears("added a")
    relay.delay(600, watches_only=True)
    await followed.client.create(config_map(namespace, "b"))
    await asyncio.wait_for(wait(), 30)
    assert followed.informer.own_writes()


@pytest.mark.usefixtures("gizmos")
async def test_writes_that_the_cache_will_never_show_are_not_awaited(follow, relay, namespace):
    followed = await follow(labels="tier=x")
    client = followed.client
    shown = await client.create(config_map(namespace, "shown", {"tier": "x"}))
    await followed.informer.catch_up()
    relay.delay(600, watches_only=True)
    await client.patch(shown, {})
    await client.delete(await client.create(config_map(namespace, "unlabelled")))
    await client.delete(await client.create(config_map("default", namespace, {"tier": "x"})))
    await client.create(gizmo(namespace, "another-kind"))
    with pytest.raises(ApiError):
        await client.create(config_map(namespace, "shown", {"tier": "x"}))
    assert followed.informer.own_writes() is None


async def test_leaving_a_label_selector_is_awaited(follow, namespace):
    followed = await follow(labels="tier=x")
    made = await followed.client.create(config_map(namespace, "a", {"tier": "x"}))
    await waits_for_the_watch(followed, followed.client.patch(made, {"metadata": {"labels": None}}))
    assert followed.names == []


async def test_the_server_judges_a_field_selector(follow, relay, namespace):
    followed = await follow(fields={"metadata.name": "in"})
    await waits_for_the_watch(followed, followed.client.create(config_map(namespace, "in")))
    assert followed.names == ["in"]
    relay.delay(600, watches_only=True)
    await followed.client.create(config_map(namespace, "out"))
    await asyncio.wait_for(followed.informer.catch_up(), 30)
    assert len(followed.lists) == 1


@pytest.mark.parametrize("labels", [{}, {"tier": None}], ids=["selected", "also-deselected"])
async def test_removing_the_last_finalizer_waits_for_the_delete(follow, namespace, labels):
    followed = await follow(labels="tier=x")
    made = await followed.client.create(config_map(namespace, "a", {"tier": "x"}, [HELD]))
    await waits_for_the_watch(followed, followed.client.delete(made))
    assert followed.lister.get(made.key).metadata.deletion_timestamp
    patch = {"metadata": {"finalizers": None, "labels": labels}}
    await waits_for_the_watch(followed, followed.client.patch(made, patch))
    assert followed.names == []


async def test_a_write_to_a_pod_in_its_grace_period_is_awaited(follow, namespace):
    followed = await follow(kind("v1", "Pod"))
    spec = {"nodeName": "nowhere", "containers": [{"name": "c", "image": "i"}]}
    metadata = {"name": "a", "namespace": namespace}
    client = followed.client
    pod = await client.create(
        {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}
    )
    await waits_for_the_watch(followed, client.delete(pod))
    await waits_for_the_watch(followed, client.patch(pod, {"metadata": {"labels": {"a": "b"}}}))
    assert followed.lister.get("a", namespace)["metadata"]["labels"] == {"a": "b"}


async def test_a_delete_that_came_too_late_is_awaited_too(follow, client, namespace):
    made = await client.create(config_map(namespace, "a"))
    followed = await follow()

    async def lose_the_race():
        await client.delete(made)
        assert not await followed.client.delete(made)

    await waits_for_the_watch(followed, lose_the_race())
    assert followed.names == []


async def test_a_needless_namespace_does_not_hide_a_delete(follow, client, namespace):
    roles = kind("rbac.authorization.k8s.io/v1", "ClusterRole")
    role = {"apiVersion": roles.api_version, "kind": roles.name, "metadata": {"name": namespace}}
    await client.create(role)
    followed = await follow(roles)
    await waits_for_the_watch(followed, followed.client.delete(Ref(roles, namespace, namespace)))


@pytest.mark.parametrize("verb", ["POST", "PATCH", "DELETE"])
async def test_a_write_whose_reply_was_lost_is_looked_up(follow, relay, client, namespace, verb):
    made = await client.create(config_map(namespace, "a"))
    followed = await follow()
    relay.lose_reply(method=verb)

    async def write():
        writes = {
            "POST": lambda: followed.client.create(config_map(namespace, "b")),
            "PATCH": lambda: followed.client.patch(made, {"data": {"k": "v"}}),
            "DELETE": lambda: followed.client.delete(made),
        }
        with pytest.raises(OutcomeUnknown):
            await writes[verb]()

    await waits_for_the_watch(followed, write())
    assert followed.lister.list() == await client.list(ConfigMap, namespace)
    assert len(followed.lists) == 1


async def test_a_doubtful_write_that_did_not_land_costs_one_read(follow, relay, namespace):
    followed = await follow()
    relay.fail(500, method="POST")
    relay.delay(600, watches_only=True)
    with pytest.raises(ApiError):
        await followed.client.create(config_map(namespace, "a"))
    relay.requests.clear()
    await asyncio.wait_for(asyncio.gather(*(followed.informer.catch_up() for _ in range(3))), 30)
    assert [request.query for request in relay.requests] == [{"fieldSelector": "metadata.name=a"}]


@pytest.mark.parametrize("name", ["", "a"], ids=["generated-name", "failed-look-up"])
async def test_a_relist_settles_what_a_look_up_cannot(follow, relay, namespace, name):
    followed = await follow()
    relay.delay(600, watches_only=True)
    relay.lose_reply(method="POST")
    relay.fail(500, when=lambda request: "fieldSelector" in request.query)
    metadata = ObjectMeta(name=name, generate_name="child-", namespace=namespace)
    with pytest.raises(OutcomeUnknown):
        await followed.client.create(ConfigMap(metadata=metadata))
    await asyncio.wait_for(followed.informer.catch_up(), 30)
    assert len(followed.names) == 1


async def test_a_namespace_that_leaves_the_scope_ends_the_wait(follow, relay, namespace):
    followed = await follow()
    relay.delay(600, watches_only=True)
    await followed.client.create(config_map(namespace, "a"))
    waiting = asyncio.create_task(followed.informer.own_writes()())
    await asyncio.sleep(0)
    followed.informer.set_namespaces([])
    await until(waiting.done)
    await waiting
