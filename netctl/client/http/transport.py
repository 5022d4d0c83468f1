"""HTTP to one API server: credentials, deadlines, retries and typed errors. Bodies are bytes."""

import asyncio
import errno
import functools
import os
import re
import ssl
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import TypeAlias
from urllib.parse import quote, urlencode, urlsplit

from netctl.base import tracing
from netctl.base.bucket import TokenBucket
from netctl.base.clock import REAL_CLOCK, Clock
from netctl.base.deadline import Deadline
from netctl.base.metrics import Registry
from netctl.base.text import describe, printable, quoted
from netctl.client.auth.credentials import Credential, Credentials
from netctl.client.auth.identity import Config
from netctl.client.errors import (
    ApiError,
    OutcomeUnknown,
    ResourceVersionTooLarge,
    Silent,
    Unauthorized,
    Unreachable,
    error_from_status,
)
from netctl.client.http.connection import Broken, Connection, Reply
from netctl.client.http.pool import Pool
from netctl.client.http.proxy import is_loopback, proxy_for
from netctl.client.http.settings import DEFAULT_SETTINGS, TransportSettings
from netctl.client.http.stream import Stream
from netctl.client.http.warnings import WarningLog

__all__ = ["Params", "Transport", "TransportSettings"]

#: A query. Pairs can give a name several times.
Params: TypeAlias = Mapping[str, str] | Sequence[tuple[str, str]]

_JSON = "application/json"
_NO_REPLY = "<error>"
_BUCKETS = (0.005, 0.025, 0.1, 0.25, 0.5, 1, 2, 4, 8, 15, 30, 60)
_SECRETS = re.compile(r"/api/v1/(namespaces/[^/]+/)?secrets([/?]|$)")
_PATH = re.compile(r"/[!-~]*")
# A TLS handshake takes milliseconds of CPU, so a thousand at once would hold the event loop.
_STREAMS_CONNECTING = 16


@dataclass(slots=True)
class _Request:
    method: str
    path: str
    query: str
    #: The lines of those that do not depend on the credential.
    headers: str
    #: For each attempt.
    timeout: float
    body: bytes = b""
    before_send: Callable[[], None] | None = None
    streamed: bool = False
    attempts: int = 0
    #: That of the last attempt; 0 if it got no reply.
    status: int = 0


class _Reset(Unreachable):
    """The connection broke where another attempt can do no harm."""


class Transport:
    """A pool of connections to one API server. Make it inside a running loop, and `close` it."""

    def __init__(
        self,
        config: Config,
        settings: TransportSettings = DEFAULT_SETTINGS,
        *,
        user_agent: str = "netctl",
        metrics: Registry | None = None,
        clock: Clock = REAL_CLOCK,
    ) -> None:
        self.config, self.settings, self._clock = config, settings, clock
        self._credentials = Credentials(config, settings, clock)
        self.proxy = proxy_for(config, os.environ)
        self._pool = Pool(config, self.proxy, settings)
        self._host = self._pool.host
        self.user_agent = printable(user_agent)
        self._headers = f"{self._pool.headers}User-Agent: {self.user_agent}\r\n"
        # The server compresses only large replies. On loopback that costs more than it saves.
        remote = self.proxy or not is_loopback(urlsplit(config.server).hostname or "")
        self._encoding = "gzip" if remote and not config.disable_compression else "identity"
        self._warnings = WarningLog()
        self._bucket = TokenBucket(settings.qps, settings.burst, clock) if settings.qps else None
        self._slots = asyncio.Semaphore(settings.max_requests)
        self._stream_slots = asyncio.Semaphore(_STREAMS_CONNECTING)
        self._watches: set[Stream] = set()

        metrics = metrics or Registry()
        self._requests = metrics.counter(
            "rest_client_requests_total", "Attempts at API requests.", ("code", "method", "host")
        )
        self._retries = metrics.counter(
            "rest_client_request_retries_total", "Repeated attempts.", ("code", "verb", "host")
        )
        self._durations = metrics.histogram(
            "rest_client_request_duration_seconds",
            "Time that API requests took, with their waits and retries.",
            ("verb", "host"),
            _BUCKETS,
        )
        self._throttled = metrics.histogram(
            "rest_client_rate_limiter_duration_seconds",
            "Time that API requests waited for the client's own rate limit.",
            ("verb", "host"),
            _BUCKETS,
        )

    async def close(self) -> None:
        """End the streams and close every connection."""
        self._end_watches()
        await self._pool.close()
        await self._credentials.close()

    async def request(
        self,
        method: str,
        path: str,
        *,
        params: Params | None = None,
        body: bytes | None = None,
        content_type: str = _JSON,
        accept: str = _JSON,
        timeout: float | None = None,
        retry: bool = True,
        before_send: Callable[[], None] | None = None,
    ) -> bytes:
        """Return the body of a 2xx reply, or raise ApiError, Unreachable or OutcomeUnknown.

        `path` is already percent-encoded. `timeout` is for each attempt. A write is repeated only
        if the server asked for that or none of it was sent. `retry=False` leaves only the one
        replay after a 401. `before_send` runs in each attempt, in the very step that writes the
        request, so after every wait; what it raises stops the request.
        """
        encoding = self._encoding if method == "GET" else "identity"
        headers = f"Accept: {accept}\r\nAccept-Encoding: {encoding}\r\n"
        if body is not None:
            headers += f"Content-Type: {content_type}\r\nContent-Length: {len(body)}\r\n"
        elif method != "GET":
            headers += "Content-Length: 0\r\n"
        timeout = timeout or self.settings.request_timeout
        request = _Request(method, path, query(params), headers, timeout, body or b"", before_send)
        if not tracing.enabled():
            return await self._with_retries(request, retry)
        about = {"http.request.method": method, "url.path": path, "server.address": self._host}
        with tracing.span(method, about, client=True) as span:
            request.headers += f"traceparent: {tracing.traceparent(span)}\r\n"
            try:
                return await self._with_retries(request, retry)
            finally:
                if request.status:
                    span.set_attribute("http.response.status_code", request.status)
                if request.attempts > 1:
                    span.set_attribute("http.request.resend_count", request.attempts - 1)

    @asynccontextmanager
    async def stream(
        self,
        path: str,
        *,
        params: Params | None = None,
        accept: str = _JSON,
        idle_timeout: float | None = 40,
        resumable: bool = True,
    ) -> AsyncIterator[Stream]:
        """Open a watch or a log, and yield its lines in batches of all that have arrived.

        The iteration ends at a clean close or, if the caller can resume it, when a certificate has
        been replaced. It raises Unreachable at a reset, and Silent after `idle_timeout` seconds
        without a byte. Nothing is throttled or retried here, but for the one replay after a 401.
        """
        headers = f"Accept: {accept}\r\nAccept-Encoding: identity\r\n"
        timeout = idle_timeout or self.settings.request_timeout
        request = _Request("GET", path, query(params), headers, timeout, streamed=True)
        try:
            connection, reply = await self._attempt(request)
        except Unauthorized:
            connection, reply = await self._attempt(request)
        stream = Stream(connection, reply, self.settings.max_event_bytes, idle_timeout, self._clock)
        if resumable:
            self._watches.add(stream)
        try:
            yield stream
        except Unreachable:
            self._pool.drop_idle()
            raise
        finally:
            self._watches.discard(stream)
            stream.end()
            self._pool.release(connection)

    async def credential(self, rejected: Credential | None = None) -> Credential:
        """Return what a request presents now. Pass one that got a 401, to have it replaced."""
        if self._pool.closed:
            raise Unreachable("the API client has been closed")
        if rejected:
            self._credentials.discard(rejected)
        credential = await self._credentials.get()
        if self._pool.use(credential.tls):
            self._end_watches()
        return credential

    async def _with_retries(self, request: _Request, retry: bool) -> bytes:
        clock, settings = self._clock, self.settings
        retries_left = settings.max_retries if retry else 0
        replayed = False
        started = clock.now()
        try:
            while True:
                wait = self._bucket.reserve() if self._bucket else 0
                self._throttled.labels(request.method, self._host).observe(wait)
                if wait:
                    await clock.sleep(wait)
                try:
                    async with self._slots:
                        _, reply = await self._attempt(request)
                    return reply.take()
                except Unauthorized:
                    if replayed:
                        raise
                    replayed = True
                except (ApiError, _Reset) as error:
                    if not retries_left or (delay := retry_delay(error, settings)) is None:
                        raise
                    retries_left -= 1
                    await clock.sleep(delay)
        finally:
            self._durations.labels(request.method, self._host).observe(clock.now() - started)

    async def _attempt(self, request: _Request) -> tuple[Connection, Reply]:
        """Send a request once. The connection is released, unless a stream has opened on it."""
        if not _PATH.fullmatch(request.path):
            raise ValueError(f"{quoted(request.path)} is not a percent-encoded path from the root")
        credential = await self.credential()
        request.status = 0
        try:
            connection, reply = await self._exchange(request, credential)
            request.status = reply.status
        finally:
            labels = (str(request.status or _NO_REPLY), request.method, self._host)
            self._requests.labels(*labels).value += 1
            if request.attempts:
                self._retries.labels(*labels).value += 1
            request.attempts += 1
        if reply.warnings:
            self._warnings.log(reply.warnings, secret=_writes_a_secret(request))
        if reply.streamed or (reply.status < 300 and not request.streamed):
            return connection, reply
        if reply.status == 401:
            self._credentials.discard(credential)
        failure = error_from_status(reply.status, reply.take(), secret=_writes_a_secret(request))
        if reply.retry_after.isdigit():
            failure.retry_after = float(reply.retry_after)
        raise failure

    async def _exchange(
        self, request: _Request, credential: Credential
    ) -> tuple[Connection, Reply]:
        pool, clock = self._pool, self._clock
        head = (
            f"{request.method} {pool.prefix}{request.path}{request.query} HTTP/1.1\r\n"
            f"{self._headers}{request.headers}{credential.header_lines}\r\n"
        )
        data, time_left = head.encode() + request.body, request.timeout
        # A stream keeps its connection, so it leaves the idle ones to requests that are queueing.
        connection = None if request.streamed and self._slots.locked() else pool.take_idle()
        if connection is None:
            started = clock.now()
            connection = await self._connect(request, credential)
            time_left -= clock.now() - started
        opened = False
        try:
            if request.before_send:
                request.before_send()
            reply = connection.send(data, streamed=request.streamed)
            timer = clock.call_later(time_left, lambda: connection.abort(TimeoutError()))
            try:
                while not (reply.complete or (reply.streamed and reply.status)):
                    await connection.wait()
            except OSError as error:
                raise self._no_reply(request, error) from None
            finally:
                timer.cancel()
            opened = reply.streamed
            return connection, reply
        finally:
            if not opened:
                pool.release(connection)

    async def _connect(self, request: _Request, credential: Credential) -> Connection:
        try:
            async with Deadline(self._clock, request.timeout):
                if not request.streamed:
                    return await self._pool.connect(credential.tls)
                async with self._stream_slots:
                    idle = None if self._slots.locked() else self._pool.take_idle()
                    return idle or await self._pool.connect(credential.tls)
        except OSError as error:
            self._pool.drop_idle()
            why = "timed out" if isinstance(error, TimeoutError) else describe(error)
            why = "connection refused" if error.errno == errno.ECONNREFUSED else why
            route = " through the proxy" if self.proxy else ""
            reset = isinstance(
                error, Broken | ConnectionResetError | BrokenPipeError | ssl.SSLEOFError
            )
            message = self._describe(request, f"cannot connect{route}: {why}")
            raise (_Reset if reset else Unreachable)(message) from None

    def _no_reply(self, request: _Request, error: OSError) -> Unreachable | OutcomeUnknown:
        # What killed this connection has probably killed those that were idle beside it.
        self._pool.drop_idle()
        timed_out = isinstance(error, TimeoutError)
        why = f"no answer within {request.timeout:g} s" if timed_out else str(error)
        message = self._describe(request, why)
        if request.method != "GET":
            return OutcomeUnknown(f"{message}; the write may have landed")
        if timed_out:
            return Silent(message) if request.streamed else Unreachable(message)
        return _Reset(message)

    def _describe(self, request: _Request, why: str) -> str:
        return printable(f"{request.method} {self.config.server.rstrip('/')}{request.path}: {why}")

    def _end_watches(self) -> None:
        for stream in self._watches:
            stream.end()


def query(params: Params | None) -> str:
    """Return the query as it follows a path: with its `?`, or empty."""
    if not params:
        return ""
    return _encode(tuple(params if isinstance(params, list | tuple) else dict(params).items()))


@functools.lru_cache(maxsize=64)  # most writes have one of a few queries
def _encode(pairs: tuple[tuple[str, str], ...]) -> str:
    return "?" + urlencode(pairs, quote_via=quote)


def _writes_a_secret(request: _Request) -> bool:
    return request.method != "GET" and bool(_SECRETS.match(request.path))


def retry_delay(error: ApiError | Unreachable, settings: TransportSettings) -> float | None:
    """Return how long to wait before repeating a request, or None if it is not to be repeated."""
    if not isinstance(error, ApiError):
        return settings.retry_delay
    if isinstance(error, ResourceVersionTooLarge) or (error.code != 429 and error.code < 500):
        return None
    if any(cause.reason == "DisruptionBudget" for cause in error.causes):
        return None  # the answer to an eviction, not a sign of load
    if error.retry_after is None:
        return settings.retry_delay if error.code == 429 else None
    return error.retry_after if error.retry_after <= settings.max_retry_after else None
