"""One managedcluster controller brings up many clusters on the emulator, then resizes them all."""

import argparse
import copy
from collections.abc import Iterator

import netctl
from hack.bench import harness
from hack.bench.harness import Figures
from netctl.cli.dev.standins import SAMPLE, standin_crds
from netctl.controllers.managedcluster import kinds
from netctl.documents import read_objects
from netctl.testing import GceEmulator

_POOLS = netctl.kind(kinds.API_VERSIONS[kinds.POOL], kinds.POOL)


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--sizes", type=int, nargs="+", default=[20, 200], help="default: 20 200")
    parser.add_argument(
        "--one-network", action="store_true", help="put all clusters in one VPC, not one each"
    )


async def run(args: argparse.Namespace) -> None:
    results = {f"{size} clusters": await _measure(size, args.one_network) for size in args.sizes}
    harness.report("each cluster", results, next(iter(results)))


def _objects(size: int, one_network: bool) -> Iterator[netctl.Json]:
    """Give each cluster the sample's objects, in a namespace of its own but in one project."""
    sample = read_objects([SAMPLE])
    for number in range(size):
        namespace = f"team-{number}"
        yield {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}
        for obj in copy.deepcopy(sample):
            obj["metadata"]["namespace"] = namespace
            block = f"{number // 16}.{number % 16 * 16}.0/20"
            if obj["kind"] == kinds.MANAGED_CLUSTER:
                obj["spec"]["network"] |= {
                    "name": "common" if one_network else namespace,
                    "subnets": [{"name": namespace, "cidrBlock": f"10.{block}"}],
                }
            elif obj["kind"] == kinds.CLUSTER:
                obj["spec"]["clusterNetwork"]["pods"]["cidrBlocks"] = [f"11.{block}"]
            yield obj


async def _measure(size: int, one_network: bool) -> Figures:
    objects = list(_objects(size, one_network))
    async with harness.cluster() as (plane, client):
        plane.install_crds(*standin_crds())
        namespaces = [obj for obj in objects if obj["kind"] == "Namespace"]
        await harness.for_each(namespaces, client.create)
        with GceEmulator() as gce:
            if one_network:
                gce.add_vpc("common")
            command = [
                *(*harness.NETCTL, "run", "--controllers=managedcluster", *harness.NO_PORTS),
                f"--kubeconfig={plane.kubeconfig_for('controller')}",
                f"--cloud-config={gce.write_config(plane.folder / 'gce.conf')}",
            ]
            async with harness.running(netctl.Informer(_POOLS), client) as pools:
                with harness.Subject(command, gce.environ) as subject:
                    figures = {}

                    async def phase(name: str, nodes: int, cpu: float) -> float:
                        def done() -> bool:
                            counts = [kinds.dig(p, "status.replicas", 0) for p in pools.list()]
                            return counts.count(nodes) == size

                        await subject.until(done, step=0.5)
                        total = await subject.quiet()
                        figures[f"{name}: cloud calls"] = len(gce.calls) / size
                        figures[f"{name}: cloud writes"] = len(gce.writes) / size
                        figures[f"{name}: CPU, ms"] = (total - cpu) / size * 1e3
                        gce.calls.clear()
                        gce.writes.clear()
                        return total

                    started = await subject.quiet()
                    await harness.for_each(
                        (obj for obj in objects if obj["kind"] != "Namespace"), client.create
                    )
                    created = await phase("create", 3, started)
                    await harness.for_each(
                        (obj for obj in objects if obj["kind"] == kinds.MACHINE_POOL),
                        lambda obj: client.patch(obj, {"spec": {"replicas": 6}}),
                    )
                    await phase("resize", 6, created)
                    return figures | {"peak memory of the process, MiB": subject.peak_mib}
