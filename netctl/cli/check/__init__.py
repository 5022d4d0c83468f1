"""`netctl check`: the controllers' and webhooks' rules on files, with no cluster."""

import argparse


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
    add("-o", "--output", choices=["json"], help="default: a line for each finding")


def run(args: argparse.Namespace) -> int:
    """Return 1 if there is a finding, else 0."""
    import asyncio

    from netctl.cli.check.dispatch import check
    from netctl.cli.output import emit, silence_logs
    from netctl.cloud import load_gce_config
    from netctl.documents import read_documents

    silence_logs()
    config = None if args.cloud_config is None else load_gce_config(args.cloud_config)
    report = asyncio.run(check(*read_documents(args.filename), config))
    emit(report.as_json() if args.output else report.as_text())
    return int(bool(report.findings))
