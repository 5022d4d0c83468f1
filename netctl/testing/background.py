"""An event loop in a thread of its own, for helpers that must work while a test blocks."""

import asyncio
import inspect
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager
from threading import Thread, current_thread
from typing import Any, Self


class Background:
    """Holds the async context manager that `service` gives open for the length of a `with` block.

    An error that ends the service is raised on entry or, if it comes later, on exit.
    """

    def __init__(self, name: str, service: Callable[[], AbstractAsyncContextManager[Any]]) -> None:
        self._service = service
        self._started, self._ended = Future[None](), Future[None]()
        self._thread = Thread(target=lambda: asyncio.run(self._serve()), name=name, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        self._started.result()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._ended.done():
            self._loop.call_soon_threadsafe(self._stopping.set)
        self._thread.join()
        self._ended.result()

    def call(self, action: Callable[..., Any], *args: object) -> Any:
        """Run a plain or async function on the loop, and return its result."""

        async def act() -> Any:
            result = action(*args)
            return await result if inspect.isawaitable(result) else result

        if current_thread() is self._thread:
            raise RuntimeError(f"a callback of the {self._thread.name} cannot set its faults")
        return asyncio.run_coroutine_threadsafe(act(), self._loop).result()

    async def _serve(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._stopping = asyncio.Event()
        try:
            async with self._service():
                self._started.set_result(None)
                await self._stopping.wait()
        except Exception as error:
            (self._ended if self._started.done() else self._started).set_exception(error)
        else:
            self._ended.set_result(None)
