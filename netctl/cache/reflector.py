"""List and watch: keeps the contents of one namespace equal to the server's.

    LIST ──► WATCH ──► WATCH ...     a watch that ends well resumes from the last version
               │ ▲
               ▼ │                   after a failure, or a watch that brought nothing, the server
              VERIFY                 is asked whether its history is still the one that we know
    POLL ──► POLL ...                for a kind that cannot be watched

Any state leads back to LIST if the version has expired, history has gone backwards, or `relist`
asks for it. No failure ends the loop, except that the kind has moved or gone.
"""

import asyncio
import enum
import math
import random
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from netctl.api.kinds import Kind, read_meta
from netctl.api.model import Key
from netctl.api.selectors import Selector, field_selector
from netctl.api.versions import at_least
from netctl.base.clock import Clock, Moments
from netctl.base.errors import NetctlError
from netctl.base.waiting import Pacer, Signal
from netctl.cache.batching import ReadBatching
from netctl.cache.contents import Contents
from netctl.cache.health import Failures, Reporter
from netctl.cache.settings import InformerSettings
from netctl.client import lists
from netctl.client.client import Client
from netctl.client.discovery import ApiResource, KindNotServed
from netctl.client.errors import (
    ApiError,
    Forbidden,
    Gone,
    ResourceVersionTooLarge,
    Silent,
    error_from_status,
    is_bare_404,
)


class KindMoved(NetctlError):
    """The kind is no longer served where it was: its CRD was removed or changed."""


class _Rewound(NetctlError):
    """The server's history is not the one that the cache has seen."""


class State(enum.Enum):
    """What a reflector does next."""

    LIST = enum.auto()
    WATCH = enum.auto()
    VERIFY = enum.auto()
    POLL = enum.auto()


class _LastChange(NamedTuple):
    key: Key
    version: str
    deleted: bool


@dataclass(frozen=True)
class ListWatch:
    """What the reflectors of one informer share."""

    kind: Kind[Any]
    labels: Selector
    fields: str
    settings: InformerSettings
    clock: Clock
    report: Reporter
    #: Notified whenever the contents or the state of a reflector have changed.
    progress: Signal
    #: Puts writes and lists in order.
    moments: Moments


class Reflector:
    """Lists and watches one namespace or, given an empty one, the whole cluster.

    `on_state` is called when `contents.filled`, `forbidden` or `rewound_at` may have changed.
    """

    def __init__(
        self, source: ListWatch, namespace: str, contents: Contents, on_state: Callable[[], None]
    ) -> None:
        self._source, self._namespace = source, namespace
        self._contents, self._on_state, self._now = contents, on_state, source.clock.now
        self.failures = Failures(source.settings, source.clock)
        self.batching = ReadBatching(source.settings.gather)
        #: The contents hold every write up to this version.
        self.version = ""
        #: The contents hold every write that had finished by this moment.
        self.current_at = -math.inf
        #: When history last seemed to have gone backwards.
        self.rewound_at = -math.inf
        #: Whether the server refuses this namespace for lack of permission.
        self.forbidden = False
        #: Whether the kind cannot be watched, so that only a list shows a change.
        self.polls = False
        self.contact_at = self._now()
        self._wanted_at = self._list_began = self._list_ended = -math.inf
        self._watching_since = math.inf
        self._last_change: _LastChange | None = None
        self._interruption: asyncio.Timeout | None = None

    @property
    def failing_since(self) -> float | None:
        """When the present run of failures began; None if there is none."""
        since = self.failures.since
        return None if since is None or self._outlasted(self._watching_since) else since

    @property
    def list_wanted(self) -> bool:
        """Whether someone waits for a list that has not been made yet."""
        return self._wanted_at > self.current_at

    def relist(self, at: float) -> None:
        """Have the contents hold every write finished by the moment `at`, listing if need be."""
        self._wanted_at = max(self._wanted_at, at)
        # If a list began after `at` and failed, its back-off is left to run.
        if at > self._list_began and self._interruption and not self._interruption.expired():
            self._interruption.reschedule(0)

    async def look_up(self, key: Key, *, retry: bool) -> lists.Found:
        """Ask the server for the version of one object, as the informer's selectors show it.

        If the answer is older than what the cache has seen, the cache is listed again.
        """
        source, seen = self._source, self.version
        fields = filter(None, [source.fields, field_selector({"metadata.name": key.name})])
        params = lists.selection(source.labels, ",".join(fields))
        path = self._resource.path(key.namespace)
        found = await lists.look_up(self._client.transport, path, key.name, params, retry=retry)
        if _older(found.list_version, seen):
            self._rewind(f"the server is at version {found.list_version}, after {seen}")
        return found

    async def run(self, client: Client, resource: ApiResource) -> None:
        """Run until cancelled, or raise `KindMoved`."""
        self._client, self._resource, self.version = client, resource, ""
        self._contents.distrust_versions()  # objects look different in another API version
        steps = {
            State.LIST: self._list,
            State.WATCH: self._watch,
            State.VERIFY: self._verify,
            State.POLL: self._poll,
        }
        state = State.LIST
        while True:
            if self.list_wanted:
                state = State.LIST
            try:
                state = await steps[state]()
            except (Gone, ResourceVersionTooLarge, _Rewound) as error:
                await self._start_over(state, error)
                state = State.LIST
            except Exception as error:
                await self._back_off(state, error)
                state = State.VERIFY if state is State.WATCH else state

    async def _list(self) -> State:
        source, seen = self._source, self.version
        began = self._list_began = source.moments.next()
        floor = "" if self.list_wanted else seen
        source.report.relists.inc(self._list_ended > -math.inf)

        async def take(page: lists.Page) -> None:
            self.contact_at = self._now()
            if page.first:
                if _older(page.metadata.resource_version, seen):
                    self._contents.distrust_versions()
                self._contents.begin_list()
            await self._contents.extend_list(page.items or ())

        version = await lists.read_pages(
            self._client.transport,
            self._resource.path(self._namespace),
            source.kind,
            lists.selection(source.labels, source.fields),
            take,
            not_older_than=floor,
            page_size=source.settings.page_size,
            retry=False,
        )
        await self._contents.finish_list()
        self.version, self._list_ended, self._last_change = version, self._now(), None
        if not floor:
            self.current_at = began
        self._on_state()
        # A watch from no version would miss deletes.
        return State.WATCH if version else State.POLL

    async def _poll(self) -> State:
        self.version, self.polls = "", True  # with no version, each list is a current one
        self.failures.clear()
        self._set_forbidden(False)
        await self._interruptibly(self._source.clock.sleep(self.failures.next_delay()))
        return State.LIST

    async def _watch(self) -> State:
        before = self.version, self._last_change
        try:
            await self._interruptibly(self._read_events())
        except Silent:
            if self._watching_since == math.inf:
                raise
        except ApiError as error:
            if error.code == 405:
                return State.POLL
            raise
        finally:
            heard = (self.version, self._last_change) != before
            worked = heard or self._outlasted(self._watching_since)
            self._watching_since = math.inf
            if worked:
                self.failures.clear()
        if not worked and not self.list_wanted:
            raise NetctlError("the watch ended at once, with no event")
        return State.WATCH if heard else State.VERIFY

    async def _read_events(self) -> None:
        source, settings = self._source, self._source.settings
        seconds = max(1, round(settings.watch_timeout * random.uniform(0.85, 1.15)))
        params = lists.selection(source.labels, source.fields)
        async with self._client.transport.stream(
            self._resource.path(self._namespace),
            params=lists.watch_query(params, self.version, seconds),
            accept=lists.accept(source.kind),
            idle_timeout=settings.watch_silence,
        ) as batches:
            self._watching_since = self.contact_at = self._now()
            self.polls = False
            self._set_forbidden(False)
            async for batch in batches:
                await self._take(batch)
                if pause := self.batching.pause_after(batch):
                    batches.pause()
                    await self.batching.wait(pause)

    async def _take(self, batch: list[bytes]) -> None:
        pacer, self.contact_at = Pacer(), self._now()
        try:
            for line in batch:
                event, json = lists.split_event(line)
                if event == "BOOKMARK":
                    # Following an older one would hide from `_verify` that etcd was restored.
                    if not _older(version := read_meta(json).resource_version, self.version):
                        self.version = version
                elif event == "ERROR":
                    raise error_from_status(0, json)
                else:
                    deleted = event == "DELETED"
                    key, old, new = self._contents.apply(json, deleted)
                    self.version = new.version
                    self._last_change = _LastChange(key, new.version, deleted)
                    if event != "ADDED" and (old is None or old.uid != new.uid):
                        raise _Rewound(f"the watch tells of {key}, whose creation it never showed")
                if pacer.due():
                    await pacer.pause()
        finally:
            self._source.progress.notify()

    async def _verify(self) -> State:
        """Check that the server has not been restored from a backup.

        A watch from a version that the server has yet to reach stays open and shows nothing. The
        server may also have passed that version again by now, so the object that changed last is
        compared as well.
        """
        last = self._last_change = self._last_change or self._newest_object()
        # With nothing to compare, any name gives the server's version at the cost of one key.
        key = last.key if last else Key(self._namespace or "default", "none")
        try:
            found = await self.look_up(key, retry=False)
        except ApiError as error:
            if error.code != 400:
                raise
            return State.WATCH  # an aggregated API that cannot select by name
        self.contact_at = self._now()
        if self.list_wanted:
            return State.LIST
        if last and _older(found.version, last.version):
            self._rewind(f"{last.key} is at version {found.version}, after {last.version}")
        elif last and not last.deleted and not found.version:
            self.list_afresh()  # it was either deleted meanwhile, or never in the backup
        return State.WATCH

    def _newest_object(self) -> _LastChange | None:
        entries = self._contents.store.entries
        if not entries:
            return None
        key, entry = max(entries.items(), key=lambda item: (len(item[1].version), item[1].version))
        return _LastChange(key, entry.version, False)

    def _rewind(self, evidence: str) -> None:
        self._source.report.log.warning(
            "the server's history has gone backwards, as after a restore of etcd: listing again",
            evidence=evidence,
        )
        # The other caches are as stale, but may be backing off. A reconcile must not mix the two.
        for listener in self._client.restore_listeners:
            listener()

    def list_afresh(self) -> None:
        """Replace the contents with a current list, whatever its version."""
        self._contents.distrust_versions()
        self.version, self.rewound_at = "", self._source.moments.next()
        self.relist(self.rewound_at)
        self._on_state()

    async def _start_over(self, state: State, error: NetctlError) -> None:
        """Prepare to list, since the server cannot go on from our version."""
        # Listing at once must not become a busy loop if even a fresh version is refused.
        at_once = self.version and (state is State.LIST or self._outlasted(self._list_ended))
        self._source.report.log.info("listing again", cause=str(error))
        if not isinstance(error, Gone):
            self.list_afresh()
        elif state is State.LIST:
            self.version = ""
        if not at_once:
            delay = self.failures.record(f"cannot {self._action(state)}: {error}")
            await self._interruptibly(self._source.clock.sleep(delay))

    async def _back_off(self, state: State, error: Exception) -> None:
        if is_bare_404(error) and await self._moved():
            raise KindMoved from error
        clock = self._source.clock
        delay = self._source.report.failed(self.failures, self._action(state), error)
        if isinstance(error, Forbidden):
            self._set_forbidden(True)
        if asked := asked_wait(self._client, error):
            # Not even `relist` cuts short a wait that the server asked for.
            await clock.sleep(asked)
            delay = max(0, delay - asked)
        await self._interruptibly(clock.sleep(delay))

    def _action(self, state: State) -> str:
        where = f" in namespace {self._namespace}" if self._namespace else ""
        return f"{'watch' if state is State.WATCH else 'list'} {self._resource.name}{where}"

    def _set_forbidden(self, forbidden: bool) -> None:
        if forbidden != self.forbidden:
            self.forbidden = forbidden
            self._on_state()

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

    async def _moved(self) -> bool:
        discovery, resource = self._client.discovery, self._resource
        try:
            return await discovery.refresh(self._source.kind, retry=False) != resource
        except Exception as error:
            return isinstance(error, KindNotServed)  # any other failure proves nothing

    def _outlasted(self, since: float) -> bool:
        return self._now() - since >= self._source.settings.shortest_watch


def asked_wait(client: Client, error: Exception) -> float:
    """Return the seconds that a failure's `Retry-After` asks for, within the client's limit."""
    asked = error.retry_after if isinstance(error, ApiError) else None
    return min(asked or 0, client.transport.settings.max_retry_after)


def _older(version: str, other: str) -> bool:
    return version != other and at_least(other, version)
