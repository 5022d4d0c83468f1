"""`python operator.py migrate`."""

import argparse
import asyncio
import contextlib
import logging
import sys
from collections.abc import Callable, Iterator
from typing import Any

from netctl.admission.conversion.migration import migrate_storage
from netctl.admission.registration import CRD
from netctl.api.codec import Json
from netctl.api.kinds import Kind, kind
from netctl.base.errors import ConfigError, NetctlError
from netctl.base.text import printable, quoted
from netctl.client.client import Client
from netctl.client.config import Config, load_config
from netctl.runtime.command import flags
from netctl.runtime.manager import Manager
from netctl.runtime.manifests import crds_of, roles, to_yaml
from netctl.runtime.permissions import Grant, grants

# Off a terminal, progress is this many lines at most.
_PROGRESS_LINES = 10


def main(manager: Manager, words: list[str], _: argparse.ArgumentParser | None) -> int:
    """Migrate the program's kinds, or those that are named. Exit with 1 if any is left undone."""
    parser = flags.Parser(
        description="Rewrite all objects in their stored version, then trim storedVersions. "
        f"{manager.name} must be running, to convert them. It is safe to interrupt and run again."
    )
    add = parser.add_argument
    add("kinds", nargs="*", metavar="KIND", help="default: each kind whose CRD is the program's")
    add("--kubeconfig", metavar="FILE", help="default: $KUBECONFIG, the pod's, ~/.kube/config")
    summary = "instead, print a ServiceAccount in that namespace with just the rights it takes"
    add("--print-rbac", metavar="NAMESPACE", help=summary)
    args = parser.parse_args(words)
    kinds = _chosen([_stored(crd) for crd in crds_of(manager.program, "default")], args.kinds)
    if args.print_rbac:
        account = {"name": f"{manager.name}-migrate", "namespace": args.print_rbac}
        needed = set().union(*map(_grants, kinds))
        subject = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": account}
        print(to_yaml([subject, *roles(account["name"], needed, account)]), end="")
        return 0
    logging.getLogger().addHandler(logging.NullHandler())  # failures are reported below
    return asyncio.run(_migrate(load_config(args.kubeconfig), kinds, manager.name))


def _grants(kind: Kind[Any]) -> set[Grant]:
    """Return the permissions that migrating a kind takes."""
    crd = [f"{kind.plural}.{kind.group}"]
    return (
        grants(kind, ("list", "patch"))
        | grants(kind, ["patch"], subresource="status")
        | grants(CRD, ["get"], names=crd)
        | grants(CRD, ["patch"], subresource="status", names=crd)
    )


def _stored(crd: Json) -> Kind[Json]:
    spec = crd["spec"]
    [version] = (entry["name"] for entry in spec["versions"] if entry["storage"])
    return kind(f"{spec['group']}/{version}", spec["names"]["kind"], spec["names"]["plural"])


def _chosen(kinds: list[Kind[Any]], names: list[str]) -> list[Kind[Any]]:
    if not kinds:
        raise ConfigError("there is nothing to migrate: no model is declared with crd=")
    by_name = {name.lower(): found for found in kinds for name in (found.name, found.plural)}
    for name in names:
        if name.lower() not in by_name:
            known = ", ".join(found.name for found in kinds)
            raise ConfigError(f"{quoted(name)} is not one of this program's kinds: {known}")
    return [by_name[name.lower()] for name in names] or kinds


async def _migrate(config: Config, kinds: list[Kind[Any]], program: str) -> int:
    status = 0
    async with Client(config, field_manager=f"{program}-migrate") as client:
        for found in kinds:
            name = f"{found.plural}.{found.group}"
            try:
                with _progress(name) as show:
                    count = await migrate_storage(client, found, show)
            except ConfigError:
                raise
            except NetctlError as error:
                print(f"{name}: {printable(str(error))}", file=sys.stderr)
                status = 1
            else:
                print(f"{name}: all stored as {found.version}; rewrote {count}")
    return status


@contextlib.contextmanager
def _progress(name: str) -> Iterator[Callable[[int, int], None]]:
    if not sys.stderr.isatty():

        def line(done: int, total: int) -> None:
            if total and (done == total or not done % (total // _PROGRESS_LINES + 1)):
                print(f"{name}: {done}/{total}", file=sys.stderr, flush=True)

        yield line
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(name, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
