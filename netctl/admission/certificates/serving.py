"""A TLS context whose certificate can be replaced while it serves, as when its files change."""

import asyncio
import ssl
from pathlib import Path

from netctl.base.clock import Clock
from netctl.base.errors import ConfigError
from netctl.base.logs import get_logger
from netctl.base.metrics import Registry
from netctl.client.auth.tls import load_key_pair

log = get_logger(__name__)

POLL_SECONDS = 2


class ServingCertificate:
    """Serves, through `context`, the last pair that loaded. Open connections are not affected."""

    def __init__(self, metrics: Registry) -> None:
        name = "certwatcher_read_certificate"
        self._reads = metrics.counter(f"{name}_total", "Certificate loads.").labels()
        self._errors = metrics.counter(f"{name}_errors_total", "Failed certificate loads.").labels()
        self._offered: tuple[bytes, bytes] | None = None
        self.context = self._current = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.context.sni_callback = self._choose

    def use(self, cert: bytes, key: bytes) -> None:
        """Serve this pair from now on, or raise `ssl.SSLError`. The last one offered is ignored."""
        if (cert, key) == self._offered:
            return
        self._offered = cert, key
        self._reads.inc()
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        try:
            load_key_pair(context, cert, key)
        except ssl.SSLError:
            self._errors.inc()
            raise
        self._current = context
        log.info("serving a new certificate")

    def _choose(self, connection: ssl.SSLObject | ssl.SSLSocket, *_: object) -> None:
        # OpenSSL calls this for each handshake, with or without a server name.
        connection.context = self._current


class CertificateFiles:
    """Serves `tls.crt` and `tls.key` of a folder."""

    def __init__(self, folder: Path, serving: ServingCertificate, clock: Clock) -> None:
        self._files = folder / "tls.crt", folder / "tls.key"
        self._serving, self._clock = serving, clock

    async def start(self) -> None:
        """Load the files, or raise `ConfigError`."""
        try:
            self._serving.use(*await asyncio.to_thread(self._read))
        except OSError as error:
            why = error.strerror
            if isinstance(error, ssl.SSLError):
                why = f"they must be a matching, unencrypted PEM pair ({error.reason or 'not PEM'})"
            raise ConfigError(f"cannot load {self._files[0]} and tls.key: {why}") from None

    async def run(self) -> None:
        """Load each change until cancelled. A half-written pair leaves the last one in use."""
        reported = ""
        while True:
            await self._clock.sleep(POLL_SECONDS)
            try:
                await self.start()
                reported = ""
            except ConfigError as error:
                if reported != str(error):
                    log.error(f"keeping the last certificate: {error}")
                reported = str(error)

    def _read(self) -> list[bytes]:
        return [file.read_bytes() for file in self._files]
