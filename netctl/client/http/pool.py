"""Opening connections to one server, through a proxy if need be, and keeping them for reuse."""

import asyncio
import base64
import socket
import ssl
import string
import time
from collections import deque
from urllib.parse import SplitResult, quote, unquote_to_bytes, urlsplit

import aiohappyeyeballs

from netctl.client.auth.identity import Config
from netctl.client.http.connection import Broken, Connection
from netctl.client.http.settings import TransportSettings

# How long an address gets before the next is tried beside it, as RFC 8305 advises.
_NEXT_ADDRESS_AFTER = 0.25


class Pool:
    """Has no size limit, so that open watches can never starve other requests."""

    def __init__(self, config: Config, proxy: str | None, settings: TransportSettings) -> None:
        self._server, self._settings = urlsplit(config.server), settings
        self._server_name = config.tls_server_name or self._server.hostname
        self._proxy = urlsplit(proxy) if proxy else None
        self._idle: deque[Connection] = deque()
        #: Those in use, each with the TLS context that it was opened with.
        self._busy: dict[Connection, ssl.SSLContext] = {}
        self._expiry: asyncio.TimerHandle | None = None
        self._tls: ssl.SSLContext | None = None
        self.closed = False

        self.host = _ascii(self._server.netloc)
        #: What each request's path follows, and the headers that each needs to reach the server.
        self.prefix = quote(self._server.path.rstrip("/"), safe=string.punctuation)
        self.headers = f"Host: {self.host}\r\n"
        if self._proxy and self._server.scheme == "http":
            self.prefix = f"http://{self.host}{self.prefix}"
            self.headers += _proxy_authorization(self._proxy)

    def use(self, tls: ssl.SSLContext) -> bool:
        """Say whether this context is new. If so, older connections are never handed out again."""
        if tls is self._tls:
            return False
        self._tls = tls
        self.drop_idle()
        return True

    def take_idle(self) -> Connection | None:
        """Return the connection that was used last, if one is free. `release` it afterwards."""
        while self._idle and self._tls:
            connection = self._idle.pop()
            if connection.usable:
                self._busy[connection] = self._tls
                return connection
            connection.abort()
        return None

    async def connect(self, tls: ssl.SSLContext) -> Connection:
        """Open a connection, or raise OSError. `release` it afterwards."""
        async with asyncio.timeout(self._settings.connect_timeout):
            sock = await self._open_socket(self._proxy or self._server)
            loop = asyncio.get_running_loop()
            _, connection = await loop.create_connection(Connection, sock=sock)
            try:
                if self._proxy and self._proxy.scheme == "https":
                    await self._start_tls(connection, tls, self._proxy.hostname)
                if self._server.scheme == "https":
                    if self._proxy:
                        await self._tunnel(connection, self._proxy)
                    await self._start_tls(connection, tls, self._server_name)
                if self.closed:
                    raise OSError("the API client has been closed")
                _require_usable(connection)
            except BaseException:
                connection.abort()
                raise
        self._busy[connection] = tls
        return connection

    def release(self, connection: Connection) -> None:
        """Take a connection back. It is closed unless its reply was read to the end."""
        if self._busy.pop(connection) is not self._tls:
            connection.abort()
        if connection.finish():
            connection.idle_since = time.monotonic()
            self._idle.append(connection)
            if self._expiry is None:
                self._expire()

    def drop_idle(self) -> None:
        """Close every connection that is not in use."""
        while self._idle:
            self._idle.pop().abort()

    async def close(self) -> None:
        """Close every connection, which fails the requests in flight."""
        self.closed = True
        self.drop_idle()
        for connection in self._busy:
            connection.abort()
        if self._expiry:
            self._expiry.cancel()
        await asyncio.sleep(0)  # the event loop closes the sockets in its next pass

    def _expire(self) -> None:
        self._expiry = None
        while self._idle:
            idle_for = time.monotonic() - self._idle[0].idle_since
            if (left := self._settings.idle_connection_timeout - idle_for) > 0.001:
                self._expiry = asyncio.get_running_loop().call_later(left, self._expire)
                return
            self._idle.popleft().abort()

    async def _open_socket(self, url: SplitResult) -> socket.socket:
        address, stream = (url.hostname, _port(url)), socket.SOCK_STREAM
        try:
            # An IP address needs no thread, of which there may be none free.
            found = socket.getaddrinfo(*address, type=stream, flags=socket.AI_NUMERICHOST)
        except socket.gaierror:
            found = await asyncio.get_running_loop().getaddrinfo(*address, type=stream)
        sock = await aiohappyeyeballs.start_connection(
            found, happy_eyeballs_delay=_NEXT_ADDRESS_AFTER
        )
        keep_alive(sock, self._settings)
        return sock

    async def _start_tls(
        self, connection: Connection, tls: ssl.SSLContext, name: str | None
    ) -> None:
        _require_usable(connection)
        secured = await asyncio.get_running_loop().start_tls(
            connection.transport,
            connection,
            tls,
            server_hostname=name,
            ssl_handshake_timeout=self._settings.handshake_timeout,
        )
        if secured is None:
            raise Broken("the server closed the connection")
        connection.transport = secured

    async def _tunnel(self, connection: Connection, proxy: SplitResult) -> None:
        target = self.host if self._server.port else f"{self.host}:{_port(self._server)}"
        head = f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{_proxy_authorization(proxy)}\r\n"
        _require_usable(connection)
        reply = connection.send(head.encode(), streamed=True)
        while not reply.status:
            await connection.wait()
        if reply.status != 200:
            raise OSError(f"the proxy answered {reply.status}")


def keep_alive(sock: socket.socket, settings: TransportSettings) -> None:
    """Have the kernel probe a quiet connection, so that a peer that has died is noticed."""
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name in ("TCP_KEEPIDLE", "TCP_KEEPALIVE", "TCP_KEEPINTVL"):  # Each system has two.
        if option := getattr(socket, name, None):
            sock.setsockopt(socket.IPPROTO_TCP, option, max(1, round(settings.tcp_keepalive)))


def _require_usable(connection: Connection) -> None:
    # On a closed socket, uvloop raises RuntimeError from a write and never ends a handshake.
    if not connection.usable:
        raise connection.error or Broken("the server closed the connection")


def _port(url: SplitResult) -> int:
    return url.port or (443 if url.scheme == "https" else 80)


def _ascii(host: str) -> str:
    return host if host.isascii() else host.encode("idna").decode()


def _proxy_authorization(proxy: SplitResult) -> str:
    if proxy.username is None:
        return ""
    pair = unquote_to_bytes(f"{proxy.username}:{proxy.password or ''}")
    return f"Proxy-Authorization: Basic {base64.b64encode(pair).decode()}\r\n"
