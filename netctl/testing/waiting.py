"""Waiting for what a manager's `settled` cannot know of: timers, other processes, the collector."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar, overload

T = TypeVar("T")

_POLL = 0.02


@overload
async def eventually(check: Callable[[], Awaitable[T | None]], timeout: float = 60) -> T: ...
@overload
async def eventually(check: Callable[[], T | None], timeout: float = 60) -> T: ...
async def eventually(check: Callable[[], Any], timeout: float = 60) -> Any:
    """Call `check`, plain or async, until it gives something true, and return that."""
    deadline = asyncio.timeout(timeout)
    try:
        async with deadline:
            while True:
                found = check()
                if found := await found if inspect.isawaitable(found) else found:
                    return found
                await asyncio.sleep(_POLL)
    except TimeoutError:
        if not deadline.expired():
            raise
        name = getattr(check, "__qualname__", check)
        raise TimeoutError(f"{name} gave nothing true within {timeout:g} s") from None
