import os
import random
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from netctl.base.errors import ConfigError
from netctl.testing.controlplane.process import StartError, Workspace, reserved_port, wait_until

OWNER = """
import pathlib, shutil, sys
from netctl.testing.controlplane.process import Workspace
workspace = Workspace()
try:
    print(workspace.folder, workspace.spawn(pathlib.Path(shutil.which("sleep")), "600").pid)
    sys.stdin.read()
finally:
    workspace.close()
"""


def is_running(pid):
    try:
        state = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2]
    except OSError:
        return False
    return not state.startswith("Z")


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP", "SIGKILL"])
def test_nothing_outlives_the_owner(name):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    # A test run started in the background inherits these signals as ignored.
    defaults = (
        "import signal; signal.signal(signal.SIGHUP, signal.SIG_DFL); "
        "signal.signal(signal.SIGINT, signal.default_int_handler)"
    )
    command = [sys.executable, "-u", "-c", defaults + OWNER]
    with subprocess.Popen(command, text=True, process_group=0, **pipes) as owner:
        folder, child = owner.stdout.readline().split()
        assert is_running(child)
        os.killpg(owner.pid, signal.Signals[name])
        owner.wait(60)
    wait_until(lambda: not is_running(child) and not Path(folder).exists(), "the clean-up", 60)


def test_a_failed_start_quotes_the_log_on_one_line():
    with closing(Workspace()) as workspace:
        process = workspace.spawn(Path(shutil.which("sh")), "-c", "echo one; echo two >&2; exit 3")
        with pytest.raises(StartError, match=r"sh did not start.*status 3.*one \| two$"):
            process.wait_ready(lambda: False)


def test_a_file_that_cannot_run_is_named(tmp_path):
    (tmp_path / "etcd").touch(0o700)
    with closing(Workspace()) as workspace, pytest.raises(ConfigError, match=r"cannot run .*etcd"):
        workspace.spawn(tmp_path / "etcd")


def test_a_reserved_port_is_given_to_nobody_else_but_can_be_served(monkeypatch):
    with reserved_port() as port:
        monkeypatch.setattr(random.SystemRandom, "sample", lambda *_: [port])
        with pytest.raises(StartError, match="no port"), reserved_port():
            pass
        socket.create_server(("127.0.0.1", port)).close()


def test_stop_kills_what_ignores_sigterm():
    with closing(Workspace()) as workspace:
        script = "trap '' TERM; echo up; exec /bin/sleep 600"
        process = workspace.spawn(Path(shutil.which("sh")), "-c", script)
        process.wait_ready(process.log)
        process.stop(grace=0.05)
        assert not process.running
