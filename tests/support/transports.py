"""Helpers for tests that work on a bare Transport."""

import asyncio
import json
import ssl
import time
from contextlib import AsyncExitStack, asynccontextmanager

import pytest
from aiohttp import web

from netctl.base.clock import REAL_CLOCK
from netctl.client.config import Config
from netctl.client.http.transport import Transport, TransportSettings

WHO_AM_I = "/apis/authentication.k8s.io/v1/selfsubjectreviews"


async def until(condition, timeout=60):
    """Return the first true value of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        await asyncio.sleep(0.005)
    return value


async def pass_wait(clock, seconds):
    """Wait until something sleeps for `seconds` on a fake clock, and let that time pass."""
    await until(lambda: pytest.approx(seconds) in clock.waits)
    clock.advance(seconds + 1e-9)


def config_for(plane, server=None, user="admin", **fields):
    """Sign in to the control plane, or to a relay in front of it."""
    fields = {"ca": plane.ca_file, "token": plane.token_for(user)} | fields
    return Config((server or plane).url, **fields)


async def who_am_i(transport):
    return json.loads(await transport.request("POST", WHO_AM_I, body=b"{}"))["status"]["userInfo"]


@pytest.fixture
async def connect():
    """Make transports that are closed after the test. Other keywords are settings."""
    async with AsyncExitStack() as stack:

        def make(config, *, clock=REAL_CLOCK, metrics=None, **settings):
            made = Transport(config, TransportSettings(**settings), clock=clock, metrics=metrics)
            stack.push_async_callback(made.close)
            return made

        yield make


@asynccontextmanager
async def http_server(handler, serving_files=None):
    """Serve an aiohttp handler on loopback, with TLS if given a certificate. Yield the port."""
    tls = None
    if serving_files:
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        tls.load_cert_chain(*serving_files)
    runner = web.ServerRunner(web.Server(handler, handler_cancellation=True), shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls, backlog=1024).start()
        yield runner.addresses[0][1]
    finally:
        for connection in runner.server.connections:
            if connection.transport:
                connection.transport.abort()  # a TLS goodbye would outlast the test's event loop
        await runner.cleanup()


@asynccontextmanager
async def tcp_server(handler, tls=None):
    """Serve `handler(reader, writer)` on loopback, closing when it returns. Yield the port."""
    tasks = []

    async def serve(reader, writer):
        try:
            await handler(reader, writer)
        finally:
            writer.close()

    def accept(reader, writer):
        tasks.append(asyncio.create_task(serve(reader, writer)))

    server = await asyncio.start_server(accept, "127.0.0.1", 0, ssl=tls)
    try:
        yield server.sockets[0].getsockname()[1]
    finally:
        server.close()
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
