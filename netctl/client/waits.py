"""Waiting for one object to reach a state. It is watched, not polled."""

import contextlib
import inspect
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from typing import Any, TypeVar, overload

import msgspec

from netctl.api.codec import Json
from netctl.api.kinds import kind
from netctl.api.selectors import field_selector
from netctl.base.backoff import Backoff
from netctl.base.deadline import Deadline
from netctl.base.errors import ConfigError, NetctlError
from netctl.base.text import quoted
from netctl.client.core import Ref
from netctl.client.errors import ApiError, Gone, NotFound, Unreachable, is_bare_404
from netctl.client.reads import Reads
from netctl.client.targets import Target

T = TypeVar("T")

_BACKOFF = Backoff(0.1, 5, jitter=1)


class WaitTimeout(NetctlError, TimeoutError):
    """An object did not reach the state that was waited for in time."""


class Waits(Reads):
    """`wait_for` and `wait_until_gone`."""

    @overload
    async def wait_for(
        self, obj: Ref[T], condition: str | Callable[[T], object], *, timeout: float = 60
    ) -> T: ...

    @overload
    async def wait_for(
        self, obj: T, condition: str | Callable[[T], object], *, timeout: float = 60
    ) -> T: ...

    async def wait_for(
        self, obj: T | Ref[T], condition: str | Callable[[T], object], *, timeout: float = 60
    ) -> T:
        """Return the object once it passes a test, or once a condition such as `"Ready"` is true.

        A `Ref` is waited for even if it does not exist yet, while an object that is deleted raises
        `NotFound`. A condition does not count while it is about an earlier generation.
        """
        target: Target[T] = await self._target(obj)
        goal = f"become {condition}" if isinstance(condition, str) else "pass the test"
        async with self._watching(target, goal, timeout) as states:
            while True:
                state = await anext(states)
                if state is not None:
                    found = target.kind.decode(msgspec.json.encode(state))
                    if _passes(condition, state, found):
                        return found
                elif target.meta.uid:
                    gone = NotFound(404, "NotFound", f"{_name(target)} has been deleted")
                    gone.plural, gone.name = target.resource.plural, target.meta.name
                    raise gone

    async def wait_until_gone(self, obj: object, *, timeout: float = 60) -> None:
        """Return once an object, or a `Ref`, is proven absent. A namesake of `obj` is not it."""
        async with self._watching(await self._target(obj), "go away", timeout) as states:
            while await anext(states) is not None:
                pass

    @contextlib.asynccontextmanager
    async def _watching(
        self, target: Target[Any], goal: str, timeout: float
    ) -> AsyncIterator[AsyncIterator[Json | None]]:
        target.path()  # refuses a missing namespace, or a name that no object can have
        failures: list[Exception] = []
        deadline = Deadline(self._clock, timeout)
        try:
            async with deadline, contextlib.aclosing(self._states(target, failures)) as states:
                yield states
        except TimeoutError:
            if not deadline.expired():
                raise
            cause = f": {failures[-1]}" if failures else ""
            raise WaitTimeout(f"{_name(target)} did not {goal} in {timeout:g} s{cause}") from None

    async def _states(
        self, target: Target[Any], failures: list[Exception]
    ) -> AsyncGenerator[Json | None, None]:
        """Yield the object as it is now and after each change, or None for its absence."""
        whole, meta = kind(target.kind.api_version, target.kind.name), target.meta
        fields = {"metadata.name": meta.name}
        params = {"fieldSelector": field_selector(fields)}

        def ours(state: Json) -> Json | None:
            return state if meta.uid in ("", state["metadata"].get("uid")) else None

        while True:
            try:
                found, since = await self._snapshot(whole, meta.namespace, params)
                yield ours(found[0]) if found else None
                events = self.watch(whole, meta.namespace, fields=fields, since=since)
                async with contextlib.aclosing(events):
                    async for event in events:
                        failures.clear()
                        yield None if event.type == "DELETED" else ours(event.object)
            except (ApiError, Unreachable) as error:
                if not _may_pass(error):
                    raise
                failures.append(error)
                await self._clock.sleep(_BACKOFF.delay(len(failures) - 1))


def _passes(condition: str | Callable[[T], object], state: Json, found: T) -> bool:
    answer = _holds(state, condition) if isinstance(condition, str) else condition(found)
    if inspect.iscoroutine(answer):  # which would count as true
        answer.close()
        raise ConfigError("wait_for's test must be a plain function, not an async one")
    return bool(answer)


def _holds(state: Json, condition: str) -> bool:
    generation, status = state["metadata"].get("generation", 0), state.get("status") or {}
    return any(
        found.get("type") == condition
        and found.get("status") == "True"
        and (found.get("observedGeneration") or status.get("observedGeneration") or generation)
        >= generation
        for found in status.get("conditions") or ()
    )


def _may_pass(error: ApiError | Unreachable) -> bool:
    if not isinstance(error, ApiError):
        return True
    return isinstance(error, Gone) or error.code == 429 or error.code >= 500 or is_bare_404(error)


def _name(target: Target[Any]) -> str:
    return f"{target.kind.name} {quoted(str(target.meta.key))}"
