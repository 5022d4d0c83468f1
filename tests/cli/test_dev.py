import json
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from netctl import ConfigError
from netctl.cli.dev.samples import SampleSubnet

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
    with subprocess.Popen(DEV, stdout=subprocess.PIPE, text=True) as process:

        def read_to(text):
            lines = []
            while not lines or text not in lines[-1]:
                lines.append(process.stdout.readline())
                assert lines[-1], f"it ended before printing {text}"
            return [line.strip() for line in lines]

        try:
            read_to("In another terminal")
            export, *commands, _ = read_to("Ctrl-C")
            effects = (
                "",
                "10.10.0.0/16",
                "SubnetNotFound",
                "held by Network",
                "Set/rdma-7 deleted",
            )
            for command, effect in zip(commands, effects, strict=True):
                subprocess.run(["bash", "-c", f"{export}; {command}"], check=True, timeout=60)
                if effect:
                    read_to(effect)
        finally:
            process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0
    assert not Path(shlex.split(export)[1].removeprefix("KUBECONFIG=")).parent.exists()


@pytest.mark.parametrize(
    "text", ["lab=10.0.0.0/8", "v/lab", "v/lab=10.0.0.1/8", "v/s=10.0.0.0/8,x"]
)
def test_a_malformed_subnet(text):
    with pytest.raises(ConfigError, match="VPC/NAME=CIDR"):
        SampleSubnet.parse(text)
