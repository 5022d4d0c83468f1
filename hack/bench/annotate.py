"""Each subject annotates every Node, then watches while each Node reports its status once.

Last, the Node that reported last loses its annotation. Its coming back proves that the subject has
read the whole stream.
"""

import argparse
from pathlib import Path

import netctl
from hack.bench import harness, objects, peers
from hack.bench.harness import Figures, Subject

KEY = "node.alpha.kubernetes.io/ttl"  # the one that Kubernetes' ttl-controller sets
SUBJECTS = ("netctl-dict", "client-go", "kopf", "cloudcoil", "netctl-v1node", "netctl-metadata")
_SCRIPTS = Path(__file__).with_name("annotators")


def add_flags(parser: argparse.ArgumentParser) -> None:
    harness.add_size(parser, 1000)
    parser.add_argument("--only", nargs="+", choices=SUBJECTS, default=SUBJECTS)
    harness.add_baseline(parser)


async def run(args: argparse.Namespace) -> None:
    informer = netctl.Informer(objects.Node)
    informer.add_index("done", lambda node: str(KEY in node.metadata.annotations))
    async with harness.cluster() as (plane, client), harness.running(informer, client) as nodes:
        commands = {name: await _command(name, plane.kubeconfig) for name in args.only}
        commands |= {
            f"{name}, baseline": [args.baseline, *command[1:]]
            for name, command in commands.items()
            if args.baseline and name.startswith("netctl")
        }
        await objects.create_nodes(client, range(args.size), full=True)
        last = netctl.Key("", objects.node_name(args.size - 1))

        async def strip(*keys: netctl.Key) -> None:
            patch = {"metadata": {"annotations": {KEY: None}}}
            references = (netctl.Ref(objects.Node, key.name) for key in keys)
            await harness.for_each(references, lambda node: client.patch(node, patch))

        def all_annotated() -> bool:
            return informer.own_writes() is None and nodes.index_values("done") == ["True"]

        async def measure(name: str) -> Figures:
            await strip(*nodes.keys_by_index("done", "True"))
            await informer.catch_up()
            with Subject(commands[name], {"KUBECONFIG": str(plane.kubeconfig)}) as subject:
                wall = await subject.until(all_annotated) - subject.began
                cpu = await subject.quiet()
                await objects.heartbeats(client, args.size)
                await strip(last)
                await subject.until(all_annotated)
                return {
                    "wall time to annotate, s": wall,
                    "CPU to annotate, s": cpu,
                    "CPU per later event, µs": (await subject.quiet() - cpu) / args.size * 1e6,
                    "peak memory, MiB": subject.peak_mib,
                }

        results = await harness.in_turn(commands, args.rounds, measure)
    harness.report(f"{args.size:,} Nodes", results, base=args.only[0])


async def _command(name: str, kubeconfig: Path) -> list[str]:
    if name == "client-go":
        return harness.client_go(kubeconfig, "ttl-controller")
    script = str(_SCRIPTS / f"with_{name.replace('-', '_')}.py")
    if name == "kopf":
        options = ("--standalone", "--all-namespaces", "--quiet")
        return [await peers.python_with(name), "-m", "kopf", "run", *options, script]
    if name == "cloudcoil":
        return [await peers.python_with(name), script, "run"]
    return [harness.NETCTL[0], script, *harness.NO_PORTS]
