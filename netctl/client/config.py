"""Finding the cluster to connect to, as kubectl and client-go do."""

import os
from pathlib import Path

from netctl.api.names import is_dns_label
from netctl.base.errors import ConfigError
from netctl.base.text import printable, quoted
from netctl.client.auth.credentials import Credentials
from netctl.client.auth.identity import Config, ExecPlugin, read_file
from netctl.client.auth.kubeconfig import from_kubeconfigs
from netctl.client.http.proxy import proxy_for

__all__ = ["Config", "ExecPlugin", "load_config"]

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


def load_config(kubeconfig: str | Path | None = None, context: str | None = None) -> Config:
    """Use the first of: `kubeconfig`, $KUBECONFIG, the pod's service account, ~/.kube/config.

    A source that is named but broken is an error, never a reason to try the next, which could be
    another cluster. Asking for a `context` skips the service account, which has none. Token and
    certificate files are checked here; a credential plugin first runs with the first request.
    """
    host, port = (os.environ.get(f"KUBERNETES_SERVICE_{part}") for part in ("HOST", "PORT"))
    home = _path("~/.kube/config")
    namespace = _pod_namespace() or "default"
    if kubeconfig:
        config = from_kubeconfigs([_path(kubeconfig)], context, namespace)
    elif listed := os.environ.get("KUBECONFIG"):
        paths = [_path(name) for name in listed.split(os.pathsep) if name]
        if not (found := [path for path in paths if os.path.exists(path)]):
            raise ConfigError(f"KUBECONFIG names no file that exists: {quoted(listed)}")
        config = from_kubeconfigs(found, context, namespace)
    elif host and port and not context and _has_service_account(home):
        config = _in_cluster(host, port)
    elif os.path.exists(home):
        config = from_kubeconfigs([home], context, namespace)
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


def _pod_namespace() -> str:
    name = os.environ.get("POD_NAMESPACE", "").strip()
    if name and not is_dns_label(name):
        raise ConfigError(f"POD_NAMESPACE is {quoted(name)}, which cannot be a namespace's name")
    return name


def _has_service_account(home: Path) -> bool:
    # With no kubeconfig to fall back on, the missing token is the error worth reporting.
    return os.path.exists(SERVICE_ACCOUNT / "token") or not os.path.exists(home)


def _in_cluster(host: str, port: str) -> Config:
    namespace = SERVICE_ACCOUNT / "namespace"
    name = read_file(namespace, "namespace file") if os.path.exists(namespace) else b""
    return Config(
        server=f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}",
        namespace=_pod_namespace() or name.decode(errors="replace").strip() or "default",
        ca=SERVICE_ACCOUNT / "ca.crt",
        token_file=SERVICE_ACCOUNT / "token",
    )
