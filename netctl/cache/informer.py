"""The informer: a cache of one kind that follows the server, and tells handlers what changes.

It promises that the cache becomes equal to the server after any fault, and that each handler
hears of each object's changes in order. It does not promise that a handler sees every state:
changes made while a watch was lost arrive as one.
"""

import asyncio
import random
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, Generic, NamedTuple, TypeVar

from netctl.api.kinds import KindLike, as_kind
from netctl.api.model import Key, ObjectMeta
from netctl.api.selectors import Fields, Labels, Selector, field_selector
from netctl.base.clock import REAL_CLOCK, Clock, Moments
from netctl.base.deadline import Deadline
from netctl.base.errors import ConfigError
from netctl.base.metrics import Registry
from netctl.base.waiting import Signal
from netctl.cache.contents import Contents
from netctl.cache.delivery import Handler, Subscription, Subscriptions
from netctl.cache.entries import Entry, EntryCodec, Undecodable
from netctl.cache.health import Failures, Readings, Reporter
from netctl.cache.lister import Lister, NotSynced
from netctl.cache.partition import Partition, Partitions
from netctl.cache.reflector import KindMoved, ListWatch, asked_wait
from netctl.cache.settings import InformerSettings
from netctl.cache.store import IndexFunction, Store
from netctl.client.apply.history import Cached, applied_by
from netctl.client.client import Client
from netctl.client.discovery import ApiResource, KindNotServed
from netctl.client.writes import Write

T = TypeVar("T")


class Trouble(NamedTuple):
    """For how long an informer has had nothing but errors, and the last one."""

    seconds: float
    cause: str


class Informer(Generic[T]):
    """A cache of one kind, which tells handlers what changes.

    Declare it, then `await informer.run(client)` in a task; a `Manager` does that for you.
    `namespaces` (default: all) is ignored for a cluster-scoped kind. `transform` trims each object
    before it is stored. An `optional` kind counts as empty while its CRD is not installed.
    """

    def __init__(
        self,
        kind: KindLike[T],
        *,
        namespaces: Iterable[str] | str | None = None,
        labels: Labels = None,
        fields: Fields = None,
        transform: Callable[[T], T] | None = None,
        optional: bool = False,
        settings: InformerSettings | None = None,
        metrics: Registry | None = None,
        clock: Clock = REAL_CLOCK,
    ) -> None:
        self.kind, self.optional = as_kind(kind), optional
        self.namespaces = namespace_set(namespaces)
        #: Other informers that are given the same scope whenever this one's changes.
        self.followers: list[Informer[Any]] = []
        self.labels, self.fields = Selector.of(labels), field_selector(fields)
        self._settings, self._clock = settings or InformerSettings(), clock
        self._report = Reporter(self.kind, metrics or Registry(), self._readings)
        self._progress = Signal()
        self._source = ListWatch(
            self.kind,
            self.labels,
            self.fields,
            self._settings,
            clock,
            self._report,
            self._progress,
            Moments(clock),
        )
        self._codec = EntryCodec(self.kind, transform)
        self._indexes: dict[str, IndexFunction[T]] = {}
        self._subscriptions: Subscriptions[T] = Subscriptions()
        self._discovery = Failures(self._settings, clock)
        self._partitions = Partitions(self._source, self._new_contents)
        self._resource: ApiResource | None = None
        self._unserved: KindNotServed | None = None
        self._tasks: asyncio.TaskGroup | None = None
        self._start_reflector: Callable[[Partition], asyncio.Task[None]] | None = None
        self.lister: Lister[T] = Lister(
            self._codec, self._indexes, self._stores, lambda: self.namespaced
        )

    @property
    def namespaced(self) -> bool | None:
        """Whether the kind is namespaced; None until the server has said."""
        return self._resource.namespaced if self._resource else None

    @property
    def synced(self) -> bool:
        """Whether the kind is served and the cache is filled, but for any `lost` namespaces."""
        if self._unserved or not self._resource:
            return self._proven_empty()
        return self._partitions.filled

    @property
    def lost(self) -> dict[str, str]:
        """Those of several namespaces that the server forbids, each with its reason."""
        return self._partitions.lost

    @property
    def all_readable(self) -> bool:
        """Whether every namespace can be read."""
        if self._unserved or not self._resource:
            return self._proven_empty()
        return self._partitions.readable

    def readable(self, namespace: str = "") -> bool:
        """Say whether reads of a namespace (empty: of all) would work, or raise `NotSynced`."""
        if self.all_readable:
            return True
        if self._unserved or not self._resource or not (namespace and self.namespaced):
            return False
        found = self._partitions.of(namespace)
        return found is None or found.readable

    async def until_readable(self, namespace: str = "") -> None:
        """Wait until a namespace can be read."""
        await self._progress.until(lambda: self.readable(namespace))

    def keys(self) -> list[Key]:
        """Return the keys in every namespace that can be read. It never raises."""
        readable = [found.namespace for found in self._partitions if found.readable]
        return [key for namespace in sorted(readable) for key in self.lister.keys(namespace)]

    @property
    def trouble(self) -> Trouble | None:
        """The longest present run of failures, if there is one."""
        runs = [(self._discovery.since, self._discovery.cause)]
        if not self._unserved:
            reflectors = [found.reflector for found in self._partitions]
            runs += [(found.failing_since, found.failures.cause) for found in reflectors]
        now = self._clock.now()
        return max((Trouble(now - at, why) for at, why in runs if at is not None), default=None)

    @property
    def backlog(self) -> int:
        """How many changes the handlers have yet to finish with."""
        return sum(subscription.backlog for subscription in self._subscriptions.all)

    def add_index(self, name: str, function: IndexFunction[T]) -> None:
        """Index objects by what `function` gives for them: a string, several, or None."""
        if self._indexes.get(name) == function:
            return
        if not name or name in self._indexes:
            raise ConfigError(f"the cache of {self.kind.name} cannot have a new index {name!r}")
        self._indexes[name] = function
        for partition in self._partitions:
            partition.contents.add_index(name, function)

    def subscribe(
        self, handler: Handler[T], *, on_undecodable: Callable[[Undecodable], None] | None = None
    ) -> Subscription[T]:
        """Call `handler` with an initial add for each object, then with each change.

        `on_undecodable` is called instead for each version that does not fit the model.
        """
        limit, on_error = self._settings.backlog_limit, self._report.handler_failed
        added = Subscription(self._codec, handler, limit, self._progress, on_error, on_undecodable)
        self._subscriptions.add(added)
        if self._tasks:
            for partition in self._partitions:
                added.extend(partition.contents.replay("initial"))
                added.report(partition.contents.undecodable())
            self._tasks.create_task(added.run())
        return added

    def set_namespaces(self, namespaces: Iterable[str] | str | None) -> None:
        """Change the scope, also while running. Objects that leave it are delivered as deletes."""
        self.namespaces = namespace_set(namespaces)
        for follower in self.followers:
            follower.set_namespaces(self.namespaces)
        if self._start_reflector:
            self._arrange()

    async def wait_synced(self, *subscriptions: Subscription[T]) -> None:
        """Wait until the cache is filled and these handlers have had their initial adds.

        After `settings.sync_timeout` it raises `NotSynced`, with the cause.
        """
        try:
            async with Deadline(self._clock, self._settings.sync_timeout):
                await self._progress.until(
                    lambda: self.synced and all(found.has_initial for found in subscriptions)
                )
        except TimeoutError:
            raise self.not_synced() from None

    async def until_synced(self, *subscriptions: Subscription[T]) -> None:
        """Like `wait_synced`, but log each timeout and wait on: the cause can be mended outside."""
        while True:
            try:
                return await self.wait_synced(*subscriptions)
            except NotSynced as error:
                self._report.log.error(str(error))

    def not_synced(self) -> NotSynced:
        """Return an error that says why the cache cannot be read."""
        trouble = self.trouble
        why = trouble.cause if trouble else "still loading" if self._tasks else "it is not running"
        return NotSynced(f"the cache of {self.kind} is not filled: {why}")

    async def refresh(self, at: float | None = None) -> None:
        """Wait until the cache holds every write finished by the time `at` (default: now).

        That costs a list, unless one began after `at`. A `lost` namespace is not waited for, and
        cannot be read until it has been listed.
        """
        moment = self._source.moments.next() if at is None else at
        asked: set[Partition] = set()

        def current() -> bool:
            for partition in self._partitions:
                if partition not in asked:
                    asked.add(partition)
                    partition.reflector.relist(moment)
            if self._unserved:
                return self.synced
            return self.synced and all(
                found.reflector.current_at >= moment or self._partitions.is_lost(found)
                for found in self._partitions
            )

        await self._progress.until(current)

    async def catch_up(self) -> None:
        """Wait until the cache shows every write that its client has finished by now."""
        if wait := self.own_writes():
            await wait()

    def own_writes(self) -> Callable[[], Awaitable[None]] | None:
        """Return None if the cache shows every write that its client has finished.

        Otherwise return a function that waits for just those writes, and for no later ones.
        """
        return self._partitions.own_writes()

    def relist(self) -> None:
        """List again soon, without waiting for it."""
        for partition in self._partitions:
            partition.reflector.relist(self._source.moments.next())

    def cached(self, resource: ApiResource, meta: ObjectMeta) -> Cached | None:
        """Tell `apply` what is known of an object; None if this cache would not hold it."""
        if self._resource is None or self._resource.name != resource.name or self._unserved:
            return None
        partition, key = self._partitions.of(meta.namespace), meta.key
        if partition is None:
            return None
        contents = partition.contents
        entry = contents.store.entries.get(key)
        if entry is None and (self.fields or not self.labels.matches(meta.labels)):
            return None
        healthy = contents.filled and partition.reflector.failing_since is None
        whole = self._codec.transform is None and self._resource.root == resource.root
        return Cached(
            current=healthy and partition.expectations.shows(key),
            stored=entry,
            whole=whole and not self.kind.metadata_only,
            whole_metadata=whole,
            applied=contents.applied,
            keeps=self._codec.keeps_json,
        )

    def covers(self, namespace: str) -> bool:
        """Say whether a namespace is in the cache's scope."""
        return self.namespaces is None or namespace in self.namespaces

    def controlled_by(self, uid: str, namespace: str) -> dict[Key, Entry]:
        """Return the entries that an owner is known to control, in its namespace or (empty) in all.

        A lost namespace gives what it last held, so that it holds up no owner with nothing there.
        """
        partitions = [self._partitions.of(namespace)] if namespace else self._partitions
        stores = [found.contents.store for found in partitions if found]
        return {
            key: store.entries[key]
            for store in stores
            for key in store.controlled_by(uid)
            if namespace in ("", key.namespace)
        }

    async def run(self, client: Client) -> None:
        """Follow the server until cancelled. Failures are logged and retried, never raised."""
        if self._tasks:
            raise RuntimeError(f"the informer of {self.kind} is already running")
        self._codec.keeps_json = applied_by(client.field_manager)
        client.restore_listeners.append(self._restored)
        try:
            with client.reporting_writes(self._wrote):
                async with asyncio.TaskGroup() as self._tasks:
                    for subscription in self._subscriptions.all:
                        self._tasks.create_task(subscription.run())
                    self._tasks.create_task(self._resync())
                    while True:
                        await self._reflect(client, await self._discover(client))
        finally:
            client.restore_listeners.remove(self._restored)
            self._tasks = self._resource = self._unserved = None
            self._partitions = Partitions(self._source, self._new_contents)
            self._discovery.clear()
            for subscription in self._subscriptions.all:
                subscription.reset()

    async def _discover(self, client: Client) -> ApiResource:
        while True:
            try:
                resource = await client.discovery.resolve(self.kind, retry=False)
            except KindNotServed as error:
                self._note_unserved(error)
                delay = self._settings.discovery_retry
            except Exception as error:
                delay = self._report.failed(self._discovery, f"look up {self.kind}", error)
                delay = max(delay, asked_wait(client, error))
            else:
                self._discovery.clear()
                return resource
            await self._clock.sleep(delay)

    def _note_unserved(self, error: KindNotServed) -> None:
        first, self._unserved = self._unserved is None, error
        self._partitions.suspend()
        if empty := self._proven_empty():
            self._discovery.clear()
        else:
            self._discovery.record(str(error))
        if first:
            (self._report.log.info if empty else self._report.log.warning)(f"waiting, as {error}")
        self._progress.notify()

    def _proven_empty(self) -> bool:
        """Say whether an optional kind is absent in every version, with no object unaccounted for.

        Removing a CRD deletes its objects one by one. If some were never seen to go, the CRD may
        only have stopped serving them.
        """
        if not (self.optional and self._unserved) or self._unserved.served_as:
            return False
        return not any(found.contents.store.entries for found in self._partitions)

    async def _reflect(self, client: Client, resource: ApiResource) -> None:
        """Run the reflectors until the kind is no longer served as `resource`."""
        self._resource, self._unserved = resource, None
        try:
            async with asyncio.TaskGroup() as tasks:
                self._start_reflector = lambda p: tasks.create_task(
                    p.reflector.run(client, resource)
                )
                self._arrange()
                await asyncio.Future()
        except* KindMoved:
            self._report.log.info("the kind is no longer served where it was")
        finally:
            self._start_reflector = None
            for partition in self._partitions:
                partition.task = None

    def _arrange(self) -> None:
        """Run one reflector for each namespace in scope, and no other."""
        assert self._start_reflector
        scope = self.namespaces
        self._partitions.cover(scope if self.namespaced and scope is not None else {""})
        for partition in self._partitions:
            partition.task = partition.task or self._start_reflector(partition)
        self._progress.notify()

    def _new_contents(self) -> Contents:
        return Contents(self._codec, self._indexes, self._subscriptions, self._report)

    async def _resync(self) -> None:
        while self._settings.resync:
            await self._clock.sleep(self._settings.resync * random.uniform(0.9, 1.1))
            for partition in self._partitions:
                self._subscriptions.extend(partition.contents.replay("resync"))

    def _readings(self) -> Readings:
        partitions, now = tuple(self._partitions), self._clock.now()
        heard = [found.reflector.contact_at for found in partitions if not self._unserved]
        return Readings(
            cached=sum(len(found.contents.store.entries) for found in partitions),
            undecodable=sum(len(found.contents.store.undecodable) for found in partitions),
            backlog=self.backlog,
            silence=now - min([*heard, self._discovery.since or now]),
        )

    def _restored(self) -> None:
        for partition in self._partitions:
            partition.reflector.list_afresh()

    def _wrote(self, write: Write) -> None:
        if self._resource and write.resource == self._resource.name:
            self._partitions.record(write)

    def _stores(self, namespace: str) -> list[Store]:
        """Return the stores that hold a namespace (empty: all), or say why they cannot be read."""
        if namespace and self.namespaced and not self.covers(namespace):
            raise ConfigError(
                f"the cache of {self.kind.name} does not cover the namespace {namespace!r}: "
                "add it to the cache's namespaces, or read through the client"
            )
        if not self.readable(namespace):
            raise self.not_synced()
        if self._unserved:
            return []
        one = self._partitions.of(namespace)
        return [found.contents.store for found in ([one] if one else self._partitions)]


def namespace_set(namespaces: Iterable[str] | str | None) -> frozenset[str] | None:
    """Read a scope: None is every namespace."""
    if namespaces is None:
        return None
    found = frozenset([namespaces] if isinstance(namespaces, str) else namespaces)
    if "" in found:
        raise ConfigError("a namespace's name cannot be empty: pass None to mean all of them")
    return found
