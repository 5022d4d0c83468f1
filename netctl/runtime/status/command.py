"""`python operator.py status [KIND/NAME]`: ask the running program why an object is stuck."""

import argparse
import asyncio
import sys
from collections.abc import Iterator

import msgspec

from netctl.api.model import Key
from netctl.base.errors import ConfigError, NetctlError
from netctl.base.text import printable, quoted
from netctl.runtime.addresses import STATUS_ADDRESS
from netctl.runtime.command import flags
from netctl.runtime.manager import Manager
from netctl.runtime.status.client import fetch
from netctl.runtime.status.report import ControllerReport, ObjectReport, Report

_MAX_OBJECTS = 20
_STATES = {
    "failed": "failed, and waits for a change",
    "unreadable": "does not fit the model",
    "slowed": "slowed down, as it keeps waking itself",
    "parked": "waits for a cache that cannot be read",
    "idle": "nothing is wrong, and nothing is queued",
    "elsewhere": "held by another replica",
}


def main(manager: Manager, words: list[str], _: argparse.ArgumentParser | None) -> int:
    """Print the report. The exit status is 1 if there is none, or the object is not known."""
    parser = flags.Parser(description=f"Ask the running {manager.name} what it is doing.")
    add = parser.add_argument
    add("object", nargs="?", default="", metavar="KIND/NAME", help="default: all that are troubled")
    add("-n", "--namespace", default="", help="default: all namespaces")
    add("--address", default=STATUS_ADDRESS, help="its --status-bind-address; default: %(default)s")
    add("-o", "--output", choices=("text", "json"), default="text")
    args = parser.parse_args(words)
    kind, slash, name = args.object.partition("/")
    if args.object and not (kind and slash and name):
        raise ConfigError(f"name an object as KIND/NAME, not as {quoted(args.object)}")
    try:
        report = asyncio.run(fetch(args.address, name=name))
        if report.name != manager.name:
            raise NetctlError(f"{args.address} is served by {quoted(report.name)}")
    except ConfigError:
        raise
    except NetctlError as error:
        print(
            f"{manager.name}: {printable(str(error))}. Pass --address, or reach a pod with "
            "`kubectl port-forward POD 8082`",
            file=sys.stderr,
        )
        return 1
    narrow(report, kind, Key(args.namespace, name))
    if args.output == "json":
        print(msgspec.json.format(msgspec.json.encode(report)).decode())
    else:
        print("\n".join(map(printable, lines(report))))
    if name and not (report.blocked_at or any(found.objects for found in report.controllers)):
        print(f"{manager.name}: no cache holds {quoted(args.object)}", file=sys.stderr)
        return 1
    return 0


def narrow(report: Report, kind: str, key: Key) -> None:
    """Keep only a kind, named as for kubectl, a namespace and a name. Empty ones match all."""
    if kind and report.controllers:
        known = ", ".join(dict.fromkeys(found.kind for found in report.controllers))
        report.controllers = [found for found in report.controllers if _is_kind(found, kind)]
        if not report.controllers:
            raise ConfigError(f"no controller reconciles {quoted(kind)}; the kinds are {known}")
    for controller in report.controllers:
        controller.objects = [
            found
            for found in controller.objects
            if key.name in ("", found.name) and key.namespace in ("", found.namespace)
        ]


def lines(report: Report) -> Iterator[str]:
    """Spell a report for people."""
    if report.blocked_at:
        yield f"{report.name}: the event loop is blocked at {report.blocked_at}"
        return
    yield f"{report.name}: {report.waiting or 'at work'}"
    yield from (f"  {problem}" for problem in report.problems)
    for replica, share in sorted(report.shares.items()):
        roles = [("this replica", report.identity), ("leader", report.leader)]
        notes = "".join(f", {role}" for role, holder in roles if holder == replica)
        yield f"  {share:4.0%} of the keys: {replica}{notes}"
    for controller in report.controllers:
        yield ""
        yield _summary(controller)
        objects = sorted(controller.objects, key=_worst_first)
        for found in objects[:_MAX_OBJECTS]:
            yield from _object(found)
        if len(objects) > _MAX_OBJECTS:
            yield f"  and {len(objects) - _MAX_OBJECTS} more: name one, or use -o json"


def _is_kind(controller: ControllerReport, word: str) -> bool:
    name, _, group = word.lower().partition(".")
    return name in (controller.kind.lower(), *controller.aliases) and group in (
        "",
        controller.group,
    )


def _worst_first(found: ObjectReport) -> tuple[object, ...]:
    return -(found.running_for or 0), -found.attempts, found.namespace, found.name


def _summary(controller: ControllerReport) -> str:
    head = f"controller {controller.name} ({controller.kind}): "
    if not controller.started:
        return head + "not at work on this replica"
    queued = f"{controller.queued} queued"
    if controller.oldest_queued is not None:
        queued += f" (oldest: {controller.oldest_key}, for {_time(controller.oldest_queued)})"
    work = f"{controller.running} running, {controller.reconciles} reconciles done"
    daemons = f", {controller.daemons} daemons" if controller.daemons else ""
    return f"{head}{queued}, {work}{daemons}"


def _object(found: ObjectReport) -> Iterator[str]:
    state = _STATES.get(found.state, found.state)
    if found.running_for is not None:
        state += f" for {_time(found.running_for)}"
    daemon = f", daemon {found.daemon}" if found.daemon else ""
    yield f"  {Key(found.namespace, found.name)}{daemon}: {state}"
    details = [
        ("last error", found.error),
        ("hint", found.hint),
        ("attempts", found.attempts),
        ("next retry", found.retry_in is not None and f"in {_time(found.retry_in)}"),
        ("woken by", found.woken_by),
        ("changing", found.slowed_by),
        ("holder", found.holder),
        *(("" if depth else "waiting at", line) for depth, line in enumerate(found.waiting_at)),
    ]
    yield from (f"    {label:<12}{value}" for label, value in details if value)


def _time(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f}s"
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes}m{seconds}s" if minutes < 60 else f"{minutes // 60}h{minutes % 60}m"
