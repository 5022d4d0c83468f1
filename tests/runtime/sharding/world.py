"""Simulated time, clocks, network and Lease API, on which the real sharding code runs."""

import asyncio
import contextlib
import math
import selectors

import msgspec

from netctl.base.clock import Clock
from netctl.client.errors import OutcomeUnknown, Unreachable, error_from_status

REQUEST_TIMEOUT = 5


class _Skipping(selectors.SelectSelector):
    time = 0.0

    def select(self, timeout=None):
        self.time += timeout
        return []


class VirtualLoop(asyncio.SelectorEventLoop):
    """An event loop that jumps to its next timer in place of waiting for it."""

    def __init__(self):
        self._skipping = _Skipping()
        super().__init__(self._skipping)

    def time(self):
        return self._skipping.time


class _Alarm:
    def __init__(self, clock, at, callback):
        self._clock, self._callback = clock, callback
        self._handle = clock.loop.call_at(at, self._ring)

    def _ring(self):
        loop, frozen_until = self._clock.loop, self._clock.frozen_until
        if frozen_until <= loop.time() + 1e-6:
            self._callback()
        elif frozen_until < math.inf:
            self._handle = loop.call_at(frozen_until, self._ring)

    def cancel(self):
        self._handle.cancel()


class ProcessClock(Clock):
    """One process's clock, with its own start and speed. While frozen it runs but wakes nobody."""

    def __init__(self, offset, rate):
        self.loop, self._offset, self._rate = asyncio.get_running_loop(), offset, rate
        self.frozen_until = -math.inf
        self.now = lambda: offset + rate * self.loop.time()

    def true_time(self, reading):
        return (reading - self._offset) / self._rate

    def call_later(self, delay, callback):
        return _Alarm(self, self.loop.time() + max(delay, 0) / self._rate + 1e-6, callback)

    async def sleep(self, delay):
        woken = asyncio.Event()
        alarm = self.call_later(delay, woken.set)
        try:
            await woken.wait()
        finally:
            alarm.cancel()


class LeaseServer:
    """Leases with conditional writes, as the tests on a real API server show them to behave."""

    def __init__(self):
        self.leases, self.watchers, self.writes = {}, [], 0
        self._encoded = {}

    def handle(self, method, path, params, body):
        name = path.partition("/leases")[2].strip("/")
        sent = msgspec.json.decode(body) if body else {}
        if method == "GET" and not name:
            label = params["labelSelector"].partition("=")[0]
            names = [n for n, o in self.leases.items() if label in o["metadata"].get("labels", ())]
            return b'{"items":[%b]}' % b",".join(self._encoded[name] for name in names)
        if method == "POST":
            name = sent["metadata"]["name"]
            return _failure(409, "AlreadyExists") if name in self.leases else self._put(name, sent)
        if name not in self.leases:
            return _failure(409, "Conflict") if method == "PUT" else _failure(404, "NotFound", name)
        if method == "GET":
            return self._encoded[name]
        wanted = sent.get("metadata", sent.get("preconditions", {})).get("resourceVersion")
        if wanted not in (None, self.leases[name]["metadata"]["resourceVersion"]):
            return _failure(409, "Conflict")
        if method == "PUT":
            return self._put(name, sent)
        del self.leases[name]
        return b"{}"

    def _put(self, name, lease):
        self.writes += 1
        lease["metadata"]["resourceVersion"] = str(self.writes)
        self.leases[name], self._encoded[name] = lease, msgspec.json.encode(lease)
        for watched, changed in self.watchers:
            if watched == name:
                changed.set()
        return self._encoded[name]


def _failure(code, reason, name=""):
    details = {"group": "coordination.k8s.io", "kind": "leases", "name": name}
    status = {"kind": "Status", "apiVersion": "v1", "status": "Failure", "message": reason}
    body = msgspec.json.encode(status | {"code": code, "reason": reason, "details": details})
    return error_from_status(code, body)


class Link:
    """One process's connection to the server. It stands in for a `Transport`."""

    def __init__(self, server, clock, chance):
        self._server, self._clock, self._chance = server, clock, chance
        #: The share of requests, and of replies, that are lost or arrive very late.
        self.faults = 0.0
        #: Requests for a path that ends in this are all lost.
        self.deaf_to = None
        self.closed = False

    def _delay(self):
        if self._chance.random() >= self.faults:
            return self._chance.uniform(0.001, 0.01)
        return self._chance.choice([None, self._chance.uniform(0, 4), self._chance.uniform(5, 40)])

    async def request(self, method, path, *, params=None, body=None, retry=True):
        if self.closed:
            raise Unreachable("closed")
        clock, answer = self._clock, asyncio.Future()

        def deliver(reply):
            if not answer.done():
                answer.set_result(reply)

        def arrive():  # also after the sender has given up
            reply = self._server.handle(method, path, params, body)
            if (back := self._delay()) is not None:
                clock.call_later(back, lambda: deliver(reply))

        blocked = self.deaf_to and path.endswith(self.deaf_to)
        if not blocked and (out := self._delay()) is not None:
            clock.loop.call_later(out, arrive)
        silence = Unreachable if method == "GET" else OutcomeUnknown
        timeout = clock.call_later(REQUEST_TIMEOUT, lambda: deliver(silence("no answer")))
        try:
            reply = await answer
        finally:
            timeout.cancel()
        if isinstance(reply, Exception):
            raise reply
        return reply

    @contextlib.asynccontextmanager
    async def stream(self, path, *, params):
        name, changed = params["fieldSelector"].partition("=")[2], asyncio.Event()
        await self._clock.sleep(0.001)

        async def batches():
            while True:
                await changed.wait()
                changed.clear()
                delay = self._delay()
                await self._clock.sleep(delay or 0)
                if delay is None:
                    raise Unreachable("the watch was cut")
                yield [b"{}"]

        self._server.watchers.append((name, changed))
        try:
            async with contextlib.aclosing(batches()) as opened:
                yield opened
        finally:
            self._server.watchers.remove((name, changed))

    async def close(self):
        pass
