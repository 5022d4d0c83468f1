"""Carries `enqueue` calls to the replica that holds the key.

They ride in an annotation of the sender's own Lease, which it renews and every replica lists
anyway, so they cost no request and arrive within two retry periods.
"""

import asyncio
import contextlib
import json
from collections.abc import Callable, Iterable

import msgspec

from netctl.api.model import Key
from netctl.base.clock import Clock, Timer
from netctl.runtime.sharding.peers import PeerLease

ANNOTATION = "netctl.io/enqueued"
# A quarter of what an object's annotations may hold. Past it, all keys are asked for.
_MAX_BYTES = 64 * 1024

#: A controller's name, and a key or None for all of them.
_Request = tuple[str, Key | None]
_Stored = list[tuple[int, str, Key | None]]


class Forwarding:
    """Numbers this replica's requests and offers each for `lifetime` seconds. It reads others'."""

    def __init__(self, lifetime: float, clock: Clock) -> None:
        #: By controller: queues a key, or all for None, as far as this replica holds it.
        self.receivers: dict[str, Callable[[Key | None], None]] = {}
        self._lifetime, self._clock = lifetime, clock
        self._loop: asyncio.AbstractEventLoop | None = None
        self._delayed: dict[_Request, tuple[float, Timer]] = {}
        #: The number of each request on offer, and when it was made.
        self._outbox: dict[_Request, tuple[int, float]] = {}
        self._last_number = 0
        #: By peer: its annotation when last read, and the highest number in it.
        self._read: dict[str, tuple[str, int]] = {}

    def start(self) -> None:
        """Begin to accept requests. Call it on the event loop."""
        self._loop = asyncio.get_running_loop()

    def stop(self) -> None:
        """Ignore further requests, and drop those that are not yet due."""
        self._loop = None
        while self._delayed:
            self._delayed.popitem()[1][1].cancel()

    def send(self, controller: str, key: Key | None, after: float) -> None:
        """Ask for a key to be queued in `after` seconds. Call it from any thread."""
        if loop := self._loop:
            loop.call_soon_threadsafe(self._schedule, (controller, key), after)

    def annotation(self) -> str | None:
        """Return what this replica's Lease should offer now, or None if there is nothing."""
        oldest = self._clock.now() - self._lifetime
        self._outbox = {request: made for request, made in self._outbox.items() if made[1] > oldest}
        if len(text := self._encode()) > _MAX_BYTES:
            controllers = {controller for controller, _ in self._outbox}
            self._outbox.clear()
            for controller in controllers:
                self._offer((controller, None))
            text = self._encode()
        return text if self._outbox else None

    def receive(self, leases: Iterable[PeerLease]) -> None:
        """Deliver the requests in these Leases that have not been delivered yet."""
        before, self._read = self._read, {}
        for lease in leases:
            if not (text := lease.metadata.annotations.get(ANNOTATION)):
                continue
            old_text, last = before.get(lease.metadata.name, ("", 0))
            requests: _Stored = []
            if text != old_text:
                with contextlib.suppress(ValueError):
                    requests = msgspec.json.decode(text, type=_Stored)
            for number, controller, key in requests:
                if number > last:
                    self._deliver((controller, key))
            self._read[lease.metadata.name] = text, max([last, *(found[0] for found in requests)])

    def _schedule(self, request: _Request, after: float) -> None:
        """Offer a request now or later. As in a workqueue, the earliest time wins."""
        due = self._clock.now() + after
        pending = self._delayed.get(request)
        if self._loop is None or (pending and pending[0] <= due):
            return
        if pending:
            self._delayed.pop(request)[1].cancel()
        if after > 0:
            self._delayed[request] = due, self._clock.call_later(after, lambda: self._due(request))
        else:
            self._offer(request)

    def _due(self, request: _Request) -> None:
        del self._delayed[request]
        self._offer(request)
        self._deliver(request)  # the key may have come to this replica meanwhile

    def _offer(self, request: _Request) -> None:
        self._last_number += 1
        self._outbox[request] = self._last_number, self._clock.now()

    def _deliver(self, request: _Request) -> None:
        if receiver := self.receivers.get(request[0]):
            receiver(request[1])

    def _encode(self) -> str:
        stored = [(number, *request) for request, (number, _) in self._outbox.items()]
        return json.dumps(stored, separators=(",", ":"))
