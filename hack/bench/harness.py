"""What the benchmarks share: a cluster, a measured process, and the table of results."""

import argparse
import asyncio
import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self, TypeVar

import netctl
from netctl.testing import ControlPlane
from netctl.testing.binaries import binary

T = TypeVar("T")
Figures = dict[str, float]

NETCTL = (sys.executable, "-m", "netctl")
NO_PORTS = ("--leader-elect=false", "--metrics-bind-address=0", "--health-probe-bind-address=0")
_PATIENCE = 900


def add_size(parser: argparse.ArgumentParser, size: int, rounds: int = 3) -> None:
    """Add the two flags that most benchmarks have."""
    parser.add_argument("--size", type=int, default=size, help="default: %(default)s")
    parser.add_argument("--rounds", type=int, default=rounds, help="default: %(default)s")


def add_baseline(parser: argparse.ArgumentParser) -> None:
    """Add the flag with which a benchmark also measures another version of netctl."""
    parser.add_argument("--baseline", metavar="PYTHON", help="a Python with another netctl")


@contextlib.asynccontextmanager
async def cluster() -> AsyncIterator[tuple[ControlPlane, netctl.Client]]:
    """Start a control plane, with a client for the load."""
    with ControlPlane(audit=True) as plane:
        async with netctl.Client(netctl.load_config(plane.kubeconfig)) as client:
            yield plane, client


@contextlib.asynccontextmanager
async def running(
    informer: netctl.Informer[T], client: netctl.Client
) -> AsyncIterator[netctl.Lister[T]]:
    """Run an informer for the length of a block."""
    async with asyncio.TaskGroup() as tasks:
        task = tasks.create_task(informer.run(client))
        await informer.wait_synced()
        yield informer.lister
        task.cancel()


async def for_each(items: Iterable[T], action: Callable[[T], Awaitable[object]]) -> None:
    """Do something to each item, four at a time."""
    remaining = iter(items)

    async def work() -> None:
        for item in remaining:
            await action(item)

    await asyncio.gather(*(work() for _ in range(4)))


def client_go(kubeconfig: Path, controller: str) -> list[str]:
    """Return the command that runs one of Kubernetes' own controllers, with no rate limit."""
    return [
        str(binary("kube-controller-manager")),
        *(f"--kubeconfig={kubeconfig}", f"--controllers={controller}"),
        *("--leader-elect=false", "--secure-port=0", "--kube-api-qps=-1"),
    ]


class Subject:
    """A process under measurement, for the length of a block."""

    def __init__(self, command: Sequence[str], environment: Mapping[str, str] = {}) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 - closed on exit
        self.began = time.monotonic()
        self._process = subprocess.Popen(
            command, stdout=self._log, stderr=self._log, env={**os.environ, **environment}
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.wait()
        self._log.close()

    @property
    def cpu(self) -> float:
        """Seconds of CPU so far, in all threads."""
        return time.clock_gettime(~self._process.pid << 3 | 2)  # Linux's clock of a process

    @property
    def peak_mib(self) -> float:
        """The most resident memory that it has had."""
        status = Path(f"/proc/{self._process.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) / 1024

    async def until(self, done: Callable[[], object], step: float = 0.01) -> float:
        """Wait for the process to bring something about, and return when that was."""
        deadline = time.monotonic() + _PATIENCE
        while not done():
            if self._process.poll() is not None or time.monotonic() > deadline:
                self._log.seek(0)
                log = self._log.read()[-3000:].decode(errors="replace")
                raise SystemExit(f"{self._process.args!r} did not do the work:\n{log}")
            await asyncio.sleep(step)
        return time.monotonic()

    async def quiet(self) -> float:
        """Wait until it has nearly stopped using the CPU, and return its total."""
        for _ in range(_PATIENCE):
            before = self.cpu
            await asyncio.sleep(1)
            if self.cpu - before < 0.02:
                break
        return self.cpu


async def in_turn(
    subjects: Iterable[str], rounds: int, measure: Callable[[str], Awaitable[Figures]]
) -> dict[str, Figures]:
    """Measure each subject once a round, so that drift touches all alike. Return the medians."""
    results: dict[str, list[Figures]] = {name: [] for name in subjects}
    for _ in range(rounds):
        for name, runs in results.items():
            runs.append(await measure(name))
    return {
        name: {key: statistics.median(run[key] for run in runs) for key in runs[0]}
        for name, runs in results.items()
    }


def report(title: str, results: Mapping[str, Figures], base: str | None = None) -> None:
    """Print a Markdown table with a column for each subject, and each figure's ratio to `base`."""
    rows: list[list[Any]] = [[title, *results], ["---"] * (len(results) + 1)]
    for key in dict.fromkeys(key for figures in results.values() for key in figures):
        unit = results.get(base or "", {}).get(key)
        rows.append([key])
        for name, figures in results.items():
            cell = number(figures[key]) if key in figures else ""
            compared = cell and unit and name != base
            rows[-1].append(f"{cell} ({number(figures[key] / unit)}x)" if compared else cell)
    print(*(f"| {' | '.join(row)} |" for row in rows), "", sep="\n", flush=True)


def number(value: float) -> str:
    """Spell a figure with no more digits than mean anything."""
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
