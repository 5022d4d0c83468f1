import subprocess
import sys
from itertools import takewhile


def test_the_commands_that_dev_suggests_are_refused(tmp_path):
    command = [sys.executable, "-c", "from netctl.cli import main; main()", "dev"]
    flags = ["--controllers=", "--webhooks=ipaddress,shoot"]
    with subprocess.Popen([*command, *flags], stdout=subprocess.PIPE, text=True) as dev:
        try:
            lines = list(takewhile(lambda line: "Ctrl-C" not in line, dev.stdout))
            [export] = [line for line in lines if "export KUBECONFIG" in line]
            tried = [
                subprocess.run(
                    f"HOME={tmp_path}\n{export}{line}", shell=True, capture_output=True, text=True
                )
                for line in lines
                if "| kubectl apply" in line
            ]
        finally:
            dev.terminate()
    assert dev.returncode == 0
    assert [done.returncode for done in tried] == [1, 1]
    assert 'spec.address: "10.0.0.256" is not an IP address' in tried[0].stderr
    assert "spec.provider.workers[0].volume: is required" in tried[1].stderr
