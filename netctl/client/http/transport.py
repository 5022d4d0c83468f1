"""HTTP to one API server: credentials, deadlines, retries and typed errors. Bodies are bytes."""

import asyncio
import errno
import os
import re
import ssl
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from urllib.parse import quote, urlencode

import aiohttp
from multidict import CIMultiDict
from yarl import URL

from netctl.base.bucket import TokenBucket
from netctl.base.clock import REAL_CLOCK, Clock
from netctl.base.deadline import Deadline
from netctl.base.metrics import Registry
from netctl.base.text import describe, printable
from netctl.client.auth.credentials import Credential, Credentials
from netctl.client.config import Config
from netctl.client.errors import (
    ApiError,
    OutcomeUnknown,
    ResourceVersionTooLarge,
    Silent,
    Unauthorized,
    Unreachable,
    error_from_status,
)
from netctl.client.http.lines import Lines
from netctl.client.http.pool import Attempt, GuardedBody, Pool, current_attempt
from netctl.client.http.proxy import proxy_for
from netctl.client.http.settings import DEFAULT_SETTINGS, TransportSettings

__all__ = ["Transport", "TransportSettings"]

_JSON = "application/json"
_NO_REPLY = "<error>"
_BUCKETS = (0.005, 0.025, 0.1, 0.25, 0.5, 1, 2, 4, 8, 15, 30, 60)
_SECRETS = re.compile(r"/api/v1/(namespaces/[^/]+/)?secrets(/|$)")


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
        self._tls: ssl.SSLContext | None = None
        proxy = proxy_for(config, os.environ)
        self._proxy = URL(proxy) if proxy else None
        server = URL(config.server)
        self._scheme, self._host = server.scheme, server.raw_authority
        self._prefix = server.raw_path.rstrip("/")
        self._headers = (("User-Agent", user_agent), ("Accept-Encoding", "identity"))
        self._bucket = TokenBucket(settings.qps, settings.burst, clock) if settings.qps else None
        self._slots = asyncio.Semaphore(settings.max_requests)
        self._streams: set[Lines] = set()
        self._pool = Pool(settings)
        self._session = self._pool.session(
            aiohttp.ClientTimeout(total=None, sock_connect=settings.connect_timeout)
        )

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
        self._end_streams()
        await self._session.close()
        await self._credentials.close()

    async def request(
        self,
        method: str,
        path: str,
        *,
        params: Mapping[str, str] | None = None,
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
        replay after a 401. `before_send` runs in each attempt once a connection is in hand, so
        after every wait; what it raises stops the request.
        """
        url, clock, settings = self._url(path, params), self._clock, self.settings
        timeout = timeout or settings.request_timeout
        headers = [("Accept", accept)]
        if body is not None:
            headers.append(("Content-Type", content_type))
        retries_left = settings.max_retries if retry else 0
        replayed = again = False
        started = clock.now()
        try:
            while True:
                wait = self._bucket.reserve() if self._bucket else 0
                self._throttled.labels(method, self._host).observe(wait)
                if wait:
                    await clock.sleep(wait)
                try:
                    async with self._slots:
                        attempt = Attempt(before_send)
                        _, reply = await self._send(
                            attempt, method, url, headers, body, timeout, again=again
                        )
                    return reply
                except Unauthorized:
                    if replayed:
                        raise
                    replayed = True
                except (ApiError, _Reset) as error:
                    if not retries_left or (delay := retry_delay(error, settings)) is None:
                        raise
                    retries_left -= 1
                    await clock.sleep(delay)
                again = True
        finally:
            self._durations.labels(method, self._host).observe(clock.now() - started)

    @asynccontextmanager
    async def stream(
        self,
        path: str,
        *,
        params: Mapping[str, str] | None = None,
        accept: str = _JSON,
        idle_timeout: float = 40,
    ) -> AsyncIterator[AsyncIterator[list[bytes]]]:
        """Open a watch and yield its lines, in batches of all that have arrived.

        The iteration ends at a clean close, or when a certificate has been replaced. It raises
        Unreachable at a reset, and Silent after `idle_timeout` seconds without a byte. Nothing is
        throttled or retried here, but for the one replay after a 401.
        """
        url, headers = self._url(path, params), [("Accept", accept)]
        for again in (False, True):
            try:
                response, _ = await self._send(
                    Attempt(None), "GET", url, headers, None, idle_timeout, again=again, stream=True
                )
                break
            except Unauthorized:
                if again:
                    raise
        lines = Lines(response.content, self.settings.max_event_bytes, idle_timeout, self._clock)
        self._streams.add(lines)
        try:
            yield lines
        except Unreachable:
            self._pool.drop_idle()
            raise
        finally:
            self._streams.discard(lines)
            lines.end()
            response.close()

    def _url(self, path: str, params: Mapping[str, str] | None) -> URL:
        return URL.build(
            scheme=self._scheme,
            authority=self._host,
            path=self._prefix + path,
            query_string=urlencode(params, quote_via=quote) if params else "",
            encoded=True,
        )

    async def _send(
        self,
        attempt: Attempt,
        method: str,
        url: URL,
        headers: list[tuple[str, str]],
        body: bytes | None,
        timeout: float,
        *,
        again: bool,
        stream: bool = False,
    ) -> tuple[aiohttp.ClientResponse, bytes]:
        """Make one attempt. The body is read, unless it is that of a stream that has opened."""
        credential = await self._credential()
        code = _NO_REPLY
        token = current_attempt.set(attempt)
        try:
            async with Deadline(self._clock, timeout):
                response = await self._session.request(
                    method,
                    url,
                    data=GuardedBody(body, attempt) if body and attempt.before_send else body,
                    headers=CIMultiDict([*self._headers, *headers, *credential.headers]),
                    ssl=credential.tls,
                    server_hostname=self.config.tls_server_name,
                    proxy=self._proxy,
                    allow_redirects=False,
                )
                code = str(response.status)
                opened = stream and response.status == 200
                reply = b"" if opened else await response.read()
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
            if attempt.refusal:
                raise attempt.refusal from None
            # What killed this connection has probably killed those that were idle beside it.
            self._pool.drop_idle()
            # aiohttp's errors hold the request's headers, so they are not chained.
            raise self._no_reply(error, attempt, method, url, timeout, stream=stream) from None
        finally:
            current_attempt.reset(token)
            self._requests.labels(code, method, self._host).value += 1
            if again:
                self._retries.labels(code, method, self._host).value += 1
        if opened or (200 <= response.status < 300 and not stream):
            return response, reply
        if response.status == 401:
            self._credentials.discard(credential)
        secret = method != "GET" and bool(_SECRETS.match(url.raw_path, len(self._prefix)))
        failure = error_from_status(response.status, reply, secret=secret)
        if (delay := response.headers.get("Retry-After", "")).isdecimal():
            failure.retry_after = float(delay)
        raise failure

    async def _credential(self) -> Credential:
        if self._session.closed:
            raise Unreachable("the API client has been closed")
        credential = await self._credentials.get()
        if credential.tls is not self._tls:
            # Requests in flight may finish. The pool never hands their connections out again.
            self._tls = credential.tls
            self._pool.drop_idle()
            self._end_streams()
        return credential

    def _end_streams(self) -> None:
        for lines in self._streams:
            lines.end()

    def _no_reply(
        self,
        error: Exception,
        attempt: Attempt,
        method: str,
        url: URL,
        timeout: float,
        *,
        stream: bool,
    ) -> Unreachable | OutcomeUnknown:
        timed_out = isinstance(error, TimeoutError)
        ours = timed_out and not isinstance(error, aiohttp.ClientError)
        why = f"no answer within {timeout:g} s" if ours else _why(error)
        message = printable(f"{method} {url.with_query(None)}: {why}")
        if not attempt.connected:
            return _Reset(message) if _is_reset(error) else Unreachable(message)
        if method != "GET":
            return OutcomeUnknown(f"{message}; the write may have landed")
        if timed_out:
            return Silent(message) if stream else Unreachable(message)
        return _Reset(message)


def retry_delay(error: ApiError | Unreachable, settings: TransportSettings) -> float | None:
    """Return how long to wait before repeating a request, or None if it is not to be repeated."""
    if not isinstance(error, ApiError):
        return settings.retry_delay
    if isinstance(error, ResourceVersionTooLarge) or (error.code != 429 and error.code < 500):
        return None
    if error.retry_after is None:
        return settings.retry_delay if error.code == 429 else None
    return error.retry_after if error.retry_after <= settings.max_retry_after else None


def _is_reset(error: Exception) -> bool:
    cause = error.__cause__ or error
    return isinstance(cause, ConnectionResetError | BrokenPipeError | ssl.SSLEOFError)


def _why(error: Exception) -> str:
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return f"the proxy answered {error.status} {error.message}"
    if isinstance(error, aiohttp.ClientResponseError):
        return "the reply is not valid HTTP"
    if isinstance(error, aiohttp.ClientConnectorError):
        cause = error.__cause__ or error
        refused = getattr(cause, "errno", None) == errno.ECONNREFUSED
        peer = " to the proxy" if isinstance(error, aiohttp.ClientProxyConnectionError) else ""
        return f"cannot connect{peer}: {'connection refused' if refused else describe(cause)}"
    if isinstance(error, aiohttp.ConnectionTimeoutError):
        return "cannot connect: timed out"
    if isinstance(error, aiohttp.ServerDisconnectedError):
        return "the server closed the connection"
    return describe(error)
