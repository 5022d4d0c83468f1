"""The informer: a cache of one kind that follows the server, and tells handlers what changes.

It promises that the cache becomes equal to the server after any fault, and that each handler
hears of each object's changes in order. It does not promise that a handler sees every state:
changes made while a watch was lost arrive as one.
"""

import asyncio
import random
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

from netctl.api.kinds import KindLike, as_kind
from netctl.api.selectors import Fields, Labels, Selector, field_selector
from netctl.base.clock import REAL_CLOCK, Clock, Moments
from netctl.base.deadline import Deadline
from netctl.base.errors import ConfigError
from netctl.base.metrics import Registry
from netctl.base.waiting import Signal
from netctl.cache.health import Failures, InformerSettings, Readings, Reporter
from netctl.cache.ledger import Ledger
from netctl.cache.lister import Lister, NotSynced
from netctl.cache.reflector import KindMoved, Reflector, Source
from netctl.cache.replica import Shape
from netctl.cache.store import IndexFunction, Store
from netctl.cache.subscription import Handler, Subscription
from netctl.client.client import Client
from netctl.client.discovery import ApiResource, KindNotServed
from netctl.client.writes import Write

T = TypeVar("T")


class Trouble(NamedTuple):
    """For how long an informer has had nothing but errors, and the last one."""

    seconds: float
    cause: str


@dataclass
class _Part:
    reflector: Reflector
    ledger: Ledger
    task: asyncio.Task[None] | None = None


class Informer(Generic[T]):
    """Declare it, then `await informer.run(client)` in a task; a `Manager` does that for you.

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
        self._settings, self._clock = settings or InformerSettings(), clock
        report = Reporter(self.kind, metrics or Registry(), self._readings)
        self._shape = Shape(self.kind, report, transform)
        self._progress = Signal()
        selectors = Selector.of(labels), field_selector(fields)
        self._source = Source(
            self._shape, *selectors, self._settings, clock, self._progress, Moments(clock)
        )
        self._discovery = Failures(self._settings, clock)
        self._parts: dict[str, _Part] = {}
        self._resource: ApiResource | None = None
        self._absent = False
        self._client: Client | None = None
        self._tasks: asyncio.TaskGroup | None = None
        self._reflectors: asyncio.TaskGroup | None = None
        self.lister: Lister[T] = Lister(self._shape, self._stores, lambda: self.namespaced)

    @property
    def namespaced(self) -> bool | None:
        """Whether the kind is namespaced; None until the server has said."""
        return self._resource.namespaced if self._resource else None

    @property
    def synced(self) -> bool:
        """Whether the cache has been filled. No fault after that makes it unreadable."""
        if self._resource is None:
            return self._absent and self.optional
        return all(part.reflector.replica.synced for part in tuple(self._parts.values()))

    @property
    def trouble(self) -> Trouble | None:
        """The longest present run of failures, if there is one."""
        runs = [(self._discovery.since, self._discovery.cause)]
        if not self._absent:
            reflectors = [part.reflector for part in tuple(self._parts.values())]
            runs += [(found.failing_since, found.failures.cause) for found in reflectors]
        now = self._clock.now()
        return max((Trouble(now - at, why) for at, why in runs if at is not None), default=None)

    @property
    def backlog(self) -> int:
        """How many changes the handlers have yet to finish with."""
        return sum(subscription.backlog for subscription in self._shape.subscriptions)

    def add_index(self, name: str, function: IndexFunction[T]) -> None:
        """Index objects by what `function` gives for them: a string, several, or None."""
        if self._shape.indexes.get(name) == function:
            return
        if not name or name in self._shape.indexes:
            raise ConfigError(f"the cache of {self.kind.name} cannot have a new index {name!r}")
        self._shape.indexes[name] = function
        for part in self._parts.values():
            part.reflector.replica.add_index(name, function)

    def subscribe(self, handler: Handler[T]) -> Subscription[T]:
        """Call `handler` with an initial add for each object, then with each change."""
        shape, limit = self._shape, self._settings.backlog_limit
        added = Subscription(self.kind, handler, limit, self._progress, shape.report.handler_failed)
        shape.subscriptions = (*(other for other in shape.subscriptions if other.active), added)
        if self._tasks:
            for part in self._parts.values():
                added.extend(part.reflector.replica.snapshot("initial"))
            self._tasks.create_task(added.run())
        return added

    def set_namespaces(self, namespaces: Iterable[str] | str | None) -> None:
        """Change the scope, also while running. Objects that leave it are delivered as deletes."""
        self.namespaces = namespace_set(namespaces)
        if self._reflectors:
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
                self._shape.report.log.error(str(error))

    def not_synced(self) -> NotSynced:
        """Return an error that says why the cache is not filled."""
        trouble = self.trouble
        why = trouble.cause if trouble else "still loading" if self._tasks else "it is not running"
        return NotSynced(f"the cache of {self.kind} is not filled: {why}")

    async def refresh(self, at: float | None = None) -> None:
        """Wait until the cache holds every write finished by the time `at` (default: now).

        That costs a list, unless one began after `at`.
        """
        moment = self._source.moments.next() if at is None else at

        def current() -> bool:
            reflectors = [part.reflector for part in self._parts.values()]
            return self.synced and (self._absent or all(r.current_at >= moment for r in reflectors))

        for part in self._parts.values():
            part.reflector.relist(moment)
        await self._progress.until(current)

    async def catch_up(self) -> None:
        """Wait until the cache shows every write that its client has finished by now."""
        if wait := self.own_writes():
            await wait()

    def own_writes(self) -> Callable[[], Awaitable[None]] | None:
        """Return None if the cache shows every write that its client has finished.

        Otherwise return a function that waits for just those writes, and for no later ones.
        """
        marks = [(p.ledger, mark) for p in self._parts.values() if (mark := p.ledger.behind())]
        client, resource = self._client, self._resource
        if not marks or not client or not resource or self._absent:
            return None

        async def wait() -> None:
            for ledger, mark in marks:
                await ledger.wait(mark, client, resource)

        return wait

    def relist(self) -> None:
        """List again soon, without waiting for it."""
        for part in self._parts.values():
            part.reflector.relist(self._source.moments.next())

    async def run(self, client: Client) -> None:
        """Follow the server until cancelled. Failures are logged and retried, never raised."""
        if self._tasks:
            raise RuntimeError(f"the informer of {self.kind} is already running")
        try:
            with client.reporting_writes(self._wrote):
                async with asyncio.TaskGroup() as tasks:
                    self._client, self._tasks = client, tasks
                    for subscription in self._shape.subscriptions:
                        tasks.create_task(subscription.run())
                    tasks.create_task(self._resync())
                    while True:
                        await self._discover(client)
                        await self._follow()
        finally:
            self._client = self._tasks = self._resource = None
            self._parts, self._absent = {}, False
            self._discovery.clear()
            for subscription in self._shape.subscriptions:
                subscription.reset()

    async def _discover(self, client: Client) -> None:
        report = self._shape.report
        while True:
            try:
                self._resource = await client.discovery.resolve(self.kind, retry=False)
            except KindNotServed as error:
                self._note_absent(error)
                delay = self._settings.discovery_retry
            except Exception as error:
                delay = report.failed(self._discovery, f"look up {self.kind}", error)
            else:
                self._absent = False
                self._discovery.clear()
                return
            await self._clock.sleep(delay)

    def _note_absent(self, error: KindNotServed) -> None:
        if not self._absent:
            log = self._shape.report.log
            (log.info if self.optional else log.warning)(f"waiting, as {error}")
        self._absent = True
        if self.optional:
            self._discovery.clear()
        else:
            self._discovery.record(str(error))
        for part in self._parts.values():
            part.reflector.replica.clear()
        self._progress.notify()

    async def _follow(self) -> None:
        try:
            async with asyncio.TaskGroup() as self._reflectors:
                self._arrange()
                await asyncio.Future()
        except* KindMoved:
            self._shape.report.log.info("the kind is no longer served where it was")
        finally:
            self._reflectors = None
            for part in self._parts.values():
                part.task = None

    def _arrange(self) -> None:
        """Run one reflector for each namespace in scope, and no other."""
        assert self._client
        assert self._resource
        assert self._reflectors
        wanted = self.namespaces if self.namespaced and self.namespaces is not None else {""}
        heirs = {}
        for namespace in wanted - self._parts.keys():
            reflector = Reflector(self._source, namespace)
            self._parts[namespace] = _Part(reflector, Ledger(reflector))
            heirs[namespace] = reflector.replica
        for namespace in self._parts.keys() - wanted:
            part = self._parts.pop(namespace)
            if part.task:
                part.task.cancel()
            part.reflector.replica.clear(heirs)
            part.reflector.current_at = float("inf")  # no write to it is awaited any more
        for part in self._parts.values():
            if part.task is None:
                work = part.reflector.run(self._client, self._resource)
                part.task = self._reflectors.create_task(work)
        self._progress.notify()

    async def _resync(self) -> None:
        while self._settings.resync:
            await self._clock.sleep(self._settings.resync * random.uniform(0.9, 1.1))
            for part in self._parts.values():
                replay = part.reflector.replica.snapshot("resync")
                for subscription in self._shape.subscriptions:
                    subscription.extend(replay)

    def _readings(self) -> Readings:
        reflectors, now = [part.reflector for part in self._parts.values()], self._clock.now()
        heard = [found.contact_at for found in reflectors if not self._absent]
        return Readings(
            cached=sum(len(found.replica.store.entries) for found in reflectors),
            undecodable=sum(len(found.replica.store.undecodable) for found in reflectors),
            backlog=self.backlog,
            silence=now - min([*heard, self._discovery.since or now]),
        )

    def _wrote(self, write: Write) -> None:
        part = self._parts.get("") or self._parts.get(write.metadata.namespace)
        if part and self._resource and write.resource == self._resource.name:
            part.ledger.record(write)

    def _stores(self, namespace: str) -> list[Store]:
        """Return the stores that hold a namespace (empty: all), or say why they cannot be read."""
        if self._resource is None and not self.synced:
            raise self.not_synced()
        parts: Iterable[_Part] = self._parts.values()
        if namespace and self.namespaced and self.namespaces is not None:
            if namespace not in self.namespaces:
                raise ConfigError(
                    f"the cache of {self.kind.name} does not cover the namespace {namespace!r}: "
                    "add it to the cache's namespaces, or read through the client"
                )
            parts = [self._parts[namespace]] if namespace in self._parts else []
        if not all(part.reflector.replica.synced for part in parts):
            raise self.not_synced()
        return [part.reflector.replica.store for part in parts]


def namespace_set(namespaces: Iterable[str] | str | None) -> frozenset[str] | None:
    """Read a scope: None is every namespace."""
    if namespaces is None:
        return None
    found = frozenset([namespaces] if isinstance(namespaces, str) else namespaces)
    if "" in found:
        raise ConfigError("a namespace's name cannot be empty: pass None to mean all of them")
    return found
