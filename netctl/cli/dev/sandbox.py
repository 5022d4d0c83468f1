"""Starts the sandbox, applies the objects, and follows them."""

import argparse
import asyncio
import contextlib
import dataclasses
import json
import shlex
from collections.abc import Iterator

from rich.console import Console

import netctl
from netctl.api.kinds import kind_of
from netctl.base.text import printable
from netctl.cli import run as sidecar
from netctl.cli.dev import board, samples, standins
from netctl.cli.dev.validators import install_stand_ins
from netctl.controllers import Host, kinds
from netctl.documents import read_objects
from netctl.runtime.command import flags, process
from netctl.runtime.manifests import crd_for
from netctl.testing import ControlPlane, GceEmulator
from netctl.testing.binaries import binary
from netctl.testing.webhooks import registered_webhooks

_POLL = 0.2
_APPLIED_FIRST = ("Namespace", "CustomResourceDefinition")


def run_sandbox(args: argparse.Namespace) -> int:
    """Return the exit status. Everything that can be wrong with the input is found first."""
    given = read_objects(args.filename) if args.filename else None
    subnets = list(map(samples.SampleSubnet.parse, args.subnet))
    settings = flags.settings_from(args)
    console = Console(stderr=bool(args.output), markup=False, highlight=False, emoji=False)
    with GceEmulator() as gce:
        config = gce.config(vpc=samples.CLUSTER_VPC, subnet=samples.CLUSTER_SUBNET)
        host = sidecar.build(args, lambda: config)
        clusters = "managedcluster" in host.enabled
        networks = set(host.enabled) != {"managedcluster"}
        for subnet in [*(samples.SUBNETS if networks else ()), *subnets]:
            gce.add_subnet(*subnet)
        objects = samples.objects() if networks else []
        if clusters:
            objects += read_objects([str(standins.SAMPLE)])
            gce.after_write = lambda call: console.print(
                printable(f"cloud: {call} {call.body.get('name', '')}"), style="dim", soft_wrap=True
            )
        objects = objects if given is None else given
        console.print("Starting etcd and kube-apiserver...")
        with ControlPlane() as plane, contextlib.ExitStack() as stack:
            own = [informer.kind for informer in host.manager.program.informers]
            defined = dict.fromkeys([kinds.ParamSet, kinds.Network])
            crds = [*map(crd_for, defined), *(crd_for(kind) for kind in own if kind.crd)]
            crds += standins.standin_crds() if clusters else []
            plane.install_crds(*{crd["metadata"]["name"]: crd for crd in crds}.values())
            settings = dataclasses.replace(settings, kubeconfig=plane.kubeconfig)
            if args.webhooks:
                install_stand_ins(plane)
                settings = stack.enter_context(registered_webhooks(plane, host.manager, settings))
            session = _Session(args, host, plane, settings, console)
            crashed = process.serve(
                lambda: session.run(objects),
                host.manager.stop,
                grace=settings.shutdown_grace,
                verbosity=args.v or -1,
            )
            return crashed or session.status


class _Session:
    def __init__(
        self,
        args: argparse.Namespace,
        host: Host,
        plane: ControlPlane,
        settings: netctl.Settings,
        console: Console,
    ) -> None:
        self._args, self._manager, self._plane = args, host.manager, plane
        self._settings, self._console, self._board = settings, console, board.Board(console)
        self._followed = [found for name in host.enabled for found in board.FOLLOWED.get(name, ())]
        #: An interrupted `--once` has not succeeded.
        self.status = int(args.once)

    async def run(self, objects: list[netctl.Json]) -> None:
        following = asyncio.create_task(self._follow(objects))
        following.add_done_callback(lambda _: self._manager.stop())
        try:
            await self._manager.run(self._settings)
        finally:
            following.cancel()
            await asyncio.wait([following])
        if not following.cancelled():
            following.result()

    async def _follow(self, objects: list[netctl.Json]) -> None:
        await self._manager.started()
        config = await asyncio.to_thread(netctl.load_config, self._plane.kubeconfig)
        async with netctl.Client(config, field_manager="netctl-dev") as client:
            objects = sorted(objects, key=lambda obj: obj.get("kind") not in _APPLIED_FIRST)
            accepted = all([await self._apply(client, obj) for obj in objects])
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(self._args.timeout if self._args.once else 10):
                    await self._until_settled(client)
            found, rows = await self._look(client)
            self._board.show_table(rows)
            if self._args.output:
                print(
                    json.dumps({"apiVersion": "v1", "kind": "List", "items": found}, indent=2),
                    flush=True,
                )
            if self._args.once:
                self.status = int(not accepted or any(row.state != "ready" for row in rows))
                return
            for line in self._instructions():
                self._console.print(line, soft_wrap=True)
            while True:
                await asyncio.sleep(_POLL)
                await self._look(client)

    async def _apply(self, client: netctl.Client, obj: netctl.Json) -> bool:
        try:
            meta, resource = netctl.meta(obj), await client.discovery.resolve(kind_of(obj))
            # What `kubectl get` saved from another cluster is applied as a new object.
            kept = ("name", "generateName", "labels", "annotations", "finalizers")
            metadata = {key: value for key, value in obj["metadata"].items() if key in kept}
            if resource.namespaced:
                metadata["namespace"] = space = meta.namespace or "default"
                await client.apply(
                    {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": space}}
                )
            if resource.kind == "CustomResourceDefinition":
                await asyncio.to_thread(self._plane.install_crds, obj | {"metadata": metadata})
            else:
                await (client.apply if meta.name else client.create)(obj | {"metadata": metadata})
        except (netctl.NetctlError, ValueError, KeyError) as error:
            name = f"{obj.get('kind')}/{obj.get('metadata', {}).get('name')}"
            self._console.print(
                printable(f"{name} was refused: {error}"), style="red", soft_wrap=True
            )
            return False
        return True

    async def _until_settled(self, client: netctl.Client) -> None:
        while True:
            try:
                await self._manager.settled(_POLL * 5)
            except TimeoutError:
                await self._look(client)
                continue
            states = {row.state for row in (await self._look(client))[1]}
            if "failed" in states or "waiting" not in states:
                return
            await asyncio.sleep(_POLL)

    async def _look(self, client: netctl.Client) -> tuple[list[netctl.Json], list[board.Row]]:
        found = [
            (o, condition) for kind, condition in self._followed for o in await client.list(kind)
        ]
        rows = [row for obj, condition in found if (row := board.row_for(obj, condition))]
        self._board.show_changes(rows)
        return [obj for obj, _ in found], rows

    def _instructions(self) -> Iterator[str]:
        paths = self._plane.kubeconfig, binary("kubectl").parent
        kubeconfig, folder = (shlex.quote(str(path)) for path in paths)
        yield "In another terminal:"
        yield f'  export KUBECONFIG={kubeconfig} PATH="$PATH":{folder}'
        if not self._args.filename:
            for purpose, command in samples.THINGS_TO_TRY.items():
                yield f"  {command}  # {purpose}"
        for name in self._args.webhooks:
            bad = shlex.quote(json.dumps(samples.REFUSED[name]))
            yield f"  echo {bad} | kubectl apply -f -  # see a webhook refuse"
        yield "Changes show up below. Ctrl-C stops and removes everything."
