"""Where the API server is and how to prove who we are, as plain values."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from netctl.base.errors import ConfigError
from netctl.base.text import quoted


@dataclass(frozen=True)
class ExecPlugin:
    """A command that prints an `ExecCredential`. `cluster` is passed to it if it is set."""

    command: str
    api_version: str = "client.authentication.k8s.io/v1"
    args: tuple[str, ...] = field(default=(), repr=False)
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    interactive_mode: str = "IfAvailable"
    install_hint: str = ""
    cluster: Mapping[str, Any] | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Config:
    """One API server and one identity. `load_config` finds it; it can also be made by hand.

    `ca`, `certificate` and `key` are each PEM bytes, or the Path of a file that may be replaced
    while the program runs. Without `ca`, the system's authorities are trusted. `token_file` beats
    `token`, and `exec_plugin` runs only if there is no other credential. `headers` go with every
    request.
    """

    server: str
    namespace: str = "default"
    ca: bytes | Path | None = field(default=None, repr=False)
    insecure_skip_tls_verify: bool = False
    tls_server_name: str | None = None
    proxy_url: str | None = field(default=None, repr=False)
    token: str | None = field(default=None, repr=False)
    token_file: Path | None = None
    certificate: bytes | Path | None = field(default=None, repr=False)
    key: bytes | Path | None = field(default=None, repr=False)
    exec_plugin: ExecPlugin | None = None
    headers: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    disable_compression: bool = False

    def __post_init__(self) -> None:
        if "@" in self.server:
            raise ConfigError("the server's URL must not hold a user name or password")
        if not is_http_url(self.server):
            raise ConfigError(f"the server must be an http(s) URL, not {quoted(self.server)}")
        if (self.certificate is None) != (self.key is None):
            raise ConfigError("a client certificate and its key must be given together")
        if self.ca is not None and self.insecure_skip_tls_verify:
            raise ConfigError("give a certificate authority or insecure-skip-tls-verify, not both")


def is_http_url(text: str) -> bool:
    """Say whether `text` is an http or https URL with a host and, if any, a valid port."""
    try:
        url = urlsplit(text)
        valid = url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0
    except ValueError:
        return False
    return valid and text.isprintable() and " " not in text


def read_file(path: Path, what: str) -> bytes:
    """Read a file that the configuration names, or raise a ConfigError that calls it `what`."""
    try:
        return path.read_bytes()
    except (OSError, ValueError) as error:
        why = getattr(error, "strerror", error)
        raise ConfigError(f"cannot read the {what} {quoted(str(path))}: {why}") from None
