"""`netctl dev`, and `dev` of any manager's program: a real, throw-away cluster to run it on.

The command's process holds the sandbox (`sandbox`). It starts itself again as a child (`process`,
`child`), which is the operator, so that a restart picks up edited code and keeps the cluster.
"""

import argparse
import os

from netctl.cli import run as sidecar
from netctl.cli.dev import options


def add_flags(parser: argparse.ArgumentParser) -> None:
    """Add the flags of `netctl dev`."""
    options.add_sandbox_flags(parser, sidecar.NAME, "apply these, not the samples")
    parser.add_argument(
        "--subnet",
        action="append",
        default=[],
        metavar="VPC/NAME=CIDR[,RANGE=CIDR...]",
        help="add a subnet to the emulator; may be repeated",
    )
    sidecar.add_choices(parser)
    parser.set_defaults(cluster_cidr="10.4.0.0/14")


add_plugin_flags = sidecar.add_plugin_flags


def run(args: argparse.Namespace) -> int:
    """Run the sidecar until settled with `--once`, else until a signal."""
    from netctl.cli.dev import child

    if child.is_child():
        from netctl.cloud import load_gce_config

        path = os.environ[child.CLOUD_CONFIG_VARIABLE]
        host = sidecar.build(args, lambda: load_gce_config(path))
        return child.serve(host.manager, args, verbosity=-1)
    from netctl.cli.dev.sidecar import run_sidecar

    return run_sidecar(args)
