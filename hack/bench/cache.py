"""A cache of Nodes' metadata, at one size and at ten times that."""

import argparse
import asyncio
import time
import timeit
from collections.abc import Awaitable, Callable

import netctl
from hack.bench import harness, nodes, objects, sidecar
from hack.bench.harness import Figures


def add_flags(parser: argparse.ArgumentParser) -> None:
    harness.add_size(parser, 5000)


async def run(args: argparse.Namespace) -> None:
    results: dict[str, Figures] = {}
    async with sidecar.stage() as stage:
        for made, size in ((0, args.size), (args.size, 10 * args.size)):
            await objects.create_nodes(stage.client, range(made, size), full=False)
            results |= await harness.in_turn([f"{size:,}"], args.rounds, lambda _: _measure(stage))
    harness.report("Nodes", results, base=next(iter(results)))


async def _measure(stage: sidecar.Stage) -> Figures:
    informer, name = netctl.Informer(objects.Node), objects.node_name(1)
    informer.add_index("tens", lambda node: node.name[-6:-1])
    informer.subscribe(lambda _: None)
    lister, selector = informer.lister, "example.com/attribute-0=choice-3"

    async def scan() -> None:
        async for _ in lister.scan():
            pass

    running = asyncio.create_task(informer.run(stage.client))
    figures = await _sharing("first list", informer.wait_synced())
    figures |= await _sharing("relist", informer.refresh())
    figures |= await _sharing("scan all", scan())
    figures |= {
        "get, µs": _time(lambda: lister.get(name), 2000) * 1e6,
        "10 by index, µs": _time(lambda: [*lister.by_index("tens", "00001")], 200) * 1e6,
        "list a tenth by selector, ms": _time(lambda: [*lister.list(labels=selector)], 1) * 1e3,
        "list all, ms": _time(lister.list, 1) * 1e3,
        "list all and use each, ms": _time(lambda: [*lister.list()], 1) * 1e3,
    }
    running.cancel()
    await asyncio.wait([running])
    event = "CPU per Node event, µs"
    return figures | {f"sidecar's {event}": (await nodes.measure_sidecar(stage, 2000))[event]}


async def _sharing(what: str, work: Awaitable[None]) -> Figures:
    """Time some work, and the longest that it keeps the event loop from anything else."""
    task, longest = asyncio.ensure_future(work), 0.0
    began = time.perf_counter()
    while not task.done():
        cpu = time.thread_time()
        await asyncio.sleep(0.001)
        longest = max(longest, time.thread_time() - cpu)
    task.result()
    return {
        f"{what}, ms": (time.perf_counter() - began) * 1e3,
        f"{what}: longest hold of the loop, ms": longest * 1e3,
    }


def _time(action: Callable[[], object], times: int) -> float:
    return timeit.timeit(action, "import gc; gc.enable()", number=times) / times
