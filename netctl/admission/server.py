"""The HTTPS server in front of the hooks."""

import asyncio
import contextlib
import re
import time
from collections.abc import AsyncIterator, Iterable
from pathlib import Path
from typing import Any

from aiohttp import web

from netctl.admission import wire
from netctl.admission.certificates import Certificates
from netctl.admission.hook import Hook
from netctl.admission.judge import judge
from netctl.admission.reads import Reads
from netctl.base.clock import Clock
from netctl.base.errors import ConfigError
from netctl.base.logs import get_logger
from netctl.base.metrics import POWERS_OF_TEN, Registry
from netctl.runtime.addresses import split_address
from netctl.runtime.settings import Settings

log = get_logger(__name__)

# The API server says how long it will wait, rounded up to whole seconds.
_TIMEOUT = re.compile(r"timeout=([1-9][0-9]?)s")
_RESULTS = ("allowed", "refused", "error")


class Endpoint:
    """Serves one hook, and counts what it does."""

    def __init__(self, hook: Hook[Any], reads: Reads, metrics: Registry) -> None:
        self.hook, self._reads = hook, reads
        stem, path, by_hook = "controller_runtime_webhook", hook.path, ["webhook"]
        self._requests = metrics.counter(
            f"{stem}_requests_total", "Admission requests, by HTTP status.", [*by_hook, "code"]
        )
        for code in ("200", "500"):
            self._requests.labels(path, code)
        self._in_flight = metrics.gauge(
            f"{stem}_requests_in_flight", "Admission requests being served.", by_hook
        ).labels(path)
        self._latency = metrics.histogram(
            f"{stem}_latency_seconds", "Time to serve an admission request.", by_hook, POWERS_OF_TEN
        ).labels(path)
        self._panics = metrics.counter(f"{stem}_panics_total", "Exceptions in hooks.").labels()
        results = metrics.counter(
            "netctl_webhook_reviews_total", "Reviews, by their result.", [*by_hook, "result"]
        )
        self._results = {result: results.labels(path, result) for result in _RESULTS}

    async def handle(self, request: web.Request) -> web.Response:
        """Answer one HTTP request."""
        started, code = time.monotonic(), 500
        self._in_flight.value += 1
        try:
            response = await self._respond(request)
            code = response.status
            return response
        finally:
            self._in_flight.value -= 1
            self._latency.observe(time.monotonic() - started)
            self._requests.labels(self.hook.path, str(code)).value += 1

    async def _respond(self, request: web.Request) -> web.Response:
        asked = _TIMEOUT.fullmatch(request.query_string)
        timeout = min(self.hook.timeout, int(asked[1])) if asked else self.hook.timeout
        try:
            envelope = wire.parse(await _body(request, timeout))
        except wire.NotAReview as error:
            return web.Response(status=400, text=f"{error}\n")
        except web.HTTPRequestEntityTooLarge:
            return web.Response(status=413, text=f"the body is over {wire.MAX_BYTES >> 20} MiB\n")
        except (TimeoutError, ConnectionError, web.RequestPayloadError):
            return web.Response(status=408, text="the body did not arrive\n")
        response = await judge(self.hook, envelope.request, self._reads, timeout, self._panics)
        result = "allowed"
        if not response["allowed"]:
            result = "error" if response["status"]["code"] == 500 else "refused"
        self._results[result].value += 1
        return web.Response(body=envelope.answer(response), content_type="application/json")


async def _body(request: web.Request, timeout: float) -> bytes:
    if (length := request.content_length or 0) > wire.MAX_BYTES:
        raise web.HTTPRequestEntityTooLarge(wire.MAX_BYTES, length)
    async with asyncio.timeout(timeout):
        return await request.read()


@contextlib.asynccontextmanager
async def serving(
    endpoints: Iterable[Endpoint], settings: Settings, metrics: Registry, clock: Clock
) -> AsyncIterator[None]:
    """Listen for the length of a block. Reviews that are under way at its end are finished."""
    if settings.webhook_cert_dir is None:
        raise ConfigError("webhooks need --webhook-cert-dir, a folder with tls.crt and tls.key")
    certificates = Certificates(Path(settings.webhook_cert_dir), metrics)
    address = settings.webhook_address
    application = web.Application(client_max_size=wire.MAX_BYTES)
    application.add_routes(web.post(found.hook.path, found.handle) for found in endpoints)
    runner = web.AppRunner(application, access_log=None, auto_decompress=False, shutdown_timeout=30)
    await runner.setup()
    following = asyncio.create_task(certificates.follow(clock))
    try:
        site = web.TCPSite(runner, *split_address(address), ssl_context=certificates.context)
        try:
            await site.start()
        except OSError as error:
            raise ConfigError(f"cannot serve webhooks on {address}: {error.strerror}") from None
        log.info("serving webhooks", address=address)
        yield
    finally:
        following.cancel()
        await runner.cleanup()
        await asyncio.wait([following])
