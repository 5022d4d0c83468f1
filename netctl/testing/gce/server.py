"""The emulator's HTTP server."""

import json
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import TCPServer
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from netctl.testing.gce.protocol import Exchange, Hangup

_BASES = {"/compute/v1/": "compute", "/v1/": "container", "/computeMetadata/v1/": "metadata"}
_BODY_LIMIT = 1 << 20


class Server(ThreadingHTTPServer):
    """Listens on a free loopback port, and lets `answer` fill in each exchange."""

    request_queue_size = 256

    def __init__(self, answer: Callable[[Exchange, Message], None]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer = answer
        self.connections: set[socket.socket] = set()
        self._thread = threading.Thread(
            target=self.serve_forever, args=(0.02,), name="gce-emulator", daemon=True
        )
        self._thread.start()

    def server_bind(self) -> None:
        """Bind without the look-up of our own host name that `HTTPServer` makes."""
        TCPServer.server_bind(self)

    def stop(self) -> None:
        """Stop listening, and end every connection."""
        self.shutdown()
        self._thread.join()
        self.server_close()
        for connection in self.connections.copy():
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Server

    def handle(self) -> None:
        self.server.connections.add(self.connection)
        try:
            with suppress(OSError, Hangup):  # clients are killed in mid-request on purpose
                super().handle()
        finally:
            self.server.connections.discard(self.connection)

    def do_GET(self) -> None:
        try:
            call = self._read()
        except ValueError as error:
            self.send_error(400, explain=str(error))
            return
        self.server.answer(call, self.headers)
        text = call.reply if isinstance(call.reply, str) else json.dumps(call.reply)
        body = text.encode()
        self.send_response(call.status)
        self.send_header("Content-Type", "text/plain" if text is call.reply else "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Metadata-Flavor", "Google")
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_PUT = do_DELETE = do_GET

    def log_message(self, format: str, *args: Any) -> None:  # noqa: A002
        """Keep quiet."""

    def _read(self) -> Exchange:
        length = int(self.headers.get("Content-Length", 0))
        if not 0 <= length <= _BODY_LIMIT:
            raise ValueError("the body is larger than the limit of 1 MiB")
        body = json.loads(self.rfile.read(length) or "{}")
        if not isinstance(body, dict):
            raise ValueError("the body is not a JSON object")
        url = urlsplit(self.path)
        base = next((base for base in _BASES if url.path.startswith(base)), "/")
        path = unquote(url.path.removeprefix(base))
        query = dict(parse_qsl(url.query))
        return Exchange(_BASES.get(base, "metadata"), self.command, path, query, body)
