"""`manifests --image`: what it prints, and that the printed Deployment's command works."""

import os
import subprocess
import sys

import pytest

import netctl
from netctl.documents import read_values, to_yaml
from netctl.runtime.command import flags
from netctl.testing import ControlPlane
from netctl.testing.controlplane.errors import KubectlFailed
from netctl.testing.controlplane.process import LOOPBACK, PATIENCE, free_port, wait_until
from tests.shipping.pods import only

PROGRAM = """
import netctl

class Note(netctl.Resource, api_version="example.com/v1", crd=True):
    text: str
    status: netctl.Status | None = None

manager = netctl.Manager("notes")

@netctl.Webhooks(manager).validate(Note)
async def check(note, review):
    if note.text == "rude":
        review.field("text").forbidden("be polite")

@manager.controller(Note).reconcile
async def reconcile(note, ctx):
    async with ctx.status(note) as status:
        status.set_condition("Ready", True, reason="Read")

if __name__ == "__main__":
    manager.main()
"""


@pytest.fixture
def printed(capsys, monkeypatch):
    """Run `manifests`. Return its objects, or its complaint."""
    monkeypatch.delenv("POD_NAMESPACE", raising=False)

    def run(*words, own_flags=None):
        program = {"__name__": "notes"}
        exec(PROGRAM, program)
        with pytest.raises(SystemExit) as stopped:
            program["manager"].main(["manifests", *words], flags=own_flags)
        out, err = capsys.readouterr()
        return err if stopped.value.code else read_values(out.encode())

    return run


def container_of(objects):
    [container] = only(objects, "Deployment")["spec"]["template"]["spec"]["containers"]
    return container


def test_the_printed_command_reconciles_and_serves_its_webhook(printed, tmp_path):
    objects, port = printed("--image=example.com/notes:1", "-n", "ops"), free_port()
    # There is no kube-proxy, so the Service is an alias of loopback. Its name is still verified.
    only(objects, "Service")["spec"] = {"type": "ExternalName", "externalName": "localhost"}
    [hook] = only(objects, "ValidatingWebhookConfiguration")["webhooks"]
    hook["clientConfig"]["service"]["port"] = port
    only(objects, "Namespace")["metadata"]["labels"] = {
        "pod-security.kubernetes.io/warn": "restricted"
    }
    (tmp_path / "notes.py").write_text(PROGRAM)

    with ControlPlane() as plane:

        def answer_to(text):
            note = (
                f"{{apiVersion: example.com/v1, kind: Note, metadata: {{name: a}}, text: {text}}}"
            )
            try:
                return plane.kubectl("apply", "-f-", stdin=f"---\n{note}")
            except KubectlFailed as error:
                assert child.poll() is None
                return str(error)

        install = ["apply", "--warnings-as-errors", "-f-"]
        plane.kubectl(*install, stdin=to_yaml(objects))
        container = container_of(objects)
        assert [entry["name"] for entry in container["env"]] == ["POD_NAMESPACE"]
        kubeconfig = plane.kubeconfig_for("system:serviceaccount:ops:notes")
        ports = {"webhook": port} | {
            name: free_port() for name in ("metrics", "health-probe", "status")
        }
        moved = [f"--{name}-bind-address={LOOPBACK}:{number}" for name, number in ports.items()]
        child = subprocess.Popen(
            [sys.executable, tmp_path / "notes.py", *container["args"], *moved],
            env=os.environ | {"KUBECONFIG": str(kubeconfig), "POD_NAMESPACE": "ops"},
        )
        try:
            wait_until(lambda: "be polite" in answer_to("rude"), "the webhook's refusal")
            plane.kubectl(*install, stdin=to_yaml(objects))  # an upgrade keeps the certificate
            assert "created" in answer_to("hello")
            plane.kubectl("wait", "note/a", "--for=condition=Ready", "--timeout=100s")
            assert plane.kubectl("get", "leases", "-n", "ops", "-o", "name")
            child.terminate()
            assert child.wait(PATIENCE) == 0
        finally:
            child.kill()
            child.wait()


def test_flags_reach_both_the_roles_and_the_deployment(printed, monkeypatch):
    monkeypatch.setenv("POD_NAMESPACE", "ops")
    own = flags.Parser()
    own.add_argument("--motto", required=True)
    words = "--image=i --replicas=3 --webhook-cert-secret=mine --create-namespace=false --"
    objects = printed(*words.split(), "--watch-namespace=shop", "--motto=$(A)", own_flags=own)
    assert container_of(objects)["args"] == [
        *("--watch-namespace=shop", "--motto=$$(A)", "--webhook-cert-dir=/etc/webhook-certificate")
    ]
    deployment = only(objects, "Deployment")
    assert (netctl.meta(deployment).namespace, deployment["spec"]["replicas"]) == ("ops", 3)
    assert {"name": "tls", "secret": {"secretName": "mine"}} in (
        deployment["spec"]["template"]["spec"]["volumes"]
    )
    assert not {"Namespace", "Secret", "ClusterRole"} & {obj["kind"] for obj in objects}
    assert objects[-1]["kind"] == "ValidatingWebhookConfiguration"
    assert "--motto" in printed("--image=i", own_flags=own)


def test_only_sharding_gets_leases_of_any_name(printed):
    def unnamed_verbs(objects):
        rules = only(objects, "Role")["rules"]
        leases = [rule for rule in rules if rule["resources"] == ["leases"]]
        return {verb for rule in leases if "resourceNames" not in rule for verb in rule["verbs"]}

    sharded = printed("--image=i", "--sharded")
    assert "--sharded" in container_of(sharded)["args"]
    assert unnamed_verbs(sharded) == {"create", "delete", "get", "list", "update", "watch"}
    assert unnamed_verbs(printed("--image=i")) == {"create"}


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        pytest.param(["--image", ""], "is no image", id="empty-image"),
        pytest.param(["-n", "My_Ops"], "is no namespace's name", id="namespace"),
        pytest.param(["--replicas=3"], "need --image", id="no-image"),
        pytest.param(["--image=i", "--", "--wrokers=2"], "--wrokers", id="unknown-flag"),
        pytest.param(["--image=i", "--", "--metrics-bind-address=:1"], "cannot be", id="port"),
    ],
)
def test_a_mistake_is_named(words, cause, printed):
    assert cause in printed(*words)
