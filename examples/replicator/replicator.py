"""Keeps a copy of one namespace's labelled ConfigMaps in another, built as in client-go.

There is no manager: two informers feed a workqueue, and workers drain it.

    python replicator.py SOURCE TARGET
"""

import asyncio
import contextlib
import logging
import sys

import netctl

WANTED, COPY = {"example.com/replicate": "true"}, {"example.com/replica": "true"}

log = netctl.get_logger(__name__)


class ConfigMap(netctl.Resource, api_version="v1"):
    data: dict[str, str] = {}
    binary_data: dict[str, bytes] = {}


class Replicator:
    """Make it inside the event loop, and run one at a time: it elects no leader."""

    def __init__(self, client: netctl.Client, source: str, target: str) -> None:
        self.client, self.source, self.target = client, source, target
        self.originals = netctl.Informer(ConfigMap, namespaces=source, labels=WANTED)
        self.copies = netctl.Informer(ConfigMap, namespaces=target, labels=COPY)
        self.queue: netctl.WorkQueue[str] = netctl.WorkQueue("replicator")

    async def run(self, workers: int = 2) -> None:
        """Work until cancelled."""
        async with asyncio.TaskGroup() as tasks:
            for informer in (self.originals, self.copies):
                informer.subscribe(lambda change: self.queue.add(change.key.name))
                tasks.create_task(informer.run(self.client))
            # In a cache that is not filled, every object would look deleted.
            await self.originals.wait_synced()
            await self.copies.wait_synced()
            for _ in range(workers):
                tasks.create_task(self.work())

    async def work(self) -> None:
        async for name in self.queue:
            try:
                await self.sync(name)
            except netctl.NetctlError as error:
                log.warning("failed", name=name, error=str(error), retry_in=self.queue.retry(name))
            else:
                self.queue.forget(name)
            finally:
                self.queue.done(name)

    async def sync(self, name: str) -> None:
        await self.copies.catch_up()  # so that the cache shows our own last write
        original = self.originals.lister.get(name, self.source)
        copy = self.copies.lister.get(name, self.target)
        if original is None:
            if copy:
                await self.client.delete(copy)
        elif copy is None:
            # A ConfigMap of that name which is no copy makes this fail, and so is left alone.
            metadata = netctl.ObjectMeta(name=name, namespace=self.target, labels=COPY)
            await self.client.create(
                ConfigMap(metadata=metadata, data=original.data, binary_data=original.binary_data)
            )
        else:
            async with self.client.edit(copy):
                copy.data, copy.binary_data = original.data, original.binary_data


async def main(source: str, target: str) -> None:
    async with netctl.Client(field_manager="replicator") as client:
        await Replicator(client, source, target).run()


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit("usage: replicator.py SOURCE TARGET")
    logging.basicConfig(level=logging.INFO)
    with contextlib.suppress(KeyboardInterrupt):
        asyncio.run(main(*sys.argv[1:]))
