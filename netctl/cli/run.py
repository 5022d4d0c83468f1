"""`netctl run`: the sidecar."""

import argparse
import os
import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from netctl.runtime.command import flags

if TYPE_CHECKING:
    from netctl.cloud import GceConfig
    from netctl.controllers import Host

NAME = "netctl"


def add_flags(parser: argparse.ArgumentParser) -> None:
    """Add the command's flags."""
    add_choices(parser).add_argument(
        "--cloud-config", metavar="FILE", help="gce.conf; default: ask the metadata server"
    )
    flags.add_manager_flags(parser, NAME)


def add_choices(parser: argparse.ArgumentParser) -> "argparse._ArgumentGroup":
    """Add the flags that `build` reads."""
    group = parser.add_argument_group("what to run")
    group.add_argument(
        "--controllers",
        type=flags.names,
        default=("*",),
        metavar="A,B",
        help="* (the default) is gkenetworkparamset, networksync and podranges; name adds one, "
        "such as managedcluster; -name leaves one out; empty is none",
    )
    group.add_argument(
        "--webhooks",
        type=flags.names,
        default=(),
        metavar="A,B",
        help="validators to serve: ipaddress, shoot; default: none",
    )
    group.add_argument(
        "--cluster-cidr", default="", metavar="CIDR", help="the pod range; podranges needs it"
    )
    group.add_argument(
        "--watch-filter",
        default="",
        metavar="VALUE",
        help="managedcluster takes objects with this cluster.x-k8s.io/watch-filter label; "
        "default: those with none",
    )
    flags.add_switch(
        group,
        "--token-kubeconfig",
        "managedcluster writes a kubeconfig Secret that holds netctl's own cloud token",
        False,
    )
    return group


def add_plugin_flags(parser: argparse.ArgumentParser, words: Sequence[str]) -> None:
    """Add the flags of each controller from another package that `words` choose."""
    chooser = flags.Parser(add_help=False)
    chooser.add_argument("--controllers", type=flags.names, default=())
    if choices := chooser.parse_known_args(words)[0].controllers:
        from netctl.controllers import catalog

        catalog.add_plugin_flags(parser, catalog.choose(choices))


def build(args: argparse.Namespace, cloud_config: "Callable[[], GceConfig]") -> "Host":
    """Declare what the flags choose on a new manager."""
    from netctl import Manager
    from netctl.controllers import Host, catalog

    manager = Manager(NAME)
    manager.args = args
    enabled = catalog.choose(args.controllers)
    host = Host(manager, enabled=enabled, cloud_config=cloud_config, cluster_cidr=args.cluster_cidr)
    catalog.declare(host)
    if args.webhooks:
        from netctl import webhooks

        webhooks.setup(manager, args.webhooks)
    return host


def run(args: argparse.Namespace) -> int:
    """Run until a signal."""
    from netctl.base import logs
    from netctl.cloud import GceConfig, load_gce_config
    from netctl.runtime.command.main import serve

    path = args.cloud_config
    host = build(args, lambda: load_gce_config(path) if path else GceConfig())
    status = serve(host.manager, args)
    if any(thread.name == "netctl-cloud" for thread in threading.enumerate()):
        # Python's own exit ends such a thread wherever it is, which in Rust code is an abort.
        logs.flush()
        os._exit(status)
    return status
