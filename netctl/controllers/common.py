"""What the three network controllers share at run time."""

from __future__ import annotations

import netctl
from netctl.controllers.host import Host
from netctl.controllers.kinds import Network, Verdict

WORKERS = 8
BY_SET = "set"
#: With the 4 s that a cloud call may take, retries stay under 10 s apart.
RETRIES = netctl.Exponential(cap=4)


def networks_by_set(host: Host) -> netctl.Informer[Network]:
    """Return the informer of Networks, with the index `BY_SET`."""
    informer = host.manager.informer(Network)
    informer.add_index(BY_SET, _set_name)
    return informer


def record(status: netctl.Status, condition: str, verdict: Verdict) -> bool:
    """Set a condition, and say whether its reason has changed."""
    old = status.condition(condition)
    status.set_condition(condition, verdict.ok, reason=verdict.reason, message=verdict.message)
    return old is None or old.reason != verdict.reason


def announce(ctx: netctl.Context, obj: object, verdict: Verdict, *, routine: bool = False) -> None:
    """Tell of a new reason, once it is stored, in an Event and in the log."""
    ctx.event(obj, verdict.reason, verdict.message, warning=not (verdict.ok or routine))
    ctx.log.info(verdict.message, reason=verdict.reason)


def _set_name(network: Network) -> str | None:
    return network.set_name
