"""What a server, or a proxy in between, may do at the level of HTTP."""

import asyncio
import gzip
import socket
import ssl
import struct
import subprocess
import sys
from contextlib import asynccontextmanager, suppress
from itertools import pairwise, product
from unittest.mock import Mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from netctl import Client, Config, ConfigError, Unreachable
from netctl.client.http import pool
from netctl.client.http.connection import Connection
from tests.support import transports
from tests.support.transports import config_for, tcp_server, until, who_am_i

connect = transports.connect

OK = b"HTTP/1.1 200 OK\r\n"
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n"
GZIP = OK + b"Content-Encoding: gzip\r\n"
PACKED = gzip.compress(b"hello")
REPLIES = [
    OK + b"content-length: 5\r\n\r\nhello",
    CHUNKED + b"2\r\nhe\r\n3;note\r\nllo\r\n0\r\nTrailer: x\r\n\r\n",
    b"HTTP/1.1 100 Continue\r\n\r\n" + OK + b"Content-Length: 5\r\n\r\nhello",
    OK + b"Content-Encoding: gzip\r\nContent-Length: %d\r\n\r\n%b" % (len(PACKED), PACKED),
]


@asynccontextmanager
async def answering(reply, heads=None):
    async def answer(reader, writer):
        head = await reader.readuntil(b"\r\n\r\n")
        if heads is not None:
            heads.append(head.decode())
        writer.write(reply)

    async with tcp_server(answer) as port:
        yield f"http://127.0.0.1:{port}"


@given(st.sampled_from(REPLIES), st.just(range(1, 200)) | st.lists(st.integers(1, 100)))
def test_a_reply_is_the_same_wherever_packets_end(data, cuts):
    async def receive():
        connection = Connection()
        connection.connection_made(Mock())
        reply = connection.send(b"")
        for start, end in pairwise([0, *sorted(cut for cut in cuts if cut < len(data)), None]):
            assert not reply.complete
            connection.data_received(data[start:end])
        return reply

    reply = asyncio.run(receive())
    assert (reply.status, reply.take(), reply.complete) == (200, b"hello", True)


async def test_a_body_may_end_with_the_connection(connect):
    async with answering(b"HTTP/1.0 200 OK\r\n\r\nhello") as url:
        transport = connect(Config(url))
        assert [await transport.request("POST", "/") for _ in range(2)] == [b"hello"] * 2


@pytest.mark.parametrize(
    "reply",
    [
        pytest.param(CHUNKED + b"2\r\nhe\r\n", id="no-last-chunk"),
        pytest.param(OK + b"Content-Encoding: gzip\r\nContent-Length: 2\r\n\r\nhe", id="not-gzip"),
        pytest.param(GZIP + b"\r\n" + PACKED[:-9], id="gzip-cut-by-a-close"),
        pytest.param(GZIP + b"Content-Length: 12\r\n\r\n" + PACKED[:12], id="gzip-cut-by-a-proxy"),
        pytest.param(OK + b"X: " + b"x" * (4 << 20) + b"\r\n\r\n", id="endless-headers"),
    ],
)
async def test_a_spoilt_reply_is_no_answer(connect, reply):
    async with answering(reply) as url:
        with pytest.raises(Unreachable):
            await connect(Config(url)).request("GET", "/", retry=False)


async def test_a_connection_that_the_server_closed_while_idle_is_not_used(connect):
    async with answering(REPLIES[0]) as url:
        transport = connect(Config(url))
        await transport.request("POST", "/")
        await until(lambda: all(connection.error for connection in transport._pool._idle))
        assert await transport.request("POST", "/") == b"hello"


@pytest.mark.parametrize("proxied", [False, True])
async def test_a_reset_before_the_handshake_fails_at_once(connect, monkeypatch, caplog, proxied):
    with socket.create_server(("127.0.0.1", 0)) as listener:

        def reset(*_):
            with listener.accept()[0] as peer:
                peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

        monkeypatch.setattr(pool, "keep_alive", reset)  # which is called once connected
        address = "127.0.0.1:{1}".format(*listener.getsockname())
        config = Config(f"https://{address}", proxy_url=f"http://{address}" if proxied else None)
        with pytest.raises(Unreachable, match=r"cannot connect.*(closed|[Rr]eset|pipe)"):
            await connect(config, connect_timeout=5).request("POST", "/", retry=False)
    assert not caplog.records


async def test_streams_shake_hands_a_few_at_a_time_and_hold_up_no_request(connect):
    waiting, release = [], asyncio.Event()

    async def stall(reader, writer):
        waiting.append(writer)
        await release.wait()

    async def watch():
        async with transport.stream("/"):
            pass

    async with tcp_server(stall) as port:
        transport = connect(Config(f"https://127.0.0.1:{port}", insecure_skip_tls_verify=True))
        attempts = asyncio.gather(
            *(watch() for _ in range(50)),
            transport.request("GET", "/", retry=False),
            return_exceptions=True,
        )
        await until(lambda: len(waiting) > 16)
        await asyncio.sleep(0.05)
        assert len(waiting) == 16 + 1
        release.set()
        assert all(isinstance(result, Unreachable) for result in await attempts)
    assert len(waiting) == 51


@pytest.mark.parametrize("disabled", [False, True])
async def test_a_remote_server_is_asked_for_gzip(connect, disabled):
    heads = []
    async with answering(REPLIES[3], heads) as proxy:
        config = Config("http://api.example:80/k8s", proxy_url=proxy, disable_compression=disabled)
        assert await connect(config).request("GET", "/api") == b"hello"
    assert heads[0].startswith("GET http://api.example:80/k8s/api HTTP/1.1\r\nHost: api.example:80")
    assert ("Accept-Encoding: gzip" in heads[0]) is not disabled


async def test_a_proxy_may_speak_tls_itself(control_plane, connect):
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(*control_plane.serving_files)

    async def copy(reader, writer):
        while data := await reader.read(65536):
            writer.write(data)

    async def tunnel(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", control_plane.port)
        writer.write(OK + b"\r\n")
        try:
            await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))
        finally:
            far_writer.close()

    async with tcp_server(tunnel, tls) as port:
        transport = connect(config_for(control_plane, proxy_url=f"https://127.0.0.1:{port}"))
        assert (await who_am_i(transport))["username"] == "admin"


async def test_a_slow_consumer_holds_the_server_back(connect):
    size, piece = 1024, b"x" * 65535 + b"\n"

    async def flood(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(CHUNKED)
        for _ in range(size):
            writer.write(b"10000\r\n%b\r\n" % piece)
            await writer.drain()
        writer.write(b"0\r\n\r\n")
        await reader.read()

    async with (
        tcp_server(flood) as port,
        connect(Config(f"http://127.0.0.1:{port}")).stream("/") as stream,
    ):
        await until(lambda: not stream._connection.socket.is_reading())
        batches = []
        async for batch in stream:
            batches.append(len(batch))
            stream.pause()
    assert sum(batches) == size
    assert max(batches) < size / 8


async def test_a_request_that_is_cancelled_at_any_step_spoils_no_other(connect):
    peers = set()

    async def echo_paths(reader, writer):
        peers.add(writer)
        try:
            with suppress(OSError, asyncio.IncompleteReadError):
                while path := (await reader.readuntil(b"\r\n\r\n")).split()[1]:
                    writer.write(OK + b"Content-Length: %d\r\n\r\n" % len(path))
                    await asyncio.sleep(0)
                    writer.write(path)
        finally:
            peers.remove(writer)

    async with tcp_server(echo_paths) as port:
        transport = connect(Config(f"http://127.0.0.1:{port}"), max_requests=1)
        for steps, reuse in product(range(20), [False, True]):
            if not reuse:
                transport._pool.drop_idle()
            asking = asyncio.create_task(transport.request("POST", "/cancelled"))
            for _ in range(steps):
                await asyncio.sleep(0)
            asking.cancel()
            await asyncio.wait([asking])
            assert await transport.request("POST", "/next") == b"/next"
        assert asking.result() == b"/cancelled"  # so every step before the end was tried
        await until(lambda: len(peers) == 1)


async def test_no_text_can_add_a_header(connect):
    evil, heads = "a\r\nX-Evil: 1", []
    for fields in {"token": evil}, {"headers": ((evil, "b"),)}, {"headers": (("B", evil),)}:
        with pytest.raises(ConfigError):
            connect(Config("http://127.0.0.1:1", **fields))
    async with (
        answering(REPLIES[0], heads) as url,
        Client(Config(url), field_manager=evil) as client,
    ):
        with pytest.raises(ValueError, match="path"):
            await client.request("GET", f"/{evil}")
        with pytest.raises(ConfigError):
            await client.request("GET", "/", accept=evil)
        await client.request("GET", "/", params={evil: evil})
    assert "\nX-Evil" not in heads[0]


async def test_each_warning_is_logged_once(connect, caplog):
    warnings = b'Warning: 299 - "a \\"b\\", c", 299 - "d"\r\nWarning: 110 - "a stale cache"\r\n'
    async with answering(OK + warnings + b"Content-Length: 0\r\n\r\n") as url:
        transport = connect(Config(url))
        for path in "/", "/", "/api/v1/namespaces/a/secrets":
            await transport.request("GET" if path == "/" else "POST", path)
            await until(lambda: all(connection.error for connection in transport._pool._idle))
    first, second, third = (record.msg["warning"] for record in caplog.records)
    assert (first, second) == ('a "b", c', "d")
    assert "withheld" in third


TRACED = """
import sys, netctl, uvloop
from netctl.base import tracing

async def main():
    async with netctl.Client(netctl.load_config(sys.argv[1])) as client:
        await client.transport.request("GET", "/version")
        assert "opentelemetry" not in sys.modules
        from opentelemetry import trace
        from opentelemetry.sdk.trace import TracerProvider, export
        from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
        assert not tracing.enabled()
        provider, finished = TracerProvider(), InMemorySpanExporter()
        provider.add_span_processor(export.SimpleSpanProcessor(finished))
        trace.set_tracer_provider(provider)
        with tracing.span("work", {}):
            await client.find(netctl.kind("v1", "Namespace"), "absent")
    _, request, work = finished.get_finished_spans()
    assert request.parent.span_id == work.context.span_id
    assert request.attributes["url.path"] == "/api/v1/namespaces/absent"
    assert request.attributes["http.response.status_code"] == 404
    assert request.attributes["error.type"] == "NotFound" and not request.events

uvloop.run(main())
"""


def test_requests_are_spans_once_a_provider_is_set(control_plane):
    subprocess.run([sys.executable, "-c", TRACED, control_plane.kubeconfig], check=True)
