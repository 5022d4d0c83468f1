import asyncio
import contextlib
from collections.abc import AsyncIterator

import pytest
from replicator import WANTED, ConfigMap, Replicator

import netctl
from netctl.testing import eventually


@pytest.fixture
async def replicator(client: netctl.Client, namespace: str) -> AsyncIterator[Replicator]:
    target = f"{namespace}-copies"
    await client.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": target}})
    replicator = Replicator(client, namespace, target)
    running = asyncio.create_task(replicator.run())
    yield replicator
    running.cancel()
    with contextlib.suppress(asyncio.CancelledError):
        await running


def motd(namespace: str, text: str, labels: dict[str, str]) -> ConfigMap:
    metadata = netctl.ObjectMeta(name="motd", namespace=namespace, labels=labels)
    return ConfigMap(metadata=metadata, data={"text": text})


async def until_the_target_holds(replicator: Replicator, *texts: str) -> None:
    async def holds() -> bool:
        found = await replicator.client.list(ConfigMap, replicator.target)
        return tuple(copy.data["text"] for copy in found) == texts

    await eventually(holds)


async def test_a_copy_follows_its_original(replicator: Replicator, client: netctl.Client) -> None:
    original = await client.create(motd(replicator.source, "hello", WANTED))
    await until_the_target_holds(replicator, "hello")
    await client.patch(original, {"data": {"text": "goodbye"}})
    await until_the_target_holds(replicator, "goodbye")
    await client.patch(original, {"metadata": {"labels": None}})
    await until_the_target_holds(replicator)


async def test_a_namesake_is_left_alone_until_it_goes(
    replicator: Replicator, client: netctl.Client
) -> None:
    namesake = await client.create(motd(replicator.target, "mine", {}))
    await client.create(motd(replicator.source, "hello", WANTED))
    await eventually(lambda: replicator.queue.failures("motd"))
    await until_the_target_holds(replicator, "mine")
    await client.delete(namesake)
    await until_the_target_holds(replicator, "hello")
