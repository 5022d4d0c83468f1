"""One HTTP/1.1 connection, which carries one request at a time. httptools parses the replies."""

import asyncio
import zlib
from typing import cast

import httptools

_MAX_HEAD_BYTES = 1 << 20
#: A stream's socket is not read while its consumer is this far behind.
_MAX_UNREAD_BYTES = 1 << 20


class Broken(OSError):
    """The connection ended early, or what came over it was not HTTP."""


class Reply:
    """The answer to one request, as far as it has arrived. The `on_` methods are httptools'."""

    def __init__(self, *, streamed: bool) -> None:
        self.parser = httptools.HttpResponseParser(self)
        #: 0 until all the headers have arrived.
        self.status = 0
        self.retry_after = b""
        self.warnings: list[bytes] = []
        self.chunks: list[bytes] = []
        self.complete = self.keep_alive = False
        #: Whether the body is of use before it is complete. That of a failure never is.
        self.streamed = streamed
        #: False if only the end of the connection marks the end of the body.
        self.delimited = False
        self._gzip: zlib._Decompress | None = None

    @property
    def cut_short(self) -> bool:
        """Whether a compressed body has begun, and its end has not come."""
        return bool(self._gzip and self.chunks and not self._gzip.eof)

    def on_header(self, name: bytes, value: bytes) -> None:
        name = name.lower()
        if name in (b"content-length", b"transfer-encoding"):
            self.delimited = True
        elif name == b"warning":
            self.warnings.append(value)
        elif name == b"retry-after":
            self.retry_after = value
        elif name == b"content-encoding" and value == b"gzip":
            self._gzip = zlib.decompressobj(16 + zlib.MAX_WBITS)

    def on_headers_complete(self) -> None:
        status = self.parser.get_status_code()
        if self.status:
            raise Broken("a second reply")
        if status >= 200:  # anything less comes before the real reply
            self.status, self.streamed = status, self.streamed and status == 200

    def on_body(self, chunk: bytes) -> None:
        self.chunks.append(self._gzip.decompress(chunk) if self._gzip else chunk)

    def on_message_complete(self) -> None:
        if self.cut_short:
            raise Broken("the compressed body is cut short")
        if self.status:
            self.complete, self.keep_alive = True, self.parser.should_keep_alive()

    def take(self) -> bytes:
        """Return the part of the body that has arrived since the last call."""
        data = b"".join(self.chunks)
        self.chunks.clear()
        return data


class Connection(asyncio.Protocol):
    """Failures are raised as OSError, or as whatever was given to `abort`."""

    #: Where requests are written: with TLS, a layer above `socket`.
    transport: asyncio.Transport
    socket: asyncio.Transport

    def __init__(self) -> None:
        self.error: Exception | None = None
        self.idle_since = 0.0
        self._loop = asyncio.get_running_loop()
        self._reply: Reply | None = None
        self._waiter: asyncio.Future[None] | None = None
        self._unread = 0
        self._paused = False

    @property
    def usable(self) -> bool:
        """Whether it can be written to. A reset closes the socket a moment before we are told."""
        return not (self.error or self.socket.is_closing())

    def send(self, request: bytes, *, streamed: bool = False) -> Reply:
        """Write a request, before any other code can run. Then `wait` for the reply."""
        self._reply, self._unread = Reply(streamed=streamed), 0
        self.transport.write(request)
        return self._reply

    async def wait(self) -> None:
        """Wait for the whole reply or, if it is streamed, for the next part of it."""
        if self.error:
            raise self.error
        self._unread = 0
        self.resume()
        self._waiter = self._loop.create_future()
        await self._waiter

    def finish(self) -> bool:
        """Let go of the reply. Close the connection unless it is fit for another, and say which."""
        reply, self._reply = self._reply, None
        if reply:
            del reply.parser  # they refer to each other
        reusable = self.usable and (reply is None or reply.keep_alive)
        if not reusable or self.transport.get_write_buffer_size():
            self.abort()
            return False
        self.resume()
        return True

    def pause(self) -> None:
        """Leave what arrives with the kernel, where it costs this process nothing, until `wait`."""
        if not self._paused and not self.socket.is_closing():
            self._paused = True
            self.socket.pause_reading()

    def resume(self) -> None:
        """Read the socket again."""
        if self._paused and not self.socket.is_closing():
            self._paused = False
            self.socket.resume_reading()

    def abort(self, error: Exception | None = None) -> None:
        """Close at once, with no goodbye: a dead peer would keep the socket open for 30 s."""
        self.error = self.error or error or Broken("the connection was closed")
        self.transport.abort()
        self._wake()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = self.socket = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        reply = self._reply
        if reply is None:
            self.abort()
            return
        self._unread += len(data)
        try:
            reply.parser.feed_data(data)
            if not reply.status and self._unread > _MAX_HEAD_BYTES:
                raise httptools.HttpParserError
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self.abort(Broken("the reply is not valid HTTP"))
            return
        if reply.complete:
            self._wake()
        elif reply.streamed and reply.status:
            self._wake()
            if self._unread > _MAX_UNREAD_BYTES:
                self.pause()

    def eof_received(self) -> None:
        # Without this, the connection would look usable while TLS says its goodbyes.
        self.connection_lost(None)

    def connection_lost(self, exc: Exception | None) -> None:
        reply = self._reply
        if reply and reply.status and not (reply.delimited or reply.cut_short or self.error or exc):
            reply.complete = True
        self.error = self.error or Broken(str(exc or "") or "the server closed the connection")
        self._wake()

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)
