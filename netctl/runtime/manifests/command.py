"""`python operator.py manifests`."""

import argparse
import sys

from netctl.runtime.command import flags
from netctl.runtime.manager import Manager
from netctl.runtime.manifests import manifests, to_yaml
from netctl.runtime.manifests.rbac import declared_grants


def main(manager: Manager, words: list[str], _: argparse.ArgumentParser | None) -> int:
    """Print the manifests."""
    parser = flags.Parser(description=f"Print the CRDs, RBAC and webhooks of {manager.name}.")
    add = parser.add_argument
    add("-n", "--namespace", default="default", help="where it will run; default: default")
    add("--watch-namespace", type=flags.names, metavar="A,B", help="as it will be run with")
    for part in ("name", "namespace"):
        flag, dest = f"--leader-elect-resource-{part}", f"lease_{part}"
        add(flag, dest=dest, metavar="NAME", help="as it will be run with")
    args, program = parser.parse_args(words), manager.program
    lease = {"lease_name": args.lease_name, "lease_namespace": args.lease_namespace}
    print(to_yaml(manifests(program, args.namespace, args.watch_namespace, **lease)), end="")
    if args.watch_namespace or program.namespaces:
        needed = declared_grants(program)
        for name in sorted(
            {g.resource for g in needed if g.namespaced is None and not g.namespace}
        ):
            print(
                f"{manager.name}: access to {name} is cluster-wide, as its scope is unknown: "
                "declare its kind with namespaced=True or False",
                file=sys.stderr,
            )
    return 0
