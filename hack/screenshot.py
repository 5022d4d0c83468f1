"""Makes docs/status.svg from what `netctl status` prints about a sandbox with two faults."""

import io
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from itertools import takewhile
from pathlib import Path

from rich.color import parse_rgb_hex
from rich.console import Console
from rich.terminal_theme import TerminalTheme
from rich.text import Text

from netctl.cli.dev import samples
from netctl.testing.binaries import binary
from netctl.testing.controlplane.process import wait_until

PICTURE = Path(__file__).parents[1] / "docs" / "status.svg"
NETCTL = [sys.executable, "-m", "netctl"]
WIDTH = 88
_COLOURS = ["484f58", "ff7b72", "56d364", "e3b341", "79c0ff", "d2a8ff", "56d4dd", "e6edf3"]
THEME = TerminalTheme((13, 17, 23), (230, 237, 243), [parse_rgb_hex(c) for c in _COLOURS])
SHOWN = ("default", "storage", "rdma-0", "rdma-1")
FAULTS = [
    [
        "patch",
        "gkenetworkparamset",
        "storage",
        "--type=merge",
        '-p={"spec":{"vpcSubnet":"storge"}}',
    ],
    ["delete", "gkenetworkparamset", "rdma-1", "--wait=false"],
]


def status_with_faults(kubeconfig: str, cache: str) -> str:
    """Break one GKENetworkParamSet and delete another. Return the tree once both show."""
    for fault in FAULTS:
        kubectl = [binary("kubectl"), f"--kubeconfig={kubeconfig}", f"--cache-dir={cache}"]
        subprocess.run([*kubectl, *fault], check=True)
    terminal = {"FORCE_COLOR": "1", "NO_COLOR": "", "TERM": "xterm", "COLUMNS": str(WIDTH)}

    def status() -> str:
        words = [*NETCTL, "status", f"--kubeconfig={kubeconfig}"]
        environment = os.environ | terminal | {"PYTHONUTF8": "1"}
        return subprocess.run(words, env=environment, capture_output=True).stdout.decode()

    wait_until(lambda: "SubnetNotFound" in status(), "the broken one to be reported")
    return status()


def in_a_sandbox() -> str:
    """Run `netctl dev` on a few of its samples for as long as it takes."""
    items = [o for o in samples.objects() if o["kind"] == "Node" or o["metadata"]["name"] in SHOWN]
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "objects.json")
        file.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
        with subprocess.Popen(
            [*NETCTL, "dev", "-f", file], stdout=subprocess.PIPE, text=True
        ) as dev:
            try:
                assert dev.stdout
                greeting = "".join(takewhile(lambda line: "Ctrl-C" not in line, dev.stdout))
                [export] = re.findall(r"export KUBECONFIG=(.*)", greeting)
                return status_with_faults(shlex.split(export)[0], folder)
            finally:
                dev.terminate()
                dev.communicate()


def main() -> None:
    """Write the picture."""
    console = Console(file=io.StringIO(), record=True, width=WIDTH)
    console.print(Text("$ netctl status", "bold"))
    console.print(Text.from_ansi(in_a_sandbox().rstrip()))
    svg = console.export_svg(title="", theme=THEME, unique_id="status")
    # An image cannot fetch a web font, so name ones that readers have.
    svg = re.sub(r"\s*@font-face \{.*?\}", "", svg, flags=re.DOTALL)
    svg = svg.replace("Fira Code,", "DejaVu Sans Mono, Menlo, Consolas,")
    PICTURE.write_text("".join(f"{line.rstrip()}\n" for line in svg.splitlines()), encoding="utf-8")


if __name__ == "__main__":
    main()
