"""A streamed reply, as it arrives or as batches of lines."""

from typing import Self

from netctl.base.clock import Clock, Timer
from netctl.client.errors import Silent, Unreachable
from netctl.client.http.connection import Connection, Reply


class LineSplitter:
    """Splits on the newline byte alone, in time linear in the bytes. Empty lines are skipped."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._partial = bytearray()

    def feed(self, chunk: bytes) -> list[bytes]:
        """Return the lines that `chunk` completes. Raise rather than keep over `limit` bytes."""
        lines = []
        start = 0
        # `find` scans a word at a time, where `split` looks at each byte.
        while (end := chunk.find(b"\n", start)) >= 0:
            line = chunk[start:end]
            if self._partial:
                line = b"".join((self._partial, line))
                self._partial.clear()
            if line:
                lines.append(line)
            start = end + 1
        if start < len(chunk):
            self._partial += chunk[start:]
            if len(self._partial) > self._limit:
                raise Unreachable(f"a watch event is longer than {self._limit} bytes")
        return lines


class Stream:
    """Iterates over all the complete lines that have arrived. A cut-off last line is dropped.

    Only time spent waiting here counts as silence, so a slow consumer does not cause it.
    """

    def __init__(
        self,
        connection: Connection,
        reply: Reply,
        limit: int,
        idle_timeout: float | None,
        clock: Clock,
    ) -> None:
        self._connection, self._reply, self._clock = connection, reply, clock
        self._feed = LineSplitter(limit).feed
        self._waiting_since: float | None = None
        self._ended = False
        self._timer: Timer | None = None
        if idle_timeout:
            self._check_silence(idle_timeout)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> list[bytes]:
        while data := await self.read():
            if lines := self._feed(data):
                return lines
        raise StopAsyncIteration

    async def read(self) -> bytes:
        """Return the bytes that have arrived, whole lines or not. None are left at the end."""
        reply = self._reply
        try:
            while not (data := reply.take()) and not reply.complete:
                self._waiting_since = self._clock.now()
                await self._connection.wait()
        except OSError as error:
            if self._ended:
                return b""
            raise Unreachable(f"the stream's connection broke: {error}") from None
        finally:
            self._waiting_since = None
        return data

    def pause(self) -> None:
        """Leave the socket unread until the next `read`, which then takes all at once."""
        if not self._reply.chunks:
            self._connection.pause()

    def end(self) -> None:
        """Finish the iteration, as a clean close does."""
        self._ended = True
        if self._timer:
            self._timer.cancel()
        if not self._reply.complete:
            self._connection.abort()

    def _check_silence(self, timeout: float) -> None:
        since = self._waiting_since
        left = timeout - (0 if since is None else self._clock.now() - since)
        if left > 0.001:
            self._timer = self._clock.call_later(left, lambda: self._check_silence(timeout))
        else:
            self._connection.abort(Silent(f"nothing arrived for {timeout:g} s"))
