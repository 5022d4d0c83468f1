"""Kubeconfig files.

The `kubernetes` package is not used for them. Its loader writes private keys to temporary files,
runs plugins with no time limit, carries on without a credential when they fail, and quotes tokens
in its errors. Its merger takes the last file's current-context, where kubectl takes the first's.
"""

import base64
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, TypeVar
from urllib.parse import quote, urlsplit

import msgspec

from netctl.base.errors import ConfigError
from netctl.base.text import printable, quoted
from netctl.client.auth.identity import Config, ExecPlugin, is_http_url, read_file
from netctl.client.http.proxy import is_loopback

_Entry = TypeVar("_Entry")


class _Named(msgspec.Struct):
    """An entry of any section. Only the ones in use have to be well formed."""

    name: Any
    cluster: Any = None
    context: Any = None
    user: Any = None


class _File(msgspec.Struct, rename="kebab"):
    current_context: str | None = None
    clusters: list[_Named] | None = None
    contexts: list[_Named] | None = None
    users: list[_Named] | None = None


class _Context(msgspec.Struct):
    cluster: str
    user: str = ""
    namespace: str = ""


class _Extension(msgspec.Struct):
    name: str
    extension: Any = None


class _Cluster(msgspec.Struct, rename="kebab", omit_defaults=True):
    server: str
    certificate_authority: str = ""
    certificate_authority_data: str = ""
    insecure_skip_tls_verify: bool = False
    tls_server_name: str = ""
    proxy_url: str = ""
    disable_compression: bool = False
    extensions: tuple[_Extension, ...] = ()


class _Variable(msgspec.Struct):
    name: str
    value: str = ""


class _Exec(msgspec.Struct, rename="camel"):
    command: str
    api_version: Literal["client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"]
    args: tuple[str, ...] | None = None
    env: tuple[_Variable, ...] | None = None
    interactive_mode: Literal["Never", "IfAvailable", "Always", ""] | None = None
    install_hint: str | None = None
    provide_cluster_info: bool | None = None


class _User(msgspec.Struct, rename="kebab"):
    token: str = ""
    token_file: str = msgspec.field(default="", name="tokenFile")
    client_certificate: str = ""
    client_certificate_data: str = ""
    client_key: str = ""
    client_key_data: str = ""
    username: str = ""
    password: str = ""
    exec: _Exec | None = None
    auth_provider: Any = None
    as_user: str = msgspec.field(default="", name="as")
    as_uid: str = ""
    as_groups: tuple[str, ...] = ()
    as_user_extra: dict[str, list[str]] = {}


def from_kubeconfigs(paths: Sequence[Path], context: str | None, namespace: str) -> Config:
    """Merge the files, where the first definition of anything wins, and resolve one context.

    `namespace` is for a context that names none.
    """
    files = _Files(paths)
    chosen, _ = files.entry("context", context or files.current_context(), _Context)
    cluster, cluster_dir = files.entry("cluster", chosen.cluster, _Cluster)
    user, user_dir = files.entry("user", chosen.user, _User) if chosen.user else (_User(), Path())
    server = cluster.server if "://" in cluster.server else f"https://{cluster.server}"
    url = urlsplit(server) if is_http_url(server) else None
    if url and url.scheme == "http" and not is_loopback(url.hostname or ""):
        user = _User()  # Like kubectl, send no credential over a network in the clear.
    if user.auth_provider:
        raise ConfigError(
            f"the kubeconfig's user {quoted(chosen.user)} has an auth-provider, which is not "
            "supported: use an exec plugin such as gke-gcloud-auth-plugin or kubelogin"
        )
    ca = _pem(
        cluster.certificate_authority_data,
        cluster.certificate_authority,
        cluster_dir,
        "certificate-authority",
    )
    return Config(
        server=server,
        namespace=chosen.namespace or namespace,
        ca=ca,
        insecure_skip_tls_verify=cluster.insecure_skip_tls_verify,
        tls_server_name=cluster.tls_server_name or None,
        proxy_url=cluster.proxy_url or None,
        token=user.token or None,
        token_file=user_dir / user.token_file if user.token_file else None,
        certificate=_pem(
            user.client_certificate_data, user.client_certificate, user_dir, "client-certificate"
        ),
        key=_pem(user.client_key_data, user.client_key, user_dir, "client-key"),
        exec_plugin=_plugin(user.exec, user_dir, cluster, ca) if user.exec else None,
        headers=tuple(_headers(user)),
        disable_compression=cluster.disable_compression,
    )


class _Files:
    """The merged files. No error quotes their text, beyond the names of entries."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self._names = quoted(os.pathsep.join(map(str, paths)))
        self._files = {path: _read(path) for path in paths}

    def current_context(self) -> str:
        for file in self._files.values():
            if file.current_context:
                return file.current_context
        raise ConfigError(f"the kubeconfig {self._names} sets no current-context")

    def entry(self, section: str, name: str, model: type[_Entry]) -> tuple[_Entry, Path]:
        """Return a named entry, and the folder that its relative paths start from."""
        for path, file in self._files.items():
            for entry in getattr(file, f"{section}s") or ():
                if entry.name != name:
                    continue
                fields = getattr(entry, section) or {}
                if isinstance(fields, dict):
                    fields = {key: value for key, value in fields.items() if value is not None}
                try:
                    return msgspec.convert(fields, model), path.parent
                except msgspec.ValidationError as error:
                    raise ConfigError(
                        f"the {section} {quoted(name)} in the kubeconfig {quoted(str(path))} "
                        f"is malformed: {printable(str(error))}"
                    ) from None
        raise ConfigError(f"the kubeconfig {self._names} has no {section} named {quoted(name)}")


def _read(path: Path) -> _File:
    from netctl.documents import Unreadable, read_values  # a pod has no use for them

    name = f"the kubeconfig {quoted(str(path))}"
    try:
        # Like kubectl, use only the first document.
        documents = read_values(read_file(path, "kubeconfig"))
        return msgspec.convert(documents[0] if documents else {}, _File)
    except msgspec.ValidationError as error:
        raise ConfigError(
            f"{name} must be a mapping with lists of named clusters, contexts and users: {error}"
        ) from None
    except Unreadable as error:
        raise ConfigError(f"{name} cannot be read at line {error.line}: {error}") from None


def _pem(data: str, file: str, folder: Path, field: str) -> bytes | Path | None:
    if not data:
        return folder / file if file else None
    try:
        return base64.b64decode("".join(data.split()), validate=True)
    except ValueError:
        raise ConfigError(f"the kubeconfig's {field}-data is not base64") from None


def _plugin(spec: _Exec, folder: Path, cluster: _Cluster, ca: bytes | Path | None) -> ExecPlugin:
    return ExecPlugin(
        # A bare name is looked up on the PATH.
        command=str(folder / spec.command) if os.sep in spec.command else spec.command,
        api_version=spec.api_version,
        args=spec.args or (),
        env={variable.name: variable.value for variable in spec.env or ()},
        interactive_mode=spec.interactive_mode or "IfAvailable",
        install_hint=spec.install_hint or "",
        cluster=_cluster_info(cluster, ca) if spec.provide_cluster_info else None,
    )


def _cluster_info(cluster: _Cluster, ca: bytes | Path | None) -> dict[str, Any]:
    info: dict[str, Any] = msgspec.to_builtins(cluster)
    info.pop("certificate-authority", None)
    info.pop("extensions", None)
    if ca:
        pem = read_file(ca, "certificate authority") if isinstance(ca, Path) else ca
        info["certificate-authority-data"] = base64.b64encode(pem).decode()
    for extension in cluster.extensions:
        if extension.name == "client.authentication.k8s.io/exec":
            info["config"] = extension.extension
    return info


def _headers(user: _User) -> Iterator[tuple[str, str]]:
    if user.username:
        pair = base64.b64encode(f"{user.username}:{user.password}".encode()).decode()
        yield "Authorization", f"Basic {pair}"
    if user.as_user:
        yield "Impersonate-User", user.as_user
    if user.as_uid:
        yield "Impersonate-Uid", user.as_uid
    for group in user.as_groups:
        yield "Impersonate-Group", group
    for key, values in user.as_user_extra.items():
        for value in values:
            yield f"Impersonate-Extra-{quote(key, safe='')}", value
