"""The store against a plain dict, and an informer against the server."""

import asyncio
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.json import decode, encode

from netctl import Key, Ref
from netctl.cache.entries import Entry
from netctl.cache.store import NAMESPACE, Store
from tests.support.informers import is_list
from tests.support.kinds import ConfigMap, config_map
from tests.support.transports import until

KEYS = st.builds(Key, st.sampled_from(["", "m", "n"]), st.sampled_from("ab"))
STEPS = st.tuples(st.sampled_from(["put", "put", "spoil", "remove", "index"]), KEYS, st.text("xyz"))
FUNCTIONS = {"letters": list, "first": lambda text: text[0], "whole": lambda text: text or None}


def values_of(name, key, text):
    if name == NAMESPACE:
        return {key.namespace} - {""}
    return {"letters": set(text), "first": set(text[:1]), "whole": {text} - {""}}[name]


@given(st.lists(STEPS, max_size=40))
def test_the_store_and_its_indexes_equal_a_dict(steps):
    def read(entry):
        return decode(entry.data)

    store, model, unused = Store(lambda *_: None), {}, dict(FUNCTIONS)
    for version, (step, key, text) in enumerate(steps):
        if step == "remove":
            assert (store.remove(key) is not None) == (key in model)
            model.pop(key, None)
        elif step == "index" and unused:
            store.add_index(*unused.popitem(), read)
        else:
            error = "bad" if step == "spoil" else ""
            store.put(key, Entry("u", str(version), 1, False, False, encode(text), error), read)
            model[key] = None if error else text
        assert {key: None if e.error else read(e) for key, e in store.entries.items()} == model
        assert store.undecodable == {key for key, text in model.items() if text is None}
        for name, index in store.indexes.items():
            buckets = {}
            for key in model.keys() - store.undecodable:
                for value in values_of(name, key, model[key]):
                    buckets.setdefault(value, set()).add(key)
            assert index.buckets == buckets


def replay(changes):
    state = {}
    for change in changes:
        assert (change.key in state) == (change.type != "added"), change
        if change.type == "updated":
            assert change.old == state[change.key]
            assert change.old.metadata.uid == change.object.metadata.uid
        state[change.key] = change.object
        if change.type == "deleted":
            del state[change.key]
    return [state[key] for key in sorted(state)]


@pytest.mark.parametrize("seed", range(5))
async def test_the_cache_equals_the_server_after_any_faults(follow, relay, client, namespace, seed):
    chance, slowly_heard = random.Random(seed), []
    followed = await follow(labels="tier=x", settings={"page_size": 2, "backlog_limit": 3})

    async def slow(change):
        await asyncio.sleep(0.02)
        slowly_heard.append(change)

    followed.informer.subscribe(slow)
    faults = [
        relay.drop,
        relay.cut,
        relay.restore,
        relay.restore,
        relay.silence,
        relay.end_watches,
        relay.expire_watches,
        followed.expire,
        followed.informer.relist,
        lambda: relay.fail(410, when=lambda request: "continue" in request.query, times=1),
        lambda: relay.fail(chance.choice([410, 500]), when=is_list, times=1),
    ]
    for step in range(90):
        name, roll = chance.choice("abcde"), chance.random()
        if roll < 0.3:
            chance.choice(faults)()
        elif roll < 0.45:
            await client.delete(Ref(ConfigMap, name, namespace))
        else:
            labels = {"tier": chance.choice("xxxy")}
            await client.apply(config_map(namespace, name, labels, step=str(step)))
    await client.apply(config_map(namespace, "last", {"tier": "x"}))
    relay.heal()
    relay.drop()
    await until(lambda: "last" in followed.names and not followed.informer.backlog)
    stored = await client.list(ConfigMap, namespace, labels="tier=x")
    assert followed.lister.list() == replay(followed.changes) == replay(slowly_heard) == stored
