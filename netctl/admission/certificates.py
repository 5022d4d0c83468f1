"""A serving certificate that follows its files."""

import asyncio
import ssl
from pathlib import Path

from netctl.base.clock import Clock
from netctl.base.errors import ConfigError
from netctl.base.logs import get_logger
from netctl.base.metrics import Registry

log = get_logger(__name__)

POLL_SECONDS = 2


class Certificates:
    """Serves `tls.crt` and `tls.key` of a folder through `context`.

    A renewal applies to new connections. One that cannot be loaded, as when only one of the two
    files has been written yet, leaves the last good pair in use.
    """

    def __init__(self, folder: Path, metrics: Registry) -> None:
        self._files = folder / "tls.crt", folder / "tls.key"
        name = "certwatcher_read_certificate"
        self._reads = metrics.counter(f"{name}_total", "Certificate loads.").labels()
        self._errors = metrics.counter(f"{name}_errors_total", "Failed certificate loads.").labels()
        self._seen = self._contents()
        self.context = self._current = self._load()
        self.context.sni_callback = self._choose

    async def follow(self, clock: Clock) -> None:
        """Load each change to the files, until cancelled."""
        while True:
            await clock.sleep(POLL_SECONDS)
            contents = await asyncio.to_thread(self._contents)
            if contents == self._seen:
                continue
            self._seen = contents
            try:
                self._current = self._load()
            except ConfigError as error:
                log.error(f"keeping the last certificate: {error}")
            else:
                log.info("serving a new certificate")

    def _choose(self, connection: ssl.SSLObject | ssl.SSLSocket, *_: object) -> None:
        # OpenSSL calls this for each handshake, with or without a server name.
        connection.context = self._current

    def _contents(self) -> list[bytes]:
        try:
            return [file.read_bytes() for file in self._files]
        except OSError:
            return []

    def _load(self) -> ssl.SSLContext:
        self._reads.value += 1
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        try:
            # Without a password, OpenSSL would ask the terminal for that of an encrypted key.
            context.load_cert_chain(*self._files, password="")
        except OSError as error:
            self._errors.value += 1
            why = error.strerror
            if isinstance(error, ssl.SSLError):
                why = f"they must be a matching, unencrypted PEM pair ({error.reason or 'not PEM'})"
            raise ConfigError(f"cannot load {self._files[0]} and tls.key: {why}") from None
        return context
