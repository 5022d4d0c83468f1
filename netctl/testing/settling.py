"""Knowing, without a sleep, that a manager has nothing left to do."""

import asyncio
from collections.abc import Awaitable, Callable

from netctl.api.model import Key
from netctl.base.errors import ConfigError
from netctl.runtime.manager import Manager
from netctl.runtime.status.report import Report

# Waiting will not mend these, unlike a failed request.
_MISTAKES = (AssertionError, AttributeError, ConfigError, LookupError, NameError, TypeError)
# With the default back-off, this many more failures take over half a second.
_HOPELESS = 7


async def settle(
    fetch: Callable[[bool], Awaitable[Report]],
    timeout: float,
    *,
    retries: bool = True,
    poll: float = 0.02,
) -> Report:
    """Return a manager's report once a fresh list of every kind has given it nothing to do.

    `fetch(refresh)` gets the report. With `retries`, keys that wait for a retry are waited for.
    `TimeoutError` says what was left.
    """
    left = "the manager does not answer"
    try:
        async with asyncio.timeout(timeout):
            while True:
                before = await fetch(False)
                if left := _unfinished(before, retries):
                    await asyncio.sleep(poll)
                    continue
                left = "objects keep changing, or cannot be listed"
                after = await fetch(True)
                if not _unfinished(after, retries) and _reconciles(after) == _reconciles(before):
                    return after
    except TimeoutError:
        raise TimeoutError(f"not settled after {timeout:g} s: {left}") from None


async def settled(manager: Manager, timeout: float) -> None:
    """Do what `Manager.settled` promises."""
    attempts_at_first: dict[tuple[str, Key], int] = {}

    async def fetch(refresh: bool) -> Report:
        if manager.failure:
            raise manager.failure
        report = await manager.status(refresh=refresh)
        for workers in manager.current_run.workers if manager.current_run else ():
            for key, failure in workers.outcomes.failures.items():
                first = attempts_at_first.setdefault((workers.name, key), failure.attempts)
                mistake = issubclass(failure.type, _MISTAKES) or not issubclass(
                    failure.type, Exception
                )
                if (mistake or failure.hint) and failure.attempts - first >= _HOPELESS:
                    raise AssertionError(
                        f"the controller {workers.name} keeps failing on {key}: {failure}"
                    )
        return report

    await asyncio.sleep(0)  # so that this can follow `create_task(manager.run())` at once
    await settle(fetch, timeout, poll=0.005)


def _unfinished(report: Report, retries: bool) -> str:
    if left := report.blocked_at or report.waiting:
        return left
    for controller in report.controllers:
        for found in controller.objects:
            key = Key(found.namespace, found.name)
            if (
                retries
                and found.error
                and found.state in ("retrying", "running")
                and not found.daemon
            ):
                return f"the controller {controller.name} is retrying {key}: {found.error}"
    return report.busy


def _reconciles(report: Report) -> int:
    return sum(controller.reconciles for controller in report.controllers)
