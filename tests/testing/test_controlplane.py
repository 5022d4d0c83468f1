import http.client
import ssl
import subprocess
import sys
import tempfile
from contextlib import closing

import pytest

from netctl.base.errors import ConfigError
from netctl.testing import ControlPlane, RequestFailed
from netctl.testing.controlplane.errors import KubectlFailed
from netctl.testing.controlplane.process import StartError, wait_until

GADGETS = """\
\ufeffapiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gadgets.kit.example.com}
spec:
  group: kit.example.com
  scope: Namespaced
  names: {kind: Gadget, plural: gadgets}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}
    - {name: v2, served: false, storage: false, schema: {openAPIV3Schema: {type: object}}}
---
"""


def test_data_survives_a_restart_and_a_restore_goes_back_to_the_backup():
    def create(name):
        return plane.request("POST", "/api/v1/namespaces", {"metadata": {"name": name}})

    with ControlPlane() as plane:
        kept = create("kept")
        backup = plane.backup_etcd()
        lost = [create(f"lost-{number}") for number in range(50)][-1]
        plane.stop_apiserver()
        with pytest.raises(ConnectionRefusedError):
            plane.request("GET", "/readyz")
        plane.start_apiserver()
        assert plane.request("GET", "/api/v1/namespaces/lost-49") == lost
        plane.restore_etcd(backup)
        assert plane.request("GET", "/api/v1/namespaces/kept") == kept
        again = create("lost-49")
        assert int(again["metadata"]["resourceVersion"]) < int(lost["metadata"]["resourceVersion"])
    assert not plane.folder.exists()
    with pytest.raises(ConnectionRefusedError):
        plane.request("GET", "/readyz")


def test_a_failed_start_says_why_and_leaves_nothing(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with pytest.raises(StartError, match="unknown flag: --nope"), ControlPlane(flags=["--nope"]):
        pass
    assert list(tmp_path.iterdir()) == []


def test_only_the_owner_can_reach_credentials_or_etcd(control_plane):
    folder = control_plane.folder
    [etcd] = folder.glob("etcd:*")
    assert etcd.is_socket()
    paths = [folder, etcd, control_plane.kubeconfig, folder / "tokens.csv", *folder.glob("a*.key")]
    assert [path for path in paths if path.stat().st_mode & 0o077] == []
    assert ControlPlane().token_for("admin") != control_plane.token_for("admin")


def test_client_certificates_sign_in_and_nobody_else_does(control_plane, tmp_path):
    def status(tls):
        link = http.client.HTTPSConnection("127.0.0.1", control_plane.port, context=tls)
        with closing(link):
            link.request("GET", "/api/v1/namespaces")
            return link.getresponse().status

    tls = ssl.create_default_context(cafile=control_plane.ca_file)
    tls.verify_flags |= ssl.VERIFY_X509_STRICT
    assert status(tls) == 403
    tls.load_cert_chain(*control_plane.authority.client("ann", ["system:masters"]).write(tmp_path))
    assert status(tls) == 200


def test_a_service_account_is_bound_by_rbac_and_audited(control_plane, namespace):
    control_plane.kubectl("create", "serviceaccount", "robot", "-n", namespace)
    user = f"system:serviceaccount:{namespace}:robot"
    with pytest.raises(KubectlFailed, match=f'"{user}" cannot list'):
        control_plane.kubectl(f"--kubeconfig={control_plane.kubeconfig_for(user)}", "get", "nodes")

    def refused():
        return any(r["responseStatus"]["code"] == 403 for r in control_plane.requests(user))

    wait_until(refused, "the audit record")
    assert control_plane.requests("admin") == []


def test_mistakes_are_named(control_plane):
    with pytest.raises(ConfigError, match="unknown user 'nobody'"):
        control_plane.kubeconfig_for("nobody")
    with pytest.raises(RequestFailed, match='"absent" not found') as caught:
        control_plane.request("GET", "/api/v1/namespaces/absent")
    assert caught.value.status == 404


def test_crds_can_be_used_at_once_and_installed_twice(control_plane, namespace, tmp_path):
    (tmp_path / "gadgets.yaml").write_text(GADGETS, newline="\r\n")
    control_plane.install_crds(tmp_path)
    gadget = "{apiVersion: kit.example.com/v1, kind: Gadget, metadata: {name: one}}"
    control_plane.kubectl("create", "-n", namespace, "-f", "-", stdin="---\n" + gadget)
    control_plane.install_crds(tmp_path / "gadgets.yaml")
    assert control_plane.request(
        "GET", f"/apis/kit.example.com/v1/namespaces/{namespace}/gadgets/one"
    )


def test_the_garbage_collector_removes_orphans(control_plane, namespace, garbage_collector):
    path = f"/api/v1/namespaces/{namespace}/configmaps"
    owner = {"apiVersion": "v1", "kind": "ConfigMap", "name": "gone", "uid": "no-such-uid"}
    control_plane.request("POST", path, {"metadata": {"name": "a", "ownerReferences": [owner]}})
    wait_until(lambda: not control_plane.request("GET", path)["items"], "the orphan to go")


def test_the_plugin_imports_nothing_heavy():
    script = "import sys, netctl.testing.plugin; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"aiohttp", "cryptography", "kubernetes", "rattler", "yaml"} & set(loaded)
