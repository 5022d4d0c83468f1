"""Starts the cluster and the operator, applies the objects, and follows them and the sources."""

import argparse
import asyncio
import contextlib
import json
import shlex
import signal
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import netctl
from netctl import Json
from netctl.base.errors import ConfigError
from netctl.cli.dev import installation, process
from netctl.cli.dev.child import Needs
from netctl.cli.dev.scenario import Scenario
from netctl.cli.dev.view import tree
from netctl.cli.dev.view.display import Display
from netctl.cli.dev.view.mirror import Mirror
from netctl.cli.dev.watcher import Watcher
from netctl.cli.output import emit, silence_logs
from netctl.documents import read_objects
from netctl.runtime.command import flags
from netctl.runtime.status.client import fetch
from netctl.runtime.status.report import Report
from netctl.testing import ControlPlane, Workloads, binaries

_POLL = 0.1
# Without --once, the user gets the cluster after this long even if it has not settled.
_PATIENCE = 10
_STAND_IN = "Pods are simulated: a stand-in kubelet reports them as ready, and runs nothing."


def run_sandbox(args: argparse.Namespace, scenario: Scenario, display: Display) -> int:
    """Return the exit status. Everything that can be wrong with the input is found first."""
    given = read_objects(args.filename) if args.filename else scenario.samples(once=args.once)
    settings = flags.settings_from(args)
    binaries.require_extra("watchfiles")
    binaries.folder()  # a first install draws progress bars of its own
    silence_logs()
    with display, contextlib.ExitStack() as stack:
        with display.step("Starting etcd and kube-apiserver"):
            plane = stack.enter_context(ControlPlane())
            scenario.prepare(plane)
        installed = installation.Installation(plane, settings, confined=args.rbac)
        stack.enter_context(installed)
        return asyncio.run(_Session(args, scenario, display, plane, installed, stack).run(given))


class _Session:
    """One sandbox, through any number of runs of the operator."""

    _operator: process.OperatorProcess
    _client: netctl.Client
    _mirror: Mirror

    def __init__(
        self,
        args: argparse.Namespace,
        scenario: Scenario,
        display: Display,
        plane: ControlPlane,
        installed: installation.Installation,
        resources: contextlib.ExitStack,
    ) -> None:
        self._args, self._scenario, self._display = args, scenario, display
        self._plane, self._installed, self._resources = plane, installed, resources
        self._files = [Path(name).resolve() for name in args.filename or () if name != "-"]
        script = getattr(sys.modules["__main__"], "__file__", None)
        self._project = Path(script).resolve().parent if script else None
        self._saved: set[Path] = set()
        self._needs = Needs([], [], [], [], [])
        self._has_workloads = False
        #: The user's objects that are not stored yet, and the UIDs of those that are.
        self._unapplied: list[Json] = []
        self._given: set[str] = set()
        self._report: Report | None = None
        self._failures: dict[str, tree.Failure] = {}
        self._nodes: list[tree.Node] = []
        self._pause = _POLL

    async def run(self, objects: list[Json]) -> int:
        self._unapplied = list(map(installation.as_new, objects))
        session = asyncio.current_task()
        assert session

        def interrupt() -> None:
            if not session.cancelling():  # a second Ctrl-C must not cut the clean-up short
                session.cancel()

        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, interrupt)
        async with contextlib.AsyncExitStack() as stack:
            config = netctl.load_config(self._plane.kubeconfig)
            self._client = netctl.Client(config, field_manager="netctl-dev")
            await stack.enter_async_context(self._client)
            self._mirror = await stack.enter_async_context(
                contextlib.aclosing(Mirror(self._client))
            )
            stack.callback(asyncio.create_task(self._animate()).cancel)
            await self._spawn()
            stack.push_async_callback(lambda: self._operator.stop())
            try:
                return await (self._once() if self._args.once else self._until_interrupted())
            except asyncio.CancelledError:
                return int(self._args.once)  # an interrupted --once has not succeeded

    async def _once(self) -> int:
        if not await self._start():
            return 2 if self._operator.exit_status == 2 else 1
        settled = await self._settle(self._args.timeout)
        self._print(last=True)
        problems = list(self._problems())
        if not (settled or problems):
            problems.append(f"not settled after {self._args.timeout:g} s")
        for problem in problems:
            self._display.say(problem, "red")
        return int(bool(problems))

    async def _until_interrupted(self) -> int:
        watcher = Watcher(self._on_save, self._project, self._files)
        async with contextlib.aclosing(watcher):
            if await self._start():
                await self._settle(_PATIENCE)
            watcher.add(self._needs.source_folders)
            self._print(last=False)
            self._scenario.settled()
            self._print_instructions()
            while True:
                if self._saved:
                    await self._follow_saves()
                    watcher.add(self._needs.source_folders)
                    continue
                if self._operator.exit_status is not None:
                    await self._report_exit()
                await self._look()
                self._display.set_footer(*self._footer())
                await asyncio.sleep(self._pause)

    def _on_save(self, paths: set[Path]) -> None:
        self._saved |= paths
        if any(path.suffix == ".py" for path in paths):
            self._operator.terminate()  # which also ends a wait for a start that hangs

    async def _follow_saves(self) -> None:
        saved, self._saved = self._saved, set()
        sources = sorted(path.name for path in saved if path.suffix == ".py")
        if len(sources) < len(saved):
            try:
                self._unapplied = list(map(installation.as_new, read_objects(self._files)))
            except ConfigError as error:
                self._display.say(str(error), "red")
        if not sources:
            await self._apply()
            return
        self._display.say(f"{', '.join(sources)} changed: restarting", "cyan")
        self._display.forget_logs()
        # The new process loads its modules while the old one shuts down.
        await asyncio.gather(self._operator.stop(), self._spawn())
        await self._start()

    async def _spawn(self) -> None:
        start = process.OperatorProcess.start
        self._operator = await start(self._scenario.environ, self._display.log)

    async def _start(self) -> bool:
        """Install what the new process needs, let it run, and apply what is left to apply."""
        name, timeout = self._scenario.name, self._args.timeout
        try:
            with self._display.step(f"Starting {name}"):
                async with asyncio.timeout(timeout):
                    await self._install(await self._operator.needs())
                    await self._until_up()
        except process.Exited:
            await self._report_exit()
            return False
        except (netctl.NetctlError, TimeoutError) as error:
            waiting = self._report.waiting if self._report else "it does not answer"
            cause = str(error) or f"after {timeout:g} s, {waiting}"
            self._display.say(f"{name} cannot start: {cause}", "red")
            await self._operator.stop()
            return False
        await self._start_workloads()
        await self._apply()
        return True

    async def _report_exit(self) -> None:
        """Say once, after the last of its output, that the operator has exited unasked."""
        unasked = not self._operator.terminated
        await self._operator.stop()
        if unasked:
            status = self._operator.exit_status
            self._display.say(f"{self._scenario.name} exited with status {status}", "red")

    async def _install(self, needs: Needs) -> None:
        self._needs = needs
        crds = [obj for obj in self._unapplied if obj["kind"] == installation.CRD]
        placement = await asyncio.to_thread(self._installed.install, needs.manifests, crds)
        self._unapplied = [obj for obj in self._unapplied if obj not in crds]
        for api_version, name in needs.required:
            try:
                await self._client.discovery.resolve(netctl.kind(api_version, name))
            except netctl.KindNotServed:
                advice = "give its CRD with -f, or declare its model with crd=True"
                raise ConfigError(f"the sandbox has no {name} in {api_version}: {advice}") from None
        self._operator.place(placement)
        self._mirror.follow(self._scenario.roots(needs))

    async def _until_up(self) -> None:
        while self._operator.exit_status is None:
            await self._look()
            if self._report and not self._report.waiting:
                return
            await asyncio.sleep(self._pause / 4)
        raise process.Exited

    async def _start_workloads(self) -> None:
        if self._has_workloads:
            return
        self._has_workloads = True
        try:
            with self._display.step("Starting Kubernetes' controllers and scheduler"):
                await asyncio.to_thread(self._resources.enter_context, Workloads(self._plane))
        except ConfigError as error:  # envtest's folder of programs lacks these two
            self._display.say(f"Workloads will not come up: {error}", "yellow")
        else:
            self._display.say(_STAND_IN, "dim")

    async def _apply(self) -> None:
        objects, self._unapplied = self._unapplied, []
        kinds = []
        doing = (
            "Applying the files" if self._args.filename else "Applying samples, as no -f is given"
        )
        with self._display.step(doing) if objects else contextlib.nullcontext():
            for obj in sorted(objects, key=lambda obj: obj["kind"] not in installation.FIRST):
                try:
                    stored = await installation.apply(self._plane, self._client, obj)
                except (netctl.NetctlError, ValueError, KeyError) as error:
                    self._display.say(f"{installation.label(obj)} was refused: {error}", "red")
                    self._unapplied.append(obj)
                    continue
                if obj["kind"] not in installation.FIRST:
                    self._given.add(stored["metadata"]["uid"])
                    kinds.append((obj["apiVersion"], obj["kind"]))
        self._mirror.follow(self._scenario.others(self._needs, kinds))

    async def _look(self, *, refresh: bool = False) -> None:
        """Ask the operator how it is doing, and rebuild the tree."""
        self._report = None
        if self._operator.exit_status is None:
            with contextlib.suppress(netctl.NetctlError, TimeoutError):
                async with asyncio.timeout(None if refresh else 1):
                    self._report = await fetch(self._installed.status_address, refresh=refresh)
        if refresh:
            await self._mirror.refresh()
        if self._report and not self._report.blocked_at:  # else the last errors stay on show
            self._failures = tree.failures_in(self._report)
        began = time.process_time()
        roots = {name for _, name in self._scenario.roots(self._needs)}

        def is_root(obj: Json) -> bool:
            system = obj["metadata"].get("namespace", "").startswith("kube-")
            return obj["metadata"]["uid"] in self._given or (obj["kind"] in roots and not system)

        objects = self._mirror.objects()
        self._nodes = tree.forest(objects, is_root, self._scenario.summary_of, self._failures)
        self._display.show(self._nodes)
        # A large tree is rebuilt less often, which leaves most of a core to the operator.
        self._pause = max(_POLL, 4 * (time.process_time() - began))

    async def _settle(self, timeout: float) -> bool:
        """Wait until all is well, or nothing more is going to happen. False if time runs out."""
        with contextlib.suppress(TimeoutError), self._display.step("Waiting for all to settle"):
            async with asyncio.timeout(timeout):
                seen, since, confirming = None, 0.0, False
                while self._operator.exit_status is None:
                    await self._look(refresh=confirming)
                    if (states := tree.states(self._nodes)) != seen:
                        seen, since, confirming = states, time.monotonic(), False
                    at_rest = tree.at_rest(self._nodes, self._report, time.monotonic() - since)
                    if at_rest and confirming:
                        break
                    # The caches may lag, so rest counts only once fresh lists have confirmed it.
                    confirming = at_rest
                    await asyncio.sleep(self._pause)
                return True
        return False

    def _problems(self) -> Iterator[str]:
        if (status := self._operator.exit_status) is not None:
            yield f"{self._scenario.name} exited with status {status}"
        if self._args.filename or self._scenario.all_must_be_ready:
            yield from (f"{installation.label(obj)} was refused" for obj in self._unapplied)
        for node in tree.walk(self._nodes):
            given = node.obj and node.obj["metadata"]["uid"] in self._given
            if node.failure:
                yield f"{node.name} fails to reconcile"
            elif node.troubled and (given or self._scenario.all_must_be_ready):
                yield f"{node.name} is not ready"

    def _print(self, *, last: bool) -> None:
        self._display.print_tree(last=last)
        if self._args.output:
            found = (self._scenario.printed(n.obj) for n in tree.walk(self._nodes) if n.obj)
            listed = {"apiVersion": "v1", "kind": "List", "items": list(filter(None, found))}
            emit(json.dumps(listed, indent=2) + "\n")

    def _print_instructions(self) -> None:
        paths = self._plane.kubeconfig, binaries.folder()
        kubeconfig, folder = (shlex.quote(str(path)) for path in paths)
        export = f'export KUBECONFIG={kubeconfig} PATH="$PATH":{folder}'
        (self._plane.folder / "env").write_text(f"{export}\n", encoding="utf-8")
        say = self._display.say
        say("In another terminal:")
        say(f"  {export}")
        address, files = self._installed.status_address, bool(self._args.filename)
        for purpose, command in self._scenario.things_to_try(address, files=files):
            say(f"  {command}  # {purpose}")
        say("Changes show up below. Ctrl-C stops and removes everything.")

    def _footer(self) -> Iterator[tuple[str, str]]:
        name = self._scenario.name
        if (status := self._operator.exit_status) is not None:
            yield f"{name} has stopped with status {status}; save a fix to restart it", "red"
        elif self._report is None:
            yield f"{name} does not answer", "yellow"
        elif self._report.blocked_at:
            yield f"{name}'s event loop is blocked at {self._report.blocked_at}", "yellow"
        else:
            yield f"{name} is running; saving a source file restarts it", "green"
        yield f"For kubectl: source {shlex.quote(str(self._plane.folder / 'env'))}", "dim"

    async def _animate(self) -> None:
        while True:
            self._display.tick()
            await asyncio.sleep(_POLL)
