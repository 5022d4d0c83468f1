"""Carries out the first of a running cluster's changes, and shows the rest as queued."""

from collections.abc import Sequence

from netctl.cloud import GkeCluster
from netctl.controllers.managedcluster.kinds import title
from netctl.controllers.managedcluster.plan.change import Change
from netctl.controllers.managedcluster.reconcile import conditions
from netctl.controllers.managedcluster.reconcile.journal import Wait
from netctl.controllers.managedcluster.reconcile.mirror import busy_part
from netctl.controllers.managedcluster.reconcile.scope import Scope


async def update(scope: Scope, changes: Sequence[Change], cluster: GkeCluster) -> Wait | None:
    """Make at most one cloud write. None means that every edit is in effect."""
    journal = scope.journal
    for index, change in enumerate(changes):
        send = journal.write if change.request else journal.accept
        if wait := _too_early(scope, cluster) or await send(change):
            _report(scope, changes[index:], wait)
            return wait
    return None


def _too_early(scope: Scope, cluster: GkeCluster) -> Wait | None:
    timing = scope.options.timing
    if busy := busy_part(cluster):
        return scope.journal.unfinished() or Wait(timing.slow_poll, f"GKE is working on {busy}.")
    # One `kubectl apply` edits objects in turn, and what one edit means can depend on the next:
    # `replicas` would be ignored if it were seen before `scaling` was removed.
    left = scope.state.seen_at + timing.steady_edit - scope.options.clock()
    return Wait(left, "Waiting in case more edits follow.") if left > 0 else None


def _report(scope: Scope, changes: Sequence[Change], wait: Wait) -> None:
    objects = {title(obj): obj for obj in scope.objects.active_dependents}
    pending = scope.state.pending
    for change in reversed(changes):  # so that each object shows the first of its changes
        obj, first = objects[change.shown_on], change is changes[0]
        if not change.request and not (pending and pending.edit == change.edit):
            continue
        failed = wait.error if first else None
        if failed:
            message = str(failed)
        elif (
            pending
            and pending.operation
            and (pending.target, pending.edit) == (change.target, change.edit)
        ):
            message = f"Under way: {change.summary}."
        else:
            message = f"Queued: {change.summary}. {wait.message}"
        if change.action == "update":
            scope.status.set(obj, [conditions.updating(obj["kind"], message, failed=bool(failed))])
        elif failed:
            scope.status.failed(obj, failed, creating=True)
        else:
            scope.status.gke_status(obj, "PROVISIONING", message)
