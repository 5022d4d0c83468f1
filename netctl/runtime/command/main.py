"""`Manager.main`: run the manager as the process, or hand it to a subcommand."""

import argparse
import importlib
import sys
from collections.abc import Awaitable, Sequence
from typing import NoReturn, Protocol

from netctl.runtime.command import flags, process
from netctl.runtime.settings import Settings

#: Each subcommand's module and summary. Only the chosen module is loaded. It has a function
#: `main(manager, words, own_flags)`, which parses the words after the subcommand's name and returns
#: the exit status. `own_flags` is the parser that the author gave to `Manager.main`, or None.
COMMANDS = {
    "migrate": ("netctl.admission.conversion.command", "rewrite objects in their stored version"),
    "dev": (
        "netctl.cli.dev.command",
        "run it on a throw-away cluster, and restart it on each save",
    ),
    "manifests": ("netctl.runtime.manifests.command", "print what it needs in a cluster"),
    "status": ("netctl.runtime.status.command", "ask it, while it runs, why an object is stuck"),
}


class Runnable(Protocol):
    """The part of a `Manager` that the command line uses."""

    name: str
    args: argparse.Namespace

    def run(self, settings: Settings) -> Awaitable[None]: ...

    def stop(self) -> None: ...


def main(
    manager: Runnable, argv: Sequence[str] | None, own_flags: argparse.ArgumentParser | None
) -> NoReturn:
    """Run the command that `argv` asks for, and exit."""
    words = list(sys.argv[1:] if argv is None else argv)
    flags.exit_with(manager.name, lambda: _dispatch(manager, words, own_flags))


def serve(manager: Runnable, args: argparse.Namespace) -> int:
    """Run a manager as the process, with the flags of `flags.add_manager_flags`."""
    manager.args, settings = args, flags.settings_from(args)
    return process.serve(
        lambda: manager.run(settings), manager.stop, grace=settings.shutdown_grace, verbosity=args.v
    )


def _dispatch(
    manager: Runnable, words: list[str], own_flags: argparse.ArgumentParser | None
) -> int:
    if words and words[0] in COMMANDS:
        module = importlib.import_module(COMMANDS[words[0]][0])
        return int(module.main(manager, words[1:], own_flags))
    listing = "".join(f"\n  {name:<12}{summary}" for name, (_, summary) in COMMANDS.items())
    parser = flags.Parser(
        description=f"Run {manager.name}.",
        epilog=f"other commands, each with its own --help:{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        own_flags=own_flags,
    )
    flags.add_manager_flags(parser, manager.name)
    return serve(manager, parser.parse_args(words))
