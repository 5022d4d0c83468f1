"""Where the API server is and how to prove who we are."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from netctl.base.errors import ConfigError
from netctl.base.text import printable, quoted

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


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


def load_config(kubeconfig: str | Path | None = None, context: str | None = None) -> Config:
    """Use the first of: `kubeconfig`, $KUBECONFIG, the pod's service account, ~/.kube/config.

    A source that is named but broken is an error, never a reason to try the next, which could be
    another cluster. Asking for a `context` skips the service account, which has none. Token and
    certificate files are checked here; a credential plugin first runs with the first request.
    """
    from netctl.client.auth.credentials import Credentials
    from netctl.client.auth.kubeconfig import from_kubeconfigs
    from netctl.client.http.proxy import proxy_for

    host, port = (os.environ.get(f"KUBERNETES_SERVICE_{part}") for part in ("HOST", "PORT"))
    home = _path("~/.kube/config")
    if kubeconfig:
        config = from_kubeconfigs([_path(kubeconfig)], context)
    elif listed := os.environ.get("KUBECONFIG"):
        paths = [_path(name) for name in listed.split(os.pathsep) if name]
        if not (found := [path for path in paths if os.path.exists(path)]):
            raise ConfigError(f"KUBECONFIG names no file that exists: {quoted(listed)}")
        config = from_kubeconfigs(found, context)
    elif host and port and not context and _has_service_account(home):
        config = _in_cluster(host, port)
    elif os.path.exists(home):
        config = from_kubeconfigs([home], context)
    else:
        raise ConfigError(
            "found no cluster: pass --kubeconfig, set KUBECONFIG, run in a pod or create "
            + printable(str(home))
        )
    Credentials(config)
    proxy_for(config, os.environ)
    return config


def _path(name: str | Path) -> Path:
    return Path(os.path.expanduser(name)).absolute()


def _has_service_account(home: Path) -> bool:
    # With no kubeconfig to fall back on, the missing token is the error worth reporting.
    return os.path.exists(SERVICE_ACCOUNT / "token") or not os.path.exists(home)


def _in_cluster(host: str, port: str) -> Config:
    namespace = SERVICE_ACCOUNT / "namespace"
    name = read_file(namespace, "namespace file") if os.path.exists(namespace) else b""
    return Config(
        server=f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}",
        namespace=name.decode(errors="replace").strip() or "default",
        ca=SERVICE_ACCOUNT / "ca.crt",
        token_file=SERVICE_ACCOUNT / "token",
    )
