"""Builds the manifests, and runs their containers as a kubelet would, but on loopback.

`NETCTL_BINARY` names the executable to run; without it, this interpreter runs netctl.
"""

import contextlib
import functools
import http.client
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml

from netctl.testing.binaries import binary
from netctl.testing.controlplane.process import LOOPBACK, PATIENCE, free_port, wait_until

ROOT = Path(__file__).parents[2]
MANIFESTS = ROOT / "manifests"
BINARY = os.environ.get("NETCTL_BINARY") and Path(os.environ["NETCTL_BINARY"]).absolute()
_STRANGER = 65532


@functools.cache
def _built(folder):
    # The sidecar is a component, and needs something to be added to.
    path = Path(__file__).with_name("ccm") if folder == "sidecar" else MANIFESTS / folder
    return subprocess.check_output([binary("kubectl"), "kustomize", path], text=True)


def build(folder):
    """Return the objects of one kustomization."""
    return list(yaml.safe_load_all(_built(folder)))


def only(objects, *kinds):
    [found] = [obj for obj in objects if obj["kind"] in kinds]
    return found


def named(items, name):
    [found] = [item for item in items if item["name"] == name]
    return found


def pod_of(objects):
    """Return the namespace, the pod template and its netctl container."""
    workload = only(objects, "Deployment", "DaemonSet")
    template = workload["spec"]["template"]
    container = named(template["spec"]["containers"], "netctl")
    return workload["metadata"]["namespace"], template, container


class Sandbox:
    """A folder in which netctl runs. The executable gets no PATH or HOME, and is never root."""

    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="netctl-pod-"))
        self.tmp, self._log = self.folder / "tmp", self.folder / "log"
        self.tmp.mkdir()
        self._children = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for child in self._children:
            child.kill()
            child.wait()
        print(self.log())  # pytest shows it if the test has failed
        shutil.rmtree(self.folder, ignore_errors=True)

    def log(self):
        return self._log.read_text() if self._children else ""

    def start(self, args, environ=()):
        """Start netctl in a process group of its own."""
        nowhere = {k: v for k, v in os.environ.items() if "GCE_" in k}
        command, env, user = [sys.executable, "-m", "netctl"], os.environ, {}
        if BINARY:
            command, env = [self.folder / "netctl"], nowhere
            if not command[0].exists():
                shutil.copy(BINARY, command[0])
            if os.geteuid() == 0:
                user = {"user": _STRANGER, "group": _STRANGER, "extra_groups": []}
                for path in (self.folder, *self.folder.rglob("*")):
                    os.chown(path, _STRANGER, _STRANGER, follow_symlinks=False)
        with self._log.open("ab") as log:
            child = subprocess.Popen(
                [*command, *args],
                env={**env, **dict(environ), "TMPDIR": str(self.tmp)},
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                process_group=0,
                **user,
            )
        self._children.append(child)
        return child

    def run(self, *args, environ=()):
        """Return the exit status, and what was printed."""
        before = len(self.log())
        return self.start(args, environ).wait(PATIENCE), self.log()[before:]

    def kubeconfig(self, plane, user, namespace="default"):
        """Write what a pod has: one token, the server's CA and a namespace."""
        config = json.loads(plane.kubeconfig_for(user).read_text())
        config["contexts"][0]["context"]["namespace"] = namespace
        ca = shutil.copy(plane.ca_file, self.folder)
        config["clusters"][0]["cluster"]["certificate-authority"] = ca
        path = self.folder / "kubeconfig"
        path.write_text(json.dumps(config))
        return path


class Server:
    """`netctl run`, with each of its ports moved to a free one on loopback."""

    def __init__(self, sandbox, args, environ=(), webhook_port=None):
        self._ports = {name: free_port() for name in ("metrics", "health-probe", "status")}
        self._ports["webhook"] = webhook_port or free_port()
        moved = [f"--{name}-bind-address={LOOPBACK}:{port}" for name, port in self._ports.items()]
        self.child = sandbox.start([*args, *moved], environ)

    def get(self, path):
        """Return the body of a 200, or else None."""
        assert self.child.poll() is None, "netctl has exited"
        port = self._ports["metrics" if path == "/metrics" else "health-probe"]
        link = http.client.HTTPConnection(LOOPBACK, port, timeout=PATIENCE)
        with contextlib.closing(link), contextlib.suppress(ConnectionError):
            link.request("GET", path)
            reply = link.getresponse()
            return reply.read().decode() if reply.status == 200 else None
        return None

    def wait_for(self, path):
        wait_until(lambda: self.get(path), path)
        return self

    def stop(self):
        self.child.send_signal(signal.SIGTERM)
        return self.child.wait(PATIENCE)


def start_pod(sandbox, plane, objects, sources, environ=(), webhook_port=None):
    """Start the netctl container with its own arguments and account, and wait for its probes.

    `sources` holds each Secret's keys by its name, and each host file's text by its path.
    """
    namespace, template, container = pod_of(objects)
    values = {}
    for entry in container.get("env", ()):
        ref = entry.get("valueFrom", {}).get("secretKeyRef")
        values[entry["name"]] = sources[ref["name"]][ref["key"]] if ref else entry["value"]
    args = [re.sub(r"\$\((\w+)\)", lambda name: values[name[1]], a) for a in container["args"]]
    for mount in container["volumeMounts"]:
        volume, path = named(template["spec"]["volumes"], mount["name"]), mount["mountPath"]
        place = sandbox.folder / path.lstrip("/")
        files = {}
        if "secret" in volume:
            files = {
                place / key: text for key, text in sources[volume["secret"]["secretName"]].items()
            }
        elif "hostPath" in volume:
            files = {place: sources[volume["hostPath"]["path"]]}
        for file, text in files.items():
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text)
        args = [arg.replace(f"={path}", f"={place}") if files else arg for arg in args]
    kubeconfig = sandbox.kubeconfig(plane, account_of(objects), namespace)
    environ = {**values, **dict(environ), "KUBECONFIG": kubeconfig}
    server = Server(sandbox, args, environ, webhook_port)
    for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
        server.wait_for(container[probe]["httpGet"]["path"])
    return server


def account_of(objects):
    namespace, template, _ = pod_of(objects)
    return f"system:serviceaccount:{namespace}:{template['spec']['serviceAccountName']}"
