"""Read your writes: the writes of this process that a replica has yet to show."""

import asyncio
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from netctl.api.model import Key
from netctl.api.selectors import field_selector
from netctl.api.versions import at_least
from netctl.base.errors import NetctlError
from netctl.cache.reflector import Reflector
from netctl.cache.store import Entry
from netctl.client import lists
from netctl.client.client import Client
from netctl.client.discovery import ApiResource
from netctl.client.writes import Write

# If this many writes pile up, as when nobody asks about one in doubt, a relist clears them.
_PENDING_LIMIT = 10_000


@dataclass(slots=True)
class _Expected:
    key: Key
    made_at: float
    #: Met once the replica has reached this version.
    version: str = ""
    #: Also met once the key's entry, if any, passes this test.
    shown_by: Callable[[Entry | None], bool] = lambda _: False
    #: What the replica should come to show is not known until the server is asked.
    in_doubt: bool = False

    def present(self, version: str) -> None:
        self.version, self.shown_by = version, lambda e: e is not None and e.version == version

    def absent(self, version: str) -> None:
        self.version, self.shown_by = version, lambda entry: entry is None

    def gone(self, uid: str, unless: Callable[[Entry], bool]) -> None:
        """Expect an object to go or, if it stays on, to pass a test."""
        self.shown_by = lambda e: e is None or (bool(uid) and e.uid != uid) or unless(e)


class Ledger:
    """Writes are met in the order in which they finished. A later, current list meets all."""

    def __init__(self, reflector: Reflector) -> None:
        self._reflector, self._source = reflector, reflector.source
        self._pending: deque[_Expected] = deque()
        self._met = 0
        self._asking = asyncio.Lock()

    def record(self, write: Write) -> None:
        """Expect what a write will do to the replica, which its selectors may make nothing."""
        meta, source = write.metadata, self._source
        expected = _Expected(meta.key, source.moments.next())
        if write.outcome == "deleted":
            expected.gone(meta.uid, lambda entry: entry.terminating)
        elif write.outcome == "unknown" or source.fields:
            expected.in_doubt = True
        elif meta.deletion_timestamp and not meta.finalizers:
            # Removing the last finalizer deletes the object, and the reply has the old version.
            # A Pod in its grace period stays on, at the reply's version.
            version = meta.resource_version
            expected.gone(meta.uid, lambda e: not e.has_finalizers and at_least(e.version, version))
        elif not source.labels.matches(meta.labels):
            expected.absent(meta.resource_version)
        else:
            expected.present(meta.resource_version)
        self.behind()
        self._pending.append(expected)
        self._reflector.gathering.hurry()
        if len(self._pending) % _PENDING_LIMIT == 0:
            self._reflector.relist(expected.made_at)

    def behind(self) -> int:
        """Return 0 if the replica shows every write so far, else a mark to pass to `wait`."""
        while self._pending and self._is_met(self._pending[0]):
            self._pending.popleft()
            self._met += 1
        return self._met + len(self._pending) if self._pending else 0

    async def wait(self, mark: int, client: Client, resource: ApiResource) -> None:
        """Return once the replica shows every write that had finished when `mark` was taken."""

        def reached() -> bool:
            self.behind()
            return self._met >= mark

        while not reached():
            await self._source.progress.until(lambda: reached() or self._pending[0].in_doubt)
            async with self._asking:
                if not reached() and self._pending[0].in_doubt:
                    await self._ask(self._pending[0], client, resource)

    def _is_met(self, expected: _Expected) -> bool:
        reflector = self._reflector
        if reflector.current_at >= expected.made_at:
            return True
        if expected.in_doubt:
            return False
        if expected.version and at_least(reflector.version, expected.version):
            return True
        return expected.shown_by(reflector.replica.store.entries.get(expected.key))

    async def _ask(self, expected: _Expected, client: Client, resource: ApiResource) -> None:
        """Learn from the server what the replica should show."""
        source, (namespace, name) = self._source, expected.key
        if name:
            fields = ",".join(
                filter(None, [source.fields, field_selector({"metadata.name": name})])
            )
            params = lists.selection(source.labels, fields)
            try:
                path = resource.path(namespace)
                exists, version = await lists.look_up(client.transport, path, params)
            except (NetctlError, ValueError):
                pass  # the relist below retries until the server answers, and reports why not
            else:
                (expected.present if exists else expected.absent)(version)
                expected.in_doubt = False
                return
        self._reflector.relist(source.moments.next())
        await source.progress.until(lambda: self._is_met(expected))
