"""`python operator.py dev`."""

import argparse

from netctl.cli.dev import child, options
from netctl.runtime.command import flags
from netctl.runtime.manager import Manager


def main(manager: Manager, words: list[str], own_flags: argparse.ArgumentParser | None) -> int:
    """Run the manager in a sandbox until settled with `--once`, else until a signal."""
    parser = flags.Parser(
        description=f"Run {manager.name} on a throw-away cluster, and restart it on each save.",
        own_flags=own_flags,
    )
    options.add_sandbox_flags(parser, manager.name, "apply these files or folders; may be repeated")
    args = parser.parse_args(words)
    if child.is_child():
        return child.serve(manager, args)

    from netctl.cli.dev.sandbox import run_sandbox
    from netctl.cli.dev.scenario import Scenario
    from netctl.cli.dev.view.display import Display

    return run_sandbox(args, Scenario(manager), Display(stderr=bool(args.output)))
