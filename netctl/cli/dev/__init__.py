"""`netctl dev`: the sidecar on a real, throw-away control plane and the GCE emulator."""

import argparse

from netctl.cli import run as sidecar
from netctl.runtime.command import flags


def add_flags(parser: argparse.ArgumentParser) -> None:
    """Add the command's flags."""
    add = parser.add_argument
    add("-f", "--filename", action="append", metavar="PATH", help="apply these, not the samples")
    add(
        "--subnet",
        action="append",
        default=[],
        metavar="VPC/NAME=CIDR[,RANGE=CIDR...]",
        help="add a subnet to the emulator; may be repeated",
    )
    flags.add_switch(
        parser, "--once", "exit when all has settled: 0 if all is ready, else 1", False
    )
    add(
        "--timeout", type=flags.duration, default=120, metavar="TIME", help="of --once; default: 2m"
    )
    add("-o", "--output", choices=["json"], help="print the settled objects as a List")
    sidecar.add_choices(parser)
    flags.add_manager_flags(parser, sidecar.NAME, local=True)
    parser.set_defaults(cluster_cidr="10.4.0.0/14")


add_plugin_flags = sidecar.add_plugin_flags


def run(args: argparse.Namespace) -> int:
    """Run until settled with `--once`, else until a signal."""
    from netctl.cli.dev.sandbox import run_sandbox

    return run_sandbox(args)
