"""A streamed reply, as batches of lines."""

from typing import Self

import aiohttp

from netctl.base.clock import Clock
from netctl.base.text import describe
from netctl.client.errors import Silent, Unreachable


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


class _Ended(Exception):
    pass


class Lines:
    """Iterates over all the complete lines that have arrived. A cut-off last line is dropped.

    Only time spent waiting here counts as silence, so a slow consumer does not cause it.
    """

    def __init__(
        self, content: aiohttp.StreamReader, limit: int, idle_timeout: float, clock: Clock
    ) -> None:
        self._content, self._idle_timeout, self._clock = content, idle_timeout, clock
        self._feed = LineSplitter(limit).feed
        self._waiting_since: float | None = None
        self._timer = clock.call_later(idle_timeout, self._check_silence)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> list[bytes]:
        try:
            while True:
                self._waiting_since = self._clock.now()
                if not (chunk := await self._content.readany()):
                    raise StopAsyncIteration
                if lines := self._feed(chunk):
                    return lines
        except _Ended:
            raise StopAsyncIteration from None
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
            raise Unreachable(f"the watch's connection broke: {describe(error)}") from None
        finally:
            self._waiting_since = None

    def end(self) -> None:
        """Finish the iteration, as a clean close does."""
        self._timer.cancel()
        if not self._content.is_eof():
            self._content.set_exception(_Ended())

    def _check_silence(self) -> None:
        since = self._waiting_since
        left = self._idle_timeout - (0 if since is None else self._clock.now() - since)
        if left > 0.001:
            self._timer = self._clock.call_later(left, self._check_silence)
        else:
            self._content.set_exception(Silent(f"nothing arrived for {self._idle_timeout:g} s"))
