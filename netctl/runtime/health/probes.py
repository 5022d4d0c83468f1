"""/healthz, /readyz and /metrics.

They have a thread of their own, so that the probes answer for a stuck loop. A scrape waits for it.
"""

import asyncio
import contextlib
import functools
from collections.abc import AsyncIterator, Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeAlias

from aiohttp import web

from netctl.base.errors import ConfigError
from netctl.base.metrics import Registry
from netctl.base.text import describe, printable
from netctl.runtime.addresses import split_address
from netctl.runtime.health.watchdog import Watchdog
from netctl.runtime.settings import Settings

#: Returns None if all is well, else what is wrong. It runs on the probes' thread.
Check: TypeAlias = Callable[[], str | None]


def probe(checks: Mapping[str, Check], *, verbose: bool = False) -> tuple[int, str]:
    """Run checks, and return the HTTP status and body. A failure always says why."""
    lines, healthy = [], True
    for name, check in checks.items():
        try:
            problem = check()
        except Exception as error:
            problem = describe(error)
        healthy &= not problem
        lines.append(f"[-]{name} failed: {printable(problem)}\n" if problem else f"[+]{name} ok\n")
    return 200 if healthy else 500, "ok" if healthy and not verbose else "".join(lines)


class Probes:
    """The HTTP servers and the watchdog. Make it on the manager's event loop."""

    def __init__(self, settings: Settings, metrics: Registry) -> None:
        self._settings, self._metrics, self._loop = settings, metrics, asyncio.get_running_loop()
        self._watchdog = Watchdog(settings.blocking_after, metrics)
        metrics.gauge("netctl_tasks", "Tasks on the event loop.").read_with(
            "probes", lambda: {(): len(asyncio.all_tasks(self._loop))}
        )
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
        routes: dict[str, list[web.RouteDef]] = {}
        if address := self._settings.metrics_address:
            routes[address] = [web.get("/metrics", self._scrape)]
        if address := self._settings.health_address:
            for path, checks in (("/healthz", self.liveness), ("/readyz", self.readiness)):
                handler = functools.partial(self._probe, checks)
                routes.setdefault(address, []).append(web.get(path + "{name:(/.*)?}", handler))
        async with contextlib.AsyncExitStack() as stack:
            for address, served in routes.items():
                application = web.Application()
                application.add_routes(served)
                runner = web.AppRunner(application, access_log=None, shutdown_timeout=0.5)
                await runner.setup()
                stack.push_async_callback(runner.cleanup)
                try:
                    await web.TCPSite(runner, *split_address(address)).start()
                except OSError as error:
                    raise ConfigError(f"cannot listen on {address}: {error.strerror}") from None
            listening.set_result(None)
            async with asyncio.TaskGroup() as tasks:
                watching = tasks.create_task(self._watchdog.run())
                await asyncio.wrap_future(finish)
                watching.cancel()

    async def _probe(self, checks: Mapping[str, Check], request: web.Request) -> web.Response:
        name = request.match_info["name"].strip("/")
        if name and name not in checks:
            raise web.HTTPNotFound(text=f"no such check; there are {', '.join(checks)}\n")
        excluded = ",".join(request.query.getall("exclude", ())).split(",")
        chosen = {key: checks[key] for key in ([name] if name else checks) if key not in excluded}
        status, text = probe(chosen, verbose="verbose" in request.query)
        return web.Response(status=status, text=text)

    async def _scrape(self, _: web.Request) -> web.Response:
        from prometheus_client import generate_latest

        async def render() -> bytes:
            return self._metrics.render()

        own = await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(render(), self._loop))
        # The default registry has the process's own metrics, and any that the program declares.
        media = {"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}
        return web.Response(body=own + generate_latest(), headers=media)

    def _responsive(self) -> str | None:
        stalled = self._watchdog.stalled_for
        return f"blocked for {stalled:.0f} s" if stalled >= self._settings.stalled_after else None
