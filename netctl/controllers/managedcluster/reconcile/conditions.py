"""Conditions in Cluster API's v1beta1 shape, and what each state of the cloud means in them."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Literal, NamedTuple

from netctl import Json
from netctl.admission import Finding
from netctl.controllers.managedcluster.kinds import CONTROL_PLANE, POOL, dig

PREFIXES = {CONTROL_PLANE: "GKEControlPlane", POOL: "GKEMachinePool"}
WORKING = ("RUNNING", "RECONCILING")
CHANGING = ("PROVISIONING", "RECONCILING", "STOPPING")

_MESSAGE_LIMIT = 10240


class Condition(NamedTuple):
    """A condition without its transition time. `severity` is stored only if `status` is false."""

    type: str
    status: bool
    reason: str = ""
    message: str = ""
    severity: Literal["Info", "Warning", "Error"] = "Info"


def find(obj: Json, name: str) -> Json:
    """Return an object's condition of this type, or an empty dict."""
    found = dig(obj, "status.conditions", list[Json]())
    return next((condition for condition in found if condition.get("type") == name), {})


def merge(conditions: Sequence[Json], updates: Iterable[Condition], now: datetime) -> list[Json]:
    """Set `updates` among `conditions`. A transition time moves only with the status."""
    merged = {condition["type"]: condition for condition in conditions}
    for update in updates:
        status, old = str(update.status), merged.get(update.type, {})
        since = old.get("lastTransitionTime") if old.get("status") == status else None
        message = update.message
        if len(message) > _MESSAGE_LIMIT:
            message = message[: _MESSAGE_LIMIT - 3] + "..."
        fields = {
            "type": update.type,
            "status": status,
            "lastTransitionTime": since or f"{now:%Y-%m-%dT%H:%M:%SZ}",
            "reason": update.reason,
            "message": message,
            "severity": "" if update.status else update.severity,
        }
        merged[update.type] = {name: value for name, value in fields.items() if value}
    return list(merged.values())


def acceptance(findings: Sequence[Finding]) -> Condition:
    """Give `SpecAccepted`, which has every finding and the reason of the first."""
    if not findings:
        return Condition("SpecAccepted", True)
    return Condition(
        "SpecAccepted", False, findings[0].reason, "; ".join(map(str, findings)), "Error"
    )


def readiness(kind: str, ready: Condition) -> list[Condition]:
    """Give `Ready` and, for the kinds that have one, its twin under CAPG's name."""
    names = ["Ready", f"{PREFIXES[kind]}Ready"] if kind in PREFIXES else ["Ready"]
    return [ready._replace(type=name) for name in names]


def for_gke_status(
    kind: str, status: str, message: str, *, creating: bool = False
) -> list[Condition]:
    """Translate the status of a GKE cluster or node pool; `GONE` is that of a deleted one."""
    x = PREFIXES[kind]
    if status in WORKING:
        busy = status == "RECONCILING"
        return [
            *readiness(kind, Condition("", True, message=message)),
            Condition(f"{x}Creating", False, f"{x}Created"),
            Condition(f"{x}Updating", busy, "" if busy else f"{x}Updated"),
        ]
    if status == "PROVISIONING":
        waiting = Condition("", False, f"{x}Creating", message)
        return [*readiness(kind, waiting), Condition(f"{x}Creating", True)]
    if status in ("STOPPING", "GONE"):
        gone = status == "GONE"
        return [
            *readiness(kind, Condition("", False, f"{x}Deleting", message)),
            Condition(f"{x}Deleting", not gone, f"{x}Deleted" if gone else ""),
        ]
    message = message or f"GKE reports the status {status}."
    return _broken(kind, Condition("", False, f"{x}Error", message, "Error"), creating)


def updating(kind: str, message: str, *, failed: bool) -> Condition:
    """Give `XUpdating` for an edit that is under way or queued, or whose write has `failed`."""
    x = PREFIXES[kind]
    if failed:
        return Condition(f"{x}Updating", False, f"{x}ReconciliationFailed", message, "Error")
    return Condition(f"{x}Updating", True, message=message)


def failure(kind: str, message: str, *, creating: bool = False) -> list[Condition]:
    """Report that a call or an operation failed."""
    reason = f"{PREFIXES.get(kind, 'Network')}ReconciliationFailed"
    return _broken(kind, Condition("", False, reason, message, "Error"), creating)


def _broken(kind: str, update: Condition, creating: bool) -> list[Condition]:
    also = [update._replace(type=f"{PREFIXES[kind]}Creating")] if creating else []
    return readiness(kind, update) + also
