"""Reads the cluster, once or for good, and prints what it finds. It never writes."""

import argparse
import asyncio
import json
import sys
import time
from collections.abc import Callable

import msgspec

import netctl
from netctl import Client, ConfigError, Json
from netctl.base.text import describe, printable
from netctl.cli.output import emit, reader_gone
from netctl.cli.status.summary import Summary, summarise
from netctl.controllers.kinds import API_VERSION

# As plain dicts, so that one object that does not fit its model cannot hide the rest.
# Networks come first, so a GKENetworkParamSet that one names is missing only if it is absent.
_KINDS = [netctl.kind(API_VERSION, name) for name in ("Network", "GKENetworkParamSet")]
# Long enough for changes to a GKENetworkParamSet and then to its Network to show as one.
_PERIOD = 0.25

Printer = Callable[[Summary, bool], str]


async def show(args: argparse.Namespace) -> int:
    """Return the exit status, or raise `ConfigError` if the cluster cannot be read at the start."""
    config = netctl.load_config(args.kubeconfig or None, args.context or None)
    patience = args.request_timeout
    settings = netctl.TransportSettings(
        request_timeout=patience, connect_timeout=patience, max_retries=2
    )
    printer = _printer(args.output, watch=args.watch)
    try:
        async with Client(config, settings=settings) as client:
            for kind in _KINDS:
                await client.discovery.resolve(kind, retry=False)
            if args.watch:
                return await _watch(client, printer)
            listed = []
            for kind in _KINDS:
                listed.append(await client.list(kind))
            summary = summarise(*listed)
    except netctl.KindNotServed:
        raise ConfigError(
            f"the cluster at {config.server} does not serve {kind}: "
            "install the CRDs, or choose another cluster with --context"
        ) from None
    except (netctl.NetctlError, msgspec.DecodeError) as error:
        raise ConfigError(
            f"cannot read the cluster at {config.server}: {describe(error)}"
        ) from None
    emit(printer(summary, True))
    return int(not summary.ready)


async def _watch(client: Client, printer: Printer) -> int:
    informers = [netctl.Informer(kind) for kind in _KINDS]
    tasks = [asyncio.create_task(informer.run(client)) for informer in informers]
    try:
        return await _follow(informers, printer)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)


async def _follow(informers: "list[netctl.Informer[Json]]", printer: Printer) -> int:
    """Print each new summary until the reader goes, and say when it may be out of date."""
    changed = asyncio.Event()
    changed.set()
    for informer in informers:
        informer.subscribe(lambda _: changed.set())
    shown: Summary | None = None
    was_cut_off = False
    while shown is None or not reader_gone():
        await asyncio.sleep(_PERIOD)
        trouble = next(filter(None, (informer.trouble for informer in informers)), None)
        if trouble and shown is None:
            raise netctl.NetctlError(trouble.cause)
        if bool(trouble) != was_cut_off:
            was_cut_off = bool(trouble)
            news = f"out of date, retrying: {trouble.cause}" if trouble else "up to date again"
            print(f"netctl: {printable(news)}", file=sys.stderr, flush=True)
        if trouble or not changed.is_set() or not all(found.synced for found in informers):
            continue
        try:
            summary = summarise(*(informer.lister.list() for informer in informers))
        except netctl.NotSynced:
            continue  # the kind is not served any more, which the next pass reports
        changed.clear()
        if summary != shown:
            emit(printer(summary, shown is None))
        shown = summary
    return int(not shown.ready)


def _printer(output: str | None, *, watch: bool) -> Printer:
    """Return a function from a summary, and whether it is the first, to the text to print."""
    if output == "json":
        indent = None if watch else 2
        return lambda summary, _: json.dumps(msgspec.to_builtins(summary), indent=indent) + "\n"
    if output == "yaml":
        from netctl.documents import to_yaml

        start = "---\n" if watch else ""
        return lambda summary, _: start + to_yaml([summary])
    from rich.console import Console

    from netctl.cli.status.tree import Tree

    tree = Tree(Console())
    return lambda summary, first: tree.draw(summary, "" if first else time.strftime("%H:%M:%S"))
