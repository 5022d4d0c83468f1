"""Just enough HTTP for probes and scrapes: one request without a body on each connection.

Importing a web framework for this would double the time that a program takes to start.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from http import HTTPStatus
from typing import NamedTuple, TypeAlias
from urllib.parse import parse_qs, unquote

from netctl.base.logs import get_logger

log = get_logger(__name__)

_TIMEOUT = 10


class Request(NamedTuple):
    """What was asked for."""

    method: str
    path: str
    query: dict[str, list[str]]


class Reply(NamedTuple):
    """What to answer."""

    status: int
    body: bytes
    media: str = "text/plain; charset=utf-8"


Handler: TypeAlias = Callable[[Request], Awaitable[Reply]]


@contextlib.asynccontextmanager
async def serving(host: str | None, port: int, handler: Handler) -> AsyncIterator[int]:
    """Listen for the length of a block, and give the port. Raise `OSError` if it is taken."""

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        # The end of the event loop cancels open connections, which is no error either.
        ignored = OSError, EOFError, asyncio.LimitOverrunError, asyncio.CancelledError
        writer.transport.set_write_buffer_limits(0)  # so that `drain` waits for the last byte
        try:
            with contextlib.suppress(*ignored):
                head = await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), _TIMEOUT)
                writer.write(await _respond(head, handler))
                await asyncio.wait_for(writer.drain(), _TIMEOUT)
        finally:
            writer.transport.abort()  # `close` would wait for ever on a client that does not read

    with contextlib.closing(await asyncio.start_server(answer, host, port)) as server:
        yield server.sockets[0].getsockname()[1]


async def _respond(head: bytes, handler: Handler) -> bytes:
    method, _, rest = head.decode("latin-1").partition(" ")
    path, _, query = rest.partition(" ")[0].partition("?")
    try:
        reply = await handler(Request(method, unquote(path), parse_qs(query, True)))
    except Exception:
        log.exception("cannot answer a request", path=path)
        reply = Reply(500, b"see the log\n")
    lines = (
        f"HTTP/1.1 {reply.status} {HTTPStatus(reply.status).phrase}\r\nConnection: close\r\n"
        f"Content-Type: {reply.media}\r\nContent-Length: {len(reply.body)}\r\n\r\n"
    )
    return lines.encode() + (b"" if method == "HEAD" else reply.body)
