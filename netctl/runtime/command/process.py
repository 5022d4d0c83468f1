"""Running a manager as the whole process: logs, event loop, signals and exit status."""

import asyncio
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
    logs.configure(max(logging.DEBUG, logging.INFO - 10 * verbosity))
    # What is loaded by now lives for good, and caches hold no cycles: collect less, and less often.
    gc.freeze()
    gc.set_threshold(20_000, 20, 20)
    deadline = threading.Timer(grace + _WIND_DOWN, _abandon)
    deadline.daemon = True

    def on_signal(number: int, loop: asyncio.AbstractEventLoop) -> None:
        # Not a handler of the loop's: the second signal must work while the loop is blocked.
        if deadline.is_alive():
            os._exit(128 + number)
        deadline.start()
        if not loop.is_closed():
            loop.call_soon_threadsafe(log.info, "shutting down")
            loop.call_soon_threadsafe(stop)

    async def main() -> int:
        loop = asyncio.get_running_loop()
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda number, _: on_signal(number, loop))
        try:
            await run()
        except ConfigError:
            raise
        except Exception as error:
            trace = None if isinstance(error, NetctlError) else error
            log.error("stopped", error=describe(error), exc_info=trace)
            if not deadline.is_alive():
                deadline.interval = _WIND_DOWN
                deadline.start()
            return 1
        return 0

    return run_loop(main())


def _abandon() -> None:
    log.error("exiting, although a reconcile, hook or thread has not stopped")
    os._exit(1)
