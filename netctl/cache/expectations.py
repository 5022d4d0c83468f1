"""Read your writes: the writes of this process that a cache has yet to show."""

import asyncio
import contextlib
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from netctl.api.model import Key
from netctl.api.versions import at_least
from netctl.base.errors import NetctlError
from netctl.cache.contents import Contents
from netctl.cache.entries import Entry
from netctl.cache.reflector import ListWatch, Reflector
from netctl.client.writes import Write

# If this many writes pile up, as when nobody asks about one in doubt, a relist clears them.
_PENDING_LIMIT = 10_000


@dataclass(slots=True)
class _Expected:
    key: Key
    made_at: float
    #: Met once the watch has reached this version.
    version: str = ""
    #: Also met once the key's entry, if any, passes this test.
    shown_by: Callable[[Entry | None], bool] = lambda _: False
    #: What the cache should come to show is not known until the server is asked.
    in_doubt: bool = False

    def present(self, version: str) -> None:
        self.version, self.shown_by = version, lambda e: e is not None and e.version == version

    def absent(self, version: str) -> None:
        self.version, self.shown_by = version, lambda entry: entry is None

    def gone(self, uid: str, unless: Callable[[Entry], bool]) -> None:
        """Expect an object to go or, if it stays on, to pass a test."""
        self.shown_by = lambda e: e is None or (bool(uid) and e.uid != uid) or unless(e)


class Expectations:
    """Writes are met in the order in which they finished. A later, current list meets all."""

    def __init__(self, source: ListWatch, reflector: Reflector, contents: Contents) -> None:
        self._source, self._reflector, self._contents = source, reflector, contents
        self._pending: deque[_Expected] = deque()
        self._latest: dict[Key, _Expected] = {}
        self._recorded = 0
        self._asking = asyncio.Lock()

    def record(self, write: Write) -> None:
        """Expect what a write will do to the cache. Given its selectors, that may be nothing."""
        meta, source, reflector = write.metadata, self._source, self._reflector
        expected = _Expected(meta.key, source.moments.next())
        if reflector.polls:
            expected.in_doubt = True
        elif write.outcome == "deleted":
            expected.gone(meta.uid, lambda entry: entry.terminating)
        elif write.outcome == "unknown" or source.fields:
            expected.in_doubt = True
        elif meta.deletion_timestamp and not meta.finalizers:
            # Removing the last finalizer deletes the object, and the reply has the old version.
            # A Pod in its grace period stays on, at the reply's version.
            version = meta.resource_version
            expected.gone(meta.uid, lambda e: not e.has_finalizers and at_least(e.version, version))
        else:
            selected = not source.labels or source.labels.matches(meta.labels)
            (expected.present if selected else expected.absent)(meta.resource_version)
            if at_least(reflector.version, expected.version) and not self._is_shown(expected):
                # The watch is past this write and the cache does not show it. Either the object
                # has changed again already, or history has gone backwards: the server can tell.
                expected.in_doubt = True
        self.behind()
        self._pending.append(expected)
        self._latest[expected.key] = expected
        self._recorded += 1
        reflector.batching.hurry()
        if len(self._pending) % _PENDING_LIMIT == 0:
            reflector.relist(expected.made_at)

    def shows(self, key: Key) -> bool:
        """Say whether the cache shows every write to one object."""
        latest = self._latest.get(key)
        return not self._rewound and (latest is None or self._is_met(latest))

    def behind(self) -> bool:
        """Say whether there is any write that the cache does not show."""
        while self._pending and self._is_met(self._pending[0]):
            met = self._pending.popleft()
            if self._latest.get(met.key) is met:
                del self._latest[met.key]
        return bool(self._pending) or self._rewound

    def mark(self) -> int:
        """Return a mark of the writes so far, to pass to `wait`."""
        return self._recorded

    async def wait(self, mark: int, unless: Callable[[], bool]) -> None:
        """Return once the cache shows every write before `mark`, or `unless` is true."""

        def reached() -> bool:
            self.behind()
            return (self._recorded - len(self._pending) >= mark and not self._rewound) or unless()

        def doubt() -> bool:
            return not self._rewound and self._pending[0].in_doubt

        while not reached():
            await self._source.progress.until(lambda: reached() or doubt())
            async with self._asking:
                if not reached() and doubt():
                    await self._ask(self._pending[0])

    @property
    def _rewound(self) -> bool:
        return self._reflector.rewound_at > self._reflector.current_at

    def _is_shown(self, expected: _Expected) -> bool:
        return expected.shown_by(self._contents.store.entries.get(expected.key))

    def _is_met(self, expected: _Expected) -> bool:
        reflector = self._reflector
        if reflector.current_at >= expected.made_at:
            return True
        if expected.in_doubt:
            return False
        if expected.version and at_least(reflector.version, expected.version):
            return True
        return self._is_shown(expected)

    async def _ask(self, expected: _Expected) -> None:
        """Learn from the server what the cache should show or, failing that, wait for a list."""
        found = None
        if expected.key.name and not self._reflector.polls:
            # If this fails, the list retries until the server answers, and reports the cause.
            with contextlib.suppress(NetctlError, ValueError):
                found = await self._reflector.look_up(expected.key, retry=True)
        expected.in_doubt = False
        if found is None:
            expected.version, expected.shown_by = "", lambda _: False
            self._reflector.relist(expected.made_at)
        elif found.version:
            expected.present(found.version)
        else:
            expected.absent(found.list_version)
        self._source.progress.notify()
