"""Collects the status that one pass gives each object, and writes it once."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from netctl import Context, Json
from netctl.cloud import CloudError, Failure
from netctl.controllers.managedcluster.kinds import dig, title
from netctl.controllers.managedcluster.reconcile import conditions
from netctl.controllers.managedcluster.reconcile.conditions import PREFIXES, Condition


@dataclass
class _Entry:
    obj: Json
    updates: dict[str, Condition] = field(default_factory=dict)
    fields: Json = field(default_factory=dict)


class StatusWriter:
    """If a pass sets a condition twice, the later value counts. `status.ready` follows `Ready`."""

    def __init__(self, ctx: Context, now: Callable[[], float]) -> None:
        self._ctx, self._now = ctx, now
        self._entries: dict[str, _Entry] = {}

    def set(self, obj: Json, updates: Iterable[Condition] = (), **fields: Any) -> None:
        """Note conditions and other status fields."""
        entry = self._entries.setdefault(title(obj), _Entry(obj))
        entry.updates |= {update.type: update for update in updates}
        entry.fields |= fields

    def ready(self, obj: Json, update: Condition) -> None:
        """Note `Ready`, whatever the type of `update`."""
        self.set(obj, conditions.readiness(obj["kind"], update))

    def waiting(self, obj: Json, reason: str, message: str) -> None:
        self.ready(obj, Condition("", False, reason, message))

    def gke_status(self, obj: Json, status: str, message: str = "") -> None:
        """Note what GKE says of a control plane or a pool."""
        updates = conditions.for_gke_status(obj["kind"], status, message, creating=_creating(obj))
        self.set(obj, updates)

    def failed(self, obj: Json, error: CloudError, *, creating: bool = False) -> None:
        """Note a failed call. One that is likely to pass leaves a ready object as it is."""
        if not (error.kind is Failure.UNAVAILABLE and dig(obj, "status.ready", False)):
            creating = creating or _creating(obj)
            self.set(obj, conditions.failure(obj["kind"], str(error), creating=creating))

    @contextmanager
    def reporting_errors_on(self, *objects: Json) -> Iterator[None]:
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
            obj, updates = entry.obj, entry.updates
            faults = {
                update.reason: update.message
                for name, update in updates.items()
                if (name in ("SpecAccepted", "Ready") or name.endswith("Updating"))
                and update.severity != "Info"
                and conditions.find(obj, name).get("reason") != update.reason
            }
            async with self._ctx.status(obj) as status:
                ready = updates.get("Ready")
                status.update(
                    entry.fields, ready=ready.status if ready else bool(status.get("ready"))
                )
                status["conditions"] = conditions.merge(
                    status.get("conditions", ()),
                    updates.values(),
                    datetime.fromtimestamp(self._now(), UTC),
                )
            for reason, message in faults.items():
                self._ctx.event(obj, reason, message, warning=True)


def _creating(obj: Json) -> bool:
    prefix = PREFIXES.get(obj["kind"])
    return bool(prefix) and conditions.find(obj, f"{prefix}Creating").get("status") == "True"
