"""Whole commands, from start to exit, at one size and at ten times that."""

import argparse
import subprocess
import sys
import time

import yaml

from hack.bench import harness, objects, sidecar
from hack.bench.harness import NETCTL, Figures


def add_flags(parser: argparse.ArgumentParser) -> None:
    harness.add_size(parser, 200, rounds=5)


async def run(args: argparse.Namespace) -> None:
    async def fixed(_: str) -> Figures:
        return {
            "python -c pass": _time(sys.executable, "-c", "pass"),
            "import netctl": _time(sys.executable, "-c", "import netctl"),
            "from netctl import Manager": _time(sys.executable, "-c", "from netctl import Manager"),
            "netctl --help": _time(*NETCTL, "--help"),
            "netctl run --help": _time(*NETCTL, "run", "--help"),
            "netctl dev --once": _time(*NETCTL, "dev", "--once"),
        }

    harness.report("command", await harness.in_turn(["seconds"], args.rounds, fixed))
    results: dict[str, Figures] = {}
    async with sidecar.stage() as stage:
        files = stage.plane.folder / "files"
        files.mkdir()

        async def sized(_: str) -> Figures:
            kubeconfig = f"--kubeconfig={stage.plane.kubeconfig}"
            return {
                "check, 5 files for each, s": _time(*NETCTL, "check", "-f", str(files)),
                "status, s": _time(*NETCTL, "status", kubeconfig, status=1),  # none is judged
            }

        for made, size in ((0, args.size), (args.size, 10 * args.size)):
            await harness.for_each((f"net-{n}" for n in range(made, size)), stage.create_pair)
            for number in range(5 * made, 5 * size):
                text = yaml.safe_dump_all(objects.pair(f"net-{number}", "shop"))
                (files / f"{number}.yaml").write_text(text)
            results |= await harness.in_turn([f"{size:,}"], args.rounds, sized)
    harness.report("pairs", results, base=next(iter(results)))


def _time(*command: str, status: int = 0) -> float:
    began = time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != status:
        raise SystemExit(f"{command} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
    return time.perf_counter() - began
