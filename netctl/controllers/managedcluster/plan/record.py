"""Brings the record up to date with what a pass has read, before anything is planned."""

from collections.abc import Sequence

from netctl.admission import Finding
from netctl.cloud import GkeCluster
from netctl.controllers.managedcluster.kinds import RESUME
from netctl.controllers.managedcluster.plan.change import Change
from netctl.controllers.managedcluster.preflight import edits
from netctl.controllers.managedcluster.spec.desired import Desired
from netctl.controllers.managedcluster.state import State


def with_spec(state: State, desired: Desired, now: float) -> State:
    """Note which spec was seen. An edit ends a hold, and the back-off of a failed write."""
    if state.digest == desired.digest:
        return state
    if state.digest:
        return state.replace(digest=desired.digest, seen_at=now, held=False, failed=None)
    # The writer of version 1 refused every edit, whether or not it got to say so.
    refused_edit = bool(state.cluster) and edits.is_edited(desired, state)
    return state.replace(digest=desired.digest, held=state.held or refused_edit)


def with_cluster(state: State, cluster: GkeCluster) -> State:
    """Note what our cluster shows. A pool whose creation came to nothing counts as new again."""
    assert state.cluster
    built = state.cluster.built or cluster.status != "PROVISIONING"
    record = state.cluster.replace(subnet=cluster.subnet or state.cluster.subnet, built=built)
    state = state.replace(cluster=record)
    if not state.adding:
        return state
    name = state.pools[state.adding]
    if name in cluster.pools:
        return state.replace(adding="")
    in_flight = state.is_creating(record.target.replace(kind="pool", pool=name))
    return state if in_flight else state.without_pool(state.adding)


def hold(desired: Desired, state: State, changes: Sequence[Change]) -> list[Finding]:
    """Refuse the changes of a spec that an older netctl refused, and that is still the same."""
    summaries = [change.summary for change in changes if change.request]
    if not (state.held and summaries):
        return []
    message = (
        "an earlier netctl refused this spec, and upgrading netctl changes nothing in the cloud. "
        f"Edit the spec, or give this annotation a new value, to {'; '.join(summaries)}"
    )
    return [Finding(f"{desired.managed} metadata.annotations[{RESUME}]", "UpdateHeld", message)]
