"""Collects what one pass has learnt, and writes each object's status once."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from netctl import Context, Json
from netctl.cloud import CloudError, Failure
from netctl.controllers.managedcluster import conditions
from netctl.controllers.managedcluster.conditions import PREFIXES, Verdict
from netctl.controllers.managedcluster.kinds import dig, title


@dataclass
class _Entry:
    obj: Json
    verdicts: dict[str, Verdict] = field(default_factory=dict)
    fields: Json = field(default_factory=dict)


class Report:
    """The last word on each condition counts. `status.ready` always follows `Ready`."""

    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._entries: dict[str, _Entry] = {}

    def set(self, obj: Json, verdicts: Iterable[Verdict] = (), **fields: Any) -> None:
        """Note conditions and other status fields."""
        entry = self._entries.setdefault(title(obj), _Entry(obj))
        entry.verdicts |= {verdict.type: verdict for verdict in verdicts}
        entry.fields |= fields

    def ready(self, obj: Json, verdict: Verdict) -> None:
        """Note `Ready`, whatever the type of `verdict`."""
        self.set(obj, conditions.readiness(obj["kind"], verdict))

    def waiting(self, obj: Json, reason: str, message: str) -> None:
        self.ready(obj, Verdict("", False, reason, message))

    def follow(self, obj: Json, status: str, message: str = "") -> None:
        """Note what GKE says of a control plane or a pool."""
        self.set(obj, conditions.following(obj["kind"], status, message, creating=_creating(obj)))

    def failed(self, obj: Json, error: CloudError, *, creating: bool = False) -> None:
        """Note a failed call. One that is likely to pass leaves a ready object as it is."""
        if not (error.kind is Failure.UNAVAILABLE and dig(obj, "status.ready", False)):
            creating = creating or _creating(obj)
            self.set(obj, conditions.failure(obj["kind"], str(error), creating=creating))

    @contextmanager
    def blaming(self, *objects: Json) -> Iterator[None]:
        """Note on `objects` any `CloudError` that leaves the block."""
        try:
            yield
        except CloudError as error:
            for obj in objects:
                self.failed(obj, error)
            raise

    async def flush(self) -> None:
        """Write what has changed, with a Warning Event for each new fault."""
        while self._entries:
            entry = self._entries.pop(next(iter(self._entries)))
            obj, verdicts = entry.obj, entry.verdicts
            faults = {
                verdict.reason: verdict.message
                for name in ("SpecAccepted", "Ready")
                if (verdict := verdicts.get(name))
                and verdict.severity != "Info"
                and conditions.find(obj, name).get("reason") != verdict.reason
            }
            async with self._ctx.status(obj) as status:
                ready = verdicts.get("Ready")
                status.update(
                    entry.fields, ready=ready.status if ready else bool(status.get("ready"))
                )
                status["conditions"] = conditions.merge(
                    status.get("conditions", ()), verdicts.values(), datetime.now(UTC)
                )
            for reason, message in faults.items():
                self._ctx.event(obj, reason, message, warning=True)


def _creating(obj: Json) -> bool:
    prefix = PREFIXES.get(obj["kind"])
    return bool(prefix) and conditions.find(obj, f"{prefix}Creating").get("status") == "True"
