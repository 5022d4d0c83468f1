"""Keeps a burst of reviews from holding the event loop, which also has to renew the Lease."""

import asyncio
import heapq
import itertools
import time
from typing import Any

#: How many bytes of reviews are worked on before the loop gets a rest.
BATCH_BYTES = 256 << 10
#: What a review counts for at least, since even an empty one takes time.
_LEAST_BYTES = 4 << 10
#: The length of a rest, as a share of the time that the batch before it took.
_REST_SHARE = 0.25


class Pacer:
    """Lets reviews onto the event loop in batches, smallest first, and rests after each batch.

    The work on a review grows with its size, so size stands for cost. A review that is larger than
    a batch is one by itself. While the current batch has room, a review does not wait at all.
    """

    def __init__(self) -> None:
        self._waiting: list[tuple[int, int, asyncio.Future[None]]] = []
        self._arrivals = itertools.count()
        self._batch_bytes = 0
        #: The tasks that were given a turn and have not let the loop run since.
        self._running: set[asyncio.Task[Any] | None] = set()

    async def turn(self, size: int) -> None:
        """Wait for leave to work on `size` bytes, until the caller next awaits something."""
        size = max(size, _LEAST_BYTES)
        loop = asyncio.get_running_loop()
        if not self._batch_bytes:
            self._batch_bytes = size
            loop.call_soon(self._rest, time.monotonic())
        elif self._batch_bytes + size <= BATCH_BYTES:
            self._batch_bytes += size
        else:
            called: asyncio.Future[None] = loop.create_future()
            heapq.heappush(self._waiting, (size, next(self._arrivals), called))
            await called
        task = asyncio.current_task()
        self._running.add(task)
        loop.call_soon(self._running.discard, task)

    async def resume(self, size: int) -> None:
        """Take another turn if the caller has lost its own, as a hook does by making a lookup."""
        if asyncio.current_task() not in self._running:
            await self.turn(size)

    def _rest(self, started: float) -> None:
        rest = (time.monotonic() - started) * _REST_SHARE
        asyncio.get_running_loop().call_later(rest, self._start_batch)

    def _start_batch(self) -> None:
        self._batch_bytes = 0
        while self._waiting:
            size, _, called = self._waiting[0]
            if self._batch_bytes and self._batch_bytes + size > BATCH_BYTES:
                break
            heapq.heappop(self._waiting)
            if not called.cancelled():
                self._batch_bytes += size
                called.set_result(None)
        if self._batch_bytes:
            # The loop runs callbacks in order, so this one comes after the reviews just woken.
            asyncio.get_running_loop().call_soon(self._rest, time.monotonic())
