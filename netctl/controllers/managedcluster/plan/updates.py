"""What it takes to carry edits of the spec over to a cluster that exists.

A change arises only where the spec differs from the record, never where the cloud does. So GKE's
own upgrades, the autoscaler's counts and labels that others have added are left as they are.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import msgspec

from netctl.cloud import (
    AuthorizedNetworks,
    GkeCluster,
    NodePool,
    SetAuthorizedNetworks,
    SetAutoscaling,
    SetLabels,
    SetNodeLabels,
    SetReleaseChannel,
    SetSize,
    SetTaints,
    SetVersion,
    Taint,
)
from netctl.controllers.managedcluster.plan.change import Change, Request
from netctl.controllers.managedcluster.preflight import edits
from netctl.controllers.managedcluster.preflight.versions import compare, pool_version
from netctl.controllers.managedcluster.spec.desired import (
    AUTHORIZED_NETWORKS,
    POOL_VERSION,
    Desired,
    DesiredPool,
)
from netctl.controllers.managedcluster.state import Edit, Resource, State

K = TypeVar("K")


class _Setting(NamedTuple):
    """A field that can be edited, and what an edit of it would take."""

    key: str
    path: str
    #: None if the edit asks nothing of the cloud.
    request: Request | None
    #: Whether the cloud, as it was read, needs no write.
    settled: bool
    summary: str


def updates(
    desired: Desired, state: State, cluster: GkeCluster, *, live: bool = True
) -> list[Change]:
    """List the changes: the control plane's, then new pools, then each pool's.

    Access comes first, so that no long or failing upgrade delays it, and new pools come before
    others shrink. `live` is false if only the versions and pool names of `cluster` are known.
    """
    assert state.cluster
    target = state.cluster.target

    def edited(at: Resource, shown_on: str, settings: Iterable[_Setting]) -> Iterator[Change]:
        for key, path, request, settled, summary in settings:
            if edit := edits.edit_of(desired, state, key, path):
                needed = None if live and settled and edit != state.interrupted else request
                field = f"{desired.roots[key]}.{path}"
                yield Change(
                    "update", at, needed, summary=summary, field=field, shown_on=shown_on, edit=edit
                )

    changes = list(
        edited(target, desired.control_plane, _cluster_settings(desired, state, cluster))
    )
    pools = [pool for pool in desired.pools if not pool.frozen]
    for pool in pools:
        keys = pool.machine_pool, pool.title
        values = {key: desired.values[key] for key in keys}
        # A creation whose outcome is unknown is repeated only as it was.
        repeat = pool.name == state.adding and all(state.accepted[k] == values[k] for k in keys)
        if repeat or pool.name not in state.pools:
            spec = replace(pool.spec, version=pool_version(pool.spec.version, cluster.version))
            changes.append(
                Change(
                    "create",
                    target.replace(kind="pool", pool=spec.name),
                    spec,
                    summary=f"create the node pool {spec.name}, with {pool.replicas} nodes",
                    field=f"{pool.title} spec",
                    shown_on=pool.title,
                    new_pool=(pool.name, values),
                )
            )
    for pool in pools:
        if pool.name in state.pools and (running := cluster.pools.get(pool.spec.name)):
            settings = _pool_settings(desired, state, pool, running, cluster.version)
            changes += edited(target.replace(kind="pool", pool=running.name), pool.title, settings)
    return changes


def _cluster_settings(desired: Desired, state: State, cluster: GkeCluster) -> Iterator[_Setting]:
    plane, wanted = desired.control_plane, desired.settings
    networks = wanted.authorized_networks
    allowed = (", ".join(networks.blocks) or "no outside network") if networks else "every address"
    yield _Setting(
        plane,
        AUTHORIZED_NETWORKS,
        SetAuthorizedNetworks(networks),
        _is_settled(
            desired, state, plane, AUTHORIZED_NETWORKS, lambda value: _admits(cluster, value)
        ),
        f"authorize {allowed} to reach the control plane",
    )
    channel, joined = wanted.release_channel, cluster.release_channel.lower() or None
    yield _Setting(
        plane,
        "releaseChannel",
        SetReleaseChannel(channel),
        _is_settled(desired, state, plane, "releaseChannel", lambda value: value == joined),
        f"join the release channel {channel.lower()}" if channel else "leave the release channel",
    )
    earlier = state.possible_values(desired.managed, "additionalLabels")
    labels = _merged(cluster.labels, earlier, wanted.labels)
    yield _Setting(
        desired.managed,
        "additionalLabels",
        SetLabels(labels, cluster.label_fingerprint),
        labels == cluster.labels,
        f"set the cluster's labels to {_listed(wanted.labels)}",
    )
    yield _Setting(
        plane,
        "version",
        SetVersion(wanted.version) if compare(wanted.version, cluster.version) == 1 else None,
        False,
        f"upgrade the control plane from {cluster.version} to {wanted.version}",
    )


def _pool_settings(
    desired: Desired, state: State, pool: DesiredPool, running: NodePool, control_plane: str
) -> Iterator[_Setting]:
    spec, name = pool.spec, f"the node pool {pool.spec.name}"
    scaling, limits = spec.autoscaling, msgspec.to_builtins(running.autoscaling)
    yield _Setting(
        pool.title,
        "scaling",
        SetAutoscaling(scaling),
        _is_settled(desired, state, pool.title, "scaling", lambda value: value == limits),
        f"autoscale {name} from {scaling.min_nodes} to {scaling.max_nodes} nodes"
        if scaling
        else f"turn off the autoscaling of {name}",
    )
    # GKE does not report the size that a pool is meant to have, so a resize is always sent.
    yield _Setting(
        pool.machine_pool,
        "replicas",
        None if pool.autoscaled else SetSize(spec.nodes_per_zone),
        False,
        f"resize {name} to {pool.replicas} nodes",
    )
    for path, update, current, wanted, what in (
        ("kubernetesLabels", SetNodeLabels, running.node_labels, spec.node_labels, "node"),
        ("additionalLabels", SetLabels, running.resource_labels, spec.resource_labels, "resource"),
    ):
        labels = _merged(current, state.possible_values(pool.title, path), wanted)
        summary = f"set the {what} labels of {name} to {_listed(wanted)}"
        yield _Setting(pool.title, path, update(labels), labels == current, summary)
    current_taints = _by_key_and_effect(running.taints)
    earlier = [
        _by_key_and_effect(Taint(t["key"], t.get("value") or "", t["effect"]) for t in listed or ())
        for listed in state.possible_values(pool.title, "kubernetesTaints")
    ]
    taints = _merged(current_taints, earlier, _by_key_and_effect(spec.taints))
    shown = ", ".join(f"{t.key}={t.value}:{t.effect}" for t in spec.taints) or "none"
    yield _Setting(
        pool.title,
        "kubernetesTaints",
        SetTaints([Taint(key, value, effect) for (key, effect), value in taints.items()]),
        taints == current_taints,
        f"set the taints of {name} to {shown}",
    )
    order, upgrade = compare(spec.version, running.version), None
    if order == 1:
        upgrade = SetVersion(pool_version(spec.version, control_plane))
    elif order == 0 and state.interrupted == Edit(pool.machine_pool, POOL_VERSION, spec.version):
        upgrade = SetVersion(running.version)  # asking again resumes it
    yield _Setting(
        pool.machine_pool,
        POOL_VERSION,
        upgrade,
        False,
        f"upgrade {name} from {running.version} to {spec.version}",
    )


def _is_settled(
    desired: Desired, state: State, key: str, path: str, cloud_has: Callable[[Any], bool]
) -> bool:
    """Say whether the cloud has a field's value, or shows no trace of an edit that was taken back.

    The cloud may have differed from the spec before that edit: GKE picks a channel by itself.
    """
    wanted = desired.values[key].get(path)
    accepted, *attempted = state.possible_values(key, path)
    return cloud_has(wanted) or (wanted == accepted and not any(map(cloud_has, attempted)))


def _merged(
    current: Mapping[K, str], earlier: Iterable[Any], wanted: Mapping[K, str]
) -> dict[K, str]:
    """Replace the entries that `earlier` specs gave, and keep GKE's own and other people's."""
    ours = {key for entries in earlier for key in entries or ()}
    return {key: value for key, value in current.items() if key not in ours} | dict(wanted)


def _admits(cluster: GkeCluster, recorded: Any) -> bool:
    current = cluster.authorized_networks
    wanted = msgspec.convert(recorded, AuthorizedNetworks) if recorded else None
    if not (current and wanted):
        return current is wanted
    same_for_google = wanted.google_cloud in (None, current.google_cloud)
    return current.blocks == wanted.blocks and same_for_google


def _by_key_and_effect(taints: Iterable[Taint]) -> dict[tuple[str, str], str]:
    return {(taint.key, taint.effect): taint.value for taint in taints}


def _listed(labels: Mapping[str, str]) -> str:
    return ", ".join(f"{key}={value}" for key, value in labels.items()) or "none"
