"""The protocol's promises, in simulated time with the default timings."""

import pytest

from netctl.api.model import Key
from netctl.runtime.sharding.slots import SLOT_COUNT, slot_of
from tests.runtime.sharding.simulation import KEYS, SETTINGS, run_seed, simulate

TAKEOVER = SETTINGS.lease_duration + 2 * SETTINGS.retry_period


def simulated(scenario):
    """Make a test of `async def scenario(fleet)`."""
    return lambda: simulate(scenario)


async def without_pause(fleet, replicas, within):
    """Wait for the fleet to settle, and see that these replicas never lose a slot meanwhile."""
    before = {replica: replica.serving for replica in replicas}

    def done():
        assert all(r.may_write()[0] & slots == slots for r, slots in before.items())
        return fleet.is_settled()

    await fleet.run_for(within, done, step=0.05)
    assert done()


@pytest.mark.parametrize("seed", range(14))
def test_faults_cause_no_overlap_and_leave_no_slot_unheld(seed):
    run_seed(seed)


@simulated
async def test_a_hundred_replicas(fleet):
    fleet.start(99)
    await fleet.settle(within=60)
    before = {replica: replica.serving for replica in fleet.alive}
    (new,) = fleet.start()
    await fleet.settle(within=10)
    assert all(not replica.serving & ~slots for replica, slots in before.items())
    assert new.serving.bit_count() == 10

    fleet.replicas[3].terminate()
    await fleet.run_for(0.05, step=0.05)
    await without_pause(fleet, fleet.replicas[4:], within=1.95)
    fleet.replicas[4].kill()
    fleet.replicas[5].freeze(SETTINGS.renew_deadline + 0.5)
    fleet.replicas[6].link.closed = True
    await fleet.run_for(SETTINGS.renew_deadline + 1)
    await without_pause(fleet, fleet.replicas[7:], within=TAKEOVER - SETTINGS.renew_deadline - 1)


@simulated
async def test_a_joining_replica_takes_its_share_and_nothing_else_moves(fleet):
    for count in range(1, 7):
        before = {replica: replica.serving for replica in fleet.alive}
        (new,) = fleet.start()
        await fleet.settle(within=3)
        assert all(not replica.serving & ~slots for replica, slots in before.items())
        assert new.serving.bit_count() == SLOT_COUNT // count


@simulated
async def test_a_replica_whose_caches_are_not_filled_takes_nothing_unless_it_is_alone(fleet):
    (first,) = fleet.start()
    await fleet.settle(within=5)
    (slow,) = fleet.start(startup=1000)
    await fleet.run_for(60)
    assert (first.serving.bit_count(), slow.holder.table) == (SLOT_COUNT, None)
    first.kill()
    await fleet.run_for(TAKEOVER)
    assert slow.at_task


@simulated
async def test_the_death_of_any_replica_pauses_no_other(fleet):
    fleet.start(5)
    await fleet.settle(within=5)
    while len(fleet.alive) > 1:
        await fleet.run_for(fleet.chance.uniform(0, 20))
        next(replica for replica in fleet.alive if replica.at_task).kill()
        await without_pause(fleet, fleet.alive, within=TAKEOVER)
    await fleet.run_for(2 * SETTINGS.retry_period)
    assert len(fleet.server.leases) == 2


@simulated
async def test_a_slow_reconcile_holds_back_only_its_own_slot(fleet):
    fleet.longest_reconcile = 1e6
    first, second = fleet.start(2)
    await fleet.settle(within=5)
    await fleet.run_for(5)
    first.terminate()
    await fleet.run_for(1)
    (busy,) = first.reconciling
    assert second.serving.bit_count() == SLOT_COUNT - 1
    assert not second.share.holds(KEYS[busy])


@simulated
async def test_at_rest_each_replica_writes_about_once_a_period(fleet):
    fleet.start(3)
    await fleet.settle(within=5)
    before = fleet.server.writes
    periods = await fleet.run_for(200) / SETTINGS.retry_period
    assert 3 <= (fleet.server.writes - before) / periods <= 3.25


@simulated
async def test_rolling_updates_between_elected_and_sharded_replicas(fleet):
    fleet.start(3, elected=True)
    await fleet.settle(within=5)
    for elected in (False, True, False):
        for old in fleet.alive:
            fleet.start(elected=elected)
            await fleet.run_for(5)
            old.terminate()
            await fleet.run_for(5)
        await fleet.settle(within=5)
        assert not any(replica.lost for replica in fleet.replicas)


@simulated
async def test_sharded_replicas_that_cannot_renew_the_table_stop_before_an_elected_one_starts(
    fleet,
):
    sharded = fleet.start(2)
    await fleet.settle(within=5)
    (elected,) = fleet.start(elected=True)
    await fleet.run_for(60)
    assert not elected.at_task
    for replica in sharded:
        replica.link.deaf_to = "/app"
    await fleet.run_for(45)
    assert elected.at_task
    assert all(replica.lost for replica in sharded)


@simulated
async def test_replicas_that_divide_keys_differently_take_turns(fleet):
    (old,) = fleet.start()
    await fleet.settle(within=5)
    (new,) = fleet.start(shard_by=lambda key: f"/{key.name}")
    await fleet.run_for(60)
    assert (old.serving.bit_count(), new.serving) == (SLOT_COUNT, 0)
    old.terminate()
    await fleet.run_for(3)
    assert new.serving.bit_count() == SLOT_COUNT


@simulated
async def test_a_deletion_that_the_holder_did_not_live_to_see_is_queued(fleet):
    first, second = fleet.start(2)
    await fleet.settle(within=5)
    long_ago, recent = [key for key in KEYS if first.share.holds(key)][:2]
    second.share.missed(long_ago)
    await fleet.run_for(60)
    first.kill()
    second.share.missed(recent)
    await fleet.settle(within=TAKEOVER)
    assert fleet.enqueued == [(second.name, recent)]


@simulated
async def test_a_forwarded_key_is_queued_once_by_its_holder(fleet):
    first, second, _ = fleet.start(3)
    await fleet.settle(within=5)
    now, later = [key for key in KEYS if second.share.holds(key)][:2]
    first.share.forward(now)
    first.share.forward(later, after=50)
    first.share.forward(later, after=20)
    await fleet.run_for(2 * SETTINGS.retry_period)
    assert fleet.enqueued == [(second.name, now)]
    await fleet.run_for(15)
    assert len(fleet.enqueued) == 1
    await fleet.run_for(90)
    assert fleet.enqueued == [(second.name, now), (second.name, later)]
    own = fleet.server.leases[first.holder._lease.name]
    assert not own["metadata"]["annotations"]


@simulated
async def test_too_many_forwarded_keys_become_a_request_for_all(fleet):
    first, second = fleet.start(2)
    await fleet.settle(within=5)
    tests = []

    async def replay(test):
        tests.append(test)

    second.replay = replay
    keys = [Key("", f"{number:0200}") for number in range(1000)]
    for key in keys:
        first.share.forward(key)
    await fleet.run_for(2 * SETTINGS.retry_period)
    (test,) = tests
    assert all(test(key) == bool(second.serving >> slot_of(key) & 1) for key in keys)
