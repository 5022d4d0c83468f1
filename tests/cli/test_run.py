import subprocess
import sys

import pytest

import netctl
from netctl.cli import main
from netctl.controllers import Host, catalog
from netctl.testing import eventually
from netctl.testing.controlplane.process import free_port

CIDR = "--cluster-cidr=10.4.0.0/14"
NETWORK = ["gkenetworkparamset", "networksync", "podranges"]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        pytest.param([CIDR, "--kubeconfig=absent"], "absent", id="missing-kubeconfig"),
        pytest.param([CIDR, "--cloud-config=absent"], "absent", id="missing-gce.conf"),
        pytest.param([CIDR, "--cloud-config=bad.conf"], "line 2", id="malformed-gce.conf"),
        pytest.param([], "--cluster-cidr", id="no-cidr"),
        pytest.param(["--cluster-cidr=fd00::/64"], "IPv4", id="no-ipv4"),
        pytest.param(["--cluster-cidr=10.4.0.0"], "no CIDR", id="bare-address"),
        pytest.param([f"{CIDR},10.8.0.0/16"], "each IP family", id="two-ipv4"),
        pytest.param([CIDR, "--controllers=podrange"], '"podrange"', id="unknown-controller"),
        pytest.param([CIDR, "--controllers", "-nope"], '"nope"', id="unknown-left-out"),
        pytest.param([CIDR, "--no-such-flag"], "--no-such-flag", id="unknown-flag"),
    ],
)
def test_bad_input_is_one_line_and_status_2(tmp_path, flags, cause):
    (tmp_path / "bad.conf").write_text("[global]\nproject_id = shop\n")
    command = [sys.executable, "-m", "netctl", "run", *flags]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    (line,) = done.stderr.splitlines()
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in line


def test_a_command_is_needed(capsys):
    with pytest.raises(SystemExit, match="2"):
        main([])
    assert "run" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("choices", "enabled"),
    [
        pytest.param(["*"], NETWORK, id="default"),
        pytest.param([], [], id="none"),
        pytest.param(["networksync"], ["networksync"], id="one"),
        pytest.param(["*", "-podranges"], NETWORK[:2], id="all-but-one"),
        pytest.param(["-podranges"], NETWORK[:2], id="all-is-implied"),
        pytest.param(["podranges", "*"], NETWORK, id="named-twice"),
    ],
)
def test_choosing_controllers(choices, enabled):
    host = Host(
        netctl.Manager("netctl"), enabled=catalog.choose(choices), cluster_cidr="10.4.0.0/14"
    )
    catalog.declare(host)
    assert [controller.name for controller in host.manager.program.controllers] == enabled


def test_the_cloud_is_not_touched_unless_a_controller_needs_it():
    host = Host(
        netctl.Manager("netctl"),
        enabled=["networksync"],
        cloud_config=lambda: pytest.fail("gce.conf was read"),
    )
    catalog.declare(host)
    assert not host.manager.program.tasks


async def test_an_unreachable_server_and_cloud_are_retried_and_logged(control_plane, gce, tmp_path):
    kubeconfig = control_plane.kubeconfig_for(server=f"https://127.0.0.1:{free_port()}")
    gce.fail_with = 503
    log = tmp_path / "log"
    command = [
        *(sys.executable, "-m", "netctl", "run", CIDR, f"--kubeconfig={kubeconfig}"),
        f"--cloud-config={gce.write_config(tmp_path / 'gce.conf')}",
        *("--leader-elect=false", "--metrics-bind-address=0", "--health-probe-bind-address=0"),
    ]
    with log.open("w") as file:
        process = subprocess.Popen(command, stderr=file, env=gce.environ)  # noqa: ASYNC220
    try:
        await eventually(lambda: log.read_text().count("connection refused") > 3)
        await eventually(lambda: "cannot list the cloud" in log.read_text())
        process.terminate()
        assert process.wait(60) == 0
    finally:
        process.kill()
    assert "Traceback" not in log.read_text()
