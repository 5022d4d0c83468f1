"""What a cache does when the server's answers prove nothing, or its history goes backwards."""

import asyncio

import pytest

from netctl import ApiError, Client, Informer, InformerSettings, NotSynced, Ref, kind, load_config
from netctl.testing import ControlPlane, FakeClock
from tests.support.informers import QUICK, is_list
from tests.support.kinds import ConfigMap, config_map, crd, gizmo, new_group
from tests.support.transports import until


@pytest.mark.parametrize("optional", [False, True], ids=["required", "optional"])
async def test_a_proxys_404s_delete_nothing(follow, relay, client, namespace, optional):
    await client.create(config_map(namespace, "a"))
    followed = await follow(optional=optional)
    with relay.misroute():
        await until(lambda: followed.metric("watch_errors_total") >= 3)
        assert followed.names == ["a"]
    await client.create(config_map(namespace, "b"))
    await followed.hears("added a", "added b")


async def test_an_answer_that_is_no_list_deletes_nothing(follow, relay, client, namespace):
    await client.create(config_map(namespace, "a"))
    followed = await follow()
    fault = relay.fail(200, when=is_list, times=2, body={"status": "ok"})
    await followed.informer.refresh()
    assert (fault.hits, followed.heard) == (2, ["added a"])


@pytest.mark.parametrize("others", [["v2"], []], ids=["another-version", "no-version"])
async def test_an_unserved_version_keeps_its_objects(
    follow, control_plane, client, namespace, others
):
    async def serve(*names):
        definition = crd(group, versions=["v1", "v2"])
        for version in definition["spec"]["versions"]:
            version["served"] = version["name"] in names
        await asyncio.to_thread(control_plane.apply, definition)

    group = new_group()
    await asyncio.to_thread(control_plane.install_crds, crd(group))
    await client.create(gizmo(namespace, "a", f"{group}/v1"))
    fixed = [await follow(kind(f"{group}/v1", "Gizmo"), optional=o) for o in (False, True)]
    floating = await follow(kind(f"{group}/*", "Gizmo"))
    await serve(*others)
    for followed in fixed:
        await until(lambda: not followed.informer.synced)  # noqa: B023
        with pytest.raises(NotSynced, match="does not serve"):
            followed.lister.get("a", namespace)
    if others:
        await until(lambda: len(floating.changes) == 2)
        assert floating.lister.get("a", namespace)["apiVersion"] == f"{group}/v2"
    await serve("v1")
    for followed in (*fixed, floating):
        await until(followed.informer.readable)
        assert followed.names == ["a"]
        assert "deleted a" not in followed.heard


async def test_a_forbidden_namespace_holds_up_no_other(follow, relay, client, namespace):
    await client.create(config_map(namespace, "a"))
    followed = await follow(namespaces=[namespace, "kube-public"])
    informer = followed.informer
    informer.add_index("name", lambda found: found.name)
    with relay.fail(403, path="/kube-public/"):
        relay.end_watches()
        await until(lambda: list(informer.lost) == ["kube-public"])
        assert followed.names == ["a"]  # stale at worst, as after any other fault
        await informer.refresh()
        assert informer.synced
        assert informer.keys() == followed.lister.keys_by_index("name", "a", namespace) != []
        for scope in "kube-public", "":
            with pytest.raises(NotSynced, match="in namespace kube-public"):
                followed.lister.list(scope)
    await informer.until_readable()
    await until(lambda: not informer.lost)


async def test_a_cache_starts_without_a_forbidden_namespace_but_not_without_all(
    follow, relay, namespace
):
    relay.fail(403, path="/kube-public/")
    with relay.fail(403, path=f"/{namespace}/"):
        followed = await follow(namespaces=[namespace, "kube-public"], sync=False)
        await until(lambda: len(followed.informer.lost) == 2)
        assert not followed.informer.synced
    await followed.informer.wait_synced()
    assert followed.lister.list(namespace) == []


async def test_retry_after_is_waited_out_even_if_a_list_is_wanted(follow, relay):
    clock = FakeClock()
    fault = relay.fail(429, when=is_list, times=1, headers={"Retry-After": "7"})
    followed = await follow(sync=False, clock=clock)
    await until(lambda: 7 in clock.waits)
    followed.informer.relist()
    await clock.elapse(6.9)
    assert (fault.hits, len(followed.lists)) == (1, 1)
    await until(lambda: clock.advance(0.1) or followed.informer.synced)


async def test_a_429_does_not_restart_a_paged_list(follow, relay, client, namespace):
    for name in "abc":
        await client.create(config_map(namespace, name))
    relay.fail(429, when=lambda r: "continue" in r.query, times=1, headers={"Retry-After": "0"})
    followed = await follow(settings={"page_size": 1})
    assert ["continue" in query for query in followed.lists] == [False, True, True, True]


async def test_a_kind_that_cannot_be_watched_is_polled(follow, relay, client, namespace):
    relay.fail(405, watch=True)
    followed = await follow(sync=False, settings={"gather": 0})
    made = await client.create(config_map(namespace, "a"))
    await followed.hears("added a")
    await client.delete(made)
    await followed.hears("deleted a")
    assert followed.metric("watch_errors_total") == 0


async def test_a_write_to_a_polled_kind_does_not_wait_for_the_next_poll(follow, relay, namespace):
    relay.fail(405, watch=True)
    followed = await follow(sync=False, clock=(clock := FakeClock()))
    await until(lambda: followed.watches and any(0.8 <= wait <= 1.6 for wait in clock.waits))
    await followed.client.create(config_map(namespace, "a"))
    await asyncio.wait_for(followed.informer.catch_up(), 30)
    assert followed.names == ["a"]


def by_name(request):
    return "fieldSelector" in request.query


@pytest.mark.parametrize("selector", ["refused", "ignored"])
async def test_an_api_that_cannot_select_by_name_is_still_followed(
    follow, relay, client, namespace, selector
):
    made = [await client.create(config_map(namespace, name)) for name in "ab"]
    versions = [{"name": o.name, "resourceVersion": o.metadata.resource_version} for o in made]
    everything = {"kind": "ConfigMapList", "items": [{"metadata": found} for found in versions]}
    followed = await follow()
    fault = relay.fail(400 if selector == "refused" else 200, when=by_name, body=everything)
    relay.drop()
    await followed.watching(2)
    await client.create(config_map(namespace, "c"))
    await followed.hears("added a", "added b", "added c")
    assert (fault.hits, len(followed.lists)) == (1, 1)


async def test_an_older_bookmark_is_not_followed(follow, relay):
    followed = await follow()
    bookmark = '{"type":"BOOKMARK","object":{"metadata":{"resourceVersion":"1"}}}\n'
    relay.fail(200, watch=True, times=1, body=bookmark)
    relay.end_watches()
    await followed.watching(3)
    assert followed.watches[2]["resourceVersion"] != "1"


async def test_a_429_while_a_write_is_looked_up_causes_no_list(follow, relay, namespace):
    followed = await follow()
    relay.fail(500, method="POST", times=1)
    fault = relay.fail(429, when=by_name, times=1, headers={"Retry-After": "0"})
    with pytest.raises(ApiError):
        await followed.client.create(config_map(namespace, "a"))
    await followed.informer.catch_up()
    assert (fault.hits, len(followed.lists)) == (1, 1)


async def test_objects_that_do_not_fit_are_reported_once_each(follow, client, namespace):
    class Strict(ConfigMap, api_version="v1", kind="ConfigMap"):
        data: dict[str, int] = {}

    await client.create(config_map(namespace, "early", size="big"))
    followed, reported = await follow(Strict), []
    followed.informer.subscribe(lambda _: None, on_undecodable=reported.append)
    await client.create(config_map(namespace, "late", size="big"))
    await until(lambda: len(reported) == 2)
    await followed.informer.refresh()
    assert [found.key.name for found in reported] == ["early", "late"]


async def test_a_restore_of_etcd_is_noticed():
    """One restore, and a cache for each way of noticing it."""
    settings = InformerSettings(**QUICK)
    asleep = InformerSettings(backoff=600, backoff_cap=600)  # its own watch will not tell it
    with ControlPlane() as plane:
        config = load_config(plane.kubeconfig)
        async with Client(config) as client, Client(config) as other, asyncio.TaskGroup() as tasks:
            quiet, told, written = (
                Informer(ConfigMap, namespaces="default", settings=found)
                for found in (settings, asleep, asleep)
            )
            runs = quiet.run(other), told.run(other), written.run(client)
            running = [tasks.create_task(run) for run in runs]
            await client.create(config_map("default", "old"))
            backup = await asyncio.to_thread(plane.backup_etcd)
            for count in range(200):
                await client.patch(Ref(ConfigMap, "old", "default"), {"data": {"n": str(count)}})
            await client.create(config_map("default", "lost"))
            await asyncio.gather(quiet.refresh(), told.refresh(), written.refresh())
            await asyncio.to_thread(plane.restore_etcd, backup)

            await until(lambda: [key.name for key in quiet.keys()] == ["old"])  # noqa: SIM118
            assert quiet.lister.get("old", "default").data == {}
            await asyncio.wait_for(told.catch_up(), 60)
            assert told.lister.list() == quiet.lister.list()
            await client.create(config_map("default", "new"))
            await asyncio.wait_for(written.catch_up(), 60)
            assert [found.name for found in written.lister.list()] == ["new", "old"]
            for task in running:
                task.cancel()


@pytest.mark.parametrize("trace", ["older-version", "missing", "unknown-object"])
async def test_a_restore_is_noticed_even_if_versions_have_caught_up(
    follow, relay, client, namespace, trace
):
    """The cache is given a past that the server does not have, at a version that it has reached."""
    real = await client.create(config_map(namespace, "a", text="real"))
    other = await client.create(config_map("default", namespace))
    await client.delete(other)
    metadata = {"name": "b" if trace == "missing" else "a", "namespace": namespace}
    metadata |= {"uid": real.metadata.uid, "resourceVersion": other.metadata.resource_version}
    items = [] if trace == "unknown-object" else [{"metadata": metadata}]
    relay.fail(200, when=is_list, times=1, body={"metadata": metadata, "items": items})
    followed = await follow()
    if trace == "unknown-object":
        real = await client.patch(real, {"data": {"text": "changed"}})
    else:
        relay.drop()
    await until(lambda: len(followed.lists) > 1 and followed.lister.list() == [real])
