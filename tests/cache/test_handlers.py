"""Delivery to handlers, and the filters on it."""

import asyncio

import pytest
from kubernetes.client.models import V1ConfigMap
from msgspec.json import encode

import netctl
from netctl import Change, InformerSettings, Key
from netctl.api.kinds import as_kind
from netctl.base.waiting import Signal
from netctl.cache.changes import Delta, deltas
from netctl.cache.delivery import Subscription
from netctl.cache.entries import Entry, EntryCodec
from tests.support.informers import warnings
from tests.support.kinds import ConfigMap, config_map
from tests.support.transports import until

KIND = as_kind(ConfigMap)


def entry(version, uid="u", generation=1, terminating=False, data=None, **metadata):
    packed = encode({"metadata": metadata, "data": data or {}})
    return Entry(uid, str(version), generation, terminating, False, packed)


async def test_changes_come_one_at_a_time_and_never_ahead_of_the_store(follow, client, namespace):
    followed, steps = await follow(), []

    async def handle(change):
        stored = followed.lister.get(change.key).data["n"]
        steps.append((change.object.data["n"], stored >= change.object.data["n"]))
        await asyncio.sleep(0.01)
        steps.append("end")

    followed.informer.subscribe(handle)
    for n in "01234":
        await client.apply(config_map(namespace, "a", n=n))
    await until(lambda: len(steps) == 10)
    assert steps == [step for n in "01234" for step in ((n, True), "end")]


async def test_a_stuck_handler_delays_nobody(follow, client, namespace):
    followed = await follow()
    followed.informer.subscribe(lambda _: asyncio.Event().wait())
    for name in "abc":
        await client.create(config_map(namespace, name))
    await followed.hears("added a", "added b", "added c")
    assert followed.metric("handler_backlog") == 3


@pytest.mark.parametrize("error", [RuntimeError, asyncio.CancelledError])
@pytest.mark.parametrize("plain", [True, False], ids=["plain", "async"])
async def test_delivery_goes_on_after_an_exception(follow, client, namespace, caplog, error, plain):
    followed, calls = await follow(), []

    def fail(change):
        calls.append(change.key.name)
        raise error

    async def fail_later(change):
        fail(change)

    followed.informer.subscribe(fail if plain else fail_later)
    for name in "ab":
        await client.create(config_map(namespace, name))
    await until(lambda: len(calls) == 2, timeout=20)
    assert followed.metric("handler_errors_total") == len(warnings(caplog)) == 2


async def test_a_late_handler_misses_and_repeats_nothing(follow, client, namespace):
    followed, late = await follow(), []
    for name in "abcdef":
        await client.create(config_map(namespace, name))
        heard = []
        late.append((heard, followed.informer.subscribe(heard.append), len(followed.lister)))
    await followed.informer.wait_synced(*(subscription for _, subscription, _ in late))
    await until(lambda: len(followed.changes) == 6 and not followed.informer.backlog)
    for heard, subscription, cached in late:
        assert [change.key.name for change in heard] == list("abcdef")
        assert [change.initial for change in heard] == [True] * cached + [False] * (6 - cached)
        subscription.remove()
    await client.create(config_map(namespace, "g"))
    await until(lambda: len(followed.changes) == 7)
    assert {len(heard) for heard, _, _ in late} == {6}


async def test_a_handler_is_synced_only_after_its_last_initial_add():
    permits, done = asyncio.Semaphore(0), []

    async def handle(change):
        await permits.acquire()
        done.append(change.key.name)

    subscription = Subscription(EntryCodec(KIND, None), handle, 10, Signal(), None)
    task = asyncio.create_task(subscription.run())
    for name in "ab":  # as from two namespaces, the second while the first is being handled
        subscription.extend([Delta("added", "initial", Key(name, name), None, entry(1))])
        await asyncio.sleep(0)
    for count in 1, 2:
        assert not subscription.has_initial
        permits.release()
        await until(lambda: len(done) == count)  # noqa: B023
    assert subscription.has_initial
    subscription.remove()
    await task


async def test_past_the_limit_updates_merge_and_nothing_else_is_lost():
    limit, heard, other = InformerSettings().backlog_limit, [], []

    async def handle(change):
        old = change.old and change.old.metadata.resource_version
        heard.append((change.type, old, change.resource_version))

    subscription = Subscription(EntryCodec(KIND, None), handle, limit, Signal(), None)
    states = [*map(entry, range(3 * limit)), None, *(entry(v, "new") for v in "xyz")]
    for old, new in zip([None, *states], states, strict=False):
        for delta in deltas(Key("n", "a"), old, new, "watch"):
            subscription.deliver(delta)
            other.append((delta, delta.new))
    assert subscription.backlog == limit + 4 == 10_004
    task = asyncio.create_task(subscription.run())
    await until(lambda: not subscription.backlog)
    assert heard[limit:] == [
        ("updated", "9999", "29999"),
        ("deleted", None, "29999"),
        ("added", None, "x"),
        ("updated", "x", "z"),
    ]
    assert all(delta.new is new for delta, new in other), "other handlers share these"
    subscription.remove()
    await task


async def test_a_delete_carries_a_typed_object_even_if_it_was_missed(follow, client, namespace):
    made = [await client.create(config_map(namespace, name, k=name)) for name in "ab"]
    followed = await follow(V1ConfigMap)
    await client.delete(made[0])
    seen = (await followed.hears("added a", "added b", "deleted a"))[-1]
    followed.relay.silence()
    await client.delete(made[1])
    await followed.informer.refresh()
    (missed,) = await followed.hears("deleted b")
    for change in seen, missed:
        assert isinstance(change.object, V1ConfigMap)
        assert change.object.data == {"k": change.key.name}
    assert (seen.final_state_unknown, missed.final_state_unknown) == (False, True)


FILTERS = {
    "generation": netctl.generation_changed,
    "labels": netctl.labels_changed,
    "annotations": netctl.annotations_changed,
    "fields": netctl.fields_changed,
    "data": netctl.changed(lambda obj: obj.data),
}


@pytest.mark.parametrize(
    ("new", "passing"),
    [
        pytest.param(entry(2), set(), id="only-the-version"),
        pytest.param(entry(2, generation=2), {"generation"}, id="generation"),
        pytest.param(entry(2, labels={"a": "b"}), {"labels", "fields"}, id="labels"),
        pytest.param(entry(2, annotations={"a": "b"}), {"annotations", "fields"}, id="annotations"),
        pytest.param(entry(2, data={"a": "b"}), {"data", "fields"}, id="data"),
        pytest.param(entry(2, terminating=True), set(FILTERS), id="deletion-begins"),
        pytest.param(entry(2, uid="new"), set(FILTERS), id="namesake"),
        pytest.param(None, set(FILTERS), id="deleted"),
    ],
)
def test_filters(new, passing):
    found = deltas(Key("n", "a"), entry(1), new, "watch")
    assert found
    for delta in found:
        assert {
            name
            for name, passes in FILTERS.items()
            if passes(Change(EntryCodec(KIND, None), delta))
        } == passing
