import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from netctl import ConfigError
from netctl.cli.dev.samples import SampleSubnet
from tests.support import sandbox

DEV = (sys.executable, "-m", "netctl", "dev")
OWN = """\
apiVersion: networking.gke.io/v1
kind: GKENetworkParamSet
metadata: {name: %s, uid: from-another-cluster, resourceVersion: "7"}
spec: {vpc: lab-vpc, vpcSubnet: %s, podIPv4Ranges: {rangeNames: [pods]}}
---
"""


def dev(*flags):
    return subprocess.run([*DEV, *flags], capture_output=True, text=True, timeout=300)


def test_the_samples_turn_ready():
    done = dev("--once", "-o", "json")
    assert done.returncode == 0, done.stderr
    items = json.loads(done.stdout)["items"]
    assert len(items) == 20
    assert {item["status"]["conditions"][0]["status"] for item in items} == {"True"}


def test_own_objects_and_subnets_and_a_failure(tmp_path):
    file = tmp_path / "sets.yaml"
    file.write_text(OWN % ("good", "lab") + OWN % ("bad", '"[red]\\e[2J"'))
    done = dev("--once", "-f", file, "--subnet", "lab-vpc/lab=10.50.0.0/20,pods=10.51.0.0/20")
    assert done.returncode == 1
    assert "GKENetworkParamSet/good ready GNPReady 10.51.0.0/20" in done.stdout
    assert 'GKENetworkParamSet/bad failed SubnetNotFound Subnet "[red]\\u001b[2J"' in done.stdout


def test_the_printed_commands_work_and_ctrl_c_leaves_nothing():
    effects = ("", "10.10.0.0/16", "SubnetNotFound", "held by Network", "Set/rdma-7 deleted")
    with sandbox.dev(*DEV) as session:
        for command, effect in zip(session.instructions(), effects, strict=True):
            assert session.shell(command).returncode == 0
            session.read_to(effect)
    assert not Path(shlex.split(session.export)[1].removeprefix("KUBECONFIG=")).parent.exists()


@pytest.mark.parametrize(
    "text", ["lab=10.0.0.0/8", "v/lab", "v/lab=10.0.0.1/8", "v/s=10.0.0.0/8,x"]
)
def test_a_malformed_subnet(text):
    with pytest.raises(ConfigError, match="VPC/NAME=CIDR"):
        SampleSubnet.parse(text)
