"""Watches: how they resume, fail, back off and stop."""

import asyncio
import json
import random

import pytest

from netctl import ConfigError, InformerSettings, NotSynced, Ref, kind
from netctl.api.kinds import kind_of, meta
from netctl.cache.health import Failures
from netctl.testing import FakeClock
from netctl.testing.waiting import eventually
from tests.support.informers import is_list, warnings
from tests.support.kinds import config_map, crd, gizmo, new_group
from tests.support.transports import until


def event(kind, namespace, name, version, **fields):
    metadata = {"name": name, "namespace": namespace, "uid": name, "resourceVersion": version}
    line = json.dumps(
        {"type": kind, "object": {"metadata": metadata, **fields}}, ensure_ascii=False
    )
    return line.encode() + b"\n"


async def test_a_watch_starts_at_the_lists_version_and_resumes(follow, relay, client, namespace):
    first = await client.create(config_map(namespace, "a"))
    later = await client.create(config_map(namespace, "b"))
    await client.delete(later)
    followed = await follow()
    start = followed.watches[0]
    assert int(start["resourceVersion"]) > int(later.metadata.resource_version)
    assert start["allowWatchBookmarks"] == "true"
    patched = await client.patch(first, {"data": {"k": "v"}})
    await followed.hears("added a", "updated a")
    relay.end_watches()
    await followed.watching(2)
    assert followed.watches[1]["resourceVersion"] == patched.metadata.resource_version
    assert len(followed.lists) == 1


async def test_a_bookmark_moves_the_version_and_reaches_no_handler(follow, relay):
    followed = await follow()
    relay.inject(event("BOOKMARK", "", "", "123456789"))
    relay.end_watches()
    await until(lambda: len(followed.watches) > 1)
    assert followed.watches[1]["resourceVersion"] == "123456789"
    assert (followed.changes, followed.names) == ([], [])


async def test_a_silent_watch_is_replaced_without_fuss(follow, relay, client, namespace, caplog):
    followed = await follow(settings={"watch_timeout": 0.2, "watch_silence": 0.4})
    relay.silence()
    await client.create(config_map(namespace, "a"))
    await followed.hears("added a")
    assert len(followed.lists) == 1
    # On a loaded machine, even the reply to a new watch may take longer than this.
    assert [text for text in warnings(caplog) if "no answer within" not in text] == []


async def test_by_default_the_server_ends_a_watch_before_silence_would(follow):
    followed = await follow()
    assert 25 <= int(followed.watches[0]["timeoutSeconds"]) <= 35
    assert InformerSettings().watch_silence == 40


@pytest.mark.parametrize(("chance", "factor"), [(0.0, 1), (1.0, 2)])
def test_back_off_doubles_to_a_cap_and_resets_with_time(monkeypatch, chance, factor):
    monkeypatch.setattr(random, "random", lambda: chance)
    clock = FakeClock()
    failures = Failures(InformerSettings(), clock)
    waits = [failures.record("no") / factor for _ in range(8)]
    assert waits == [0.8, 1.6, 3.2, 6.4, 12.8, 25.6, 30, 30]
    failures.clear()
    clock.advance(120)
    assert failures.record("no") / factor == 30
    clock.advance(120.1)
    assert failures.record("no") / factor == 0.8


async def test_a_watch_that_ends_at_once_is_a_failure(follow, relay):
    clock = FakeClock()
    relay.fail(200, watch=True, times=2, body=b"")
    followed = await follow(sync=False, clock=clock)
    for count, shortest in (1, 0.8), (2, 1.6):
        await until(lambda: followed.metric("watch_errors_total") == count)  # noqa: B023
        assert len(followed.watches) == count
        assert shortest <= clock.waits[0] <= 2 * shortest
        clock.advance(clock.waits[0] + 1e-9)
    await followed.watching(3)
    assert "ended at once" in followed.informer.trouble.cause
    await until(lambda: clock.advance(1) or followed.informer.trouble is None)


@pytest.mark.parametrize("fault", [429, 500, 504, "garbage", "error event", "cut"])
async def test_other_failures_resume_without_a_relist(follow, relay, client, namespace, fault):
    followed = await follow()
    if fault == "garbage":
        relay.inject(b"<html>\n")
    elif fault == "error event":
        relay.inject(b'{"type":"ERROR","object":{"code":500,"message":"etcd is away"}}\n')
    elif fault == "cut":
        relay.cut()
    else:
        relay.fail(fault, watch=True)
        relay.end_watches()
    await until(lambda: followed.metric("watch_errors_total"))
    await client.create(config_map(namespace, "a"))
    relay.heal()
    await followed.hears("added a")
    assert len(followed.lists) == 1


async def test_resync_replays_the_cache_and_asks_nothing(follow, relay, client, namespace):
    await client.create(config_map(namespace, "a"))
    clock = FakeClock()
    followed = await follow(clock=clock)
    assert 9 * 3600 <= clock.waits[-1] <= 11 * 3600
    relay.requests.clear()
    clock.advance(11 * 3600)
    add, replay = await followed.hears("added a", "updated a")
    assert (add.resync, replay.resync) == (False, True)
    assert replay.old == replay.object
    assert relay.requests == []


async def test_resync_can_be_turned_off(follow):
    clock = FakeClock()
    await follow(clock=clock, settings={"resync": 0})
    assert clock.waits == []


@pytest.mark.parametrize(
    "settings", [{"resync": 0.5}, {"backoff": 0}, {"page_size": -1}, {"watch_silence": 30}]
)
def test_senseless_settings_are_refused(settings):
    with pytest.raises(ConfigError, match=next(iter(settings))):
        InformerSettings(**settings)


async def test_a_missing_permission_is_named_and_heals(follow, control_plane, namespace, caplog):
    def create(group, plural, **body):
        path = f"{group}/namespaces/{namespace}/{plural}"
        control_plane.request("POST", path, {"metadata": {"name": "reader"}, **body})

    create("/api/v1", "serviceaccounts")
    user = f"system:serviceaccount:{namespace}:reader"
    followed = await follow(sync=False, user=user, settings={"sync_timeout": 0.01})
    named = f"cannot list configmaps in namespace {namespace}: configmaps is forbidden"
    await until(lambda: any(named in text for text in warnings(caplog)))
    assert named in followed.informer.trouble.cause
    with pytest.raises(NotSynced, match=named):
        await followed.informer.wait_synced()
    rbac = "/apis/rbac.authorization.k8s.io/v1"
    rule = {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["list", "watch"]}
    create(rbac, "roles", rules=[rule])
    subjects = [{"kind": "User", "name": user}]
    create(rbac, "rolebindings", roleRef={"kind": "Role", "name": "reader"}, subjects=subjects)
    await until(lambda: followed.informer.synced and not followed.informer.trouble)


@pytest.mark.parametrize("code", [401, 403, 404])
async def test_a_refusal_is_retried_at_start_and_later(follow, relay, client, namespace, code):
    relay.fail(code, when=is_list, times=3)
    followed = await follow()
    refusal = relay.fail(code, watch=True, times=3)
    relay.end_watches()
    await client.create(config_map(namespace, "a"))
    await followed.hears("added a")
    assert refusal.hits == 3
    assert followed.metric("relists_total") == 0


async def test_waiting_for_sync_gives_up_after_two_minutes(follow, relay):
    relay.fail(403, when=is_list)
    clock = FakeClock()
    followed = await follow(sync=False, clock=clock)
    waiting = asyncio.create_task(followed.informer.wait_synced())
    await until(lambda: followed.informer.trouble)
    await clock.elapse(119)
    assert not waiting.done()
    await clock.elapse(1)
    with pytest.raises(NotSynced, match="injected by the fault relay"):
        await waiting


async def test_a_missing_kind_is_sought_every_ten_seconds(follow, relay):
    clock = FakeClock()
    followed = await follow(kind(f"{new_group()}/v1", "Gizmo"), sync=False, clock=clock)
    for _ in range(2):
        await until(lambda: 10 in clock.waits)
        assert relay.requests
        relay.requests.clear()
        clock.advance(10)
    with pytest.raises(NotSynced, match="install its CRD"):
        followed.lister.list()


async def test_a_crd_may_come_go_and_come_again(follow, client, control_plane, namespace):
    group = new_group()
    gizmos, definition = kind(f"{group}/v1", "Gizmo"), crd(group)
    required = await follow(gizmos, sync=False)
    optional = await follow(gizmos, sync=False, optional=True)
    await optional.informer.wait_synced()
    assert (optional.names, optional.informer.trouble) == ([], None)
    assert not required.informer.synced

    async def install(name):
        await asyncio.to_thread(control_plane.install_crds, definition)
        await client.create(gizmo(namespace, name, gizmos.api_version))
        for followed in required, optional:
            await followed.hears(f"added {name}")

    await install("a")
    await until(lambda: required.relay.open_watches == 2)
    await client.delete(definition)

    async def removed():
        return not await client.find(kind_of(definition), f"gizmos.{group}")

    await eventually(removed)
    for followed in required, optional:
        await followed.hears("deleted a")
    await until(lambda: "does not serve" in str(required.informer.trouble))
    with pytest.raises(NotSynced, match="does not serve"):
        required.lister.list()
    assert optional.names == []
    await install("b")
    assert meta(required.lister.get("b", namespace)).name == "b"
    await client.delete(Ref(gizmos, "b", namespace))


async def test_events_may_be_huge_split_anywhere_or_cut_off(follow, relay, client, namespace):
    followed = await follow()
    version, text = followed.watches[0]["resourceVersion"], "é\u2028\x85" * (3 << 20 >> 3) * 2
    line = event("ADDED", namespace, "big", version, data={"k": text})
    inside = line.index("é".encode()) + 1
    for piece in line[:inside], line[inside:], event("ADDED", namespace, "cut", version)[:-5]:
        relay.inject(piece)
    relay.end_watches()
    await followed.watching(2)
    await client.create(config_map(namespace, "next"))
    big, _ = await followed.hears("added big", "added next")
    assert len(line) > 3 << 20
    assert big.object.data["k"] == text
    assert len(followed.lists) == 1


async def test_stopping_needs_no_word_from_the_server(follow, relay):
    before = asyncio.all_tasks()
    followed = await follow()
    followed.task.cancel()
    for _ in range(20):
        await asyncio.sleep(0)
    assert followed.task.cancelled()
    assert asyncio.all_tasks() == before
    await until(lambda: not relay.open_watches)
    with pytest.raises(NotSynced, match="not running"):
        followed.lister.list()


async def test_time_since_contact_is_measured(follow, relay, client, namespace):
    clock = FakeClock()
    followed = await follow(clock=clock)
    await client.create(config_map(namespace, "a"))
    await followed.hears("added a")
    clock.advance(7)
    assert followed.metric("seconds_since_contact") == 7
    await client.create(config_map(namespace, "b"))
    await followed.hears("added b")
    assert followed.metric("seconds_since_contact") == 0
    labels = {"kind": "ConfigMap", "informer": "0"}
    assert followed.metrics.value("netctl_informer_cached_objects", **labels) == 2
