"""`netctl generate`: typed models of someone else's kind, from its CRD or from a cluster."""

import argparse
import io
import sys


def add_flags(parser: argparse.ArgumentParser) -> None:
    """Add the command's flags."""
    add = parser.add_argument
    add(
        "kinds",
        nargs="*",
        metavar="KIND",
        help="a kind, plural or short name, with .GROUP if need be; with -f, default: all",
    )
    add(
        "-f",
        "--filename",
        action="extend",
        nargs="+",
        metavar="PATH",
        help="files of CRDs, folders of them, or - for standard input; default: ask the cluster",
    )
    add("--version", help="such as v1beta1; default: the stored one, or the one a cluster prefers")
    add(
        "--fields",
        action="extend",
        type=lambda text: text.split(","),
        metavar="A.B,C",
        help="keep only these fields, such as spec.podCIDR,status.conditions; may be repeated",
    )
    add("--kubeconfig", metavar="FILE", help="default: as kubectl finds it")
    add("--context", help="default: the kubeconfig's current one")


def run(args: argparse.Namespace) -> int:
    """Print one Python module."""
    import asyncio

    from netctl import ConfigError, load_config
    from netctl.cli.generate.cluster import from_cluster
    from netctl.cli.generate.definitions import from_files
    from netctl.cli.generate.models import module_for
    from netctl.cli.output import emit, silence_logs

    silence_logs()
    if args.filename and (args.kubeconfig or args.context):
        raise ConfigError("-f reads no cluster: drop it, or drop --kubeconfig and --context")
    if args.filename:
        definitions = from_files(args.filename, args.kinds, args.version)
    elif args.kinds:
        config = load_config(args.kubeconfig or None, args.context or None)
        definitions = asyncio.run(from_cluster(config, args.kinds, args.version))
    else:
        raise ConfigError("give -f with a file of CRDs, or name a kind that the cluster serves")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # as Python reads source, whatever the locale
    emit(module_for(definitions, args.fields))
    return 0
