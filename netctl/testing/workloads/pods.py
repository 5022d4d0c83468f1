"""What the stand-in kubelet reports about a Pod. Pure functions."""

from typing import Literal, TypeAlias, get_args

from netctl.api.codec import Json

Behaviour: TypeAlias = Literal["run", "unready", "crash", "fail"]
BEHAVIOURS: tuple[Behaviour, ...] = get_args(Behaviour)

NOTICE = "This Pod's state is simulated: netctl's stand-in kubelet runs no containers."
FINISHED = ("Succeeded", "Failed")


def phase_of(pod: Json, behaviour: Behaviour) -> str:
    """Return the phase that a kubelet would report, if the containers behaved so."""
    policy = pod["spec"]["restartPolicy"]
    if pod["metadata"].get("deletionTimestamp"):
        # A server exits cleanly on SIGTERM, but a Job's Pod that is stopped has not done its work.
        return "Succeeded" if policy == "Always" else "Failed"
    if behaviour == "fail" or (behaviour == "crash" and policy == "Never"):
        return "Failed"
    return "Succeeded" if behaviour == "run" and policy != "Always" else "Running"


def status_of(pod: Json, behaviour: Behaviour, address: str, now: str) -> Json:
    """Return the fields of status that a kubelet writes. Given its own result, it repeats it."""
    spec, before = pod["spec"], pod["status"]
    phase, started = phase_of(pod, behaviour), before.get("startTime", now)
    earlier = {found["name"]: found for found in before.get("containerStatuses", ())}
    running = phase == "Running"
    ready = running and behaviour == "run"

    def status(container: Json, ends: int | None, crashing: bool = False) -> Json:
        last = earlier.get(container["name"], {})
        restarted = crashing and "waiting" not in last.get("state", {})
        found = {
            "name": container["name"],
            "image": container["image"],
            "imageID": "",
            "ready": ready,
            "started": ends is None and not crashing,
            "restartCount": last.get("restartCount", 0) + restarted,
            "lastState": _terminated(1, started, now) if restarted else last.get("lastState", {}),
        }
        if crashing:
            return found | {"state": {"waiting": {"reason": "CrashLoopBackOff", "message": NOTICE}}}
        if ends is None:
            return found | {"state": {"running": {"startedAt": started}}}
        return found | {"state": _terminated(ends, started, started if running else now)}

    code = None if running else int(phase == "Failed")
    result = {
        "phase": phase,
        "message": NOTICE,
        "observedGeneration": pod["metadata"].get("generation", 1),
        "startTime": started,
        "podIP": address,
        "podIPs": [{"ip": address}],
        "conditions": _conditions(pod, phase, ready, now),
        "containerStatuses": [
            status(found, code, running and behaviour == "crash") for found in spec["containers"]
        ],
    }
    if inits := spec.get("initContainers"):
        result["initContainerStatuses"] = [
            # One with a restart policy is a sidecar, which runs as long as the Pod.
            status(found, None if running and found.get("restartPolicy") else 0)
            for found in inits
        ]
    return result


def _terminated(code: int, started: str, finished: str) -> Json:
    reason = "Error" if code else "Completed"
    times = {"startedAt": started, "finishedAt": finished}
    return {"terminated": {"exitCode": code, "reason": reason, **times}}


def _conditions(pod: Json, phase: str, ready: bool, now: str) -> list[Json]:
    conditions = {found["type"]: found for found in pod["status"].get("conditions", ())}
    gates = [gate["conditionType"] for gate in pod["spec"].get("readinessGates", ())]
    gated = any(conditions.get(gate, {}).get("status") != "True" for gate in gates)
    ended = {"Succeeded": "PodCompleted", "Failed": "PodFailed"}
    why_not = "" if ready else ended.get(phase, "ContainersNotReady")
    reasons = {
        "Initialized": "",
        "ContainersReady": why_not,
        "Ready": why_not or ("ReadinessGatesNotReady" if gated else ""),
    }
    for name, reason in reasons.items():
        truth, before = str(not reason), conditions.get(name, {})
        since = before["lastTransitionTime"] if before.get("status") == truth else now
        condition = {"type": name, "status": truth, "lastProbeTime": None}
        conditions[name] = condition | {"lastTransitionTime": since}
        if reason:
            conditions[name]["reason"] = reason
    return list(conditions.values())
