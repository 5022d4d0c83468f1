"""Full-size Nodes exist; then each reports its status once.

client-go is Kubernetes' taint-eviction-controller, which has nothing to do but watch them.
"""

import argparse
import asyncio

import netctl
from hack.bench import harness, objects, sidecar
from hack.bench.harness import Figures, Subject
from netctl.controllers.kinds import ParamSet


def add_flags(parser: argparse.ArgumentParser) -> None:
    harness.add_size(parser, 5000)


async def run(args: argparse.Namespace) -> None:
    async with sidecar.stage() as stage:
        await objects.create_nodes(stage.client, range(args.size), full=True)

        async def measure(name: str) -> Figures:
            if name == "netctl":
                return await measure_sidecar(stage, args.size)
            command = harness.client_go(stage.plane.kubeconfig, "taint-eviction-controller")
            with Subject(command) as subject:
                await asyncio.sleep(5)  # it shows no sign of having started
                return await _watching(subject, stage.client, args.size)

        results = await harness.in_turn(["netctl", "client-go"], args.rounds, measure)
    harness.report(f"{args.size:,} Nodes", results, base="netctl")


async def measure_sidecar(stage: sidecar.Stage, events: int) -> Figures:
    """Start the sidecar among the Nodes that exist, and have some of them report."""
    await stage.clear()
    await stage.create_pair("default")
    async with harness.running(netctl.Informer(ParamSet), stage.client) as sets:

        def complete() -> bool:
            return len(sets.list()[0].status.cidrs) == len(objects.POD_RANGES)

        with stage.start() as subject:
            started = await subject.until(complete) - subject.began
            figures = await _watching(subject, stage.client, events)
    return {"start to default set complete, s": started} | figures


async def _watching(subject: Subject, client: netctl.Client, events: int) -> Figures:
    cpu = await subject.quiet()
    await objects.heartbeats(client, events)
    return {
        "CPU to start, s": cpu,
        "CPU per Node event, µs": (await subject.quiet() - cpu) / events * 1e6,
        "peak memory, MiB": subject.peak_mib,
    }
