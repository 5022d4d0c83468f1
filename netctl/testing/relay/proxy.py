"""The fault relay's HTTPS proxy. All of it runs on one event loop."""

import asyncio
import ssl
import time
from contextlib import suppress
from typing import Self

import aiohttp
from aiohttp import web
from multidict import CIMultiDict, CIMultiDictProxy
from yarl import URL

from netctl.testing.controlplane.process import LOOPBACK
from netctl.testing.relay.faults import Fault, RelayedRequest

_PER_HOP = ("Connection", "Content-Length", "Expect", "Host", "Keep-Alive", "Transfer-Encoding")
_CREDENTIALS = ("Authorization", "Cookie", "Proxy-Authorization")


class Stream:
    """A watch's bytes on their way to the client, each piece with the time that it arrived."""

    def __init__(self) -> None:
        self.pieces: asyncio.Queue[tuple[float, bytes | Exception]] = asyncio.Queue()

    def put(self, piece: bytes | Exception) -> None:
        """Queue bytes. Empty bytes end the watch cleanly; an exception breaks it."""
        self.pieces.put_nowait((time.monotonic(), piece))

    async def fill(self, reply: aiohttp.ClientResponse) -> None:
        """Queue the server's events. JSON goes in whole lines, so an injection never splits one."""
        held = bytearray()
        try:
            async for data in reply.content.iter_any():
                held += data
                end = held.rfind(b"\n") + 1 if "json" in reply.content_type else len(held)
                if end:
                    self.put(bytes(held[:end]))
                    del held[:end]
        except aiohttp.ClientError as error:
            self.put(error)
        self.put(b"")


class Proxy:
    """Passes requests to `upstream`, subject to the faults that are set on it."""

    def __init__(
        self, port: int, upstream: str, serving: ssl.SSLContext, trust: ssl.SSLContext
    ) -> None:
        self._port = port
        self.faults: list[Fault] = []
        self.requests: list[RelayedRequest] = []
        self.watches: set[Stream] = set()
        self._upstream = upstream
        self._serving = serving
        self._trust = trust
        self._listener: asyncio.Server | None = None
        self._silenced: set[web.RequestHandler] = set()
        self._delay = self._watch_delay = 0.0
        self._delay_changed = asyncio.Event()

    async def __aenter__(self) -> Self:
        self._server = web.Server(self._handle, handler_cancellation=True, access_log=None)
        await self.listen()
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=self._trust, limit=0),
            timeout=aiohttp.ClientTimeout(),
            auto_decompress=False,
            skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        self.cut()
        await self._server.shutdown(1)
        await self._session.close()

    async def listen(self) -> None:
        """Accept connections, if not doing so already."""
        self._listener = self._listener or await asyncio.get_running_loop().create_server(
            self._server, LOOPBACK, self._port, ssl=self._serving, backlog=1024
        )

    def cut(self) -> None:
        """Stop listening and close every connection."""
        if self._listener:
            self._listener.close()
            self._listener = None
        self.drop()

    def drop(self) -> None:
        """Close every connection."""
        self.watches.clear()
        for connection in self._server.connections:
            _abort(connection)

    def silence(self) -> None:
        """Never again pass a byte, or a close, on the connections now open."""
        self.watches.clear()
        self._silenced = set(self._server.connections)

    def set_delay(self, seconds: float, watches_only: bool) -> None:
        """Change the delay, also for what is already being held."""
        self._delay, self._watch_delay = 0 if watches_only else seconds, seconds
        self._delay_changed.set()
        self._delay_changed = asyncio.Event()

    def send_to_watches(self, *pieces: bytes) -> int:
        """Queue these in each open watch, and say how many there are."""
        for stream in self.watches:
            for piece in pieces:
                stream.put(piece)
        return len(self.watches)

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        # A handshake that was under way during a cut ends up here.
        if self._listener:
            with suppress(aiohttp.ClientError, ConnectionError):
                if (response := await self._answer(request)) is not None:
                    return response
        await self._stall_if_silenced(request)
        _abort(request.protocol)
        return web.Response()

    async def _answer(self, request: web.BaseRequest) -> web.StreamResponse | None:
        """Return the response, or None to close the connection without finishing one."""
        body = await request.content.read()
        await self._stall_if_silenced(request)
        headers = _without(request.headers, *_CREDENTIALS)
        port = request.get_extra_info("peername", ("", 0))[1]
        seen = RelayedRequest(request.method, request.path, {**request.query}, headers, body, port)
        self.requests.append(seen)
        fault = next((fault for fault in self.faults if fault.takes(seen)), None)
        if fault and fault.reply:
            seen.status = fault.reply.status
            await self._hold(request, time.monotonic(), watch=False)
            return web.Response(
                status=fault.reply.status, body=fault.reply.body, headers=fault.reply.headers
            )
        # Nothing could be injected into a compressed watch.
        skipped = (*_PER_HOP, "Accept-Encoding") if seen.watch else _PER_HOP
        async with self._session.request(
            request.method,
            URL(self._upstream + request.raw_path, encoded=True),
            headers=_without(request.headers, *skipped),
            data=body or None,
            allow_redirects=False,
        ) as reply:
            seen.status = reply.status
            if fault:
                return None
            if seen.watch and reply.status == 200:
                return await self._stream(request, reply)
            content = await reply.read()
        await self._hold(request, time.monotonic(), watch=False)
        headers = _without(reply.headers, *_PER_HOP)
        return web.Response(status=reply.status, body=content, headers=headers)

    async def _stream(
        self, request: web.BaseRequest, reply: aiohttp.ClientResponse
    ) -> web.StreamResponse | None:
        await self._stall_if_silenced(request)
        response = web.StreamResponse(headers=_without(reply.headers, *_PER_HOP))
        stream = Stream()
        self.watches.add(stream)
        filling = asyncio.create_task(stream.fill(reply))
        try:
            await response.prepare(request)
            while True:
                arrived, piece = await stream.pieces.get()
                await self._hold(request, arrived, watch=True)
                if isinstance(piece, Exception):
                    return None
                if not piece:
                    return response
                await response.write(piece)
        finally:
            self.watches.discard(stream)
            if reply.connection and reply.connection.transport:
                reply.connection.transport.abort()  # a TLS goodbye could outlast the event loop
            filling.cancel()
            await asyncio.wait([filling])

    async def _hold(self, request: web.BaseRequest, since: float, *, watch: bool) -> None:
        while (
            left := since + (self._watch_delay if watch else self._delay) - time.monotonic()
        ) > 0:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._delay_changed.wait(), left)
        await self._stall_if_silenced(request)

    async def _stall_if_silenced(self, request: web.BaseRequest) -> None:
        if request.protocol in self._silenced:
            # aiohttp cancels the handler when the client hangs up.
            await asyncio.Event().wait()


def _abort(connection: web.RequestHandler) -> None:
    if connection.transport:
        connection.transport.abort()


def _without(headers: CIMultiDictProxy[str], *names: str) -> CIMultiDict[str]:
    kept = headers.copy()
    for name in names:
        kept.popall(name, None)
    return kept
