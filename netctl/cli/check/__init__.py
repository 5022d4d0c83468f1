"""`netctl check`: the controllers' and webhooks' rules on files, with no cluster."""

import argparse
import gc


def add_flags(parser: argparse.ArgumentParser) -> None:
    """Add the command's flags."""
    add = parser.add_argument
    add(
        "-f",
        "--filename",
        action="extend",
        nargs="+",
        required=True,
        metavar="PATH",
        help="YAML or JSON files, folders of them, or - for standard input; may be repeated",
    )
    add("--cloud-config", metavar="FILE", help="gce.conf; also make the checks that read the cloud")
    add(
        "--plan",
        action="store_true",
        help="compare managed clusters with the live objects, and list each cloud change in order",
    )
    add("--kubeconfig", metavar="FILE", help="for --plan; default: as kubectl finds it")
    add("--context", help="for --plan; default: the kubeconfig's current one")
    add("-o", "--output", choices=["json"], help="default: a line for each finding")


def run(args: argparse.Namespace) -> int:
    """Return 1 if there is a finding, else 0."""
    import asyncio

    from netctl import ConfigError, load_config
    from netctl.cli.check.dispatch import check
    from netctl.cli.output import emit, silence_logs
    from netctl.cloud import load_gce_config
    from netctl.documents import read_documents

    silence_logs()
    if (args.kubeconfig or args.context) and not args.plan:
        raise ConfigError("only --plan reads a cluster: add it, or drop --kubeconfig and --context")
    gce = None if args.cloud_config is None else load_gce_config(args.cloud_config)
    cluster = load_config(args.kubeconfig or None, args.context or None) if args.plan else None
    documents, faults = read_documents(args.filename)
    gc.freeze()  # the documents live until the exit, so no collection needs to walk them
    report = asyncio.run(check(documents, faults, gce, cluster))
    emit(report.as_json() if args.output else report.as_text())
    return int(bool(report.findings))
