"""Conditions in Cluster API's v1beta1 shape, and what each state of the cloud means in them."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Literal, NamedTuple

from netctl import Json
from netctl.controllers.managedcluster.kinds import CONTROL_PLANE, POOL, Problem, dig

PREFIXES = {CONTROL_PLANE: "GKEControlPlane", POOL: "GKEMachinePool"}
WORKING = ("RUNNING", "RECONCILING")

_MESSAGE_LIMIT = 10240


class Verdict(NamedTuple):
    """One condition, less its time. `severity` is stored only if `status` is false."""

    type: str
    status: bool
    reason: str = ""
    message: str = ""
    severity: Literal["Info", "Warning", "Error"] = "Info"


def find(obj: Json, name: str) -> Json:
    """Return an object's condition of this type, or an empty dict."""
    found = dig(obj, "status.conditions", list[Json]())
    return next((condition for condition in found if condition.get("type") == name), {})


def merge(conditions: Sequence[Json], verdicts: Iterable[Verdict], now: datetime) -> list[Json]:
    """Set `verdicts` among `conditions`. A transition time moves only with the status."""
    merged = {condition["type"]: condition for condition in conditions}
    for verdict in verdicts:
        status, old = str(verdict.status), merged.get(verdict.type, {})
        since = old.get("lastTransitionTime") if old.get("status") == status else None
        message = verdict.message
        if len(message) > _MESSAGE_LIMIT:
            message = message[: _MESSAGE_LIMIT - 3] + "..."
        fields = {
            "type": verdict.type,
            "status": status,
            "lastTransitionTime": since or f"{now:%Y-%m-%dT%H:%M:%SZ}",
            "reason": verdict.reason,
            "message": message,
            "severity": "" if verdict.status else verdict.severity,
        }
        merged[verdict.type] = {name: value for name, value in fields.items() if value}
    return list(merged.values())


def acceptance(problems: Sequence[Problem]) -> Verdict:
    """Give `SpecAccepted`, which has every problem and the reason of the first."""
    if not problems:
        return Verdict("SpecAccepted", True)
    return Verdict(
        "SpecAccepted", False, problems[0].reason, "; ".join(map(str, problems)), "Error"
    )


def readiness(kind: str, ready: Verdict) -> list[Verdict]:
    """Give `Ready` and, for the kinds that have one, its twin under CAPG's name."""
    names = ["Ready", f"{PREFIXES[kind]}Ready"] if kind in PREFIXES else ["Ready"]
    return [ready._replace(type=name) for name in names]


def following(kind: str, status: str, message: str, *, creating: bool = False) -> list[Verdict]:
    """Translate the status of a GKE cluster or node pool; `GONE` is that of a deleted one."""
    x = PREFIXES[kind]
    if status in WORKING:
        updating = status == "RECONCILING"
        return [
            *readiness(kind, Verdict("", True, message=message)),
            Verdict(f"{x}Creating", False, f"{x}Created"),
            Verdict(f"{x}Updating", updating, "" if updating else f"{x}Updated"),
        ]
    if status == "PROVISIONING":
        waiting = Verdict("", False, f"{x}Creating", message)
        return [*readiness(kind, waiting), Verdict(f"{x}Creating", True)]
    if status in ("STOPPING", "GONE"):
        gone = status == "GONE"
        return [
            *readiness(kind, Verdict("", False, f"{x}Deleting", message)),
            Verdict(f"{x}Deleting", not gone, f"{x}Deleted" if gone else ""),
        ]
    message = message or f"GKE reports the status {status}."
    return _broken(kind, Verdict("", False, f"{x}Error", message, "Error"), creating)


def failure(kind: str, message: str, *, creating: bool = False) -> list[Verdict]:
    """Report that a call or an operation failed."""
    reason = f"{PREFIXES.get(kind, 'Network')}ReconciliationFailed"
    return _broken(kind, Verdict("", False, reason, message, "Error"), creating)


def _broken(kind: str, verdict: Verdict, creating: bool) -> list[Verdict]:
    also = [verdict._replace(type=f"{PREFIXES[kind]}Creating")] if creating else []
    return readiness(kind, verdict) + also
