"""The flags that every `dev` takes."""

import argparse

from netctl.runtime.command import flags


def add_sandbox_flags(parser: argparse.ArgumentParser, name: str, about_files: str) -> None:
    """Add the sandbox's own flags, and those of the manager called `name`."""
    add = parser.add_argument
    add("-f", "--filename", action="append", metavar="PATH", help=about_files)
    once = "exit when all has settled: 1 if a reconcile fails or an object is not Ready, else 0"
    flags.add_switch(parser, "--once", once, False)
    add(
        "--timeout", type=flags.duration, default=120, metavar="TIME", help="of --once; default: 2m"
    )
    add("-o", "--output", choices=["json"], help="print the settled objects as a List")
    flags.add_switch(parser, "--rbac", "run under the generated RBAC; default: true", True)
    flags.add_manager_flags(parser, name, local=True)
