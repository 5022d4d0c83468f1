"""The token and TLS context to use now, kept fresh without a background task."""

import asyncio
import functools
import math
import ssl
import time
from dataclasses import dataclass
from pathlib import Path

from netctl.base.clock import REAL_CLOCK, Clock
from netctl.base.errors import ConfigError
from netctl.base.logs import get_logger
from netctl.base.text import quoted
from netctl.client.auth.exec_plugin import run_plugin
from netctl.client.auth.identity import Config, ExecPlugin, read_file
from netctl.client.auth.tls import Pems, build_context
from netctl.client.errors import CredentialError
from netctl.client.http.settings import DEFAULT_SETTINGS, TransportSettings

log = get_logger(__name__)


@dataclass(frozen=True, eq=False, repr=False)
class Credential:
    """What one attempt presents. `tls` is another object only if a certificate has changed."""

    headers: tuple[tuple[str, str], ...]
    tls: ssl.SSLContext

    @functools.cached_property
    def header_lines(self) -> str:
        """The headers as they stand in a request."""
        return "".join(f"{name}: {value}\r\n" for name, value in self.headers)


class Credentials:
    """Reads files again when they are due, and runs the plugin when its answer has expired.

    A file that cannot be used raises ConfigError at first. Later, its last good contents stay in
    use, since files are briefly missing or mismatched while they are being replaced.
    """

    def __init__(
        self,
        config: Config,
        settings: TransportSettings = DEFAULT_SETTINGS,
        clock: Clock = REAL_CLOCK,
    ) -> None:
        self._config, self._settings, self._clock = config, settings, clock
        if not all((name + value).isprintable() for name, value in config.headers):
            raise ConfigError("a header or a name to impersonate holds a control character")
        basic = any(name == "Authorization" for name, _ in config.headers)
        static = config.token or config.token_file or config.certificate or basic
        self._plugin = None if static else config.exec_plugin
        self._running: asyncio.Task[Credential | CredentialError] | None = None
        self._token = _checked(config.token, "the token") if config.token else ""
        self._pems: Pems | None = None
        self._issued_pair = (b"", b"")
        self._read_token()
        self._read_certificates()
        self._token_due = clock.now() + settings.token_file_period
        self._certificates_due = clock.now() + settings.certificate_period
        self._plugin_due = -math.inf if self._plugin else math.inf
        self._publish()

    async def get(self) -> Credential:
        """Return the credential to use. All who wait share one run of the plugin, and its fate."""
        now = self._clock.now()
        if now < self._due:
            return self._current
        self._reread(now)
        if self._plugin is None or now < self._plugin_due:
            return self._publish()
        if self._running is None or self._running.done():
            self._running = asyncio.create_task(self._issue(self._plugin), name="exec plugin")
        # A cancelled caller leaves it running, or a slow plugin would never finish.
        await asyncio.wait([running := self._running])
        if running.cancelled():
            raise CredentialError("the API client has been closed")
        if isinstance(result := running.result(), CredentialError):
            raise CredentialError(*result.args)
        return result

    def discard(self, rejected: Credential) -> None:
        """Have the next `get` refresh everything, unless `rejected` is already replaced."""
        if rejected is self._current:
            self._due = self._token_due = self._certificates_due = -math.inf
            if self._plugin:
                self._plugin_due = -math.inf

    async def close(self) -> None:
        """Kill the plugin if it is running."""
        if self._running:
            self._running.cancel()
            await asyncio.wait([self._running])

    def _publish(self) -> Credential:
        bearer = (("Authorization", f"Bearer {self._token}"),) if self._token else ()
        others = (h for h in self._config.headers if not (bearer and h[0] == "Authorization"))
        self._current = Credential((*others, *bearer), self._tls)
        self._due = min(self._token_due, self._certificates_due, self._plugin_due)
        return self._current

    def _reread(self, now: float) -> None:
        reads = []
        if now >= self._token_due:
            self._token_due = now + self._settings.token_file_period
            reads.append(self._read_token)
        if now >= self._certificates_due:
            self._certificates_due = now + self._settings.certificate_period
            reads.append(self._read_certificates)
        for read in reads:
            try:
                read()
            except ConfigError as error:
                log.warning("keeping the last good credential", error=str(error))

    def _read_token(self) -> None:
        if path := self._config.token_file:
            text = read_file(path, "token file").decode("utf-8-sig", "replace")
            self._token = _checked(text, f"the token file {quoted(str(path))}")

    def _read_certificates(self) -> None:
        config = self._config
        pems = Pems(
            _contents(config.ca, "certificate authority"),
            _contents(config.certificate, "client certificate") or self._issued_pair[0],
            _contents(config.key, "client key") or self._issued_pair[1],
        )
        self._use(pems)

    def _use(self, pems: Pems) -> None:
        if pems != self._pems:
            config = self._config
            verify = not config.insecure_skip_tls_verify
            self._tls = build_context(pems, verify=verify)
            self._pems = pems

    async def _issue(self, plugin: ExecPlugin) -> Credential | CredentialError:
        # The failure is returned, as nobody may be left waiting to retrieve an exception.
        assert self._pems is not None
        try:
            issued = await run_plugin(plugin, self._settings.exec_timeout, self._clock)
            token = _checked(issued.token, "its token") if issued.token else ""
            certificate, key = issued.client_certificate_data or "", issued.client_key_data or ""
            pair = (certificate.encode(), key.encode())
            self._use(Pems(self._pems.ca, *pair))
        except CredentialError as error:
            return error
        except ConfigError as error:
            return CredentialError(f"the credential plugin {quoted(plugin.command)}: {error}")
        self._token, self._issued_pair = token, pair
        expiry = issued.expiration_timestamp
        lifetime = expiry.timestamp() - time.time() if expiry else math.inf
        self._plugin_due = self._clock.now() + lifetime
        return self._publish()


def _checked(token: str, what: str) -> str:
    token = token.strip()
    if not token:
        raise ConfigError(f"{what} is empty")
    if not (token.isascii() and token.isprintable()):
        raise ConfigError(f"{what} must be one line of ASCII text")
    return token


def _contents(source: bytes | Path | None, what: str) -> bytes:
    if source is None or isinstance(source, bytes):
        return source or b""
    # Taken for "not given", an empty file would mean trusting the system's authorities.
    if pem := read_file(Path(source), what):
        return pem
    raise ConfigError(f"the {what} {quoted(str(source))} is empty")
