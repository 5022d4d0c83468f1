"""Puts the report together from a manager's running parts."""

import asyncio
import contextlib
import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any

from netctl.api.codec import DecodeError
from netctl.api.model import Key
from netctl.cache.lister import NotSynced
from netctl.runtime.controller.failures import Failure
from netctl.runtime.controller.workers import Workers
from netctl.runtime.program import Program
from netctl.runtime.sharding.sharder import Sharder
from netctl.runtime.status.report import ControllerReport, ObjectReport, Report, State

_LIBRARY = tuple(f"netctl.{layer}." for layer in ("base", "client", "cache", "runtime"))
_MAX_FRAMES = 5


def report(program: Program, running: list[Workers], sharder: Sharder | None, name: str) -> Report:
    """Report on the keys that are running or troubled, and on every key with this name."""
    now = program.clock.now()
    made = Report(name=program.name, busy=_busy(program, running))
    made.controllers = [_controller(workers, sharder, now, name) for workers in running]
    for informer in program.informers:
        trouble = informer.trouble
        made.problems += informer.lost.values() or ([trouble.cause] if trouble else ())
    if sharder and (table := sharder.table):
        made.identity, made.leader, made.shares = sharder.identity, table.leader, table.shares()
    return made


def _busy(program: Program, running: list[Workers]) -> str:
    for workers in running:
        for key, what in workers.attempts.slowed.items():
            return f"the controller {workers.name} keeps waking itself for {key}, by {what}"
        if workers.started and not workers.queue.idle:
            return f"the controller {workers.name} is still reconciling"
    return "a handler is still at work" if any(found.backlog for found in program.informers) else ""


def _other_holder(workers: Workers, sharder: Sharder | None, key: Key) -> str:
    if not (sharder and (table := sharder.table)):
        return ""
    holder = table.holder(key, workers.controller.shard_by) if workers.share else table.leader
    return "" if holder == sharder.identity else holder


def _controller(
    workers: Workers, sharder: Sharder | None, now: float, name: str
) -> ControllerReport:
    informer, queue = workers.controller.informer, workers.queue
    kind, oldest, failures = informer.kind, queue.oldest(), workers.outcomes.failures
    found = {key: _row(key, "idle") for key in informer.keys() if key.name == name} if name else {}  # noqa: SIM118
    for key, row in found.items():
        if other := _other_holder(workers, sharder, key):
            row.state, row.holder = "elsewhere", other
        elif cause := workers.attempts.causes.get(key):
            row.state, row.woken_by = "queued", str(cause)
    for key, what in workers.attempts.slowed.items():
        found[key] = _row(key, "slowed", slowed_by=what)
    for key, failure in failures.items():
        found[key] = _failed(key, failure, now)
    for key, error in _unreadable(workers):
        found[key] = _row(key, "unreadable", error=error)
    for keys in workers.parking.keys.values():
        found |= {key: _row(key, "parked") for key in keys}
    for key, attempt in workers.attempts.running.items():
        row = found.setdefault(key, _row(key, "running"))
        row.state, row.retry_in = "running", None
        row.woken_by = str(attempt.cause or row.woken_by or "its timer")
        if not attempt.began:
            row.waiting_at = ["a cache that has yet to show this process's writes"]
        else:
            row.running_for = now - attempt.began
            row.waiting_at = waiting_at(attempt.task) if attempt.task else ["a thread that it left"]
    daemons = [
        _failed(key, failure, now, daemon) for key, daemon, failure in workers.daemons.failures()
    ]
    timers = (delay for key, delay in queue.timers() if key not in found)
    return ControllerReport(
        name=workers.name,
        group=kind.group,
        kind=kind.name,
        aliases=[kind.plural, *(kind.crd.short_names if kind.crd else ())],
        started=workers.started,
        queued=len(queue),
        running=len(workers.attempts.running),
        oldest_key=str(oldest[0]) if oldest else "",
        oldest_queued=oldest[1] if oldest else None,
        next_timer=min(timers, default=None),
        reconciles=sum(workers.outcomes.duration.counts),
        daemons=int(workers.daemons.count.value),
        objects=[*found.values(), *daemons],
    )


def waiting_at(task: asyncio.Task[Any]) -> list[str]:
    """Give the lines at which a task is suspended, outermost first, less those of netctl."""
    lines = []
    for frame in _frames(task.get_coro()):
        module = str(frame.f_globals.get("__name__"))
        if not module.startswith(_LIBRARY) and module.split(".")[0] not in sys.stdlib_module_names:
            lines.append(f"{frame.f_code.co_filename}:{frame.f_lineno} in {frame.f_code.co_name}")
        elif lines and module.startswith("netctl.client."):
            return [*lines[:_MAX_FRAMES], "a request to the API server"]
    return lines[:_MAX_FRAMES]


def _frames(awaited: object) -> Iterator[FrameType]:
    # `Task.get_stack` gives only the outermost frame of a suspended coroutine.
    while frame := getattr(awaited, "cr_frame", None) or getattr(awaited, "gi_frame", None):
        yield frame
        awaited = getattr(awaited, "cr_await", None) or getattr(awaited, "gi_yieldfrom", None)


def _row(key: Key, state: State, **fields: Any) -> ObjectReport:
    return ObjectReport(namespace=key.namespace, name=key.name, state=state, **fields)


def _failed(key: Key, failure: Failure, now: float, daemon: str = "") -> ObjectReport:
    row = _row(key, "failed", daemon=daemon, error=str(failure), hint=failure.hint)
    row.attempts, row.woken_by = failure.attempts, failure.woken_by
    if failure.retry_at is not None:
        row.state, row.retry_in = "retrying", max(failure.retry_at - now, 0)
    return row


def _unreadable(workers: Workers) -> Iterator[tuple[Key, str]]:
    lister = workers.controller.lister
    with contextlib.suppress(NotSynced):
        for key in lister.undecodable():
            try:
                lister.get(key)
            except DecodeError as error:
                yield key, f"DecodeError: {error}"
