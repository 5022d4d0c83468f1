"""A real etcd and kube-apiserver on loopback."""

import http.client
import json
import secrets
import shutil
import ssl
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Self

from netctl.api.kinds import kind_of
from netctl.base.errors import ConfigError
from netctl.documents import read_objects
from netctl.runtime.manifests.crds import advice_for
from netctl.testing.binaries import binary, require_extra
from netctl.testing.controlplane.crds import is_served
from netctl.testing.controlplane.errors import KubectlFailed, RequestFailed
from netctl.testing.controlplane.process import (
    LOOPBACK,
    PATIENCE,
    Process,
    Workspace,
    reserved_port,
    wait_until,
    write_private,
)

__all__ = ["USERS", "ControlPlane", "KubectlFailed", "RequestFailed", "path_of"]

USERS = (
    *("admin", "controller", "replica-a", "replica-b", "replica-c"),
    *("controller-manager", "scheduler", "kubelet"),
)
"""The ready-made identities. Each may do anything; they differ so that audit records do."""

_SERVICE_ACCOUNT = "system:serviceaccount:"
_FIELD_MANAGER = "netctl-testing"
# Sockets in the private folder: no other user can reach etcd. It insists on the form host:port.
_ETCD_SOCKET = "etcd:0"
_ETCD_PEER_URL = "unix://etcd-peer:0"
_ETCD_DATA = "etcd-data"
_AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [{"level": "None", "users": ["admin", "system:apiserver"]}, {"level": "Metadata"}],
}


class ControlPlane:
    """etcd and kube-apiserver with RBAC, for the length of a `with` block.

    There are no nodes and no controllers, except while `Workloads` runs: nothing collects garbage
    or finishes deleting a namespace. Every method blocks and may be called from any thread.

    `flags` go to the API server after ours, `users` adds to `USERS`, and `audit` turns on
    `requests`.
    """

    folder: Path
    """Private, and removed on exit."""
    port: int
    ca_file: Path
    """Signs the server's certificate, and the client certificates that the server accepts."""
    serving_files: tuple[Path, Path]
    """A certificate for loopback from that CA, and its key."""
    kubeconfig: Path
    """Signs in as `admin`."""

    def __init__(
        self, *, audit: bool = False, flags: Sequence[str] = (), users: Sequence[str] = ()
    ) -> None:
        require_extra("cryptography")
        from netctl.testing.controlplane.pki import Authority

        self.authority = Authority()
        self._audit = audit
        self._flags = flags
        self._tokens = {user: secrets.token_hex(24) for user in (*USERS, *users)}
        self._tls = ssl.create_default_context(cadata=self.authority.cert.decode())
        self._apiserver: Process | None = None
        self._crd_uids: set[str] = set()
        self._crd_listeners: list[Callable[[], None]] = []

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self.port = stack.enter_context(reserved_port())
            self._workspace = stack.enter_context(closing(Workspace()))
            self.folder = self._workspace.folder
            self._write_credentials()
            self._start_etcd()
            self.start_apiserver()
            self.kubeconfig = self.kubeconfig_for()
            self._resources = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    @property
    def url(self) -> str:
        """The API server's address."""
        return f"https://{LOOPBACK}:{self.port}"

    def token_for(self, user: str = "admin") -> str:
        """Return the token of one of `USERS`, or of `system:serviceaccount:<namespace>:<name>`.

        The ServiceAccount must exist, and may do only what RBAC grants it.
        """
        if user.startswith(_SERVICE_ACCOUNT):
            namespace, _, name = user.removeprefix(_SERVICE_ACCOUNT).partition(":")
            path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{name}/token"
            reply = self.request("POST", path, {"spec": {"expirationSeconds": 86400}})
            return str(reply["status"]["token"])
        if user not in self._tokens:
            raise ConfigError(
                f"unknown user {user!r}: choose from {', '.join(self._tokens)} "
                f"or {_SERVICE_ACCOUNT}<namespace>:<name>"
            )
        return self._tokens[user]

    def kubeconfig_for(self, user: str = "admin", server: str | None = None) -> Path:
        """Write a new kubeconfig that signs in as `user` (see `token_for`) at `server`."""
        cluster = {"server": server or self.url, "certificate-authority": str(self.ca_file)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "netctl",
            "clusters": [{"name": "netctl", "cluster": cluster}],
            "users": [{"name": user, "user": {"token": self.token_for(user)}}],
            "contexts": [{"name": "netctl", "context": {"cluster": "netctl", "user": user}}],
        }
        path = self.folder / f"kubeconfig-{secrets.token_hex(4)}"
        return write_private(path, json.dumps(config, indent=2))

    def request(
        self, method: str, path: str, body: Any = None, *, headers: Mapping[str, str] | None = None
    ) -> Any:
        """Send JSON as `admin` and return the decoded reply, or raise RequestFailed.

        A PATCH is a merge patch unless `headers` gives another `Content-Type`.
        """
        media = "application/merge-patch+json" if method == "PATCH" else "application/json"
        ours = {"Authorization": f"Bearer {self.token_for()}", "Content-Type": media}
        payload = None if body is None else json.dumps(body).encode()
        link = http.client.HTTPSConnection(LOOPBACK, self.port, context=self._tls, timeout=PATIENCE)
        with closing(link):
            link.request(method, path, payload, {**ours, **(headers or {})})
            reply = link.getresponse()
            text = reply.read().decode()
        answer = json.loads(text) if "json" in reply.getheader("Content-Type", "") else text
        if reply.status >= 300:
            message = answer.get("message", text) if isinstance(answer, dict) else text
            raise RequestFailed(f"{method} {path}: {reply.status} {message}", reply.status)
        return answer

    def kubectl(self, *args: str | PathLike[str], stdin: str | None = None) -> str:
        """Run kubectl as `admin` and return its standard output, or raise KubectlFailed."""
        ours = [f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.folder / 'kubectl'}"]
        done = subprocess.run(
            [binary("kubectl"), *ours, *args],
            input=stdin or "",
            capture_output=True,
            encoding="utf-8",
            timeout=PATIENCE,
        )
        if done.returncode:
            raise KubectlFailed(done.stderr.strip() or done.stdout.strip())
        return done.stdout

    def apply(
        self, obj: Mapping[str, Any], *, field_manager: str = _FIELD_MANAGER, dry_run: bool = False
    ) -> Any:
        """Apply an object of a built-in kind by force, and return what is stored."""
        query = f"fieldManager={field_manager}&force=true" + "&dryRun=All" * dry_run
        media = {"Content-Type": "application/apply-patch+yaml"}
        return self.request("PATCH", f"{path_of(obj)}?{query}", obj, headers=media)

    def install_crds(
        self, *sources: str | PathLike[str] | Mapping[str, Any], field_manager: str = _FIELD_MANAGER
    ) -> None:
        """Apply CRDs, given as objects, YAML or JSON files, or folders. Other kinds are skipped.

        On return each is served and in discovery. Installing one again is harmless.
        """
        paths = [source for source in sources if not isinstance(source, Mapping)]
        objects = [source for source in sources if isinstance(source, Mapping)]
        objects += read_objects(paths) if paths else []
        crds = [obj for obj in objects if obj.get("kind") == "CustomResourceDefinition"]
        uids = {self._apply_crd(crd, field_manager)["metadata"]["uid"] for crd in crds}
        for crd in crds:
            wait_until(partial(is_served, self.request, crd), f"the CRD {crd['metadata']['name']}")
        if uids - self._crd_uids:
            self._crd_uids |= uids
            for listener in self._crd_listeners:
                listener()

    @contextmanager
    def on_new_crds(self, listener: Callable[[], None]) -> Iterator[None]:
        """For the length of a block, call `listener` after `install_crds` has added a kind."""
        self._crd_listeners.append(listener)
        try:
            yield
        finally:
            self._crd_listeners.remove(listener)

    def requests(self, user: str | None = None) -> list[dict[str, Any]]:
        """Return the audit records of `user`, or of everyone. `admin` is never recorded.

        A watch has one record as it opens and one as it ends (see `stage`). A record can trail its
        reply by a moment.
        """
        if not self._audit:
            raise ConfigError("requests are recorded only by ControlPlane(audit=True)")
        records = []
        with (self.folder / "audit.log").open("rb") as log:
            for line in log:
                # A line is incomplete while it is being written, or if the server was killed.
                with suppress(ValueError):
                    records.append(json.loads(line))
        return [record for record in records if user in (None, record["user"].get("username"))]

    def start_apiserver(self) -> None:
        """Start the API server on its port, unless it is running, and wait until it is ready."""
        if self._apiserver and self._apiserver.running:
            return
        audit = [
            "--audit-policy-file=audit.json",
            "--audit-log-path=audit.log",
            "--audit-log-maxsize=100000",  # In MB: never rotate.
        ]
        self._apiserver = self._workspace.spawn(
            binary("kube-apiserver"),
            f"--etcd-servers=unix://{_ETCD_SOCKET}",
            f"--bind-address={LOOPBACK}",
            f"--advertise-address={LOOPBACK}",
            f"--secure-port={self.port}",
            "--tls-cert-file=apiserver.crt",
            "--tls-private-key-file=apiserver.key",
            "--client-ca-file=ca.crt",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-issuer=netctl",
            "--service-account-key-file=accounts.key",
            "--service-account-signing-key-file=accounts.key",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--endpoint-reconciler-type=none",
            # No controller makes the default ServiceAccount that this plugin wants for each Pod.
            "--disable-admission-plugins=ServiceAccount",
            # With it on, a watch without a resourceVersion fails on etcd before 3.4.31.
            "--feature-gates=WatchList=false",
            *(audit if self._audit else ()),
            *self._flags,
        )
        self._apiserver.wait_ready(self._is_ready)

    def stop_apiserver(self) -> None:
        """Kill the API server, as a crash would. etcd keeps the data."""
        if self._apiserver:
            self._apiserver.kill()

    def restart_apiserver(self) -> None:
        """Kill the API server and bring it back at the same address."""
        self.stop_apiserver()
        self.start_apiserver()

    def backup_etcd(self) -> Path:
        """Copy etcd's data as it is now, for `restore_etcd`. The copy is removed on exit."""
        backup = self.folder / f"etcd-backup-{secrets.token_hex(4)}"
        with self._etcd.paused():
            # etcd keeps a large empty file in reserve for its next log segment.
            shutil.copytree(
                self.folder / _ETCD_DATA, backup, ignore=shutil.ignore_patterns("*.tmp")
            )
        return backup

    def restore_etcd(self, backup: Path) -> None:
        """Go back to a backup, and restart the API server on it.

        Later writes are lost and resource versions go backwards, as after a disaster.
        """
        self.stop_apiserver()
        self._etcd.kill()
        shutil.rmtree(self.folder / _ETCD_DATA)
        shutil.copytree(backup, self.folder / _ETCD_DATA)
        self._start_etcd()
        self.start_apiserver()

    def start_controller_manager(self, *controllers: str, flags: Sequence[str] = ()) -> Process:
        """Start kube-controller-manager with these controllers alone, as `controller-manager`.

        It does not elect a leader unless `flags`, which come after ours, say so. It has accepted
        its flags on return, but its controllers may still be starting.
        """
        process = self._workspace.spawn(
            binary("kube-controller-manager"),
            f"--kubeconfig={self.kubeconfig_for('controller-manager')}",
            f"--controllers={','.join(controllers)}",
            "--leader-elect=false",
            "--secure-port=0",
            "--flex-volume-plugin-dir=volume-plugins",
            *flags,
        )
        process.wait_ready(lambda: '"Starting"' in process.log())
        return process

    def start_scheduler(self, flags: Sequence[str] = ()) -> Process:
        """Start kube-scheduler, as `scheduler`. It may still be filling its caches on return."""
        process = self._workspace.spawn(
            binary("kube-scheduler"),
            f"--kubeconfig={self.kubeconfig_for('scheduler')}",
            "--leader-elect=false",
            "--secure-port=0",
            *flags,
        )
        process.wait_ready(lambda: "Starting Kubernetes Scheduler" in process.log())
        return process

    def _apply_crd(self, crd: Mapping[str, Any], field_manager: str) -> Any:
        try:
            return self.apply(crd, field_manager=field_manager)
        except RequestFailed as error:
            advice = []
            with suppress(LookupError, TypeError):  # it may be refused for being malformed
                advice = advice_for(dict(crd))
            raise RequestFailed("; ".join([str(error), *advice]), error.status) from None

    def _write_credentials(self) -> None:
        self.ca_file = write_private(self.folder / "ca.crt", self.authority.cert)
        self.serving_files = self.authority.serving().write(self.folder, "apiserver")
        write_private(self.folder / "accounts.key", self.authority.client("accounts").key)
        rows = (f"{token},{user},{user},system:masters\n" for user, token in self._tokens.items())
        write_private(self.folder / "tokens.csv", "".join(rows))
        write_private(self.folder / "audit.json", json.dumps(_AUDIT_POLICY))
        write_private(self.folder / "audit.log", "")

    def _start_etcd(self) -> None:
        for stale in self.folder.glob("etcd*:0"):
            stale.unlink()
        self._etcd = self._workspace.spawn(
            binary("etcd"),
            f"--data-dir={_ETCD_DATA}",
            f"--quota-backend-bytes={8 << 30}",  # the default fills up under a load test
            f"--listen-client-urls=unix://{_ETCD_SOCKET}",
            f"--advertise-client-urls=unix://{_ETCD_SOCKET}",
            f"--listen-peer-urls={_ETCD_PEER_URL}",
            f"--initial-advertise-peer-urls={_ETCD_PEER_URL}",
            f"--initial-cluster=default={_ETCD_PEER_URL}",
            "--unsafe-no-fsync",
            # A lone member still waits out an election, up to a second by default.
            "--heartbeat-interval=20",
            "--election-timeout=100",
        )
        self._etcd.wait_ready((self.folder / _ETCD_SOCKET).exists)

    def _is_ready(self) -> bool:
        try:
            self.request("GET", "/readyz")
            self.request("GET", "/api/v1/namespaces/default")
        except (OSError, http.client.HTTPException, RequestFailed):
            return False
        return True


def path_of(obj: Mapping[str, Any]) -> str:
    """Return the URL path of an object of a built-in kind."""
    kind, metadata = kind_of(dict(obj)), obj["metadata"]
    namespace = f"/namespaces/{metadata['namespace']}" if metadata.get("namespace") else ""
    root = "/apis" if kind.group else "/api"
    return f"{root}/{kind.api_version}{namespace}/{kind.plural}/{metadata['name']}"
