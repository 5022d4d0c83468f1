"""List, then watch, for good: keeps one replica equal to the server.

A watch always resumes from the last version seen. Only an expired or impossible version, or a
request for one, causes a relist. No failure ends the loop, except that the kind has moved or gone.
"""

import asyncio
import math
import random
from collections.abc import Awaitable
from dataclasses import dataclass
from typing import Any

from netctl.api.kinds import read_meta
from netctl.api.selectors import Selector
from netctl.base.clock import Clock, Moments
from netctl.base.errors import NetctlError
from netctl.base.waiting import Pacer, Signal
from netctl.cache.gathering import Gathering
from netctl.cache.health import Failures, InformerSettings
from netctl.cache.replica import Replica, Shape
from netctl.client import lists
from netctl.client.client import Client
from netctl.client.discovery import ApiResource, KindNotServed
from netctl.client.errors import Gone, NotFound, ResourceVersionTooLarge, Silent, error_from_status


class KindMoved(NetctlError):
    """The kind is no longer served where it was: its CRD was removed or replaced."""


@dataclass(frozen=True)
class Source:
    """What an informer follows, and how."""

    shape: Shape[Any]
    labels: Selector
    fields: str
    settings: InformerSettings
    clock: Clock
    #: Notified whenever a replica has moved on.
    progress: Signal
    #: Puts writes and lists in order.
    moments: Moments


class Reflector:
    """Follows one namespace or, given an empty one, the whole cluster."""

    def __init__(self, source: Source, namespace: str) -> None:
        self.source, self.namespace = source, namespace
        self.replica = Replica(source.shape)
        self.failures = Failures(source.settings, source.clock)
        self.gathering = Gathering(source.settings.gather)
        #: The replica holds every write up to this version.
        self.version = ""
        #: The replica holds every write that had finished by this time.
        self.current_at = -math.inf
        self._now = source.clock.now
        self.contact_at = self._now()
        self._wanted_at = self._list_began = self._list_ended = -math.inf
        self._watching_since = math.inf
        self._interruption: asyncio.Timeout | None = None

    @property
    def failing_since(self) -> float | None:
        """When the present run of failures began; None if there is none."""
        return None if self._outlasted(self._watching_since) else self.failures.since

    def relist(self, at: float) -> None:
        """Have the replica hold every write finished by the time `at`, listing again if need be."""
        self._wanted_at = max(self._wanted_at, at)
        # A list that began since then and failed has earned its back-off.
        if at > self._list_began and self._interruption and not self._interruption.expired():
            self._interruption.reschedule(0)

    async def run(self, client: Client, resource: ApiResource) -> None:
        """Run until cancelled, or raise `KindMoved`."""
        stale, self.version = True, ""
        report = self.source.shape.report
        where = f" in namespace {self.namespace}" if self.namespace else ""
        while True:
            verb = "list" if stale or self._wanted_at > self.current_at else "watch"
            try:
                if verb == "list":
                    await self._list(client, resource)
                    stale = False
                else:
                    await self._interruptibly(self._watch(client, resource))
                continue
            except (Gone, ResourceVersionTooLarge) as error:
                report.log.info("listing again", cause=str(error))
                # Asking again at once must not spin if even a new version is refused.
                at_once = self.version and (verb == "list" or self._outlasted(self._list_ended))
                stale = True
                if verb == "list" or isinstance(error, ResourceVersionTooLarge):
                    self.version = ""
                if at_once:
                    continue
                delay = self.failures.record(f"cannot {verb} {resource.name}{where}: {error}")
            except Exception as error:
                if isinstance(error, NotFound) and await self._moved(client, resource):
                    raise KindMoved from error
                stale = stale or not self.version
                delay = report.failed(self.failures, f"{verb} {resource.name}{where}", error)
            await self._interruptibly(self.source.clock.sleep(delay))

    async def _list(self, client: Client, resource: ApiResource) -> None:
        source, replica = self.source, self.replica
        began = self._list_began = source.moments.next()
        floor = "" if self._wanted_at > self.current_at else self.version
        source.shape.report.relists.value += replica.synced
        version = await lists.read_pages(
            client.transport,
            resource.path(self.namespace),
            source.shape.kind,
            lists.selection(source.labels, source.fields),
            self._take_page,
            not_older_than=floor,
            page_size=source.settings.page_size,
            retry=False,
        )
        await replica.finish_list()
        self.version, self._list_ended = version, self._now()
        if not floor:
            self.current_at = began
        source.progress.notify()

    async def _take_page(self, page: lists.Page) -> None:
        self.contact_at = self._now()
        if page.first:
            self.replica.begin_list()
        await self.replica.extend_list(page.items or ())

    async def _watch(self, client: Client, resource: ApiResource) -> None:
        source, settings, start = self.source, self.source.settings, self.version
        if not start:
            # A watch from no version would miss deletes.
            raise NetctlError("the server's list has no resourceVersion to watch from")
        seconds = max(1, round(settings.watch_timeout * random.uniform(0.85, 1.15)))
        query = lists.watch_query(lists.selection(source.labels, source.fields), start, seconds)
        try:
            async with client.transport.stream(
                resource.path(self.namespace),
                params=query,
                accept=lists.accept(source.shape.kind),
                idle_timeout=settings.watch_silence,
            ) as batches:
                self._watching_since = self.contact_at = self._now()
                async for batch in batches:
                    await self._take(batch)
                    if pause := self.gathering.pause_after(batch):
                        await asyncio.sleep(pause)
        except Silent:
            if self._watching_since == math.inf:
                raise
        finally:
            worked = self.version != start or self._outlasted(self._watching_since)
            self._watching_since = math.inf
            if worked:
                self.failures.clear()
        if not worked:
            raise NetctlError("the watch ended at once, with no event")

    async def _take(self, batch: list[bytes]) -> None:
        pacer, self.contact_at = Pacer(), self._now()
        try:
            for line in batch:
                event = lists.decode_event(line)
                if event.type == "BOOKMARK":
                    self.version = read_meta(event.object).resource_version
                elif event.type == "ERROR":
                    raise error_from_status(0, bytes(event.object))
                else:
                    self.version = self.replica.apply(event.object, event.type == "DELETED")
                if pacer.due():
                    await pacer.pause()
        finally:
            self.source.progress.notify()

    async def _interruptibly(self, work: Awaitable[None]) -> None:
        """Await `work`, unless `relist` cuts it short."""
        try:
            async with asyncio.timeout(None) as interruption:
                self._interruption = interruption
                await work
        except TimeoutError:
            if not interruption.expired():
                raise
        finally:
            self._interruption = None

    async def _moved(self, client: Client, resource: ApiResource) -> bool:
        client.discovery.forget(self.source.shape.kind)
        try:
            return await client.discovery.resolve(self.source.shape.kind, retry=False) != resource
        except Exception as error:
            return isinstance(error, KindNotServed)  # any other failure proves nothing

    def _outlasted(self, since: float) -> bool:
        return self._now() - since >= self.source.settings.shortest_watch
