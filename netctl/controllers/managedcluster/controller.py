"""Wires the five kinds to one queue, and decides whether a pass converges or deletes."""

from functools import partial

import netctl
from netctl import Context, Json, Key, Result
from netctl.cloud import Provisioner
from netctl.controllers.managedcluster import kinds
from netctl.controllers.managedcluster.kinds import (
    CLUSTER,
    CONTROL_PLANE,
    FINALIZER,
    MACHINE_POOL,
    MANAGED_CLUSTER,
    POOL,
    STATE,
    is_deleting,
    title,
)
from netctl.controllers.managedcluster.options import Options
from netctl.controllers.managedcluster.reconcile import conditions
from netctl.controllers.managedcluster.reconcile.converge import converge
from netctl.controllers.managedcluster.reconcile.journal import Journal
from netctl.controllers.managedcluster.reconcile.kubeconfigs import SECRET
from netctl.controllers.managedcluster.reconcile.scope import Scope
from netctl.controllers.managedcluster.reconcile.status import StatusWriter
from netctl.controllers.managedcluster.reconcile.teardown import is_due, mirror_survivors, tear_down
from netctl.controllers.managedcluster.spec.objects import (
    ClusterObjects,
    find_objects,
    has_on_record,
    held_by_capg,
    is_paused,
    link,
    links,
    managed_clusters_of,
    reference_findings,
)
from netctl.controllers.managedcluster.state import VERSION, State, UnreadableState, read_state

NAME = "managedcluster"

_LINKS = "managedcluster-links"
_WORKERS = 4


def register(manager: netctl.Manager, cloud: Provisioner, options: Options) -> None:
    """Declare the controller on any manager."""
    caches = _Caches(manager)
    relevant = netctl.changed(_inputs)
    controller = manager.controller(
        caches.informers[MANAGED_CLUSTER],
        name=NAME,
        when=relevant,
        workers=_WORKERS,
        # CAPG's older CRDs lack some status fields, which the API server may then drop.
        field_validation="Warn",
        limiter=netctl.Exponential(0.1, options.timing.resync),
    )
    for kind in (CLUSTER, MACHINE_POOL, CONTROL_PLANE, POOL):
        controller.watch(
            caches.informers[kind], partial(managed_clusters_of, caches), when=relevant
        )
    for kind in (MANAGED_CLUSTER, CONTROL_PLANE, POOL):
        controller.allow(caches.informers[kind].kind, "get", "patch")
        controller.allow(caches.informers[kind].kind, "patch", subresource="status")
    controller.allow(caches.informers[CONTROL_PLANE].kind, "update", subresource="finalizers")
    controller.allow(SECRET, "get", "create", "patch", "delete")
    controller.reconcile_key(_Reconciler(caches, cloud, options))


def _inputs(obj: Json) -> object:
    """Pick what a change must touch to start a pass.

    A failed cloud write changes the status and the record. If those counted, it would be retried
    at once.
    """
    notes = {key: value for key, value in kinds.annotations(obj).items() if key != STATE}
    return obj.get("spec"), kinds.labels(obj), notes, kinds.finalizers(obj), _has_record(obj)


def _has_record(obj: Json) -> bool | None:
    try:
        return obj["kind"] == MANAGED_CLUSTER and read_state(obj).claimed
    except UnreadableState:
        return None


class _Caches:
    """A `Catalog` on informers."""

    def __init__(self, manager: netctl.Manager) -> None:
        self.informers = {
            kind: manager.informer(netctl.kind(version, kind))
            for kind, version in kinds.API_VERSIONS.items()
        }
        for informer in self.informers.values():
            informer.add_index(_LINKS, links)

    def get(self, kind: str, namespace: str, name: str) -> Json | None:
        return self.informers[kind].lister.get(name, namespace)

    def linking(self, kind: str, target: str) -> list[Json]:
        return list(self.informers[kind].lister.by_index(_LINKS, target))


class _Reconciler:
    def __init__(self, caches: _Caches, cloud: Provisioner, options: Options) -> None:
        self._caches, self._cloud, self._options = caches, cloud, options
        self._last_seen: dict[Key, tuple[set[str], float]] = {}
        self._left_alone: dict[Key, str] = {}

    async def __call__(self, key: Key, ctx: Context) -> Result | None:
        managed = self._caches.get(MANAGED_CLUSTER, *key)
        if managed is None:
            await self._without_managed_cluster(key, ctx)
            return None
        try:
            state, unreadable = read_state(managed), None
        except UnreadableState as error:
            state, unreadable = State(VERSION, str(key), ""), error
        objects = find_objects(self._caches, managed, state)
        contested = next((title(obj) for obj in objects.everything if held_by_capg(obj)), None)
        disowned = objects.disowned(self._options.watch_filter)
        why = disowned or (contested and f"{contested} has CAPG's finalizer")
        self._log_if_not_ours(ctx, managed, why, warn=state.claimed and not disowned)
        if disowned or objects.paused or (contested and not state.claimed):
            return None

        status = StatusWriter(ctx, self._options.clock)
        if unreadable:
            status.set(managed, [conditions.acceptance([unreadable.finding(managed)])])
            await status.flush()
            return None
        await self._release_strays(key, ctx, objects)
        journal = Journal(ctx, self._cloud, self._options, managed, state)
        scope = Scope(ctx, self._cloud, self._options, objects, journal, status)
        try:
            delay = await (tear_down(scope) if contested else self._pass(scope))
        except netctl.NetctlError as error:
            if not isinstance(error, netctl.Conflict | netctl.NotFound | netctl.LeadershipLost):
                await status.flush()
            raise
        await status.flush()
        return None if delay is None else Result(requeue_after=delay)

    async def _pass(self, scope: Scope) -> float | None:
        objects = scope.objects
        leaving = [obj for obj in objects.everything if is_deleting(obj)]
        # A pool that only someone else's finalizer holds must not stall a running cluster.
        lingering = all(obj["kind"] in (MACHINE_POOL, POOL) and not is_due(obj) for obj in leaving)
        if not leaving or (lingering and scope.state.cluster):
            return await converge(scope, self._unsteady_for(scope))
        delays = [await tear_down(scope)]
        if FINALIZER in kinds.finalizers(objects.managed):
            delays.append(await mirror_survivors(scope))
        return min((delay for delay in delays if delay is not None), default=None)

    def _unsteady_for(self, scope: Scope) -> float:
        key, now = scope.ctx.key, self._options.clock()
        present = {title(obj) for obj in scope.objects.everything}
        seen, since = self._last_seen.get(key, (None, now))
        self._last_seen[key] = present, since if seen == present else now
        if present == {name for name in scope.state.accepted if not name.startswith("subnet ")}:
            return 0  # these objects were accepted before, perhaps by another process
        return self._last_seen[key][1] + self._options.timing.steady - now

    def _log_if_not_ours(self, ctx: Context, managed: Json, why: str | None, *, warn: bool) -> None:
        if not why:
            self._left_alone.pop(ctx.key, None)
        elif self._left_alone.get(ctx.key) != why:
            self._left_alone[ctx.key] = why
            ctx.log.info("leaving the cluster to another controller", cause=why)
            if warn:
                note = f"netctl has stopped managing this cluster: {why}. Fence CAPG off from it."
                ctx.event(managed, "ManagedByCAPG", note, warning=True)

    async def _without_managed_cluster(self, key: Key, ctx: Context) -> None:
        self._last_seen.pop(key, None)
        self._left_alone.pop(key, None)
        for cluster in self._caches.linking(CLUSTER, link(MANAGED_CLUSTER, *key)):
            for fault in reference_findings(cluster):
                ctx.event(cluster, fault.reason, str(fault), warning=True)
        await self._release_strays(key, ctx, None)

    async def _release_strays(self, key: Key, ctx: Context, objects: ClusterObjects | None) -> None:
        """Release deleted objects whose annotation names a cluster that does not have them.

        A copy of a pool is such an object: it inherits the annotation and the finalizer.
        """
        own = {title(obj) for obj in objects.dependents} if objects else set()
        for kind in (CONTROL_PLANE, POOL):
            for obj in self._caches.linking(kind, link(MANAGED_CLUSTER, *key)):
                if title(obj) in own or not is_due(obj) or is_paused(obj):
                    continue
                # The GCPManagedCluster's cache may lag behind this object's, so read it live.
                managed_kind = self._caches.informers[MANAGED_CLUSTER].kind
                managed = await ctx.client.find(managed_kind, key.name, key.namespace)
                if not (managed and has_on_record(managed, obj)):
                    ctx.log.info("releasing an object that is not on record", object=title(obj))
                    await ctx.client.remove_finalizer(obj, FINALIZER)
