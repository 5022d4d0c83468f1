"""Children as a set: what is applied, what is deleted, and what is spared."""

import pytest

from netctl import ApiError, ConfigError, Conflict, kind
from netctl.cache.children import apply_children
from tests.support.kinds import ConfigMap, config_map

SECRET = kind("v1", "Secret")


@pytest.fixture
async def family(follow, client, namespace):
    class Family:
        async def apply(self, *names, controller="one", has_rival=False, **options):
            await self.informer.catch_up()
            caches = [self.informer]
            view = self.client.for_controller(
                controller, alone=False, caches=caches, has_rival=has_rival
            )
            children = [config_map("", name, {"child": "yes"}) for name in names]
            return await apply_children(view, self.owner, children, caches, **options)

        async def names(self):
            return [found.name for found in await client.list(ConfigMap, namespace, labels="child")]

    made, followed = Family(), await follow(labels="child")
    made.client, made.informer = followed.client, followed.informer
    made.owner = await client.create(config_map(namespace, "owner"))
    return made


async def test_children_come_back_in_order_and_the_rest_go(family):
    many = [f"c{number:02}" for number in range(40, 0, -1)]
    assert [found.name for found in await family.apply(*many)] == many
    await family.apply("c07", "new")
    assert await family.names() == ["c07", "new"]
    await family.apply()
    assert await family.names() == []


async def test_what_is_not_this_owners_or_this_controllers_is_spared(family, client, namespace):
    other = await client.create(config_map(namespace, "other"))
    await client.create(config_map(namespace, "nobodys", {"child": "yes"}))
    await client.create(config_map(namespace, "others", {"child": "yes"}), owner=other)
    await family.apply("siblings", controller="two")
    await family.apply("mine")
    await family.apply(kinds=[])
    assert await family.names() == ["mine", "nobodys", "others", "siblings"]


async def test_a_child_of_two_controllers_goes_when_neither_wants_it(family):
    (first,) = await family.apply("a")
    await family.apply("a", controller="two")
    await family.apply()
    await family.apply()
    assert (await family.apply("a", controller="two"))[0].metadata.uid == first.metadata.uid
    await family.apply(controller="two")
    assert await family.names() == []


async def test_touching_a_child_does_not_make_it_ours(family):
    (child,) = await family.apply("a", controller="two")
    await family.client.view(field_manager="netctl/one").patch(child, {"data": {"seen": "yes"}})
    await family.apply()
    assert await family.names() == ["a"]


async def test_a_child_from_before_the_program_grew_may_be_a_rivals(family):
    await family.client.apply(config_map("", "old", {"child": "yes"}), owner=family.owner)
    await family.apply(has_rival=True)
    assert await family.names() == ["old"]
    await family.apply()
    assert await family.names() == []


async def test_a_lost_namespace_does_not_hold_up_a_cluster_scoped_owner(follow, relay, namespace):
    relay.fail(403, path="/kube-public/")
    followed = await follow(namespaces=[namespace, "kube-public"])
    client, caches = followed.client, [followed.informer]
    owner = await client.get(kind("v1", "Namespace"), namespace)
    await apply_children(client, owner, [config_map(namespace, "a")], caches)
    await followed.informer.catch_up()
    await apply_children(client, owner, [], caches)
    assert not await client.find(ConfigMap, "a", namespace)
    with pytest.raises(ConfigError, match="'default', where the controller does not watch"):
        await apply_children(client, owner, [config_map("default", "a")], caches)


async def test_nothing_is_deleted_after_a_failed_apply(family, relay):
    await family.apply("old")
    relay.fail(400, path="/bad")
    with pytest.raises(ApiError):
        await family.apply("bad", "good")
    assert await family.names() == ["good", "old"]


async def test_a_child_that_was_set_free_behind_the_caches_back_is_spared(family, relay, client):
    (child,) = await family.apply("a")
    await family.informer.catch_up()
    relay.delay(600, watches_only=True)
    await client.patch(child, {"metadata": {"ownerReferences": None}})
    with pytest.raises(Conflict):
        await family.apply()
    assert await family.names() == ["a"]


async def test_a_set_that_could_not_be_kept_is_refused_before_any_write(family):
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a"}}
    good = config_map("", "a", {"child": "yes"})
    for bad, cause in [
        (secret, "owns="),
        (config_map("", "b"), "labels"),
        (good, "twice"),
        (config_map("", "", {"child": "yes"}), "no name"),
        ([good], "each child as an argument"),
    ]:
        with pytest.raises(ConfigError, match=cause):
            await apply_children(family.client, family.owner, [good, bad], [family.informer])
    with pytest.raises(ConfigError, match="add Secret"):
        await family.apply("a", kinds=[SECRET])
    assert await family.names() == []
