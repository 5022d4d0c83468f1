import pytest

from netctl import AlreadyExists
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
