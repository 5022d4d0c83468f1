"""Add-get-done cycles with metrics on, alone and beside many delayed keys."""

import argparse
import time

import netctl
from hack.bench import harness
from hack.bench.harness import Figures

_DELAYED = {"empty": 0, "100,000 delayed": 100_000, "1,000,000 delayed": 1_000_000}


def add_flags(parser: argparse.ArgumentParser) -> None:
    harness.add_size(parser, 300_000, rounds=5)


async def run(args: argparse.Namespace) -> None:
    keys = [netctl.Key("shop", f"item-{number}") for number in range(args.size)]

    async def measure(name: str) -> Figures:
        queue: netctl.WorkQueue[netctl.Key] = netctl.WorkQueue("bench", metrics=netctl.Registry())
        later = [netctl.Key("later", str(number)) for number in range(_DELAYED[name])]
        figures, began = {}, time.perf_counter()
        for number, key in enumerate(later):
            queue.add_after(key, 3600 + number * 7919 % 1000)
        if later:
            figures["add_after, µs"] = (time.perf_counter() - began) / len(later) * 1e6
        for depth in (1, 1000):
            batches = [keys[start : start + depth] for start in range(0, len(keys), depth)]
            began = time.perf_counter()
            for batch in batches:
                for key in batch:
                    queue.add(key)
                for _ in batch:
                    queue.done(await queue.get())
            figures[f"cycles a second, {depth:,} deep"] = len(keys) / (time.perf_counter() - began)
        queue.shut_down()
        return figures

    harness.report("workqueue", await harness.in_turn(_DELAYED, args.rounds, measure), "empty")
