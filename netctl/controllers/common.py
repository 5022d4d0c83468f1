"""What the three network controllers have in common."""

from __future__ import annotations

from typing import Final

import netctl
from netctl.controllers.kinds import Network

WORKERS = 8
BY_PARAM_SET = "paramset"
#: With the 4 s that a cloud call may take, retries stay under 10 s apart.
RETRIES = netctl.Exponential(cap=4)
#: The cluster's CRDs may be older than the models. The server then drops the fields they lack.
FIELD_VALIDATION: Final = "Warn"


def network_informer(manager: netctl.Manager) -> netctl.Informer[Network]:
    """Return the shared informer of Networks, with the index `BY_PARAM_SET`."""
    informer = manager.informer(Network)
    informer.add_index(BY_PARAM_SET, _param_set_name)
    return informer


def false_condition(condition_type: str, finding: netctl.Finding) -> netctl.Condition:
    """Return the condition that reports a finding."""
    return netctl.Condition(
        type=condition_type, status="False", reason=finding.reason, message=finding.message
    )


def set_condition(status: netctl.Status, condition: netctl.Condition) -> bool:
    """Put a condition in a status, and say whether its reason has changed."""
    old = status.condition(condition.type)
    changed = old is None or old.reason != condition.reason
    value = {"True": True, "False": False, "Unknown": None}[condition.status]
    status.set_condition(
        condition.type, value, reason=condition.reason, message=condition.message or ""
    )
    return changed


def announce(
    ctx: netctl.Context, obj: object, condition: netctl.Condition, *, routine: bool = False
) -> None:
    """Record a stored condition in an Event and the log: a warning, unless True or `routine`."""
    message = condition.message or ""
    ctx.event(obj, condition.reason, message, warning=condition.status != "True" and not routine)
    ctx.log.info(message, reason=condition.reason)


def _param_set_name(network: Network) -> str | None:
    return network.param_set_name
