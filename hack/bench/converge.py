"""Sets and their Networks wait while the sidecar starts; then single creations are timed."""

import argparse
import statistics
import time

import netctl
from hack.bench import harness, sidecar
from hack.bench.harness import Figures
from netctl.controllers.kinds import PARAMS_READY, Network

_LATE = 15


def add_flags(parser: argparse.ArgumentParser) -> None:
    harness.add_size(parser, 200)


async def run(args: argparse.Namespace) -> None:
    names = [f"net-{number}" for number in range(args.size + _LATE)]
    ready_at: dict[str, float] = {}

    def note(change: netctl.Change[Network]) -> None:
        condition = change.object.status.condition(PARAMS_READY)
        if condition and condition.status == "True":
            ready_at.setdefault(change.key.name, time.monotonic())

    networks = netctl.Informer(Network)
    networks.subscribe(note)
    async with sidecar.stage() as stage, harness.running(networks, stage.client):
        for number, name in enumerate(names):
            block = f"{number // 256}.{number % 256}.0/24"
            stage.gce.add_subnet(name, "shop", f"20.{block}", {"pods": f"21.{block}"})

        def writes() -> int:
            patches = (r for r in stage.plane.requests("controller") if r["verb"] == "patch")
            return sum(r["objectRef"]["resource"] != "events" for r in patches)

        async def measure(_: str) -> Figures:
            await stage.clear()
            await harness.for_each(names[: args.size], lambda n: stage.create_pair(n, "shop"))
            await networks.catch_up()
            ready_at.clear()
            written, calls = writes(), len(stage.gce.calls)
            with stage.start() as subject:
                await subject.until(lambda: len(ready_at) == args.size, step=0.1)
                figures = {
                    "start to all ready, s": max(ready_at.values()) - subject.began,
                    "CPU, s": await subject.quiet(),
                    "API writes a pair": (writes() - written) / args.size,
                    "cloud calls": len(stage.gce.calls) - calls,
                }
                delays = []
                for name in names[args.size :]:
                    began = time.monotonic()
                    await stage.create_pair(name, "shop")
                    await subject.until(lambda name=name: name in ready_at, step=0.1)
                    delays.append(ready_at[name] - began)
                figures["one more pair, creation to ready, ms"] = statistics.median(delays) * 1e3
                return figures | {"peak memory, MiB": subject.peak_mib}

        results = await harness.in_turn(["netctl"], args.rounds, measure)
    harness.report(f"{args.size:,} pairs", results)
