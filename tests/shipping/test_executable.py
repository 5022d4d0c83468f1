"""What only the single executable can get wrong. Run hack/build.sh, and set `NETCTL_BINARY`."""

import json
import os
import signal
from importlib.metadata import version

import pytest

from netctl.testing.controlplane.process import PATIENCE, wait_until
from tests.shipping.pods import BINARY, Server

pytestmark = pytest.mark.skipif(not BINARY, reason="NETCTL_BINARY names no executable")


@pytest.fixture
def idle(sandbox, control_plane):
    """Start `netctl run` with nothing to do."""
    args = ["run", "--controllers=", f"--kubeconfig={sandbox.kubeconfig(control_plane, 'admin')}"]
    return lambda: Server(sandbox, args).wait_for("/readyz")


def test_it_knows_its_version_and_leaves_nothing_behind(sandbox):
    assert sandbox.run("--version") == (0, f"netctl {version('netctl')}\n")
    assert not list(sandbox.tmp.iterdir())


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        pytest.param(["dev"], "without the dev extra", id="dev"),
        pytest.param(["run", "--controllers=nope"], "is none of", id="no-such-plugin"),
    ],
)
def test_a_mistake_gets_one_line_and_status_2(sandbox, args, cause):
    status, said = sandbox.run(*args)
    assert (status, said.count("\n")) == (2, 1)
    assert cause in said


def test_ctrl_c_arrives_once_and_unused_files_are_left_out(sandbox, idle):
    server = idle()
    documents = sorted(path.name for path in sandbox.tmp.glob("*/googleapiclient/*/documents/*"))
    assert documents == ["compute.v1.json", "container.v1.json"]
    os.killpg(server.child.pid, signal.SIGINT)  # as a terminal does
    assert server.child.wait(PATIENCE) == 0
    assert not list(sandbox.tmp.iterdir())


def test_a_killed_run_ends_and_the_next_removes_its_files_alone(sandbox, idle):
    living = idle()
    kept = set(sandbox.tmp.iterdir())
    killed = idle()
    killed.child.kill()
    killed.child.wait()
    assert set(sandbox.tmp.iterdir()) > kept

    # Its files can go only once the inner process, which holds their lock, has died too.
    def removed():
        assert sandbox.run("--version")[0] == 0
        return set(sandbox.tmp.iterdir()) == kept

    wait_until(removed, "the killed run's files to go")
    assert living.stop() == 0


def test_a_credential_plugin_gets_the_users_library_path(sandbox, control_plane):
    path, seen = sandbox.kubeconfig(control_plane, "admin"), sandbox.folder / "seen"
    script = 'echo "$LD_LIBRARY_PATH" >seen.new && mv seen.new seen'
    plugin = {"apiVersion": "client.authentication.k8s.io/v1", "interactiveMode": "Never"}
    config = json.loads(path.read_text())
    config["users"][0]["user"] = {"exec": plugin | {"command": "/bin/sh", "args": ["-c", script]}}
    path.write_text(json.dumps(config))
    args = ["run", "--controllers=networksync", f"--kubeconfig={path}"]
    Server(sandbox, args, {"LD_LIBRARY_PATH": "/their/own"})
    wait_until(seen.exists, "the plugin")
    assert seen.read_text() == "/their/own\n"
