"""Knowing which threads a reconcile has started, since cancelling it does not stop them."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextvars import ContextVar
from typing import Any


class Threads(dict[Future[None], asyncio.Future[Any]]):
    """The unfinished calls that one reconcile or daemon has handed to threads.

    Each key completes when its call has ended. Its value is the future that the caller awaits,
    which a cancellation completes earlier.
    """

    __slots__ = ()

    def running(self, *, abandoned_only: bool = False) -> list[Future[None]]:
        """Return the calls under way: all, or only those whose caller has stopped waiting."""
        calls = self.copy().items()  # a thread removes its call as it ends
        return [call for call, awaited in calls if awaited.cancelled() or not abandoned_only]


#: Where the calls made in this context are recorded.
current: ContextVar[Threads | None] = ContextVar("netctl_threads", default=None)


class Stragglers:
    """The calls that have outlasted their reconcile or daemon. It is true while there are any."""

    def __init__(self) -> None:
        self._calls: set[Future[None]] = set()

    def __bool__(self) -> bool:
        return bool(self._calls)

    def add(self, calls: list[Future[None]]) -> None:
        """Count calls from `Threads.running` until they end."""
        for call in calls:
            self._calls.add(call)
            call.add_done_callback(self._calls.discard)

    async def wait(self, calls: list[Future[None]]) -> None:
        """Add calls, and wait for them to end."""
        if calls:
            self.add(calls)
            await asyncio.wait([asyncio.wrap_future(call) for call in calls])


def track(loop: asyncio.AbstractEventLoop) -> None:
    """Record each `asyncio.to_thread` and `run_in_executor` call of a loop in `current`.

    asyncio has no hook for this, so the loop's method is wrapped. Replacing the default executor
    would miss other executors, and would discard one that an embedding program had set.
    """
    if not isinstance(loop.run_in_executor, _Recording):
        vars(loop)["run_in_executor"] = _Recording(loop.run_in_executor)


class _Recording:
    def __init__(self, run_in_executor: Callable[..., asyncio.Future[Any]]) -> None:
        self._run = run_in_executor

    def __call__(
        self, executor: Executor | None, func: Callable[..., Any], *args: Any
    ) -> asyncio.Future[Any]:
        threads = current.get()
        if threads is None or not isinstance(executor, ThreadPoolExecutor | None):
            return self._run(executor, func, *args)
        call: Future[None] = Future()

        def run() -> Any:
            if not call.set_running_or_notify_cancel():
                return None
            try:
                return func(*args)
            finally:
                call.set_result(None)

        awaited = threads[call] = self._run(executor, run)
        call.add_done_callback(threads.pop)
        awaited.add_done_callback(lambda _: call.cancel())  # succeeds only if it has not begun
        return awaited
