"""Running a manager as the whole process: logs, event loop, signals and exit status."""

import asyncio
import faulthandler
import gc
import logging
import os
import signal
import sys
import threading
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

from netctl.base import logs
from netctl.base.errors import ConfigError, NetctlError
from netctl.base.text import describe

T = TypeVar("T")

log = logs.get_logger(__name__)

# Past the grace period, time for the rest of a shutdown; past that, something ignores cancellation.
_WIND_DOWN = 15


def run_loop(main: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine on the fastest event loop that the platform has."""
    if sys.platform == "win32":
        return asyncio.run(main)
    import uvloop

    return uvloop.run(main)


def serve(
    run: Callable[[], Awaitable[None]], stop: Callable[[], None], *, grace: float, verbosity: int
) -> int:
    """Await `run` until SIGTERM or SIGINT calls `stop`; a second signal exits at once."""
    logs.load_without_rich()
    logs.configure_logging(max(logging.DEBUG, logging.INFO - 10 * verbosity))
    gc.freeze()  # what is loaded by now lives for good, so the collector need not look at it
    deadline = _ExitDeadline()

    def on_signal(number: int, loop: asyncio.AbstractEventLoop) -> None:
        # Not a handler of the loop's: the second signal must work while the loop is blocked.
        if deadline.started:
            os._exit(128 + number)
        deadline.start(grace + _WIND_DOWN)
        if not loop.is_closed():
            loop.call_soon_threadsafe(stop)
            loop.call_soon_threadsafe(log.info, "shutting down")

    def failed(error: BaseException) -> int:
        deadline.start(_WIND_DOWN)
        trace = None if isinstance(error, NetctlError) else error
        exits = isinstance(error, SystemExit)
        log.error("stopped", error=repr(error) if exits else describe(error), exc_info=trace)
        return 1

    async def main() -> int:
        loop = asyncio.get_running_loop()
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda number, _: on_signal(number, loop))
        try:
            await run()
        except (ConfigError, GeneratorExit, asyncio.CancelledError):
            raise
        except BaseException as error:
            return failed(error)
        return 0

    try:
        return run_loop(main())
    except SystemExit as error:  # asyncio lets it out of any task or callback, and ends the loop
        return failed(error)


class _ExitDeadline:
    """Ends the process with status 1 if something holds up its exit."""

    started = False

    def start(self, seconds: float) -> None:
        if self.started:
            return
        self.started = True
        timer = threading.Timer(seconds, self._abandon)
        timer.daemon = True
        timer.start()
        # A backstop that takes no lock, and works even while Python flushes a full pipe at exit.
        nowhere = os.open(os.devnull, os.O_WRONLY)
        faulthandler.dump_traceback_later(seconds + 2, exit=True, file=nowhere)

    def _abandon(self) -> None:
        log.error("exiting, although a reconcile, hook or thread has not stopped")
        logs.flush(1)
        os._exit(1)
