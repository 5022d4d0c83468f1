"""The checks of a manager's own parts. Each returns None, or what is wrong."""

from netctl.runtime.election.elector import LeaderElector
from netctl.runtime.health.probes import Remark
from netctl.runtime.program import Program
from netctl.runtime.sharding.sharder import Sharder


def informers(program: Program, patience: float) -> str | None:
    """Name the caches that are not filled, or have had only errors for `patience` seconds.

    Two things are named but pass, because an unready pod is sent no webhooks: a lost namespace,
    and a kind whose cache needs our own conversion webhook.
    """
    problems: list[str] = []
    remarks: list[str] = []
    for informer in program.informers:
        converted = (informer.kind.group, informer.kind.name) in program.converted
        found = remarks if converted else problems
        if not informer.synced:
            found.append(str(informer.not_synced()))
        elif forbidden := informer.lost:
            remarks += forbidden.values()
        elif (trouble := informer.trouble) and trouble.seconds >= patience:
            found.append(f"for {trouble.seconds:.0f} s, {trouble.cause}")
    if problems:
        return "; ".join(problems + remarks)
    return Remark("; ".join(remarks)) if remarks else None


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
