"""Sharded managers in this process, on the real API server."""

import asyncio
from collections import Counter

import pytest

import netctl
from netctl import Key
from netctl.runtime.sharding.peers import LABEL
from netctl.runtime.sharding.slots import SLOT_COUNT
from netctl.runtime.sharding.table import Table
from netctl.testing import eventually

LEASE = netctl.kind("coordination.k8s.io/v1", "Lease")
# Long enough that no replica loses its Lease on a busy machine.
TIMINGS = netctl.ElectionSettings(60, 50, 0.2)
NAMES = [f"item-{number}" for number in range(24)]


class Item(netctl.Resource, api_version="v1", kind="ConfigMap"):
    data: dict[str, str] = {}


class Replicas:
    """Starts replicas of one operator, and notes what each does."""

    def __init__(self, run_manager, client, namespace):
        self._run, self.client, self.namespace = run_manager, client, namespace
        self.managers, self.controllers = {}, {}
        #: (replica, name, data or None), for each reconcile that has begun.
        self.seen = []
        self.reconciling, self.daemons, self.leading, self.overlaps = {}, {}, [], []
        #: Reconciles of these names wait, or fail.
        self.blocked, self.failing = {}, set()

    async def start(
        self, replica, *, timings=TIMINGS, via=None, elected=False, wait=True, **options
    ):
        manager = self.managers[replica] = netctl.Manager("shared", namespaces=self.namespace)
        controller = self.controllers[replica] = manager.controller(Item, workers=4, **options)

        @controller.reconcile_key
        async def reconcile(key, ctx):
            item = ctx.get(Item, key.name)
            self.seen.append((replica, key.name, item and item.data))
            if key.name in self.failing:
                raise netctl.NetctlError("not yet")
            await self._alone(self.reconciling, key.name, replica, self.blocked.get(key.name))

        @manager.controller(Item, name="daemons", **options).daemon
        async def daemon(item, ctx):
            await self._alone(self.daemons, item.name, replica, asyncio.Event())

        @manager.task
        async def lead():
            self.leading.append(replica)
            try:
                await asyncio.Future()
            finally:
                self.leading.remove(replica)

        settings = netctl.Settings(
            sharded=not elected, election=timings, lease_namespace=self.namespace
        )
        await self._run(manager, settings, via=via, wait=wait)

    async def _alone(self, holders, name, replica, until):
        if name in holders:
            self.overlaps.append((name, holders[name], replica))
        holders[name] = replica
        try:
            await (until.wait() if until else asyncio.sleep(0.01))
        finally:
            try:
                await asyncio.sleep(0.01)  # a hand-over must wait for clean-up as well
            finally:
                del holders[name]

    async def stop(self, replica):
        await self._run.stop(self.managers.pop(replica))

    async def balanced(self):
        """Wait until the slots are divided and each item's daemon runs on its holder."""
        count = len(self.managers)
        await eventually(lambda: all(self.slots(r) >= SLOT_COUNT // count for r in self.managers))
        await eventually(lambda: sum(map(self.slots, self.managers)) == SLOT_COUNT)
        for manager in self.managers.values():
            await manager.settled()
        await eventually(lambda: set(self.daemons.values()) <= set(self.managers))
        await eventually(lambda: len(self.daemons) >= len(NAMES) - len(self.failing))

    def slots(self, replica):
        return self.managers[replica].metrics.value("netctl_shard_slots", name="shared")

    def requests(self, replica):
        counts = self.managers[replica].metrics.collect()
        (found,) = [m.samples for m in counts if m.name == "rest_client_requests"] or [()]
        return sum(sample.value for sample in found)

    def held_by(self, replica):
        return sorted(name for name, holder in self.daemons.items() if holder == replica)

    def reconciled_by(self, replica):
        return sorted({name for by, name, _ in self.seen if by == replica})

    def ref(self, name):
        return netctl.Ref(Item, name, self.namespace)

    async def own_leases(self):
        return await self.client.list(LEASE, self.namespace, labels=LABEL)


@pytest.fixture
async def replicas(run_manager, client, namespace):
    for name in NAMES:
        await client.create(Item(metadata=netctl.ObjectMeta(name=name, namespace=namespace)))
    replicas = Replicas(run_manager, client, namespace)
    yield replicas
    for event in replicas.blocked.values():
        event.set()
    assert not replicas.overlaps


async def test_keys_are_shared_and_come_back_and_nothing_is_left(replicas, client, namespace):
    versions = [item.metadata.resource_version for item in await client.list(Item, namespace)]
    await replicas.start("a")
    await replicas.balanced()
    replicas.seen.clear()
    await replicas.start("b")
    await replicas.balanced()
    assert 0 < len(replicas.held_by("b")) < len(NAMES)
    assert replicas.reconciled_by("b") == replicas.held_by("b")
    assert not replicas.reconciled_by("a")
    assert replicas.leading == ["a"]
    table = Table.from_lease(await client.get(LEASE, "shared", namespace))
    assert list(table.shares().values()) == [0.5, 0.5]
    assert len(await replicas.own_leases()) == 2

    await replicas.stop("a")
    await replicas.balanced()
    assert replicas.reconciled_by("b") == replicas.held_by("b") == sorted(NAMES)
    await eventually(lambda: replicas.leading == ["b"])
    await replicas.stop("b")
    assert not await replicas.own_leases()
    assert not (await client.get(LEASE, "shared", namespace))["spec"]["holderIdentity"]
    assert versions == [i.metadata.resource_version for i in await client.list(Item, namespace)]


async def test_a_key_moves_after_its_reconcile_and_with_every_write(replicas, client, relay):
    await replicas.start("a")
    relay.fail(500, path="/configmaps", watch=True)  # only a list can bring b up to date
    await replicas.start("b", via=relay)
    await replicas.balanced()
    slow, *others = replicas.held_by("a")
    replicas.blocked[slow] = asyncio.Event()
    await client.patch(replicas.ref(slow), {"data": {"step": "1"}})
    await eventually(lambda: slow in replicas.reconciling)
    stopping = asyncio.create_task(replicas.stop("a"))
    await eventually(lambda: set(others) <= set(replicas.reconciled_by("b")))
    assert slow not in replicas.reconciled_by("b")

    await client.patch(replicas.ref(slow), {"data": {"step": "2"}})
    replicas.blocked.pop(slow).set()
    await stopping
    await eventually(lambda: slow in replicas.reconciled_by("b"))
    assert [data for by, name, data in replicas.seen if (by, name) == ("b", slow)] == [
        {"step": "2"}
    ]


async def test_a_replica_that_is_cut_off_stops_and_is_replaced(replicas, relay, run_manager):
    await replicas.start("a")
    await replicas.start("b", via=relay, timings=netctl.ElectionSettings(5, 4, 0.2))
    await replicas.balanced()
    gone = replicas.held_by("b")[0]
    relay.cut()
    await replicas.client.delete(replicas.ref(gone))
    await eventually(lambda: ("a", gone, None) in replicas.seen)
    with pytest.raises(netctl.LeadershipLost, match="lost its share"):
        await replicas.stop("b")

    async def cleared():
        return len(await replicas.own_leases()) == 1

    await eventually(cleared)


async def test_a_newcomer_gets_deletions_that_are_still_failing(replicas):
    await replicas.start("a", limiter=netctl.Exponential(cap=0.3))
    replicas.failing = set(NAMES)
    for name in NAMES:
        await replicas.client.delete(replicas.ref(name))
    await replicas.start("b")
    await eventually(lambda: replicas.slots("a") == SLOT_COUNT // 2)
    replicas.failing.clear()
    replicas.seen.clear()
    await eventually(lambda: {name for _, name, _ in replicas.seen} == set(NAMES))
    assert replicas.reconciled_by("b")


async def test_enqueue_reaches_the_holder(replicas, namespace):
    for replica in "ab":
        await replicas.start(replica)
    await replicas.balanced()
    replicas.seen.clear()
    theirs = replicas.held_by("b")[0]
    await asyncio.to_thread(replicas.controllers["a"].enqueue, Key(namespace, theirs))
    await eventually(lambda: replicas.seen == [("b", theirs, {})])
    replicas.seen.clear()
    replicas.controllers["a"].enqueue_all()
    await eventually(lambda: Counter(name for _, name, _ in replicas.seen) == Counter(NAMES))


async def test_related_keys_stay_together(replicas):
    for replica in "ab":
        await replicas.start(replica, shard_by=lambda key: key.namespace)
    await replicas.balanced()
    assert len(set(replicas.daemons.values())) == 1


async def test_a_controller_that_opts_out_runs_on_the_leader(replicas, namespace):
    for replica in "ab":
        await replicas.start(replica, sharded=False)
    await replicas.balanced()
    assert replicas.held_by("a") == sorted(NAMES)
    replicas.seen.clear()
    replicas.controllers["b"].enqueue(Key(namespace, NAMES[0]))
    await eventually(lambda: replicas.seen == [("a", NAMES[0], {})])


async def test_elected_and_sharded_replicas_take_turns(replicas):
    await replicas.start("elected", elected=True)
    for old, new in (("elected", "sharded"), ("sharded", "elected again")):
        await eventually(lambda old=old: replicas.held_by(old) == sorted(NAMES))
        await replicas.start(new, elected=new != "sharded", wait=False)
        await eventually(lambda new=new: replicas.requests(new) > 10)
        assert not replicas.reconciled_by(new)
        await replicas.stop(old)
    await eventually(lambda: replicas.held_by("elected again") == sorted(NAMES))


async def test_only_a_real_deletion_of_the_table_ends_a_replica(replicas, relay, client, namespace):
    await replicas.start("a", via=relay)
    await replicas.balanced()
    with relay.misroute(path="/leases"):
        await eventually(lambda: sum(request.status == 404 for request in relay.requests) > 8)
    (own,) = await replicas.own_leases()
    await client.delete(own)
    await eventually(replicas.own_leases)
    assert replicas.leading == ["a"]

    await client.delete(netctl.Ref(LEASE, "shared", namespace))
    await eventually(lambda: not replicas.leading)
    with pytest.raises(netctl.LeadershipLost, match="was deleted"):
        await replicas.stop("a")
