"""Kubernetes' numbered channels over a WebSocket, as `exec` uses them."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, AsyncIterable, Callable
from typing import Any

import aiohttp

from netctl.base.text import describe, printable
from netctl.client.auth.credentials import Credential
from netctl.client.errors import OutcomeUnknown, Unauthorized, Unreachable, error_from_status
from netctl.client.http.pool import keep_alive
from netctl.client.http.transport import Transport

# Only the newer, which servers have had since 1.30, can say that stdin has ended.
_V5, _V4 = "v5.channel.k8s.io", "v4.channel.k8s.io"
_STDIN, _END_OF_STDIN = b"\x00", b"\xff\x00"
_PIECE = 32 << 10
_FAILURES = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError)


async def converse(
    transport: Transport,
    path: str,
    query: str,
    stdin: bytes | AsyncIterable[bytes] | None,
    before_send: Callable[[], None] | None,
) -> AsyncGenerator[tuple[int, bytes], None]:
    """Feed `stdin`, and yield each message with its channel until the connection ends."""
    protocols = (_V5, _V4) if stdin is None else (_V5,)
    async with contextlib.AsyncExitStack() as stack:
        credential = await transport.credential()
        try:
            socket = await _open(stack, transport, credential, path, query, protocols, before_send)
        except Unauthorized:
            credential = await transport.credential(rejected=credential)
            socket = await _open(stack, transport, credential, path, query, protocols, before_send)
        failures: list[Exception] = []
        feeding = asyncio.create_task(_feed(socket, stdin, failures))
        try:
            async for message in socket:
                if message.type is aiohttp.WSMsgType.BINARY and len(message.data) > 1:
                    yield message.data[0], message.data[1:]
        finally:
            feeding.cancel()
            await asyncio.wait([feeding])
        if failures:
            raise failures[0]


async def _open(
    stack: contextlib.AsyncExitStack,
    transport: Transport,
    credential: Credential,
    path: str,
    query: str,
    protocols: tuple[str, ...],
    before_send: Callable[[], None] | None,
) -> aiohttp.ClientWebSocketResponse[Any]:
    config, settings = transport.config, transport.settings
    url, sent = config.server.rstrip("/") + path, False

    async def sending(*_: object) -> None:
        nonlocal sent
        if before_send:
            before_send()
        sent = True

    def no_reply(error: Exception) -> Exception:
        # aiohttp's own words for a bad reply hold the URL, and with it the command.
        why = "an unusable reply" if hasattr(error, "request_info") else describe(error)
        message = printable(f"GET {url}: {why}")
        return OutcomeUnknown(f"{message}; it may have run") if sent else Unreachable(message)

    async def once(
        request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        # Raising our own errors keeps aiohttp from running the command again, or redirecting it.
        try:
            response = await send(request)
            if response.status != 101:
                raise error_from_status(response.status, await response.read())
        except _FAILURES as error:
            raise no_reply(error) from None
        return response

    trace = aiohttp.TraceConfig()
    trace.on_request_headers_sent.append(sending)  # called just before they are written
    session = aiohttp.ClientSession(middlewares=[once], trace_configs=[trace])
    await stack.enter_async_context(session)
    try:
        async with asyncio.timeout(settings.request_timeout):
            socket = await session.ws_connect(
                url + query,
                protocols=protocols,
                timeout=aiohttp.ClientWSTimeout(ws_close=1),
                headers=[("User-Agent", transport.user_agent), *credential.headers],
                ssl=credential.tls,
                server_hostname=config.tls_server_name,
                proxy=transport.proxy,
            )
    except _FAILURES as error:
        raise no_reply(error) from None
    stack.push_async_callback(socket.close)
    if raw := socket.get_extra_info("socket"):
        keep_alive(raw, settings)
    return socket


async def _feed(
    socket: aiohttp.ClientWebSocketResponse[Any],
    stdin: bytes | AsyncIterable[bytes] | None,
    failures: list[Exception],
) -> None:
    """Send all of `stdin`. If reading it fails, add that to `failures` and hang up."""

    async def send(message: bytes) -> bool:
        try:
            await socket.send_bytes(message)
        except _FAILURES:
            return False  # the command has ended without reading it all
        return True

    async def send_all(data: bytes) -> bool:
        for start in range(0, len(data), _PIECE):
            if not await send(_STDIN + data[start : start + _PIECE]):
                return False
        return True

    if stdin is None:
        return
    try:
        if isinstance(stdin, bytes):
            await send_all(stdin)
        else:
            async for data in stdin:
                if not await send_all(data):
                    return
    except Exception as error:
        failures.append(error)
        await socket.close()
    else:
        await send(_END_OF_STDIN)
