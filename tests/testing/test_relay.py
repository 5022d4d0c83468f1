import asyncio
import json
import ssl

import aiohttp
import pytest


@pytest.fixture
async def http(control_plane, relay):
    connector = aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=control_plane.ca_file))
    headers = {"Authorization": f"Bearer {control_plane.token_for()}"}
    timeout = aiohttp.ClientTimeout(total=60)
    async with aiohttp.ClientSession(
        relay.url, connector=connector, headers=headers, timeout=timeout
    ) as session:
        yield session


@pytest.fixture
def maps(namespace):
    return f"/api/v1/namespaces/{namespace}/configmaps"


def named(name, **rest):
    return {"metadata": {"name": name}, **rest}


async def event(watch):
    return json.loads(await watch.content.readline())


async def status(request):
    async with request as reply:
        await reply.read()
        return reply.status


async def assert_quiet(watch):
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(watch.content.readany(), 0.2)


async def test_requests_pass_unchanged_and_are_logged_without_credentials(http, relay, maps):
    data = {"big": "é" * 300_000}
    assert await status(http.post(maps, json=named("a", data=data))) == 201
    async with http.get(maps, params={"fieldSelector": "metadata.name=a"}) as reply:
        assert reply.headers["Content-Encoding"] == "gzip"
        assert (await reply.json())["items"][0]["data"] == data
    post, get = relay.requests
    assert (post.method, post.path, post.status) == ("POST", maps, 201)
    assert json.loads(post.body)["data"] == data
    assert get.query == {"fieldSelector": "metadata.name=a"}
    assert get.connection == post.connection
    assert "user-agent" in get.headers
    assert "authorization" not in get.headers


def test_kubectl_works_through_it(control_plane, relay):
    assert "default" in control_plane.kubectl(f"--kubeconfig={relay.kubeconfig}", "get", "ns")
    assert relay.requests[-1].path == "/api/v1/namespaces"


async def test_a_cut_breaks_watches_and_refuses_until_restored(http, relay, maps):
    watch = await http.get(maps, params={"watch": "true"})
    relay.cut()
    with pytest.raises(aiohttp.ClientError):
        await watch.read()
    with pytest.raises(aiohttp.ClientConnectorError):
        await http.get(maps)
    relay.restore()
    assert await status(http.get(maps)) == 200


async def test_a_drop_spares_new_connections(http, relay, maps):
    watch = await http.get(maps, params={"watch": "true"})
    relay.drop()
    with pytest.raises(aiohttp.ClientError):
        await watch.read()
    assert await status(http.get(maps)) == 200


async def test_silence_swallows_events_and_requests_on_old_connections(http, relay, maps):
    watch = await http.get(maps, params={"watch": "true"})
    await status(http.get(maps))
    relay.silence()
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(status(http.post(maps, json=named("a"))), 0.2)
    assert await status(http.post(maps, json=named("a"))) == 201
    await assert_quiet(watch)
    assert relay.open_watches == 0


async def test_delayed_events_keep_their_order(http, relay, maps):
    watch = await http.get(maps, params={"watch": "true"})
    relay.delay(3600, watches_only=True)
    for name in "abc":
        assert await status(http.post(maps, json=named(name))) == 201
    await assert_quiet(watch)
    relay.delay(0.01)
    assert [(await event(watch))["object"]["metadata"]["name"] for _ in "abc"] == list("abc")


async def test_a_delay_holds_replies_until_healed(http, relay, maps):
    relay.delay(3600)
    call = asyncio.create_task(status(http.get(maps)))
    assert not (await asyncio.wait([call], timeout=0.2))[0]
    relay.heal()
    assert await call == 200


@pytest.mark.parametrize(
    ("match", "expected"),
    [
        pytest.param({}, [503, 503, 503], id="everything"),
        pytest.param({"times": 2}, [503, 503, 200], id="times"),
        pytest.param({"method": "POST"}, [200, 503, 200], id="method"),
        pytest.param({"path": "/configmaps"}, [200, 503, 503], id="path"),
        pytest.param({"watch": True}, [200, 201, 503], id="watch"),
        pytest.param({"when": lambda seen: not seen.query}, [503, 503, 200], id="predicate"),
    ],
)
async def test_failures_take_matching_requests(http, relay, maps, match, expected):
    with relay.fail(503, **match) as fault:
        assert await status(http.get("/version")) == expected[0]
        assert await status(http.post(maps, json=named("a"))) == expected[1]
        assert (await http.get(maps, params={"watch": "1"})).status == expected[2]
    assert fault.hits == expected.count(503)
    assert await status(http.get(maps)) == 200


async def test_a_failure_is_a_status_or_any_body(http, relay):
    relay.fail(429, times=1, headers={"Retry-After": "3"})
    relay.fail(502, body="<html>")
    async with http.get("/version") as reply:
        assert (await reply.json())["reason"] == "TooManyRequests"
        assert reply.headers["Retry-After"] == "3"
    async with http.get("/version") as reply:
        assert (reply.status, await reply.text()) == (502, "<html>")


async def test_a_lost_reply_still_takes_effect(http, relay, maps):
    relay.lose_reply(method="POST")
    with pytest.raises(aiohttp.ClientConnectionError):
        await http.post(maps, json=named("a"))
    assert await status(http.post(maps, json=named("a"))) == 409


async def test_watches_can_be_written_to_and_expired(http, relay, maps):
    watch = await http.get(maps, params={"watch": "true"})
    assert relay.inject(b'{"type": "ODD"}\n') == relay.expire_watches() == 1
    assert await event(watch) == {"type": "ODD"}
    expiry = await event(watch)
    assert (expiry["type"], expiry["object"]["code"]) == ("ERROR", 410)
    assert await watch.read() == b""


async def test_a_misroute_ends_watches_and_answers_a_404_that_is_no_status(http, relay, maps):
    watch = await http.get(maps, params={"watch": "true"})
    with relay.misroute():
        assert await watch.read() == b""
        async with http.get(maps) as reply:
            assert (reply.status, reply.content_type) == (404, "text/plain")
    assert await status(http.get(maps)) == 200
