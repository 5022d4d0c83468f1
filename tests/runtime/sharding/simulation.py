"""Replicas that run the real sharding code in a simulated world, with faults drawn from a seed.

For a longer run than the tests': python -m tests.runtime.sharding.simulation --seeds 500
"""

import argparse
import asyncio
import contextlib
import itertools
import logging
import math
import random

from netctl.api.model import Key
from netctl.client.config import Config
from netctl.runtime.election.elector import ElectionSettings, LeaderElector, LeadershipLost
from netctl.runtime.sharding.sharder import Sharder
from netctl.runtime.sharding.slots import ALL_SLOTS, SLOT_COUNT, slot_of
from tests.runtime.sharding.world import LeaseServer, Link, ProcessClock, VirtualLoop

SETTINGS = ElectionSettings()
#: One key for each slot, in order.
KEYS = sorted(
    {slot_of(Key("", str(n))): Key("", str(n)) for n in range(20_000)}.values(), key=slot_of
)


class Replica:
    """A process with one sharded controller and a task, or with `elected` an unsharded one."""

    def __init__(
        self, fleet, name, *, elected=False, settings=SETTINGS, shard_by=None, skew=0.0, startup=0.0
    ):
        self.fleet, self.name, self.elected, chance = fleet, name, elected, fleet.chance
        self.clock = ProcessClock(chance.uniform(0, 1e5), 1 + chance.uniform(-skew, skew))
        self.link = Link(fleet.server, self.clock, chance)
        self.holder = (LeaderElector if elected else Sharder)(
            Config("https://simulated"), "app", "home", settings, identity=name, clock=self.clock
        )
        self.holder._connect = lambda: self.link
        self.share = None if elected else self.holder.share("app", shard_by)
        #: The slots whose keys were queued and not taken away since; and those being reconciled.
        self.serving, self.reconciling = 0, []
        self.at_task = self.killed = self.lost = self._working = False
        self._current_at, self._startup = -math.inf, startup
        self._stopping = asyncio.Event()
        self.task = asyncio.create_task(self._run())

    @property
    def alive(self):
        return not (self.killed or self.task.done())

    @property
    def stopping(self):
        return self._stopping.is_set()

    def may_write(self):
        """Return the slots in which a write passes its guard now, and whether a task's does."""
        try:
            self.holder.check()
        except LeadershipLost:
            return 0, False
        if not self.alive:
            return 0, False
        return self.serving | sum({1 << slot for slot in self.reconciling}), self.at_task

    def terminate(self):
        def signal():
            self._stopping.set()
            if not self.elected:
                self.holder.leave()
            if not self._working:
                self.task.cancel()

        self.clock.call_later(0, signal)

    def kill(self):
        self.killed, self.clock.frozen_until = True, math.inf

    def freeze(self, seconds):
        self.clock.frozen_until = max(self.clock.frozen_until, self.clock.loop.time() + seconds)

    async def refresh(self, at):
        await self.clock.sleep(self.fleet.chance.uniform(0.01, 0.1))
        self._current_at = max(self._current_at, self.clock.true_time(at))

    async def replay(self, test):
        self.serving |= self._slots(test, self.share._active & ~self.serving)
        self.fleet.check_no_overlap()

    def enqueue(self, key, after):
        self.fleet.enqueued.append((self.name, key))

    def release(self, test):
        self.serving &= ~self._slots(test, self.serving & ~self.share._active)

    def _slots(self, test, candidates):
        bits = reversed(bin(candidates))
        return sum(1 << slot for slot, bit in enumerate(bits) if bit == "1" and test(KEYS[slot]))

    async def _run(self):
        try:
            await self.holder.run(self._lead if self.elected else self._work)
        except LeadershipLost:
            self.lost = True

    async def _lead(self):
        self._working, self.serving, self.at_task = True, ALL_SLOTS, True
        try:
            self.fleet.check_no_overlap()
            await self._stopping.wait()
        finally:
            self.serving, self.at_task = 0, False

    async def _work(self):
        self._working = True
        async with asyncio.TaskGroup() as group:
            helpers = [group.create_task(work) for work in (self._serve(), self._task())]
            await self._reconcile()
            for helper in helpers:
                helper.cancel()

    async def _serve(self):
        await self.clock.sleep(self._startup)
        await self.share.run(self)

    async def _task(self):
        async with self.holder.leadership():
            self.at_task = True
            try:
                self.fleet.check_no_overlap()
                await self._stopping.wait()
                await self.clock.sleep(self.fleet.chance.uniform(0, self.fleet.longest_reconcile))
            finally:
                self.at_task = False

    async def _reconcile(self):
        chance, written = self.fleet.chance, self.fleet.written
        while not self.stopping:
            later = self.serving >> (start := chance.randrange(SLOT_COUNT))
            slot = start + (later & -later).bit_length() - 1
            if not (later and self.share.begin(KEYS[slot])):
                await self.clock.sleep(0.3)
                continue
            writer, at = written.get(slot, (self, 0))
            assert writer is self or at <= self._current_at, f"{self.name} has a stale cache"
            self.reconciling.append(slot)
            await self.clock.sleep(chance.uniform(0, self.fleet.longest_reconcile))
            with contextlib.suppress(LeadershipLost):
                self.share.check(KEYS[slot])
                written[slot] = self, self.clock.loop.time()
            self.reconciling.remove(slot)
            self.share.end(KEYS[slot])


class Fleet:
    """All replicas, and what must hold among them."""

    def __init__(self, seed):
        self.chance, self.server, self.replicas = random.Random(seed), LeaseServer(), []
        self.written, self.enqueued, self.longest_reconcile = {}, [], 1.0
        self._names = (f"replica-{number}" for number in itertools.count())

    @property
    def alive(self):
        return [replica for replica in self.replicas if replica.alive]

    def start(self, count=1, **options):
        started = [Replica(self, next(self._names), **options) for _ in range(count)]
        self.replicas += started
        return started

    async def run_for(self, seconds, until=lambda: False, step=0.25):
        """Let time pass, checking for overlaps, and return how much did."""
        loop = asyncio.get_running_loop()
        began = loop.time()
        while loop.time() - began < seconds and not until():
            await asyncio.sleep(step)
            self.check_no_overlap()
            for replica in self.replicas:
                if replica.task.done() and not replica.task.cancelled():
                    replica.task.result()
        return loop.time() - began

    async def settle(self, within):
        """Return how long it took until every slot was served, evenly, and one replica led."""
        took = await self.run_for(within, self.is_settled, step=0.05)
        assert self.is_settled(), [replica.serving.bit_count() for replica in self.alive]
        return took

    def is_settled(self):
        staying = [replica for replica in self.alive if not replica.stopping]
        counts = [replica.serving.bit_count() for replica in staying]
        leaders = sum(replica.at_task for replica in staying)
        even = any(replica.elected for replica in staying) or max(counts) - min(counts) <= 1
        return sum(counts) == SLOT_COUNT and leaders == 1 and even

    def check_no_overlap(self):
        taken, leaders = 0, 0
        for replica in self.alive:
            slots, leads = replica.may_write()
            assert not slots & taken, f"{replica.name} and another are at work on one slot"
            taken, leaders = taken | slots, leaders + leads
        assert leaders <= 1, "two replicas are running the task"

    async def close(self):
        for replica in self.replicas:
            replica.link.closed = True
            replica.task.cancel()
        await asyncio.gather(*(replica.task for replica in self.replicas), return_exceptions=True)


def simulate(scenario, seed=0):
    """Run `await scenario(fleet)` in simulated time."""

    async def main():
        fleet = Fleet(seed)
        try:
            await scenario(fleet)
        finally:
            await fleet.close()

    state = random.getstate()
    random.seed(seed)
    logging.disable(logging.WARNING)
    try:
        with asyncio.Runner(loop_factory=VirtualLoop) as runner:
            runner.run(main())
    finally:
        logging.disable(logging.NOTSET)
        random.setstate(state)


async def chaos(fleet, size, seconds):
    """Inject faults for a while, then see that the replicas that are left put all in order."""
    chance = fleet.chance
    fleet.longest_reconcile = chance.choice([0.5, 3, 20])
    elected_share = chance.choice([0, 0, 0.3])

    def start():
        # Clocks differ in speed by up to 1.15 / 0.85, within the 15 / 10 that the timings allow.
        settings = chance.choice([SETTINGS, SETTINGS, ElectionSettings(30, 20, 3)])
        elected, startup = chance.random() < elected_share, chance.choice([0, 0, 1, 30])
        fleet.start(elected=elected, settings=settings, skew=0.15, startup=startup)

    def disturb(replica, faults):
        replica.link.faults = faults
        asyncio.get_running_loop().call_later(
            chance.uniform(1, 40), setattr, replica.link, "faults", 0
        )

    def cut_the_table(replica):
        replica.link.deaf_to = "/app"
        asyncio.get_running_loop().call_later(60, setattr, replica.link, "deaf_to", None)

    def delete_own_lease(replica):
        if not replica.elected:
            fleet.server.leases.pop(replica.holder._lease.name, None)

    def stop_the_others(replica):
        for other in fleet.alive:
            if other is not replica and not other.elected:
                other.kill()

    faults = {
        Replica.kill: 4,
        Replica.terminate: 6,
        lambda replica: replica.freeze(chance.uniform(0, 40)): 6,
        lambda replica: disturb(replica, chance.choice([0.1, 0.3, 1])): 8,
        lambda _: [disturb(replica, 0.15) for replica in fleet.alive]: 2,
        cut_the_table: 2,
        delete_own_lease: 2,
        stop_the_others: 1,
        lambda _: start(): 6,
    }
    while seconds > 0:
        for _ in range(size - len(fleet.alive)):
            start()
        seconds -= await fleet.run_for(chance.expovariate(1 / 4))
        if fleet.alive:
            chance.choices([*faults], faults.values())[0](chance.choice(fleet.alive))

    await fleet.run_for(60)  # by now every fault has ended
    for replica in fleet.alive:
        if replica.elected:
            replica.terminate()
    fleet.start()
    await fleet.run_for(1)
    await fleet.settle(within=150)
    await fleet.run_for(60, lambda: len(fleet.server.leases) == len(fleet.alive) + 1)
    assert len(fleet.server.leases) == len(fleet.alive) + 1, "a dead replica's Lease is left"


def run_seed(seed, size=None, seconds=120):
    """Run `chaos` once. The seed also chooses the size: mostly a few replicas, sometimes 100."""
    size = size or (100 if seed % 50 == 49 else 1 + seed % 7)
    simulate(lambda fleet: chaos(fleet, size, seconds), seed)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=100, help="how many runs; default: 100")
    parser.add_argument("--first", type=int, default=0, help="the first seed; default: 0")
    args = parser.parse_args()
    for number in range(args.first, args.first + args.seeds):
        print(f"seed {number}", end="\r", flush=True)
        run_seed(number)
    print(f"{args.seeds} seeds: no overlap, and every slot found a holder")
