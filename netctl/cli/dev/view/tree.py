"""How each object in the sandbox is doing, arranged by owner. Pure functions."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

from netctl import Json
from netctl.runtime.status.report import Report

#: `waiting` is known to be in progress. `unready` may be, or may stay so. Empty: it does not say.
State: TypeAlias = Literal["ready", "waiting", "unready", "failed", ""]

# Seconds without a change after which a failed object, or one that is merely not well, stays so.
_FAILED_FOR_GOOD = 1
_UNWELL_FOR_GOOD = 5
#: For each workload, the field of its status that counts the Pods which are up.
_AVAILABLE = {
    "Deployment": "availableReplicas",
    "ReplicaSet": "availableReplicas",
    "StatefulSet": "readyReplicas",
    "DaemonSet": "numberReady",
}


class Summary(NamedTuple):
    """What an object's own status says."""

    state: State
    reason: str = ""
    detail: str = ""
    #: Its other conditions, such as `Synced=False (Timeout)`.
    conditions: tuple[str, ...] = ()


class Failure(NamedTuple):
    """The last error of an object's reconcile."""

    error: str
    attempts: int


@dataclass(frozen=True)
class Node:
    """An object, and those that it owns. `obj` is None for a failing key with no object."""

    name: str
    obj: Json | None = field(compare=False)
    summary: Summary
    failure: Failure | None = None
    children: tuple["Node", ...] = ()

    @property
    def troubled(self) -> bool:
        """Whether it is anything but well."""
        return bool(self.failure) or self.summary.state not in ("ready", "")


def name_of(obj: Json) -> str:
    """Give `Kind/namespace/name`, or `Kind/name` for an object with no namespace."""
    metadata = obj["metadata"]
    return "/".join(filter(None, (obj["kind"], metadata.get("namespace"), metadata["name"])))


def walk(nodes: Iterable[Node]) -> Iterator[Node]:
    """Yield each node, then its descendants."""
    for node in nodes:
        yield node
        yield from walk(node.children)


def forest(
    objects: Iterable[Json],
    is_root: Callable[[Json], bool],
    summary_of: Callable[[Json], Summary | None],
    failures: Mapping[str, Failure],
) -> list[Node]:
    """Arrange the roots and what they own. Each object shows once, under an owner if it has one.

    An object without a summary is left out, unless its reconcile is failing.
    """
    summaries = {obj["metadata"]["uid"]: (obj, summary_of(obj)) for obj in objects}
    owned = defaultdict(list)
    for uid, (obj, _) in summaries.items():
        for owner in obj["metadata"].get("ownerReferences", ()):
            owned[owner["uid"]].append(uid)
    placed: set[str] = set()
    tops: dict[str, Node] = {}

    def place(uid: str) -> Node | None:
        if uid in placed:
            return tops.pop(uid, None)  # a root that turns out to be a child moves there
        placed.add(uid)
        obj, summary = summaries[uid]
        failure = failures.get(name_of(obj))
        if not (summary or failure):
            return None
        children = tuple(filter(None, map(place, owned[uid])))
        return Node(name_of(obj), obj, summary or Summary(""), failure, children)

    for uid, (obj, _) in summaries.items():
        wanted = is_root(obj) or name_of(obj) in failures
        if wanted and uid not in placed and (node := place(uid)):
            tops[uid] = node
    gone = failures.keys() - {node.name for node in walk(tops.values())}
    return [
        *tops.values(),
        *(Node(name, None, Summary(""), failures[name]) for name in sorted(gone)),
    ]


def failures_in(report: Report | None) -> dict[str, Failure]:
    """Return the errors that the operator reports, by the names of their objects."""
    return {
        "/".join(filter(None, (controller.kind, found.namespace, found.name))): Failure(
            found.error, found.attempts
        )
        for controller in (report.controllers if report else ())
        for found in controller.objects
        if found.error
    }


def states(nodes: Sequence[Node]) -> list[tuple[str, str, str, bool]]:
    """Return what must stay the same for the tree to count as unchanged. Retries do not count."""
    return [(n.name, n.summary.state, n.summary.reason, bool(n.failure)) for n in walk(nodes)]


def at_rest(nodes: Sequence[Node], report: Report | None, unchanged_for: float) -> bool:
    """Say whether all is well, or there is no sign that waiting would make it so."""
    if report is None or report.waiting or report.busy or report.blocked_at:
        return False
    troubled = [node for node in walk(nodes) if node.troubled]
    found = {node.summary.state for node in troubled if not node.failure}
    if not troubled or "failed" in found:
        return not troubled or unchanged_for >= _FAILED_FOR_GOOD
    polling = any(controller.next_timer is not None for controller in report.controllers)
    hopeful = "waiting" in found or ("unready" in found and polling)
    return not hopeful and unchanged_for >= _UNWELL_FOR_GOOD


def summary_of(obj: Json) -> Summary | None:
    """Sum up a workload by its Pods, and any other object by its `Ready` condition."""
    kind, status = obj["kind"], obj.get("status")
    status = status if isinstance(status, dict) else {}
    if obj["metadata"].get("deletionTimestamp"):
        holders = ", ".join(obj["metadata"].get("finalizers", ()))
        return Summary("waiting", "Terminating", holders and f"held by {holders}")
    conditions = conditions_of(obj)
    if obj["apiVersion"] == "apps/v1" and kind in _AVAILABLE:
        return _rollout(obj, status)
    if (obj["apiVersion"], kind) == ("batch/v1", "Job"):
        return _job(obj, conditions)
    if (obj["apiVersion"], kind) == ("v1", "Pod"):
        return _pod(status, conditions)
    ready = conditions.pop("Ready", {})
    others = tuple(
        f"{name}={found.get('status')}" + (f" ({found['reason']})" if found.get("reason") else "")
        for name, found in conditions.items()
    )
    state: State = "" if not ready else "ready" if ready.get("status") == "True" else "unready"
    return Summary(state, str(ready.get("reason", "")), str(ready.get("message", "")), others)


def conditions_of(obj: Json) -> dict[str, Json]:
    """Return an object's conditions by type, whatever else its schema lets it keep there."""
    match obj:
        case {"status": {"conditions": list(listed)}}:
            return {str(c["type"]): c for c in listed if isinstance(c, dict) and "type" in c}
    return {}


def _rollout(obj: Json, status: Json) -> Summary | None:
    wanted = obj["spec"].get("replicas", status.get("desiredNumberScheduled", 0))
    available, present = status.get(_AVAILABLE[obj["kind"]], 0), status.get("replicas", wanted)
    if obj["kind"] == "ReplicaSet" and not (wanted or present):
        return None  # a Deployment's history
    current = status.get("observedGeneration") == obj["metadata"].get("generation")
    done = current and available == present == wanted
    return Summary("ready" if done else "waiting", f"{available}/{wanted}")


def _job(obj: Json, conditions: Mapping[str, Json]) -> Summary:
    holds = {name: found for name, found in conditions.items() if found["status"] == "True"}
    if failed := holds.get("Failed"):
        return Summary("failed", failed.get("reason", ""), failed.get("message", ""))
    if "Complete" in holds:
        return Summary("ready", "Complete")
    return Summary("", "Suspended") if obj["spec"].get("suspend") else Summary("waiting", "Running")


def _pod(status: Json, conditions: Mapping[str, Json]) -> Summary:
    phase, scheduled = status.get("phase", "Pending"), conditions.get("PodScheduled", {})
    if phase in ("Succeeded", "Failed"):
        return Summary("ready" if phase == "Succeeded" else "failed", phase)
    if conditions.get("Ready", {}).get("status") == "True":
        return Summary("ready", phase)
    if scheduled.get("status") == "False":
        return Summary("waiting", scheduled.get("reason", ""), scheduled.get("message", ""))
    for container in status.get("containerStatuses", ()):
        if waiting := container["state"].get("waiting"):
            return Summary("failed", waiting.get("reason", ""))
    return Summary("waiting", phase)
