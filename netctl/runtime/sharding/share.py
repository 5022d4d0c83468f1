"""The keys of one controller that this replica works on."""

from collections import OrderedDict
from collections.abc import Callable
from typing import Protocol

from netctl.api.model import Key
from netctl.base.clock import Clock
from netctl.runtime.election.holder import LeadershipLost
from netctl.runtime.sharding.holdings import Holdings
from netctl.runtime.sharding.slots import ShardBy, Slots, slot_of


class ShareWorkers(Protocol):
    """What a share needs of its controller. `test` says whether a key is among those meant."""

    async def refresh(self, at: float) -> None:
        """Wait until the controller's caches hold every write finished by the time `at`."""

    async def replay(self, test: Callable[[Key], bool]) -> None:
        """Queue the keys that a fresh start would."""

    def enqueue(self, key: Key, after: float) -> None:
        """Queue a key on this replica."""

    def release(self, test: Callable[[Key], bool]) -> None:
        """Cancel the daemons of keys that are leaving, and forget them. Reconciles run on."""


class Share:
    """Says which keys a controller may work on, and keeps each here until that work has ended."""

    def __init__(
        self,
        holdings: Holdings,
        shard_by: ShardBy | None,
        *,
        on_start: Callable[[], None],
        check_lease: Callable[[], None],
        forward: Callable[[Key | None, float], None],
        memory: float,
        clock: Clock,
    ) -> None:
        self._holdings, self._shard_by = holdings, shard_by
        self._on_start, self._check_lease, self._forward = on_start, check_lease, forward
        self._memory, self._now = memory, clock.now
        #: The open slots for which the caches are known to be current.
        self._active: Slots = 0
        #: The open slots for which they are being brought up to date.
        self._loading: Slots = 0
        self._replaying = self._all_wanted = False
        self._missed: OrderedDict[Key, float] = OrderedDict()
        self._workers: ShareWorkers | None = None
        holdings.on_close.append(self._close)

    @property
    def settled(self) -> bool:
        """Whether this replica has slots, and the keys of all of them have been queued."""
        return bool(self._active) and not (self._replaying or self._has_news())

    def holds(self, key: Key) -> bool:
        """Say whether a key is this replica's to queue."""
        return self._active >> slot_of(key, self._shard_by) & 1 == 1

    def missed(self, key: Key) -> None:
        """Remember another replica's key for a while, and queue it if it comes to this one.

        This is for a deletion, which no cache shows afterwards, and which the key's holder may
        not live to reconcile.
        """
        now, missed = self._now(), self._missed
        missed[key] = now
        missed.move_to_end(key)
        while not self._loading and next(iter(missed.values())) < now - self._memory:
            missed.popitem(last=False)

    def begin(self, key: Key) -> bool:
        """Keep a key on this replica until `end`. Return False, and do not, if it is not held."""
        slot = slot_of(key, self._shard_by)
        if not self._active >> slot & 1:
            return False
        self._holdings.pin(slot)
        return True

    def end(self, key: Key) -> None:
        """Undo one `begin` that returned True."""
        self._holdings.unpin(slot_of(key, self._shard_by))

    def check(self, key: Key) -> None:
        """Raise LeadershipLost unless work on this key may still write."""
        self._check_lease()
        slot = slot_of(key, self._shard_by)
        if not (self._active >> slot & 1 or self._holdings.is_pinned(slot)):
            raise LeadershipLost(f"{key} has moved to another replica")

    def forward(self, key: Key | None, after: float = 0) -> None:
        """Have a key's holder queue it or, given None, the other replicas queue all of theirs."""
        self._forward(key, after)

    def receive(self, key: Key | None) -> None:
        """Take in what another replica has forwarded."""
        if key is None:
            self._all_wanted = True
            self._holdings.changed.notify()
        elif self._workers and self.holds(key):
            self._workers.enqueue(key, 0)
        else:
            self.missed(key)

    async def run(self, workers: ShareWorkers) -> None:
        """Until cancelled, bring each slot that this replica gains into service.

        Call it once the controller's caches are filled.
        """
        holdings, self._workers = self._holdings, workers
        self._on_start()
        try:
            while True:
                await holdings.changed.until(self._has_news)
                self._loading = holdings.open & ~self._active
                if self._loading:
                    await workers.refresh(holdings.gained_at)
                await self._activate(workers)
        finally:
            self._workers = None

    def _has_news(self) -> bool:
        return self._active != self._holdings.open or self._all_wanted

    async def _activate(self, workers: ShareWorkers) -> None:
        gained, self._loading = self._loading, 0
        self._active |= gained
        is_gained = self._among(gained)
        for key in [key for key in self._missed if is_gained(key)]:
            del self._missed[key]
            workers.enqueue(key, 0)
        test = self.holds if self._all_wanted else is_gained
        self._replaying, self._all_wanted = True, False
        await workers.replay(test)
        self._replaying = False

    def _close(self, slots: Slots) -> None:
        self._active &= ~slots
        self._loading &= ~slots
        if self._workers:
            self._workers.release(self._among(slots))

    def _among(self, slots: Slots) -> Callable[[Key], bool]:
        return lambda key: slots >> slot_of(key, self._shard_by) & 1 == 1
