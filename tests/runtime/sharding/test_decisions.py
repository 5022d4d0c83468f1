import random
from collections import Counter
from dataclasses import replace

import pytest

from netctl import ConfigError, Key
from netctl.runtime.sharding import peers
from netctl.runtime.sharding.holdings import Holdings
from netctl.runtime.sharding.slots import (
    ALL_SLOTS,
    SLOT_COUNT,
    describe_division,
    format_slots,
    lowest,
    parse_slots,
    slot_of,
)
from netctl.runtime.sharding.table import ANNOTATION, Table

LOW, HIGH = parse_slots("0-511"), parse_slots("512-1023")
PAIR = Table("group", "layout", 7, "a", {"a": LOW, "b": HIGH})


def test_a_keys_slot_never_changes():
    assert [slot_of(Key("shop", "web")), slot_of(Key("", "node-1"))] == [847, 467]
    assert slot_of(Key("shop", "web"), lambda key: key.namespace) == 922


@pytest.mark.parametrize("pattern", ["item-{}", "{:06}", "{:x}.example.com"])
@pytest.mark.parametrize(("replicas", "keys"), [(3, 500), (10, 3000), (100, 50_000)])
def test_keys_spread_to_within_a_quarter(pattern, replicas, keys):
    slots = (slot_of(Key("shop", pattern.format(number))) for number in range(keys))
    counts = Counter(slot * replicas // SLOT_COUNT for slot in slots).values()
    assert 0.75 <= min(counts) * replicas / keys <= max(counts) * replicas / keys <= 1.25


def test_slots_survive_being_spelled():
    chance = random.Random(1)
    for slots in (0, 1, ALL_SLOTS, *(chance.getrandbits(SLOT_COUNT) for _ in range(50))):
        assert parse_slots(format_slots(slots)) == slots
    assert format_slots(LOW | 1 << 700) == "0-511,700"


def test_divisions_that_differ_are_told_apart():
    ways = [None, lambda key: key.namespace, lambda key: key.name, lambda key: key.name[99]]
    assert len(set(map(describe_division, ways))) == len(ways)
    with pytest.raises(ConfigError, match="must return a str, not Key"):
        describe_division(lambda key: key)


def lease(annotation, holder="group"):
    return {
        "metadata": {"annotations": {ANNOTATION: annotation}},
        "spec": {"holderIdentity": holder},
    }


def test_the_stored_format():
    stored = (
        '{"version":1,"group":"group","layout":"layout","revision":7,"leader":"a",'
        '"slots":{"a":"0-511","b":"512-1023"},"leaving":[]}'
    )
    assert PAIR.encode() == stored
    assert Table.from_lease(lease(stored)) == PAIR


@pytest.mark.parametrize(
    "found",
    [
        pytest.param({"metadata": {}, "spec": {}}, id="never-sharded"),
        pytest.param(lease(PAIR.encode(), "elected"), id="left-over"),
        pytest.param(lease(PAIR.encode().replace(":1,", ":2,")), id="later-version"),
        pytest.param(lease(PAIR.encode().replace("1023", "9" * 12)), id="no-such-slot"),
        pytest.param(lease("{"), id="not-json"),
    ],
)
def test_a_lease_without_a_table(found):
    assert Table.from_lease(found) is None


@pytest.mark.parametrize(
    ("replica", "change", "leader", "counts"),
    [
        pytest.param("c", {}, "a", {"a": 512, "b": 512, "c": 0}, id="joining-takes-nothing"),
        pytest.param("a", {"gone": ["b"]}, "a", {"a": 1024}, id="death"),
        pytest.param("b", {"gone": ["a"]}, "b", {"b": 1024}, id="leaders-death"),
        pytest.param("a", {"leaving": True}, "a", {"a": 512, "b": 512}, id="leaving-but-busy"),
        pytest.param(
            "a", {"leaving": True, "released": 7}, "a", {"a": 509, "b": 515}, id="partly-drained"
        ),
        pytest.param(
            "a", {"leaving": True, "resigned": True}, "b", {"a": 512, "b": 512}, id="resigning"
        ),
        pytest.param("b", {"released": LOW}, "a", {"a": 512, "b": 512}, id="only-its-own-slots"),
        pytest.param("a", {"gone": ["a", "b"]}, "", {}, id="the-last-one"),
    ],
)
def test_revising(replica, change, leader, counts):
    table = PAIR.revised(replica, **change)
    assert table.leader == leader
    assert {name: slots.bit_count() for name, slots in table.slots.items()} == counts
    assert table is PAIR or table.revision == PAIR.revision + 1


def test_in_any_order_joins_move_only_the_slots_that_the_newcomer_gets():
    chance, table = random.Random(1), Table("group", "layout").revised("0")
    for count in range(2, 40):
        before, table = table, table.revised(str(count))
        for name in chance.sample(list(table.slots), count):
            surplus = table.slots[name].bit_count() - table.quota(name)
            table = table.revised(name, released=lowest(table.slots[name], surplus))
        assert all(not table.slots[name] & ~slots for name, slots in before.slots.items())
        assert table.slots[str(count)].bit_count() == SLOT_COUNT // count
        assert max(slots.bit_count() for slots in table.slots.values()) <= SLOT_COUNT // count + 1


@pytest.mark.parametrize(
    ("successor", "reason"),
    [
        pytest.param(PAIR.revised("c"), "", id="another-joins"),
        pytest.param(None, "deleted", id="deleted"),
        pytest.param(replace(PAIR, group="new"), "taken over", id="founded-anew"),
        pytest.param(PAIR.revised("b", gone=["a"]), "no longer lists", id="taken-for-dead"),
        pytest.param(replace(PAIR, revision=6), "restored", id="restored"),
        pytest.param(replace(PAIR, slots={"a": 1, "b": ALL_SLOTS - 1}), "edited", id="edited"),
    ],
)
def test_expulsion(successor, reason):
    found = PAIR.expulsion("a", successor, in_use=LOW)
    assert reason in found
    assert bool(found) == bool(reason)


def test_a_closed_slot_has_drained_when_all_its_work_has_ended():
    holdings = Holdings()
    holdings.assign(0b1111, now=1)
    holdings.pin(0)
    holdings.pin(0)
    holdings.shrink_to(2)
    assert (holdings.open, holdings.drained) == (0b1100, 0b0010)
    holdings.shrink_to(0)
    holdings.unpin(0)
    assert holdings.drained == 0b1110
    holdings.unpin(0)
    assert holdings.drained == 0b1111


def test_a_closed_slot_opens_again_only_after_a_write_has_succeeded():
    holdings = Holdings()
    holdings.assign(0b11, now=1)
    holdings.shrink_to(1)
    holdings.assign(0b11, now=2)  # a write that gives it away may still be on its way
    assert (holdings.open, holdings.gained_at) == (0b10, 1)
    holdings.assign(0b11, now=3, released=0b01)
    assert (holdings.open, holdings.gained_at) == (0b11, 3)


@pytest.mark.parametrize(
    ("first", "second", "sent_at", "expired"),
    [
        pytest.param("1", "1", 15.99, False, id="late-reply-to-an-early-list"),
        pytest.param("1", "1", 16, True, id="unchanged-since-first-seen"),
        pytest.param("1", "2", 99, False, id="renewed"),
        pytest.param("1", None, 99, False, id="just-deleted"),
        pytest.param(None, None, 30.99, False, id="missing"),
        pytest.param(None, None, 31, True, id="missing-for-the-longest-duration"),
    ],
)
def test_expiry(first, second, sent_at, expired):
    def listed(version):
        metadata = peers._Metadata(name="x", resource_version=version)
        spec = peers._Spec(lease_duration_seconds=15)
        return [peers.PeerLease(metadata=metadata, spec=spec)] if version else []

    expiry = peers.Expiry()
    assert not expiry.observe(listed(first), ["x"], sent_at=0, now=1, default_duration=30)
    found = expiry.observe(listed(second), ["x"], sent_at=sent_at, now=100, default_duration=30)
    assert bool(found) == expired
