"""An ordinary operator: each Shop owns a ConfigMap, a Service and a Deployment.

Each subject gets a new API server, and goes through four phases. It starts with the Shops waiting.
Every Deployment becomes ready, which the Shop's status must show. It is killed and started again,
with one child missing. A tenth of the ConfigMaps are overwritten, and must be put right.
"""

import argparse
import contextlib
import sys
import time
from collections.abc import Callable
from pathlib import Path

import netctl
from hack.bench import harness, peers
from hack.bench.chart import chart
from hack.bench.harness import Figures, Subject
from netctl.testing import ControlPlane

SUBJECTS = ("netctl-dict", "netctl-model", "netctl-v1", "kopf", "cloudcoil")
_SCRIPTS = Path(__file__).with_name("operators")
_SPEC = {"image": "shop.example/web:7", "replicas": 3, "prices": "tea=4\n" * 40}
_SHOP = netctl.kind("bench.netctl.io/v1", "Shop")
_CONFIG_MAP, _DEPLOYMENT = netctl.kind("v1", "ConfigMap"), netctl.kind("apps/v1", "Deployment")


def add_flags(parser: argparse.ArgumentParser) -> None:
    harness.add_size(parser, 1000)
    parser.add_argument("--only", nargs="+", choices=SUBJECTS, default=SUBJECTS)
    parser.add_argument("--chart", type=Path, metavar="FILE", help="also draw the results, as SVG")
    harness.add_baseline(parser)


async def run(args: argparse.Namespace) -> None:
    commands = {name: await _command(name, sys.executable) for name in args.only}
    commands |= {
        f"{name}, baseline": await _command(name, args.baseline)
        for name in args.only
        if args.baseline and name.startswith("netctl")
    }
    results = await harness.in_turn(
        commands, args.rounds, lambda n: _measure(commands[n], args.size)
    )
    harness.report(f"{args.size:,} Shops", results, base=args.only[0])
    if args.chart:
        title = f"An operator with {args.size:,} parents, for each parent (less is better)"
        args.chart.write_text(chart(title, results, list(results[args.only[0]])[:3]))


async def _command(name: str, python: str) -> list[str]:
    framework, _, form = name.partition("-")
    script = str(_SCRIPTS / f"with_{framework}.py")
    if framework == "kopf":
        options = ("--standalone", "--namespace=default", "--quiet")
        return [await peers.python_with(name), "-m", "kopf", "run", *options, script]
    if framework == "cloudcoil":
        return [await peers.python_with(name), script, "run"]
    return ["env", f"FORM={form}", python, script, *harness.NO_PORTS]


async def _measure(command: list[str], size: int) -> Figures:
    names = [f"shop-{number}" for number in range(size)]
    shops, maps = netctl.Informer(_SHOP), netctl.Informer(_CONFIG_MAP, labels="shop")
    shops.add_index("ready", lambda found: str(found.get("status", {}).get("ready")))
    maps.add_index("right", lambda found: str(found["data"] == {"PRICES": _SPEC["prices"]}))
    async with harness.cluster() as (plane, client), contextlib.AsyncExitStack() as stack:
        plane.install_crds(_definition())
        await harness.for_each(names, lambda name: client.create(_shop(name)))
        for informer in shops, maps:
            await stack.enter_async_context(harness.running(informer, client))
        environment, wall = _environment(plane), 0.0

        async def phase(subject: Subject, began: float, done: Callable[[], bool]) -> None:
            nonlocal wall
            wall += await subject.until(done, step=0.05) - began
            await subject.quiet()

        async def patch_each(
            kind: netctl.Kind[netctl.Json], some: list[str], body: netctl.Json
        ) -> float:
            began, status = time.monotonic(), "status" in body
            references = (netctl.Ref(kind, name, "default") for name in some)
            await harness.for_each(references, lambda r: client.patch(r, body, status=status))
            await maps.catch_up()
            return began

        def all_report(ready: int) -> Callable[[], bool]:
            return lambda: shops.lister.index_values("ready") == [str(ready)]

        def all_right() -> bool:
            return len(maps.lister) == size and maps.lister.index_values("right") == ["True"]

        with Subject(command, environment) as first:
            await phase(first, first.began, all_report(0))
            up = {"status": {"replicas": 3, "readyReplicas": 3}}
            await phase(first, await patch_each(_DEPLOYMENT, names, up), all_report(3))
            cpu, memory = first.cpu, first.peak_mib
        await client.delete(netctl.Ref(_CONFIG_MAP, max(names), "default"))
        await maps.catch_up()
        with Subject(command, environment) as second:
            await phase(second, second.began, all_right)
            wrong = {"data": {"PRICES": "free"}}
            await phase(second, await patch_each(_CONFIG_MAP, names[::10], wrong), all_right)
            cpu, memory = cpu + second.cpu, max(memory, second.peak_mib)
        requests = sum(
            record["verb"] not in ("list", "watch") and "objectRef" in record
            for record in plane.requests("controller")
        )
    return {
        "requests a parent": requests / size,
        "CPU a parent, ms": cpu / size * 1e3,
        "wall time a parent, ms": wall / size * 1e3,
        "peak memory, MiB": memory,
    }


def _shop(name: str) -> netctl.Json:
    metadata = {"name": name, "namespace": "default"}
    return {"apiVersion": _SHOP.api_version, "kind": "Shop", "metadata": metadata, "spec": _SPEC}


def _definition() -> netctl.Json:
    anything = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    schema = {"type": "object", "properties": {"spec": anything, "status": anything}}
    version = {"name": "v1", "served": True, "storage": True, "subresources": {"status": {}}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"shops.{_SHOP.group}"},
        "spec": {
            "group": _SHOP.group,
            "scope": "Namespaced",
            "names": {"kind": "Shop", "plural": "shops"},
            "versions": [version | {"schema": {"openAPIV3Schema": schema}}],
        },
    }


def _environment(plane: ControlPlane) -> dict[str, str]:
    return {
        "KUBECONFIG": str(plane.kubeconfig_for("controller")),
        "PYTHONPATH": str(_SCRIPTS),
        "API_URL": plane.url,
        "API_CA": str(plane.ca_file),
        "API_TOKEN": plane.token_for("controller"),
    }
