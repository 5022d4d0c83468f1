"""The checks of a manager's own parts. Each returns None, or what is wrong."""

from netctl.runtime.election.elector import LeaderElector
from netctl.runtime.health.probes import Remark
from netctl.runtime.program import Program
from netctl.runtime.sharding.sharder import Sharder


def informers(program: Program, patience: float) -> str | None:
    """Name the caches that are not filled, or have had only errors for `patience` seconds.

    A lost namespace is named but passes: an unready pod would serve no namespace's webhooks.
    """
    problems: list[str] = []
    lost: list[str] = []
    for informer in program.informers:
        if (informer.kind.group, informer.kind.name) in program.converted:
            continue  # filling it takes our conversion webhook, which only ready pods are asked for
        if not informer.synced:
            problems.append(str(informer.not_synced()))
        elif forbidden := informer.lost:
            lost += forbidden.values()
        elif (trouble := informer.trouble) and trouble.seconds >= patience:
            problems.append(f"for {trouble.seconds:.0f} s, {trouble.cause}")
    if problems:
        return "; ".join(problems + lost)
    return Remark("; ".join(lost)) if lost else None


def election(elector: LeaderElector | Sharder | None, patience: float) -> str | None:
    """Fail once every request for the Lease has failed for `patience` seconds."""
    if elector and (seconds := elector.failing_for()) >= patience:
        return f"for {seconds:.0f} s, {elector.last_error}"
    return None


def overdue(elector: LeaderElector | Sharder | None, patience: float) -> str | None:
    """Fail once work has outlived its Lease by `patience` seconds."""
    if elector and (seconds := elector.overdue()) > patience:
        return f"still at work {seconds:.0f} s after the Lease expired"
    return None
