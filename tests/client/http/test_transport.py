import asyncio
import base64
import json
import socket
import struct
import traceback

import pytest
from aiohttp import web

from netctl.base.errors import ConfigError
from netctl.base.metrics import Registry
from netctl.client import errors
from netctl.client.config import Config
from netctl.client.http.transport import TransportSettings, retry_delay
from netctl.testing import FakeClock
from tests.support import transports
from tests.support.transports import (
    config_for,
    http_server,
    pass_wait,
    tcp_server,
    until,
    who_am_i,
)

connect = transports.connect


@pytest.fixture
def clock():
    return FakeClock()


@pytest.fixture
async def transport(control_plane, relay, connect, clock):
    return connect(config_for(control_plane, relay), clock=clock)


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        pytest.param(errors.ApiError(429, retry_after=7), 7, id="429-with-delay"),
        pytest.param(errors.ApiError(429), 1, id="429-alone"),
        pytest.param(errors.ApiError(503, retry_after=0), 0, id="5xx-with-delay"),
        pytest.param(errors.ApiError(503), None, id="5xx-alone"),
        pytest.param(errors.ApiError(409, retry_after=1), None, id="4xx-with-delay"),
        pytest.param(errors.ApiError(429, retry_after=86400), None, id="a-day"),
        pytest.param(errors.ResourceVersionTooLarge(504, retry_after=1), None, id="too-large"),
    ],
)
def test_which_replies_are_retried(error, expected):
    assert retry_delay(error, TransportSettings()) == expected


@pytest.mark.parametrize("bad", [{"qps": -1}, {"burst": 0}, {"request_timeout": float("nan")}])
def test_bad_settings_are_refused(bad):
    with pytest.raises(ConfigError, match=next(iter(bad))):
        TransportSettings(**bad)


async def test_a_write_waits_for_retry_after(transport, relay, clock):
    relay.fail(503, times=1, headers={"Retry-After": "7"})
    asking = asyncio.create_task(who_am_i(transport))
    await pass_wait(clock, 7)
    assert (await asking)["username"] == "admin"
    assert [request.status for request in relay.requests] == [503, 201]


async def test_retries_end_after_ten_and_each_attempt_is_counted(control_plane, relay, connect):
    metrics = Registry()
    transport = connect(config_for(control_plane, relay), metrics=metrics, retry_delay=0)
    with relay.fail(429), pytest.raises(errors.TooManyRequests):
        await transport.request("GET", "/api")
    with relay.lose_reply(times=None), pytest.raises(errors.Unreachable):
        await transport.request("GET", "/api")
    assert len(relay.requests) == 22
    host = f"127.0.0.1:{relay.port}"
    for code in ("429", "<error>"):
        assert metrics.value("rest_client_requests_total", code=code, method="GET", host=host) == 11
        retries = "rest_client_request_retries_total"
        assert metrics.value(retries, code=code, verb="GET", host=host) == 10
    durations = "rest_client_request_duration_seconds_bucket"
    assert metrics.value(durations, verb="GET", host=host, le="60") == 2


async def test_retries_can_be_turned_off(transport, relay):
    with relay.fail(429), pytest.raises(errors.TooManyRequests):
        await transport.request("GET", "/api", retry=False)
    with relay.lose_reply(), pytest.raises(errors.Unreachable):
        await transport.request("GET", "/api", retry=False)
    assert len(relay.requests) == 2


async def test_a_wait_can_be_cancelled(transport, relay, clock):
    relay.fail(429)
    asking = asyncio.create_task(transport.request("GET", "/api"))
    await until(lambda: clock.waits == [1])
    asking.cancel()
    with pytest.raises(asyncio.CancelledError):
        await asking
    assert clock.waits == []


async def test_a_version_from_the_future_is_not_retried(transport, relay):
    with pytest.raises(errors.ResourceVersionTooLarge):
        await transport.request(
            "GET",
            "/api/v1/namespaces",
            params={"resourceVersion": "999999999", "resourceVersionMatch": "NotOlderThan"},
        )
    assert len(relay.requests) == 1


async def test_a_get_is_repeated_a_second_after_a_reset(transport, relay, clock):
    relay.lose_reply()
    asking = asyncio.create_task(transport.request("GET", "/api"))
    await pass_wait(clock, 1)
    assert json.loads(await asking)["versions"] == ["v1"]


@pytest.mark.parametrize("method", ["POST", "PUT", "PATCH", "DELETE"])
async def test_a_write_whose_reply_is_lost_is_never_repeated(
    control_plane, transport, relay, method
):
    await transport.request("GET", "/api")  # so that the write reuses a connection
    relay.lose_reply()
    with pytest.raises(errors.OutcomeUnknown, match="may have landed") as caught:
        await transport.request(method, "/api/v1/namespaces/absent/configmaps/a", body=b"{}")
    assert [request.method for request in relay.requests] == ["GET", method]
    assert control_plane.token_for() not in "".join(traceback.format_exception(caught.value))


async def test_a_write_that_could_not_connect_is_known_not_to_have_landed(transport, relay):
    relay.cut()
    with pytest.raises(errors.Unreachable, match=f"POST {relay.url}/.*connection refused"):
        await who_am_i(transport)


@pytest.mark.parametrize("abrupt", [True, False], ids=["reset", "eof"])
async def test_a_write_is_repeated_after_a_broken_handshake(connect, abrupt):
    accepted = []

    async def hang_up(reader, writer):
        accepted.append(await reader.read(65536))
        linger = struct.pack("ii", abrupt, 0)
        writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)

    async with tcp_server(hang_up) as port:
        transport = connect(Config(f"https://127.0.0.1:{port}"), retry_delay=0, max_retries=2)
        with pytest.raises(errors.Unreachable):
            await transport.request("POST", "/", body=b"{}")
    assert len(accepted) == 3


@pytest.mark.parametrize(
    "reply",
    [
        pytest.param(b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n{", id="cut-off"),
        pytest.param(b"SSH-2.0\r\n\r\n", id="not-http"),
    ],
)
async def test_a_broken_reply_is_no_answer(connect, reply):
    async def answer(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(reply)

    async with tcp_server(answer) as port:
        transport = connect(Config(f"http://127.0.0.1:{port}"), retry_delay=0)
        with pytest.raises(errors.Unreachable):
            await transport.request("GET", "/")
        with pytest.raises(errors.OutcomeUnknown):
            await transport.request("DELETE", "/")


@pytest.mark.parametrize("limit", ["handshake_timeout", "connect_timeout"])
async def test_connecting_has_its_own_time_limits(connect, clock, limit):
    async with tcp_server(lambda reader, _: reader.read()) as port:
        others = {"handshake_timeout": 999, "connect_timeout": 999}
        transport = connect(
            Config(f"https://127.0.0.1:{port}"), clock=clock, **others | {limit: 0.05}
        )
        with pytest.raises(errors.Unreachable, match="cannot connect"):
            await asyncio.wait_for(transport.request("POST", "/"), 30)


@pytest.mark.parametrize(
    ("method", "expected"), [("GET", errors.Unreachable), ("DELETE", errors.OutcomeUnknown)]
)
async def test_one_dead_connection_costs_one_deadline(transport, relay, clock, method, expected):
    await asyncio.gather(*(transport.request("GET", "/api") for _ in range(5)))
    assert len({request.connection for request in relay.requests}) == 5
    relay.silence()
    asking = asyncio.create_task(transport.request(method, "/api"))
    await pass_wait(clock, 65)
    with pytest.raises(expected, match="no answer within 65 s"):
        await asking
    assert await asyncio.wait_for(transport.request("GET", "/api"), 30)


async def test_a_dead_connections_socket_is_closed_at_once(transport, relay, clock):
    await transport.request("GET", "/api")
    sock = transport._pool._idle[0].socket.get_extra_info("socket")
    relay.silence()
    asking = asyncio.create_task(transport.request("GET", "/api"))
    await pass_wait(clock, 65)
    with pytest.raises(errors.Unreachable):
        await asking
    await until(lambda: sock.fileno() == -1, timeout=20)


async def test_connections_are_kept_alive_and_closed_when_idle(connect):
    closed, options = asyncio.Event(), []

    async def answer(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        [connection] = transport._pool._busy
        sock = connection.socket.get_extra_info("socket")
        options.append(sock.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE))
        options.append(sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL))
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
        await reader.read()
        closed.set()

    async with tcp_server(answer) as port:
        transport = connect(Config(f"http://127.0.0.1:{port}"), idle_connection_timeout=0.05)
        await transport.request("GET", "/")
        await asyncio.wait_for(closed.wait(), 10)
    assert options[0]
    assert options[1] == 30


async def test_throttling_is_off_by_default(transport):
    await asyncio.wait_for(asyncio.gather(*(who_am_i(transport) for _ in range(20))), 60)


async def test_a_throttle_allows_a_burst_and_lets_watches_by(control_plane, connect, clock):
    metrics = Registry()
    transport = connect(config_for(control_plane), clock=clock, metrics=metrics, qps=5)
    for _ in range(10):
        await transport.request("GET", "/api")
    async with transport.stream("/api/v1/namespaces", params={"watch": "1"}) as lines:
        assert await anext(lines)
    eleventh = asyncio.create_task(transport.request("GET", "/api"))
    await pass_wait(clock, 0.2)
    await eleventh
    labels = {"verb": "GET", "host": f"127.0.0.1:{control_plane.port}"}
    assert metrics.value("rest_client_rate_limiter_duration_seconds_sum", **labels) == 0.2


async def test_before_send_can_stop_a_write_after_a_wait(transport, relay, clock):
    def guard():
        if clock.now():
            raise LookupError("too late")

    relay.fail(429, times=1)
    asking = asyncio.create_task(transport.request("POST", "/api", before_send=guard))
    await pass_wait(clock, 1)
    with pytest.raises(LookupError, match="too late"):
        await asking
    await transport.request("GET", "/api")
    assert [request.method for request in relay.requests] == ["POST", "GET"]


async def test_no_other_code_runs_between_before_send_and_the_write(connect):
    arrived = []

    def read_what_has_arrived():
        with listener.accept()[0] as peer:
            arrived.append(peer.recv(65536, socket.MSG_DONTWAIT))

    def guard():
        asyncio.get_running_loop().call_soon(read_what_has_arrived)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        transport = connect(Config(f"http://127.0.0.1:{listener.getsockname()[1]}"))
        with pytest.raises(errors.OutcomeUnknown):
            await transport.request("POST", "/", body=b"all of it", before_send=guard)
    assert arrived[0].endswith(b"all of it")


async def test_a_request_goes_as_given_with_no_cookies_or_redirects(connect):
    seen = []

    async def redirect(request):
        seen.append((request.raw_path, request.headers))
        return web.Response(status=307, headers={"Location": "/other", "Set-Cookie": "a=b"})

    async with http_server(redirect) as port:
        transport = connect(Config(f"http://localhost:{port}/k8s/c%201/"))
        for _ in range(2):
            with pytest.raises(errors.ApiError, match="307"):
                await transport.request("GET", "/a%2Fb/../%41:c", params={"q": "a b&c=+é"})
    assert [path for path, _ in seen] == ["/k8s/c%201/a%2Fb/../%41:c?q=a%20b%26c%3D%2B%C3%A9"] * 2
    headers = seen[1][1]
    assert (headers["Accept-Encoding"], headers["User-Agent"]) == ("identity", "netctl")
    assert "Cookie" not in headers


@pytest.mark.parametrize("allowed", [True, False])
async def test_a_proxy_sees_its_own_password_and_not_the_token(control_plane, connect, allowed):
    heads = []

    async def copy(reader, writer):
        while data := await reader.read(65536):
            writer.write(data)

    async def tunnel(reader, writer):
        heads.append((await reader.readuntil(b"\r\n\r\n")).decode())
        if not allowed:
            writer.write(b"HTTP/1.1 407 Who\r\nContent-Length: 0\r\n\r\n")
            return
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", control_plane.port)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        try:
            await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))
        finally:
            far_writer.close()

    async with tcp_server(tunnel) as port:
        transport = connect(
            config_for(control_plane, proxy_url=f"http://u:s3cr3t@127.0.0.1:{port}")
        )
        if allowed:
            assert (await who_am_i(transport))["username"] == "admin"
        else:
            with pytest.raises(errors.Unreachable, match="the proxy answered 407") as caught:
                await who_am_i(transport)
            assert "s3cr3t" not in str(caught.value)
    [head] = heads
    assert head.startswith(f"CONNECT 127.0.0.1:{control_plane.port} ")
    assert base64.b64encode(b"u:s3cr3t").decode() in head
    assert control_plane.token_for() not in head


async def test_closing_fails_requests_in_flight_and_later_ones(transport, relay):
    relay.delay(999)
    asking = asyncio.create_task(who_am_i(transport))
    await until(lambda: relay.requests)
    await transport.close()
    with pytest.raises(errors.OutcomeUnknown):
        await asking
    with pytest.raises(errors.Unreachable, match="closed"):
        await who_am_i(transport)


async def test_requests_beyond_the_limit_wait_for_a_connection(control_plane, relay, connect):
    transport = connect(config_for(control_plane, relay), max_requests=2)
    await asyncio.gather(*(who_am_i(transport) for _ in range(10)))
    assert len({request.connection for request in relay.requests}) == 2
