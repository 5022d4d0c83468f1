"""Kubernetes versions: no downgrade, no skipped minor version, and the skew that GKE allows."""

from collections.abc import Iterator

from netctl import quoted
from netctl.admission import Finding
from netctl.cloud import GkeCluster, parse_version
from netctl.controllers.managedcluster.preflight import edits
from netctl.controllers.managedcluster.spec.desired import POOL_VERSION, Desired
from netctl.controllers.managedcluster.state import State

_SKEW = "VersionSkew"
_MOST_MINORS_BEHIND = 2


def compare(left: str, right: str) -> int | None:
    """Give -1, 0 or 1, going by the numbers that both have: `1.33` equals `1.33.2`.

    None means that one of them is empty, or an alias such as `latest`.
    """
    a, b = parse_version(left), parse_version(right)
    if not (a and b):
        return None
    a, b = a[: len(b)], b[: len(a)]
    return (a > b) - (a < b)


def pool_version(wanted: str, control_plane: str) -> str:
    """Give the version to ask for a pool.

    GKE takes `1.33` for its newest patch, which may be ahead of a control plane that is at 1.33.
    """
    return (
        control_plane
        if wanted and control_plane.startswith((f"{wanted}.", f"{wanted}-"))
        else wanted
    )


def version_findings(
    desired: Desired, state: State, cluster: GkeCluster | None
) -> Iterator[Finding]:
    """Check new pools and edited versions against what `cluster` runs, if it exists.

    A version that has not been edited is not compared, since GKE upgrades clusters by itself.
    """
    control_plane = desired.settings.version
    if cluster:
        field, control_plane = f"{desired.control_plane} spec.version", cluster.version
        wanted = desired.settings.version
        if wanted and edits.differs(desired, state, desired.control_plane, "version"):
            if refusal := _upgrade_refusal(field, wanted, cluster.version):
                yield refusal
            elif compare(wanted, cluster.version):
                control_plane = wanted
                yield from _control_plane_skew(field, wanted, desired, cluster)

    new = {pool.name for pool in edits.new_pools(desired, state)}
    for pool in desired.pools:
        field, wanted = f"{pool.machine_pool} spec.{POOL_VERSION}", pool.spec.version
        if pool.name not in new:
            running = cluster.pools.get(pool.spec.name) if cluster else None
            if not (
                running
                and wanted
                and edits.differs(desired, state, pool.machine_pool, POOL_VERSION)
            ):
                continue
            if refusal := _upgrade_refusal(field, wanted, running.version):
                yield refusal
                continue
        if compare(wanted, control_plane) == 1:
            message = (
                f"{wanted} is newer than the control plane's {control_plane}; upgrade that too"
            )
            yield Finding(field, _SKEW, message)
        elif _minors_between(wanted, control_plane) > _MOST_MINORS_BEHIND:
            message = (
                f"{wanted} is more than {_MOST_MINORS_BEHIND} minor versions "
                f"behind the control plane's {control_plane}"
            )
            yield Finding(field, _SKEW, message)


def _upgrade_refusal(field: str, wanted: str, running: str) -> Finding | None:
    if not parse_version(wanted):
        message = f"an upgrade needs a version such as 1.33 or 1.33.2, not {quoted(wanted)}"
        return Finding(field, edits.REFUSED, message)
    if compare(wanted, running) == -1:
        message = f"{wanted} would be a downgrade, since GKE runs {running}"
        return Finding(field, "VersionDowngrade", message)
    return None


def _control_plane_skew(
    field: str, wanted: str, desired: Desired, cluster: GkeCluster
) -> Iterator[Finding]:
    if _minors_between(cluster.version, wanted) > 1:
        message = f"cannot go from {cluster.version} to {wanted}; go up one minor version at a time"
        yield Finding(field, _SKEW, message)
        return
    for pool in () if desired.settings.autopilot else cluster.pools.values():
        if _minors_between(pool.version, wanted) > _MOST_MINORS_BEHIND:
            message = (
                f"{wanted} would leave the node pool {pool.name}, at {pool.version}, more than "
                f"{_MOST_MINORS_BEHIND} minor versions behind; upgrade that pool first"
            )
            yield Finding(field, _SKEW, message)


def _minors_between(older: str, newer: str) -> int:
    a, b = parse_version(older), parse_version(newer)
    return (b[0] - a[0]) * 10_000 + b[1] - a[1] if a and b else 0
