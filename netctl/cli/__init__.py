"""The `netctl` command. Each subcommand is a module with `add_flags(parser)` and `run(args)`."""

import importlib
import io
import sys
from collections.abc import Sequence
from typing import NoReturn

from netctl.runtime.command.flags import Parser, exit_with

_COMMANDS = {
    "run": "run the controllers and webhooks against a cluster",
    "dev": "run them on a throw-away control plane and a Google Cloud emulator",
    "status": "show each Network with its set, subnet and CIDRs, and why any is not ready",
    "check": "apply the controllers' and webhooks' rules to files, with no cluster",
    "new": "start an operator of your own, with its tests, in a new folder",
    "generate": "print typed models of a kind, from its CRD or from a cluster",
}


def main(argv: Sequence[str] | None = None) -> NoReturn:
    """Run a subcommand, and exit with its status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # the locale may lack a name's letters
    exit_with("netctl", lambda: _dispatch(list(sys.argv[1:] if argv is None else argv)))


def _dispatch(words: list[str]) -> int:
    if words[:1] == ["--version"]:
        from importlib.metadata import version

        print("netctl", version("netctl"))
        return 0
    parser = Parser(prog="netctl", description="Controllers and webhooks for Kubernetes networks.")
    parser.add_argument("--version", action="store_true", help="print the version and exit")
    commands = parser.add_subparsers(required=True, metavar="{" + ",".join(_COMMANDS) + "}")
    for name, summary in _COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=f"netctl {name}: {summary}.")
        if words[:1] == [name]:  # only the chosen command pays for its imports
            module = importlib.import_module(f"netctl.cli.{name}")
            module.add_flags(command)
            if add_plugin_flags := getattr(module, "add_plugin_flags", None):
                add_plugin_flags(command, words[1:])  # the words say which plugins are chosen
            command.set_defaults(run=module.run)
    args = parser.parse_args(words)
    return int(args.run(args))
