"""One replica and two, with 10 ms of CPU in each reconcile; and what sharding itself costs."""

import argparse
import asyncio
import contextlib
import signal
import sys
import time
import urllib.request
from collections.abc import AsyncIterator

import netctl
from hack.bench import harness
from hack.bench.harness import Figures
from netctl.runtime.sharding.slots import SLOT_COUNT
from netctl.testing import ControlPlane
from netctl.testing.controlplane.process import LOOPBACK, free_port

_NAMESPACE, _LABEL = "default", "bench.netctl.io/sharding"
_CPU, _WINDOW = 0.010, 10
_RECONCILES = "workqueue_work_duration_seconds_count"


class ConfigMap(netctl.Resource, api_version="v1"):
    data: dict[str, str] = {}


class Secret(netctl.Resource, api_version="v1"):
    string_data: dict[str, str] = {}


def operate(mode: str, words: list[str]) -> None:
    """Be the operator. It is always busy in the modes `compute` and `write`, but not `idle`."""
    manager = netctl.Manager("bench")
    shard_by = (lambda _: "all on one") if mode == "idle" else None
    items = manager.informer(ConfigMap, labels=_LABEL)
    controller = manager.controller(items, workers=4, shard_by=shard_by)

    @controller.reconcile
    async def reconcile(item: ConfigMap, ctx: netctl.Context) -> netctl.Result | None:
        if mode == "idle":
            return None
        end = time.thread_time() + _CPU
        while time.thread_time() < end:
            pass
        if mode == "write":
            metadata = netctl.ObjectMeta(name=item.name, namespace=_NAMESPACE)
            await ctx.client.apply(Secret(metadata=metadata, string_data={"at": str(end)}))
        return netctl.Result(requeue_after=1)

    manager.main(words)


class _Replica(harness.Subject):
    def __init__(self, plane: ControlPlane, mode: str) -> None:
        self._address = f"{LOOPBACK}:{free_port()}"
        super().__init__(
            [
                *(sys.executable, "-m", __name__, mode, "--sharded"),
                f"--kubeconfig={plane.kubeconfig}",
                f"--metrics-bind-address={self._address}",
                "--health-probe-bind-address=0",
                # Long enough to outlast being frozen.
                *("--leader-elect-lease-duration=15m", "--leader-elect-renew-deadline=10m"),
            ]
        )

    def metric(self, name: str) -> float:
        """Return the sum of a metric's series, or 0 while nothing answers."""
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with contextlib.suppress(OSError), direct.open(f"http://{self._address}/metrics") as reply:
            lines = reply.read().decode().splitlines()
            return sum(float(line.split()[-1]) for line in lines if line.startswith(name + "{"))
        return 0

    async def until_it_holds(self, slots: int) -> float:
        return await self.until(lambda: self.metric("netctl_shard_slots") == slots, step=0.05)

    def signal(self, number: int) -> None:
        self._process.send_signal(number)

    async def stop(self) -> None:
        self._process.terminate()
        await asyncio.to_thread(self._process.wait)


@contextlib.asynccontextmanager
async def _replicas(plane: ControlPlane, mode: str, count: int) -> AsyncIterator[list[_Replica]]:
    with contextlib.ExitStack() as stack:
        replicas = [stack.enter_context(_Replica(plane, mode)) for _ in range(count)]
        for replica in replicas:
            await replica.until_it_holds(SLOT_COUNT // count)
        await asyncio.sleep(2)
        yield replicas
        for replica in replicas:
            await replica.stop()


async def _throughput(plane: ControlPlane, mode: str, count: int) -> float:
    async with _replicas(plane, mode, count) as replicas:
        before = [(replica.metric(_RECONCILES), time.monotonic()) for replica in replicas]
        await asyncio.sleep(_WINDOW)
        return sum(
            (replica.metric(_RECONCILES) - done) / (time.monotonic() - at)
            for replica, (done, at) in zip(replicas, before, strict=True)
        )


def _server_cpu(plane: ControlPlane) -> float:
    text = plane.request("GET", "/metrics")
    return float(text.partition("\nprocess_cpu_seconds_total ")[2].split()[0])


async def _costs(plane: ControlPlane, client: netctl.Client, items: list[ConfigMap]) -> Figures:
    """Put all keys on one replica of two, change every object, and then end that replica."""

    async def change_all(*, frozen: bool) -> list[float]:
        """Return each replica's CPU for an event. Frozen meanwhile, it gets them in one burst."""
        before = [await replica.quiet() for replica in replicas]
        for replica in replicas if frozen else ():
            replica.signal(signal.SIGSTOP)
        patch = {"data": {"at": str(time.time())}}
        await harness.for_each(items, lambda item: client.patch(item, patch))
        for replica in replicas:
            replica.signal(signal.SIGCONT)
        after = [await replica.quiet() for replica in replicas]
        return sorted((b - a) / len(items) * 1e6 for a, b in zip(before, after, strict=True))

    async with _replicas(plane, "idle", 2) as replicas:
        figures, server_cpu = {}, _server_cpu(plane)
        for pace, frozen in (("one at a time", False), ("in a burst", True)):
            foreign, own = await change_all(frozen=frozen)
            figures[f"CPU for an event of its own, {pace}, µs"] = own
            figures[f"CPU for an event of another's, {pace}, µs"] = foreign
        server_cpu = (_server_cpu(plane) - server_cpu) / (2 * len(items))
        figures["the API server's CPU for a write, ms"] = server_cpu * 1e3
        other, holder = sorted(replicas, key=lambda replica: replica.metric(_RECONCILES))
        done, began = other.metric(_RECONCILES), time.monotonic()
        stopping = asyncio.create_task(holder.stop())
        moved = await other.until(lambda: other.metric(_RECONCILES) > done, step=0.05)
        await stopping
        return figures | {
            "SIGTERM to the first reconcile elsewhere, s": moved - began,
            "peak memory, MiB": other.peak_mib,
        }


def add_flags(parser: argparse.ArgumentParser) -> None:
    harness.add_size(parser, 2000)


async def run(args: argparse.Namespace) -> None:
    items = [
        ConfigMap(
            metadata=netctl.ObjectMeta(name=f"item-{n}", namespace=_NAMESPACE, labels={_LABEL: ""}),
            data={"payload": "x" * 1000},
        )
        for n in range(args.size)
    ]
    async with harness.cluster() as (plane, client):
        await harness.for_each(items, client.create)

        async def measure(replicas: str) -> Figures:
            count = int(replicas[0])
            return {
                "reconciles a second": await _throughput(plane, "compute", count),
                "with one write in each": await _throughput(plane, "write", count),
            }

        rates = await harness.in_turn(["1 replica", "2 replicas"], args.rounds, measure)
        harness.report(f"{args.size:,} objects", rates, base="1 replica")
        costs = await harness.in_turn(
            ["a replica"], args.rounds, lambda _: _costs(plane, client, items)
        )
        harness.report("Costs", costs)


if __name__ == "__main__":
    operate(sys.argv[1], sys.argv[2:])
