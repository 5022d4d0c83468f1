"""/healthz, /readyz, /metrics and /status.

They have a thread of their own, so that the probes answer for a stuck loop. A scrape waits for it.
"""

import asyncio
import contextlib
import functools
from collections.abc import AsyncIterator, Callable, Coroutine, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeAlias

import msgspec

from netctl.base import logs
from netctl.base.errors import ConfigError
from netctl.base.metrics import Registry
from netctl.base.text import describe, printable
from netctl.runtime.addresses import STATUS_ADDRESS, split_address
from netctl.runtime.health import server
from netctl.runtime.health.server import Reply, Request
from netctl.runtime.health.watchdog import Watchdog
from netctl.runtime.settings import Settings
from netctl.runtime.status.report import Report

log = logs.get_logger(__name__)

#: Returns None if all is well, else what is wrong. It runs on the probes' thread.
Check: TypeAlias = Callable[[], str | None]


class Remark(str):
    """What a check returns to pass, yet have something shown."""

    __slots__ = ()


def probe(checks: Mapping[str, Check], *, verbose: bool = False) -> tuple[int, str]:
    """Run checks, and return the HTTP status and body. A failure always says why."""
    lines, healthy = [], True
    for name, check in checks.items():
        try:
            problem = check()
        except Exception as error:
            problem = describe(error)
        if isinstance(problem, Remark):
            verbose = True
            lines.append(f"[+]{name} ok, but {printable(problem)}\n")
        elif problem:
            healthy = False
            lines.append(f"[-]{name} failed: {printable(problem)}\n")
        else:
            lines.append(f"[+]{name} ok\n")
    return 200 if healthy else 500, "ok" if healthy and not verbose else "".join(lines)


class Probes:
    """The HTTP servers and the watchdog. Make it on the manager's event loop."""

    def __init__(
        self,
        name: str,
        settings: Settings,
        metrics: Registry,
        status: Callable[[bool, str], Coroutine[Any, Any, Report]],
    ) -> None:
        self._name, self._status = name, status
        self._settings, self._metrics, self._loop = settings, metrics, asyncio.get_running_loop()
        self._watchdog = Watchdog(settings.blocking_after, metrics)
        metrics.gauge("netctl_tasks", "Tasks on the event loop.").read_with(
            "probes", lambda: {(): len(asyncio.all_tasks(self._loop))}
        )
        metrics.counter(
            "netctl_log_records_dropped_total", "Records lost because the log was not being read."
        ).read_with("probes", lambda: {(): logs.dropped()})
        self.liveness: dict[str, Check] = {"event-loop": self._responsive}
        self.readiness: dict[str, Check] = {"event-loop": self._responsive}

    @contextlib.asynccontextmanager
    async def serving(self, on_death: Callable[[BaseException], None]) -> AsyncIterator[None]:
        """Serve for the length of a block. An address that is taken raises `ConfigError`."""
        listening: Future[None] = Future()
        finish: Future[None] = Future()

        def report(ended: asyncio.Future[None]) -> None:
            if error := ended.exception():
                on_death(error)

        with ThreadPoolExecutor(1, "netctl-probes") as thread:
            ended = self._loop.run_in_executor(thread, asyncio.run, self._serve(listening, finish))
            try:
                first = [ended, asyncio.wrap_future(listening)]
                await asyncio.wait(first, return_when=asyncio.FIRST_COMPLETED)
                if ended.done():
                    ended.result()
                ended.add_done_callback(report)
                yield
            finally:
                if not finish.done():
                    finish.set_result(None)
                await asyncio.wait([ended])

    async def _serve(self, listening: Future[None], finish: Future[None]) -> None:
        settings = self._settings
        routes: dict[str, dict[str, server.Handler]] = {}
        for address, path, handler in (
            (settings.metrics_address, "metrics", self._scrape),
            (settings.health_address, "healthz", functools.partial(self._probe, self.liveness)),
            (settings.health_address, "readyz", functools.partial(self._probe, self.readiness)),
            (settings.status_address, "status", self._report),
        ):
            if address:
                routes.setdefault(address, {})[path] = handler
        async with contextlib.AsyncExitStack() as stack:
            for address, served in routes.items():
                await self._listen(stack, address, served)
            listening.set_result(None)
            async with asyncio.TaskGroup() as tasks:
                watching = tasks.create_task(self._watchdog.run())
                await asyncio.wrap_future(finish)
                watching.cancel()

    async def _listen(
        self, stack: contextlib.AsyncExitStack, address: str, routes: dict[str, server.Handler]
    ) -> None:
        async def route(request: Request) -> Reply:
            if handler := routes.get(request.path.removeprefix("/").partition("/")[0]):
                return await handler(request)
            return Reply(404, f"this address serves /{', /'.join(routes)}\n".encode())

        host, port = split_address(address)
        try:
            await stack.enter_async_context(server.serving(host, port, route))
        except OSError as error:
            if address != STATUS_ADDRESS or routes.keys() != {"status"}:
                raise ConfigError(f"cannot listen on {address}: {error.strerror}") from None
            # Programs that share a host share this default, and it must keep none from running.
            port = await stack.enter_async_context(server.serving(host, 0, route))
            log.warning(f"{address} is taken: ask with `status --address={host}:{port}`")

    async def _probe(self, checks: Mapping[str, Check], request: Request) -> Reply:
        name = request.path.strip("/").partition("/")[2]
        if name and name not in checks:
            return Reply(404, f"no such check; there are {', '.join(checks)}\n".encode())
        excluded = ",".join(request.query.get("exclude", ())).split(",")
        chosen = {key: checks[key] for key in ([name] if name else checks) if key not in excluded}
        status, text = probe(chosen, verbose="verbose" in request.query)
        return Reply(status, text.encode())

    async def _scrape(self, _: Request) -> Reply:
        from prometheus_client import generate_latest

        async def render() -> bytes:
            return self._metrics.render()

        own = await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(render(), self._loop))
        # The default registry has the process's own metrics, and any that the program declares.
        return Reply(200, own + generate_latest(), "text/plain; version=0.0.4; charset=utf-8")

    async def _report(self, request: Request) -> Reply:
        asking = self._status(request.method == "POST", request.query.get("name", [""])[0])
        answer = asyncio.wrap_future(asyncio.run_coroutine_threadsafe(asking, self._loop))
        try:
            while not answer.done() and self._watchdog.stalled_for < self._settings.blocking_after:
                await asyncio.wait([answer], timeout=0.1)
            blocked = Report(name=self._name, blocked_at=self._watchdog.blocked_at())
            report = answer.result() if answer.done() else blocked
        finally:
            answer.cancel()
        return Reply(200, msgspec.json.encode(report), "application/json")

    def _responsive(self) -> str | None:
        stalled = self._watchdog.stalled_for
        return f"blocked for {stalled:.0f} s" if stalled >= self._settings.stalled_after else None
