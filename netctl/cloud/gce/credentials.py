"""The metadata server, and the three sources of tokens that gce.conf can name.

google-auth's own metadata client fixes the server's address when it is imported, and may wait half
a minute for it. This one takes the address from the configuration and fails fast.
"""

import os
import threading
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from http.client import HTTPException
from typing import Annotated, Any, TypeVar

import google.auth
import google.auth.credentials
import httplib2
import msgspec

from netctl.base.bucket import TokenBucket
from netctl.base.text import describe
from netctl.cloud.config import GceConfig
from netctl.cloud.errors import CloudError, Failure

NETWORK_ERRORS = (OSError, HTTPException, httplib2.HttpLib2Error)

_TIMEOUT = 5.0
_SCOPE = "https://www.googleapis.com/auth/cloud-platform"

T = TypeVar("T")
# A token goes into a header, and the error for a malformed header would quote it.
_Secret = Annotated[str, msgspec.Meta(pattern=r"\A[!-~]+\Z")]


class _MetadataToken(msgspec.Struct):
    access_token: _Secret
    expires_in: Annotated[int, msgspec.Meta(ge=0, le=10**9)]


class _ExchangedToken(msgspec.Struct, rename="camel"):
    access_token: _Secret
    expire_time: Annotated[datetime, msgspec.Meta(tz=True)]


def new_http(timeout: float = _TIMEOUT) -> Any:
    """Make a connection that neither follows a redirect nor shows a token to a proxy."""
    http = httplib2.Http(timeout=timeout, proxy_info=_proxy)
    http.follow_redirects = False
    return http


def _proxy(scheme: str) -> Any:
    return httplib2.proxy_info_from_environment(scheme) if scheme == "https" else None


def read_metadata(config: GceConfig, path: str) -> str:
    """Read one value, such as `instance/zone`."""
    host = config.metadata_host or os.environ.get("GCE_METADATA_HOST") or "metadata.google.internal"
    body = _fetch(
        f"metadata server {host}, {path}",
        f"http://{host}/computeMetadata/v1/{path}",
        headers={"Metadata-Flavor": "Google"},
    )
    return body.decode(errors="replace").strip()


def make_credentials(config: GceConfig) -> Any:
    """Return google-auth credentials from the source that `token-url` names."""
    if config.token_url == "nil":
        return google.auth.default(scopes=[_SCOPE])[0]
    return _Fetched(_Exchange(config) if config.token_url else lambda: _metadata_token(config))


class _Fetched(google.auth.credentials.Credentials):
    """Tokens from a function. Threads that need one at the same time share one fetch."""

    def __init__(self, fetch: Callable[[], tuple[str, datetime]]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._fetch = fetch
        self._lock = threading.Lock()
        self._fetches = 0

    def refresh(self, request: object) -> None:
        seen = self._fetches
        if not self._lock.acquire(timeout=_TIMEOUT):
            raise CloudError("no access token: its source does not answer")
        try:
            if self._fetches == seen:
                token, expiry = self._fetch()
                self.token, self.expiry = token, expiry.astimezone(UTC).replace(tzinfo=None)
                self._fetches += 1
        except CloudError:
            # Renewal starts minutes early, so the old token may well outlast the trouble.
            if not self.expiry or self.expiry.replace(tzinfo=UTC) <= datetime.now(UTC):
                raise
        finally:
            self._lock.release()


class _Exchange:
    """Trades the machine's token for another at `token-url`, within that service's rate limit."""

    def __init__(self, config: GceConfig) -> None:
        self._config = config
        self._allowance = TokenBucket(rate=1 / 20, burst=3)
        self._last_failure = "its tokens are rejected or expire at once"

    def __call__(self) -> tuple[str, datetime]:
        bearer, _ = _metadata_token(self._config)
        if not self._allowance.take():
            raise CloudError(f"waiting to ask token-url again: {self._last_failure}")
        try:
            body = _fetch(
                "token-url",
                self._config.token_url,
                method="POST",
                body=self._config.token_body.encode(),
                headers={"Authorization": f"Bearer {bearer}", "Content-Type": "application/json"},
            )
            token = _decode("token-url", body, _ExchangedToken)
        except CloudError as error:
            self._last_failure = str(error)
            raise
        return token.access_token, token.expire_time


def _metadata_token(config: GceConfig) -> tuple[str, datetime]:
    body = read_metadata(config, "instance/service-accounts/default/token")
    token = _decode("metadata server", body, _MetadataToken)
    return token.access_token, datetime.now(UTC) + timedelta(seconds=token.expires_in)


def _fetch(source: str, url: str, **request: Any) -> bytes:
    """Send one request. Errors leave out the reply's body, which may echo a secret."""
    http = new_http()
    try:
        reply, body = http.request(url, **request)
    except NETWORK_ERRORS as error:
        raise CloudError(f"{source}: {describe(error)}") from None
    finally:
        http.close()
    if reply.status != 200:
        refused = reply.status in (400, 401, 403)
        kind = Failure.UNAUTHENTICATED if refused else Failure.UNAVAILABLE
        raise CloudError(f"{source}: HTTP {reply.status}", kind)
    return bytes(body)


def _decode(source: str, body: bytes | str, model: type[T]) -> T:
    try:
        return msgspec.json.decode(body, type=model)
    except (msgspec.DecodeError, UnicodeDecodeError):
        raise CloudError(f"{source}: the reply holds no usable token") from None
