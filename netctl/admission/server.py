"""The HTTPS server in front of the hooks and conversions, and the bounds on what it takes on."""

import asyncio
import contextlib
import re
import ssl
import time
from collections.abc import AsyncIterator, Iterable
from typing import Protocol, get_args

from aiohttp import web

from netctl.admission import wire
from netctl.admission.pacing import Pacer
from netctl.base.errors import ConfigError
from netctl.base.logs import get_logger
from netctl.base.metrics import POWERS_OF_TEN, Registry
from netctl.runtime.addresses import split_address

log = get_logger(__name__)

#: The most bytes of request bodies that are in the server at once.
MAX_HELD_BYTES = 32 << 20
# Bodies up to this size have as much room again, so that large ones cannot crowd them out.
_SMALL_BYTES = 64 << 10
# A review that has waited for this share of its timeout is refused while the answer can be of use.
_QUEUE_SHARE = 0.5
# The API server says how long it will wait, rounded up to whole seconds.
_TIMEOUT = re.compile(r"timeout=([1-9][0-9]?)s")


class Responder(Protocol):
    """What answers the reviews that are sent to one path."""

    path: str
    timeout: int
    max_bytes: int

    async def answer(self, body: bytes, arrived: float, timeout: float) -> wire.Answer:
        """Answer a review, or raise `wire.NotAReview`."""


class _Server:
    def __init__(self, pacer: Pacer, metrics: Registry) -> None:
        self._pacer, self._held_bytes = pacer, 0
        stem, by_hook = "controller_runtime_webhook", ["webhook"]
        self._requests = metrics.counter(
            f"{stem}_requests_total", "Admission requests, by HTTP status.", [*by_hook, "code"]
        )
        self._in_flight = metrics.gauge(
            f"{stem}_requests_in_flight", "Admission requests being served.", by_hook
        )
        self._latency = metrics.histogram(
            f"{stem}_latency_seconds", "Time to serve an admission request.", by_hook, POWERS_OF_TEN
        )
        self._panics = metrics.counter(f"{stem}_panics_total", "Exceptions in hooks.").labels()
        self._results = metrics.counter(
            "netctl_webhook_reviews_total", "Reviews, by their result.", [*by_hook, "result"]
        )

    def route(self, responder: Responder) -> web.RouteDef:
        """Serve one path, and count what happens at it."""
        path = responder.path
        in_flight, latency = self._in_flight.labels(path), self._latency.labels(path)
        # These series exist from the start, so that an alert on their rate sees the first one.
        for code in ("200", "429", "500"):
            self._requests.labels(path, code)
        for result in get_args(wire.Result):
            self._results.labels(path, result)

        async def handle(request: web.Request) -> web.Response:
            arrived, code = time.monotonic(), 500
            in_flight.inc()
            try:
                response = await self._respond(responder, request, arrived)
                code = response.status
                return response
            finally:
                in_flight.dec()
                latency.observe(time.monotonic() - arrived)
                self._requests.labels(path, str(code)).inc()

        return web.post(path, handle)

    async def _respond(
        self, responder: Responder, request: web.Request, arrived: float
    ) -> web.Response:
        asked = _TIMEOUT.fullmatch(request.query_string)
        timeout = min(responder.timeout, int(asked[1])) if asked else responder.timeout
        chunks: list[bytes] = []
        try:
            if refusal := await self._read(request, chunks, responder.max_bytes, timeout):
                return refusal
            chunks[:] = [body := b"".join(chunks)]
            try:
                async with asyncio.timeout(timeout * _QUEUE_SHARE):
                    await self._pacer.turn(len(body))
            except TimeoutError:
                return _overloaded()
            answer = await responder.answer(body, arrived, timeout)
        except wire.NotAReview as error:
            return web.Response(status=400, text=f"{error}\n")
        finally:
            self._held_bytes -= sum(map(len, chunks))
        self._results.labels(responder.path, answer.result).inc()
        self._panics.inc(answer.crashed)
        return web.Response(body=answer.body, content_type="application/json")

    async def _read(
        self, request: web.Request, chunks: list[bytes], max_bytes: int, timeout: float
    ) -> web.Response | None:
        """Read the body into `chunks`, which count as held. Return a refusal if there is one.

        Only bytes that have arrived are counted, so a stalled sender does not take up the room.
        """
        received = 0
        try:
            async with asyncio.timeout(timeout):
                while True:
                    size = max(received, request.content_length or 0)
                    if size > max_bytes:
                        text = f"the body is over {max_bytes >> 20} MiB\n"
                        return web.Response(status=413, text=text)
                    room = MAX_HELD_BYTES * (2 if size <= _SMALL_BYTES else 1)
                    if self._held_bytes - received + size > room:
                        return _overloaded()
                    if not (chunk := await request.content.readany()):
                        return None
                    chunks.append(chunk)
                    received += len(chunk)
                    self._held_bytes += len(chunk)
        except (TimeoutError, ConnectionError, web.RequestPayloadError):
            return web.Response(status=408, text="the body did not arrive\n")


def _overloaded() -> web.Response:
    # Given Retry-After, the API server tries again for as long as the hook's timeout allows.
    text = "too many reviews are waiting\n"
    return web.Response(status=429, text=text, headers={"Retry-After": "1"})


@contextlib.asynccontextmanager
async def serving(
    responders: Iterable[Responder],
    address: str,
    tls: ssl.SSLContext,
    pacer: Pacer,
    metrics: Registry,
) -> AsyncIterator[None]:
    """Listen for the length of a block. Reviews that are under way at its end are finished."""
    application = web.Application()
    application.add_routes(map(_Server(pacer, metrics).route, responders))
    runner = web.AppRunner(application, access_log=None, auto_decompress=False, shutdown_timeout=30)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, *split_address(address), ssl_context=tls).start()
        except OSError as error:
            raise ConfigError(f"cannot serve webhooks on {address}: {error.strerror}") from None
        log.info("serving webhooks", address=address)
        yield
    finally:
        await runner.cleanup()
