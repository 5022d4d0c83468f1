"""Lists, relists and what handlers hear of them."""

import asyncio
import json
from types import SimpleNamespace

import pytest

from netctl import Ref, Resource
from netctl.api.kinds import as_kind
from netctl.base import waiting
from netctl.client.lists import read_pages
from netctl.testing.relay.faults import status_object
from tests.support.informers import is_list, warnings
from tests.support.kinds import ConfigMap, config_map
from tests.support.transports import until


class Names(Resource, api_version="v1", kind="ConfigMap"):
    pass


def page(namespace, names, version="1", more=None):
    items = [
        {"metadata": {"name": name, "namespace": namespace, "uid": name, "resourceVersion": "1"}}
        for name in names
    ]
    return {"metadata": {"resourceVersion": version, "continue": more}, "items": items}


async def fill(client, namespace, names):
    return [await client.create(config_map(namespace, name)) for name in names]


async def test_it_lists_consistently_and_then_watches(follow, client, namespace, relay):
    await fill(client, namespace, "a")
    followed = await follow()
    listing, watch = [r for r in relay.requests if r.path.endswith("/configmaps")]
    assert listing.query == {"limit": "500"}
    assert watch.watch
    assert "sendInitialEvents" not in watch.query
    (change,) = await followed.hears("added a")
    assert change.initial


async def test_an_empty_metadata_list_has_null_for_items(follow, control_plane, namespace):
    followed = await follow(Names)
    request = next(filter(is_list, followed.relay.requests))
    answer = control_plane.request("GET", request.path, headers=dict(request.headers))
    assert (answer["kind"], answer["items"]) == ("PartialObjectMetadataList", None)
    assert followed.lister.list() == []


async def test_pages_are_followed_to_the_end(follow, client, namespace):
    await fill(client, namespace, "abcde")
    followed = await follow(settings={"page_size": 2})
    assert ["continue" in query for query in followed.lists] == [False, True, True]
    assert followed.names == list("abcde")


@pytest.mark.parametrize("answer", ["late", "failed"])
async def test_the_next_page_is_asked_for_early_and_dropped_with_the_list(
    relayed, relay, client, namespace, answer
):
    await fill(client, namespace, "ab")
    relay.fail(500, when=lambda request: "continue" in request.query)
    if answer == "late":
        relay.delay(0.2)

    async def take(_):
        await until(lambda: len(relay.requests) == 2)
        if answer == "failed":
            await until(lambda: asyncio.all_tasks() == before)
        raise LookupError

    before, path = asyncio.all_tasks(), f"/api/v1/namespaces/{namespace}/configmaps"
    with pytest.raises(LookupError):
        await read_pages(relayed.transport, path, as_kind(ConfigMap), {}, take, page_size=1)
    assert asyncio.all_tasks() == before


@pytest.mark.parametrize("end", ["", None])
async def test_an_empty_page_does_not_end_a_list(follow, relay, namespace, end):
    for body in page(namespace, "", more="next"), page(namespace, "a", more=end):
        relay.fail(200, when=is_list, times=1, body=body)
    relay.fail(500, watch=True)
    followed = await follow(sync=False)
    await followed.hears("added a")
    assert [query.get("continue") for query in followed.lists] == [None, "next"]


async def test_an_expired_page_token_voids_the_pages_so_far(follow, relay, client, namespace):
    await fill(client, namespace, "abc")
    relay.fail(200, when=is_list, times=1, body=page(namespace, ["stale"], more="next"))
    relay.fail(410, when=lambda request: "continue" in request.query)
    followed = await follow(settings={"page_size": 1})
    await followed.hears("added a", "added b", "added c")
    assert followed.names == list("abc")
    lists = [r.query for r in relay.requests if r.path.endswith("/configmaps") and not r.watch]
    assert lists[2:] == [{}]


@pytest.mark.parametrize("form", ["status", "event"])
async def test_an_expired_version_relists_quietly(follow, relay, client, namespace, caplog, form):
    followed = await follow()
    (made,) = await fill(client, namespace, "a")
    await followed.hears("added a")
    followed.expire() if form == "status" else relay.expire_watches()
    await until(lambda: len(followed.lists) == 2)
    assert followed.lists[1]["resourceVersionMatch"] == "NotOlderThan"
    assert int(followed.lists[1]["resourceVersion"]) >= int(made.metadata.resource_version)
    await fill(client, namespace, "b")
    await followed.hears("added b")
    assert [text for text in warnings(caplog) if "connection broke" not in text] == []
    assert followed.metric("relists_total") == 1


async def test_a_refused_relist_drops_the_version_but_a_watch_never_does(follow, relay):
    followed = await follow()
    relay.fail(410, when=lambda request: "resourceVersionMatch" in request.query)
    relay.expire_watches()
    await followed.watching(2)
    assert ["resourceVersion" in query for query in followed.lists] == [False, True, False]
    assert all(query["resourceVersion"] for query in followed.watches)


async def test_a_list_without_a_version_is_repeated_not_watched(follow, relay, namespace):
    relay.fail(200, when=is_list, times=1, body=page(namespace, "", version=""))
    followed = await follow()
    assert len(followed.lists) == 2
    assert followed.watches[0]["resourceVersion"]


@pytest.mark.parametrize(
    "status",
    [
        pytest.param({"details": {"causes": [{"reason": "ResourceVersionTooLarge"}]}}, id="cause"),
        pytest.param({"message": "Too large resource version: 9, current: 1"}, id="message"),
    ],
)
async def test_a_restored_server_replaces_the_cache(follow, relay, client, namespace, status):
    await fill(client, namespace, "a")
    relay.fail(200, when=is_list, times=1, body=page(namespace, "z", version="9" * 15))
    relay.fail(504, watch=True, times=1, body=status_object(504) | status)
    followed = await follow(sync=False)
    await followed.hears("added z", "added a", "deleted z")
    assert followed.lists == [{"limit": "500"}] * 2
    await followed.watching(2)
    assert len(followed.watches[1]["resourceVersion"]) < 15


async def test_a_relist_reports_what_differs(follow, relay, client, namespace):
    _, changed, gone = await fill(client, namespace, ["same", "changed", "gone"])
    followed = await follow()
    await followed.hears("added changed", "added gone", "added same")
    relay.silence()
    await client.patch(changed, {"data": {"k": "v"}})
    await client.delete(gone)
    await fill(client, namespace, ["new"])
    await followed.informer.refresh()
    update, add, delete = await followed.hears("updated changed", "added new", "deleted gone")
    assert (update.old.data, update.object.data) == ({}, {"k": "v"})
    assert not add.initial
    assert delete.final_state_unknown
    assert delete.object == gone


async def test_a_relist_counts_changes_that_are_not_delivered_yet(follow, relay, client, namespace):
    followed, gate, heard = await follow(), asyncio.Event(), []

    async def slow(change):
        await gate.wait()
        heard.append(f"{change.type} {change.key.name}")

    followed.informer.subscribe(slow)
    _, second = await fill(client, namespace, "ab")
    await followed.hears("added a", "added b")
    relay.silence()
    await client.delete(second)
    await followed.informer.refresh()
    gate.set()
    await until(lambda: not followed.informer.backlog)
    assert heard == ["added a", "added b", "deleted b"]


async def test_a_namesake_is_a_delete_and_an_add(follow, relay, client, namespace):
    (old,) = await fill(client, namespace, "a")
    followed = await follow()
    relay.silence()
    await client.delete(Ref(ConfigMap, "a", namespace))
    (new,) = await fill(client, namespace, "a")
    await followed.informer.refresh()
    _, delete, add = await followed.hears("added a", "deleted a", "added a")
    assert (delete.object, add.object) == (old, new)


async def test_readers_see_the_old_contents_until_a_relist_ends(follow, relay, client, namespace):
    old = await fill(client, namespace, "abc")
    seen = set()

    def look(obj):
        if followed:
            seen.add("".join(followed.names))
        return obj

    followed = None
    followed = await follow(transform=look, settings={"page_size": 1})
    relay.silence()
    await client.delete(old[0])
    await fill(client, namespace, "de")
    await followed.informer.refresh()
    assert seen == {"abc"}
    assert followed.names == list("bcde")


@pytest.mark.parametrize("source", ["list", "watch"])
async def test_a_flood_of_objects_shares_the_loop(follow, relay, namespace, monkeypatch, source):
    """Time is counted in work: each object decoded or handled takes a tenth of a millisecond."""
    count, work, longest = 50_000 if source == "list" else 5_000, 0, 0
    monkeypatch.setattr(waiting, "time", SimpleNamespace(monotonic=lambda: work / 10_000))

    def spend(obj):
        nonlocal work
        work += 1
        return obj

    flood = page(namespace, map(str, range(count)))
    if source == "list":
        relay.fail(200, when=is_list, times=1, body=flood)
        relay.fail(500, path="/configmaps")  # so that the made-up objects are never disproved
    followed = await follow(sync=source == "watch", transform=spend)
    followed.informer.subscribe(spend)
    if source == "watch":
        events = (json.dumps({"type": "ADDED", "object": item}) + "\n" for item in flood["items"])
        relay.inject("".join(events).encode())
    async with asyncio.timeout(120):
        while work < 2 * count:
            before = work
            await asyncio.sleep(0)
            longest = max(longest, work - before)
    assert len(followed.lister) == count
    assert longest <= 1000
    work = turns = 0
    scanning = asyncio.create_task(scan(followed.lister, spend))
    while not scanning.done():
        turns += 1
        await asyncio.sleep(0)
    assert work == count
    assert turns >= count / 1000


async def scan(lister, visit):
    async for obj in lister.scan():
        visit(obj)
