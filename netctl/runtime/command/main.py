"""`Manager.main`: a user's program gets the command line of `netctl run`, and `manifests`."""

import argparse
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, NoReturn

from netctl.base.errors import ConfigError
from netctl.runtime.command import flags, process

if TYPE_CHECKING:
    from netctl.runtime.manager import Manager


def main(
    manager: "Manager", argv: Sequence[str] | None, own_flags: argparse.ArgumentParser | None
) -> NoReturn:
    """Run the command that `argv` asks for, and exit."""
    words = list(sys.argv[1:] if argv is None else argv)
    if words[:1] == ["manifests"]:
        flags.exit_with(manager.name, lambda: _print_manifests(manager, words[1:]))
    flags.exit_with(manager.name, lambda: _run(manager, words, own_flags))


def serve(manager: "Manager", args: argparse.Namespace) -> int:
    """Run a manager as the process, with the flags of `flags.add_manager_flags`."""
    manager.args, settings = args, flags.settings_from(args)
    return process.serve(
        lambda: manager.run(settings), manager.stop, grace=settings.shutdown_grace, verbosity=args.v
    )


def _run(manager: "Manager", words: list[str], own_flags: argparse.ArgumentParser | None) -> int:
    try:
        parser = flags.Parser(
            description=f"Run {manager.name}.",
            epilog="`%(prog)s manifests` prints the CRDs and RBAC that it needs.",
            parents=[own_flags] if own_flags else [],
            add_help=not (own_flags and own_flags.add_help),
        )
        flags.add_manager_flags(parser, manager.name)
    except argparse.ArgumentError as error:
        raise ConfigError(f"rename your flag {error.argument_name}: netctl has one") from None
    return serve(manager, parser.parse_args(words))


def _print_manifests(manager: "Manager", words: list[str]) -> int:
    from netctl.runtime.manifests import manifests, to_yaml
    from netctl.runtime.manifests.rbac import declared_grants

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
