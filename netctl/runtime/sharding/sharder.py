"""One replica's part in sharding: it renews its own Lease, follows the table and revises it."""

import asyncio
import contextlib
import functools
import math
import random
from collections.abc import AsyncIterator, Awaitable, Callable

from netctl.api.model import Key
from netctl.base.clock import REAL_CLOCK, Clock
from netctl.base.deadline import Deadline
from netctl.base.errors import NetctlError
from netctl.base.metrics import Registry
from netctl.client.config import Config
from netctl.client.http.transport import Transport
from netctl.runtime.election.holder import (
    DEFAULT_SETTINGS,
    ElectionSettings,
    LeadershipLost,
    LeaseHolder,
    new_identity,
)
from netctl.runtime.election.lease import Lease
from netctl.runtime.sharding import forwarding, peers
from netctl.runtime.sharding.group import GroupLease
from netctl.runtime.sharding.holdings import Holdings
from netctl.runtime.sharding.share import Share
from netctl.runtime.sharding.slots import ShardBy, Slots, describe_division
from netctl.runtime.sharding.table import Table

# Slots that drain within this long of each other move in one write, and so cost one cache refresh.
_DRAIN_WAIT = 0.2
# The longest pause between two rounds, for each replica, so that their writes seldom collide.
_PAUSE_PER_REPLICA = 0.005
_SHARING, _WATCHING = "read or write the table of shards", "watch the table of shards"


class Sharder(LeaseHolder):
    """Runs a piece of work on every replica that names the same Lease, each with a share of keys.

    Declare each controller with `share` or `on_leader`, then `run` it, once.
    """

    def __init__(
        self,
        config: Config,
        name: str,
        namespace: str,
        settings: ElectionSettings = DEFAULT_SETTINGS,
        *,
        identity: str | None = None,
        metrics: Registry | None = None,
        clock: Clock = REAL_CLOCK,
    ) -> None:
        self._name, self._group = name, GroupLease(name, namespace, settings, clock)
        identity = identity or new_identity()
        own = Lease(
            peers.lease_name(name, identity), namespace, identity, settings.lease_duration, clock
        )
        own.labels[peers.LABEL] = peers.label_value(name)
        super().__init__(config, name, own, settings, metrics, clock)
        self._holdings, self._expiry = Holdings(), peers.Expiry()
        self._forwarding = forwarding.Forwarding(2 * settings.lease_duration, clock)
        #: How each controller is divided. Replicas that differ in this cannot share a table.
        self._layout: dict[str, str] = {}
        #: The sharded controllers whose caches are not filled yet.
        self._starting: set[str] = set()
        self.table: Table | None = None
        """The last table that had this replica in it."""
        #: The replicas in the table whose Leases have run out.
        self._expired: set[str] = set()
        #: The versions of such Leases, by name, that are left after their replicas were removed.
        self._dead_leases: dict[str, str] = {}
        self._list_at = -math.inf
        self._leader_since: float | None = None
        self._at_leader_work = self._leaving = self._woken = False
        self._standing_by_for = self._expelled = ""
        self._declare_metrics()

    @property
    def leading(self) -> bool:
        """Whether this is the replica that runs tasks and the controllers that are not sharded."""
        return self._leader_since is not None and self._holding

    def share(self, controller: str, shard_by: ShardBy | None = None) -> Share:
        """Declare a sharded controller, and return its view of this replica's keys."""
        self._layout[controller] = describe_division(shard_by)
        self._starting.add(controller)

        def started() -> None:
            self._starting.discard(controller)
            self._wake()

        share = Share(
            self._holdings,
            shard_by,
            on_start=started,
            check_lease=self.check,
            forward=functools.partial(self.forward, controller),
            memory=3 * self.settings.lease_duration,
            clock=self._clock,
        )
        self._forwarding.receivers[controller] = share.receive
        return share

    def on_leader(self, controller: str, enqueue: Callable[[Key | None, float], None]) -> None:
        """Declare a controller that runs on the leader. `enqueue` gets what others forward."""

        def receive(key: Key | None) -> None:
            if self.leading:
                enqueue(key, 0)

        self._layout[controller] = "on the leader"
        self._forwarding.receivers[controller] = receive

    def forward(self, controller: str, key: Key | None, after: float = 0) -> None:
        """Have another replica queue a key, or all keys for None. Call it from any thread."""
        self._forwarding.send(controller, key, after)

    @contextlib.asynccontextmanager
    async def leadership(self) -> AsyncIterator[float]:
        """Wait to be the leader, and stay it for the block. Yield the time that it was gained."""
        await self._holdings.changed.until(lambda: self.leading and not self._leaving)
        assert self._leader_since is not None
        self._at_leader_work = True
        try:
            yield self._leader_since
        finally:
            self._at_leader_work = False
            self._wake()

    def leave(self) -> None:
        """Start no more work, and hand over each slot as soon as its work has ended."""
        self._leaving = True
        self._holdings.shrink_to(0)
        self._wake()

    async def run(self, work: Callable[[], Awaitable[None]]) -> None:
        """Await `work()` in this task, which gets its keys once it has called each `Share.run`.

        If this replica's Lease runs out, the work is cancelled and LeadershipLost raised.
        """
        self._forwarding.start()
        try:
            await super().run(work)
        finally:
            self._forwarding.stop()

    async def _campaign(self, transport: Transport) -> None:
        """Take this replica's own Lease, once there is a table that it can join."""
        while True:
            try:
                await self._group.read(transport)
                if self._joinable():
                    await self._lease.read(transport)
                    self._extend(await self._lease.claim(transport))
                self._succeeded()
            except NetctlError as error:
                self._failed(error)
            if self._holding:
                return
            self.first_round.set()
            await self._clock.sleep(self.settings.retry_period)

    async def _maintain(self, transport: Transport) -> None:
        loops = (super()._maintain(transport), self._coordinate(transport), self._watch(transport))
        tasks = [asyncio.create_task(loop, name="sharding") for loop in loops]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
        for task in done:
            task.result()

    async def _renew(self, transport: Transport) -> None:
        self._lease.annotations[forwarding.ANNOTATION] = self._forwarding.annotation()
        await super()._renew(transport)

    async def _watch(self, transport: Transport) -> None:
        """Start a round as soon as the table changes. This is for speed: safety never needs it."""

        def changed() -> None:
            self._succeeded(_WATCHING)
            self._wake()

        while True:
            again_at = self._clock.now() + self.settings.retry_period
            try:
                await self._group.watch(transport, changed)
            except NetctlError as error:
                self._failed(error, _WATCHING)
            await self._clock.sleep(max(0, again_at - self._clock.now()))

    async def _coordinate(self, transport: Transport) -> None:
        """Go through rounds until this replica has lost its place."""
        holdings, clock = self._holdings, self._clock
        while self._holding:
            self._woken, began = False, clock.now()
            again_at = began + self.settings.retry_period
            try:
                await self._round(transport)
                self._succeeded(_SHARING)
            except NetctlError as error:
                self._failed(error, _SHARING)
                self.first_round.set()
                await clock.sleep(max(0, again_at - clock.now()))
                continue
            replicas = len(self.table.slots) if self.table else 1
            await clock.sleep(random.uniform(0, _PAUSE_PER_REPLICA * replicas))
            wake_at = self._list_at if self._list_at > began else again_at
            await self._wait(lambda: self._woken or holdings.drained, wake_at - clock.now())

    async def _round(self, transport: Transport) -> None:
        """Read the table, and write it back if this replica has something to change."""
        holdings = self._holdings
        if holdings.closing:
            await self._wait(lambda: holdings.drained == holdings.closing, _DRAIN_WAIT)
        await self._group.read(transport)
        self._adopt()
        table = self.table or self._joinable()
        if table is None or not self._holding:
            self.first_round.set()
            return
        if self._clock.now() >= self._list_at:
            await self._check_peers(transport, table)
        if not (self.table or self._should_join(table)):
            self.first_round.set()
            return
        released = holdings.drained
        revised = table.revised(
            self.identity,
            released=released,
            resigned=self._leaving and not (self._at_leader_work or self._kept),
            leaving=self._leaving,
            gone=self._expired,
        )
        if self._holding and (revised is not table or released or self._group.renewal_due):
            if await self._group.write(transport, revised):
                self._adopt(released)
            else:
                self._wake()
        while self._dead_leases and not self._woken:
            await peers.delete_lease(
                transport, self._lease.collection, *self._dead_leases.popitem()
            )

    def _joinable(self) -> Table | None:
        table = self._group.joinable(peers.digest(repr(sorted(self._layout.items()))))
        if table is None and self._standing_by_for != (holder := self._group.lease.holder):
            self._standing_by_for = holder
            rival = "replicas with other controllers" if self._group.table else "one elected leader"
            self._log.info(f"standing by, as the Lease is held by {rival}", leader=holder)
        return table

    def _should_join(self, table: Table) -> bool:
        """Join once the caches are filled, so that no key waits for a replica that cannot work.

        If no other replica is there to do the work, joining sooner can do no harm.
        """
        alone = not set(table.slots) - table.leaving - self._expired
        return not self._leaving and (alone or not self._starting)

    def _adopt(self, released: Slots = 0) -> None:
        """Take in the table that was just read or, with the slots that it `released`, written."""
        old, new, holdings = self.table, self._group.table, self._holdings
        if not self._holding:
            return
        if old and (reason := old.expulsion(self.identity, new, holdings.in_use)):
            self._expelled, self._holds_until = reason, -math.inf
            return
        if new is None or self.identity not in new.slots:
            return
        self.table, now = new, self._clock.now()
        self._holds_until = self._deadline()
        slots = new.slots[self.identity]
        holdings.assign(slots, now, released=released)
        holdings.shrink_to(0 if self._leaving else new.quota(self.identity))
        if new.leader != self.identity:
            self._leader_since = None
        elif self._leader_since is None:
            self._leader_since = now
            self._log.info("became the leader")
        self._report(old.slots[self.identity] if old else 0, slots, len(new.slots))
        holdings.changed.notify()
        self.first_round.set()

    async def _check_peers(self, transport: Transport, table: Table) -> None:
        """Find the replicas in a table just read whose Leases have run out."""
        collection, sent_at = self._lease.collection, self._clock.now()
        leases = await peers.list_leases(transport, collection, self._name)
        others = [lease for lease in leases if lease.metadata.name != self._lease.name]
        in_table = {
            peers.lease_name(self._name, name): name
            for name in table.slots
            if name != self.identity
        }
        expired = self._expiry.observe(
            others,
            in_table,
            sent_at=sent_at,
            now=self._clock.now(),
            default_duration=max(self.settings.lease_duration, self._group.longest_duration),
        )
        self._list_at = min(sent_at + self.settings.retry_period, self._expiry.next_at)
        before, self._expired = self._expired, {in_table[n] for n in expired if n in in_table}
        for replica in sorted(self._expired - before):
            self._log.warning("a replica's Lease has run out, so its keys move", replica=replica)
        self._forwarding.receive(others)
        self._dead_leases = {
            name: version for name, version in expired.items() if name not in in_table
        }

    async def _release(self, transport: Transport) -> None:
        if self._renewed_at == -math.inf and self._lease.stored is None:
            return
        self._holdings.shrink_to(0)
        if self._holdings.drained != self._holdings.closing:
            raise NetctlError("some of its work has not ended")
        while True:
            await self._group.read(transport)
            table = self._group.table
            if table is None or self.identity not in table.slots:
                break
            gone = {self.identity, *self._expired}
            if await self._group.write(transport, table.revised(self.identity, gone=gone)):
                break
            await self._clock.sleep(random.uniform(0, _PAUSE_PER_REPLICA * len(table.slots)))
        await peers.delete_lease(transport, self._lease.collection, self._lease.name)
        self._log.info("left the other replicas")

    def _wake(self) -> None:
        self._woken = True
        self._holdings.changed.notify()

    async def _wait(self, condition: Callable[[], object], timeout: float) -> None:
        with contextlib.suppress(TimeoutError):
            async with Deadline(self._clock, max(0, timeout)):
                await self._holdings.changed.until(condition)

    def _deadline(self) -> float:
        return min(super()._deadline(), self._group.deadline if self.table else math.inf)

    def _lost(self) -> LeadershipLost:
        if self._expelled:
            why = f"{self._group.lease} {self._expelled}"
        elif self._deadline() < super()._deadline():
            why = f"{self._group.lease} was not renewed in time: {self.last_error or 'no answer'}"
        else:
            why = f"{self._lease}: {self._why_lost()}"
        return LeadershipLost(f"this replica has lost its share of the keys: the Lease {why}")

    def _declare_metrics(self) -> None:
        metrics, name = self._metrics, self._name
        self._slots_held = metrics.gauge(
            "netctl_shard_slots", "Slots that this replica holds, of 1,024.", ["name"]
        ).labels(name)
        self._replicas = metrics.gauge(
            "netctl_shard_replicas", "Replicas that share the keys.", ["name"]
        ).labels(name)
        moved = metrics.counter(
            "netctl_shard_moved_slots_total", "Slots gained or released.", ["name", "direction"]
        )
        self._gained, self._released = moved.labels(name, "gained"), moved.labels(name, "released")

    def _report(self, before: Slots, after: Slots, replicas: int) -> None:
        self._slots_held.set(after.bit_count())
        self._replicas.set(replicas)
        self._gained.inc((after & ~before).bit_count())
        self._released.inc((before & ~after).bit_count())
        if before != after:
            self._log.info(
                "this replica's share changed", slots=after.bit_count(), replicas=replicas
            )
