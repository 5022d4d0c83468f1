"""Choose a benchmark and run it."""

import argparse
import importlib

import uvloop

BENCHMARKS = {
    "operator": "an operator with three children for each parent: netctl, kopf and cloudcoil",
    "annotate": "annotate full-size Nodes, then watch them: netctl, client-go, kopf and cloudcoil",
    "nodes": "the sidecar and client-go follow full-size Nodes",
    "converge": "the sidecar starts with sets and Networks waiting",
    "sharding": "one replica and two with --sharded, and what sharding costs",
    "clusters": "the managed-cluster controller brings up many clusters",
    "verbs": "the client's CPU for each verb, in each form, on small and large objects",
    "queue": "the workqueue",
    "cache": "loading, relisting and reading a cache, and one Node event among many",
    "commands": "import, --help, check, status and dev",
    "admission": "the webhooks, over TLS",
}

parser = argparse.ArgumentParser(prog="hack/bench.sh")
choices = parser.add_subparsers(dest="name", required=True)
for name, summary in BENCHMARKS.items():
    module = importlib.import_module(f"hack.bench.{name}")
    module.add_flags(choices.add_parser(name, help=summary, description=module.__doc__))
args = parser.parse_args()
uvloop.run(importlib.import_module(f"hack.bench.{args.name}").run(args))
