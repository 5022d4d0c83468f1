"""`netctl status`: each Network with its GKENetworkParamSet and CIDRs, and why any is not ready."""

import argparse

from netctl.runtime.command import flags


def add_flags(parser: argparse.ArgumentParser) -> None:
    """Add the command's flags."""
    add = parser.add_argument
    add("--kubeconfig", metavar="FILE", help="default: $KUBECONFIG, the pod's, ~/.kube/config")
    add("--context", metavar="NAME", help="default: the kubeconfig's current one")
    add(
        "--request-timeout",
        type=_patience,
        default=10,
        metavar="TIME",
        help="how long to wait for each answer; default: 10s",
    )
    add("-o", "--output", choices=["json", "yaml"], help="default: a tree")
    flags.add_switch(parser, "--watch", "go on to print each change, until interrupted", False)
    add("-w", dest="watch", action="store_true", help="the same as --watch")


def run(args: argparse.Namespace) -> int:
    """Return 0 if all is ready, else 1."""
    import asyncio

    from netctl.cli.output import silence_logs
    from netctl.cli.status.reading import show

    silence_logs()
    return asyncio.run(show(args))


def _patience(text: str) -> float:
    if seconds := flags.duration(text):
        return seconds
    raise argparse.ArgumentTypeError("must be more than 0")
