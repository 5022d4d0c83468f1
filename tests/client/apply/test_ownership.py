import pytest

from netctl import AlreadyExists, OwnerReference, Ref
from tests.support.kinds import ConfigMap, config_map


@pytest.mark.parametrize("owned", [False, True], ids=["nobodys", "another-owners"])
async def test_apply_spares_an_object_that_is_not_the_owners(client, namespace, owned):
    mine, other = [await client.create(config_map(namespace, name)) for name in ("mine", "other")]
    theirs = config_map(namespace, "page", text="theirs")
    theirs = await client.create(theirs, owner=other if owned else None)
    with pytest.raises(AlreadyExists, match="adopt=True"):
        await client.apply(config_map(namespace, "page", text="mine"), owner=mine)
    assert await client.get(ConfigMap, "page", namespace) == theirs


async def test_apply_adopts_on_request_and_from_an_earlier_namesake(client, namespace):
    await client.create(config_map(namespace, "page"))
    for adopt in (True, False):
        owner = await client.create(config_map(namespace, "owner"))
        page = await client.apply(config_map(namespace, "page"), owner=owner, adopt=adopt)
        assert [found.uid for found in page.metadata.owner_references] == [owner.metadata.uid]
        await client.delete(owner)


def reference(group, uid, controller):
    names = {"kind": "ConfigMap", "name": "mine", "uid": uid}
    return OwnerReference(api_version=f"{group}v1", controller=controller, **names)


@pytest.mark.parametrize("case", ["another-group", "owned-but-controlled-by-another"])
async def test_a_reference_that_only_resembles_the_owner_is_not_enough(client, namespace, case):
    mine, page = await client.create(config_map(namespace, "mine")), config_map(namespace, "page")
    page.metadata.owner_references = [reference("other.example/", "1", True)]
    if case != "another-group":
        page.metadata.owner_references.append(reference("", mine.metadata.uid, None))
    await client.create(page)
    with pytest.raises(AlreadyExists):
        await client.apply(config_map(namespace, "page", text="mine"), owner=mine)


@pytest.mark.parametrize("cached", ["nothing", "our-old-child"])
async def test_a_strangers_object_is_spared_though_the_cache_is_behind(
    controller, relay, client, namespace, cached
):
    mine = await client.create(config_map(namespace, "mine"))
    ours, informer = await controller(ConfigMap)
    if cached != "nothing":
        await ours.apply(config_map(namespace, "page", text="old"), owner=mine)
        await informer.catch_up()
    relay.delay(600, watches_only=True)
    await client.delete(Ref(ConfigMap, "page", namespace))
    theirs = await client.create(config_map(namespace, "page", text="theirs"))
    with pytest.raises(AlreadyExists):
        await ours.apply(config_map(namespace, "page", text="mine"), owner=mine)
    assert await client.get(ConfigMap, "page", namespace) == theirs


async def test_a_child_is_made_again_though_the_cache_still_has_it(
    controller, relay, client, namespace
):
    mine = await client.create(config_map(namespace, "mine"))
    ours, informer = await controller(ConfigMap)
    old = await ours.apply(config_map(namespace, "page", text="old"), owner=mine)
    await informer.catch_up()
    relay.delay(600, watches_only=True)
    await client.delete(old)
    new = await ours.apply(config_map(namespace, "page", text="new"), owner=mine)
    assert (new.data, new.metadata.uid == old.metadata.uid) == ({"text": "new"}, False)
