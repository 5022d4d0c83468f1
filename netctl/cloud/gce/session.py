"""The blocking Google client. Importing this is slow, so `Calls` does it in a thread."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

from google.auth.exceptions import GoogleAuthError, TransportError
from google_auth_httplib2 import AuthorizedHttp, Request
from googleapiclient.discovery import build_from_document
from googleapiclient.errors import HttpError

from netctl.base.text import describe
from netctl.cloud.config import GceConfig
from netctl.cloud.errors import CloudError, Failure
from netctl.cloud.gce import failures
from netctl.cloud.gce.credentials import NETWORK_ERRORS, make_credentials, new_http, read_metadata
from netctl.cloud.gce.documents import load_document

SOCKET_TIMEOUT = 30.0
_IDLE_CONNECTIONS = 8


class Session:
    """Safe to call from many threads: an `Http`, which is not, serves one thread at a time."""

    def __init__(self, config: GceConfig) -> None:
        self._config = config
        self._endpoints = {
            "compute": config.api_endpoint,
            "container": config.container_api_endpoint,
        }
        self._building = threading.RLock()
        self._collections: dict[str, Any] = {}
        self._credentials: Any = None
        self._pooling = threading.Lock()
        self._idle: list[Any] = []
        self._closed = False

    def execute(self, method: str, arguments: Mapping[str, Any]) -> Any:
        """Send one request and return its JSON reply, or raise `CloudError`."""
        path, _, verb = method.rpartition(".")
        try:
            request = getattr(self._collection(path), verb)(**arguments)
        except TypeError as error:  # how the client rejects a malformed name
            raise CloudError(f"{method}: {error}", Failure.INVALID) from None
        with self._connection(method) as http:
            try:
                return request.execute(http=http)
            except HttpError as error:
                failure = failures.from_reply(method, error.resp.status, error.content)
        raise failure

    def metadata(self, path: str) -> str:
        """Read one value from the metadata server."""
        return read_metadata(self._config, path)

    def token(self) -> tuple[str, datetime | None]:
        """Return the access token that calls are made with, and when it expires."""
        with self._connection("access token") as http:
            credentials = http.credentials
            if not credentials.valid:
                credentials.refresh(Request(http.http))
            return credentials.token, credentials.expiry and credentials.expiry.replace(tzinfo=UTC)

    def close(self) -> None:
        """Close idle connections now, and busy ones when their calls end."""
        with self._pooling:
            self._closed = True
            while self._idle:
                self._idle.pop().close()

    def _collection(self, path: str) -> Any:
        """Build each collection once: that costs fifty times as much as making a request."""
        with self._building:
            if path not in self._collections:
                parent, _, name = path.rpartition(".")
                built = getattr(self._collection(parent), name)() if parent else self._api(name)
                self._collections[path] = built
            return self._collections[path]

    def _api(self, name: str) -> Any:
        endpoint = self._endpoints[name]
        options = {"api_endpoint": endpoint.rstrip("/") + "/"} if endpoint else None
        # This Http is never used. Without one, the client would go looking for credentials.
        return build_from_document(load_document(name), http=new_http(), client_options=options)

    @contextmanager
    def _connection(self, purpose: str) -> Iterator[Any]:
        with self._pooling:
            http = self._idle.pop() if self._idle else None
        try:
            if http is None:
                self._credentials = self._credentials or make_credentials(self._config)
                http = AuthorizedHttp(self._credentials, new_http(SOCKET_TIMEOUT))
            yield http
            # Only after a whole exchange: otherwise the next call could read this one's reply.
            with self._pooling:
                if not self._closed and len(self._idle) < _IDLE_CONNECTIONS:
                    self._idle.append(http)
                    http = None
        except (*NETWORK_ERRORS, TransportError, UnicodeError) as error:
            raise CloudError(f"{purpose}: {describe(error)}") from None
        except GoogleAuthError as error:
            cause = error.args[0] if error.args else describe(error)  # the rest is a reply's body
            raise CloudError(f"{purpose}: {cause}", Failure.UNAUTHENTICATED) from None
        finally:
            if http is not None:
                http.close()
