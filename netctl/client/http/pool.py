"""aiohttp's connection pool, with the few things that it lacks.

This is the only module that reaches into aiohttp's private names. Each use has a test.
"""

import asyncio
import socket
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any

import aiohttp
from aiohttp.connector import Connection

from netctl.client.http.settings import TransportSettings


@dataclass(slots=True)
class Attempt:
    """One try at a request. Until it is `connected`, none of it has been sent."""

    before_send: Callable[[], None] | None
    connected: bool = False
    #: What `before_send` raised as the body was about to be written.
    refusal: Exception | None = None


class GuardedBody(aiohttp.BytesPayload):
    """Asks `before_send` again, in the very step that writes the headers and the body.

    On Python 3.11, aiohttp writes them a turn of the event loop after it has a connection, and
    other code can hold the loop for any time in between.
    """

    def __init__(self, body: bytes, attempt: Attempt) -> None:
        super().__init__(body)
        self._attempt = attempt

    async def write_with_length(self, writer: Any, content_length: int | None) -> None:
        try:
            if self._attempt.before_send:
                self._attempt.before_send()
        except Exception as error:
            self._attempt.refusal = error
            raise
        await super().write_with_length(writer, content_length)


current_attempt: ContextVar[Attempt] = ContextVar("netctl_attempt")


class Pool(aiohttp.TCPConnector):
    """Has no size limit, so that open watches can never starve other requests."""

    def __init__(self, settings: TransportSettings) -> None:
        super().__init__(
            limit=0,
            keepalive_timeout=settings.idle_connection_timeout,
            socket_factory=partial(_new_socket, settings),
        )
        self._handshake_timeout = settings.handshake_timeout

    def session(self, timeout: aiohttp.ClientTimeout) -> aiohttp.ClientSession:
        """Make the session that owns this pool. It keeps no cookies and repeats nothing."""
        session = aiohttp.ClientSession(
            connector=self,
            timeout=timeout,
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
        )
        # Left on, aiohttp sends a PUT or DELETE again after a reset, though it may have landed.
        session._retry_connection = False
        return session

    async def connect(self, req: Any, traces: Any, timeout: Any) -> Connection:
        connection = await super().connect(req, traces, timeout)
        attempt = current_attempt.get()
        if attempt.before_send:
            try:
                attempt.before_send()
            except BaseException:
                connection.release()
                raise
        attempt.connected = True
        return connection

    def drop_idle(self) -> None:
        """Close every connection that is not in use."""
        for idle in self._conns.values():
            for protocol, _ in idle:
                protocol.abort()
        self._conns.clear()

    def _release(self, key: Any, protocol: Any, *, should_close: bool = False) -> None:
        if should_close or protocol.should_close:
            # A dead peer never answers TLS's goodbye, and the socket would stay for 30 s.
            protocol.abort()
            should_close = True
        super()._release(key, protocol, should_close=should_close)

    async def _wrap_create_connection(
        self, *args: Any, **options: Any
    ) -> tuple[asyncio.Transport, Any]:
        if options.get("ssl"):
            options["ssl_handshake_timeout"] = self._handshake_timeout
        return await super()._wrap_create_connection(*args, **options)


def _new_socket(settings: TransportSettings, address: aiohttp.AddrInfoType) -> socket.socket:
    sock = socket.socket(*address[:3])
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name in ("TCP_KEEPIDLE", "TCP_KEEPALIVE", "TCP_KEEPINTVL"):  # Each system has two.
        if option := getattr(socket, name, None):
            sock.setsockopt(socket.IPPROTO_TCP, option, max(1, round(settings.tcp_keepalive)))
    return sock
