"""Wires the five kinds to one queue, and decides what kind of pass a set gets."""

import time
from functools import partial

import netctl
from netctl import Context, Json, Key, Result
from netctl.cloud import Provisioner
from netctl.controllers.managedcluster import conditions, kinds
from netctl.controllers.managedcluster.converging import converge
from netctl.controllers.managedcluster.kinds import (
    CLUSTER,
    CONTROL_PLANE,
    FINALIZER,
    MACHINE_POOL,
    MANAGED_CLUSTER,
    POOL,
    STATE,
    dig,
    is_deleting,
    title,
)
from netctl.controllers.managedcluster.kubeconfigs import SECRET
from netctl.controllers.managedcluster.ledger import Ledger
from netctl.controllers.managedcluster.members import (
    Members,
    gather,
    held_by_capg,
    is_paused,
    link,
    links,
    reference_problems,
    sets_of,
)
from netctl.controllers.managedcluster.options import Options
from netctl.controllers.managedcluster.report import Report
from netctl.controllers.managedcluster.state import VERSION, State, UnreadableState, read_state
from netctl.controllers.managedcluster.teardown import follow_survivors, is_due, tear_down
from netctl.controllers.managedcluster.work import Work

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
        limiter=netctl.Exponential(0.1, options.timing.resync),
    )
    for kind in (CLUSTER, MACHINE_POOL, CONTROL_PLANE, POOL):
        controller.watch(caches.informers[kind], partial(sets_of, caches), when=relevant)
    for kind in (MANAGED_CLUSTER, CONTROL_PLANE, POOL):
        controller.allow(caches.informers[kind].kind, "get", "patch")
        controller.allow(caches.informers[kind].kind, "patch", subresource="status")
    controller.allow(caches.informers[CONTROL_PLANE].kind, "update", subresource="finalizers")
    controller.allow(SECRET, "get", "create", "patch", "delete")
    controller.reconcile_key(_Reconciler(caches, cloud, options))


def _inputs(obj: Json) -> object:
    """Leave out the status and the record, or each failed write would set off its own retry."""
    notes = {key: value for key, value in kinds.annotations(obj).items() if key != STATE}
    labels = dig(obj, "metadata.labels", Json())
    return obj.get("spec"), labels, notes, kinds.finalizers(obj), _has_record(obj)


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
        self._membership: dict[Key, tuple[set[str], float]] = {}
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
        members = gather(self._caches, managed, state)
        contested = next((title(obj) for obj in members.everything if held_by_capg(obj)), None)
        disowned = members.disowned(self._options.watch_filter)
        why = disowned or (contested and f"{contested} has CAPG's finalizer")
        self._note_absence(ctx, managed, why, warn=state.claimed and not disowned)
        if disowned or members.paused or (contested and not state.claimed):
            return None

        report = Report(ctx)
        if unreadable:
            path = f"metadata.annotations[{STATE}]"
            fault = kinds.problem("StateUnreadable", managed, path, str(unreadable))
            report.set(managed, [conditions.acceptance([fault])])
            await report.flush()
            return None
        await self._release_strays(key, ctx, members)
        ledger = Ledger(ctx, self._cloud, managed, state, self._options.timing)
        work = Work(ctx, self._cloud, self._options, members, ledger, report)
        try:
            delay = await (tear_down(work) if contested else self._pass(work))
        except netctl.NetctlError as error:
            if not isinstance(error, netctl.Conflict | netctl.NotFound | netctl.LeadershipLost):
                await report.flush()
            raise
        await report.flush()
        return None if delay is None else Result(requeue_after=delay)

    async def _pass(self, work: Work) -> float | None:
        members = work.members
        leaving = [obj for obj in members.everything if is_deleting(obj)]
        # A pool that only someone else's finalizer holds must not stall a running cluster.
        lingering = all(obj["kind"] in (MACHINE_POOL, POOL) and not is_due(obj) for obj in leaving)
        if not leaving or (lingering and work.state.cluster):
            return await converge(work, self._unsteady_for(work))
        delays = [await tear_down(work)]
        if FINALIZER in kinds.finalizers(members.managed):
            delays.append(await follow_survivors(work))
        return min((delay for delay in delays if delay is not None), default=None)

    def _unsteady_for(self, work: Work) -> float:
        key, now = work.ctx.key, time.monotonic()
        present = {title(obj) for obj in work.members.everything}
        seen, since = self._membership.get(key, (None, now))
        self._membership[key] = present, since if seen == present else now
        if present == {name for name in work.state.accepted if not name.startswith("subnet ")}:
            return 0  # it has stood still once already, perhaps before a restart
        return self._membership[key][1] + self._options.timing.steady - now

    def _note_absence(self, ctx: Context, managed: Json, why: str | None, *, warn: bool) -> None:
        if not why:
            self._left_alone.pop(ctx.key, None)
        elif self._left_alone.get(ctx.key) != why:
            self._left_alone[ctx.key] = why
            ctx.log.info("leaving the set to another controller", cause=why)
            if warn:
                note = f"netctl has stopped managing this cluster: {why}. Fence CAPG off from it."
                ctx.event(managed, "ManagedByCAPG", note, warning=True)

    async def _without_managed_cluster(self, key: Key, ctx: Context) -> None:
        self._membership.pop(key, None)
        self._left_alone.pop(key, None)
        for cluster in self._caches.linking(CLUSTER, link(MANAGED_CLUSTER, *key)):
            for fault in reference_problems(cluster):
                ctx.event(cluster, fault.reason, str(fault), warning=True)
        await self._release_strays(key, ctx, None)

    async def _release_strays(self, key: Key, ctx: Context, members: Members | None) -> None:
        """Let go of deleted objects that name the set but, like copies, are no part of it."""
        own = {title(obj) for obj in members.dependents} if members else set()
        for kind in (CONTROL_PLANE, POOL):
            for obj in self._caches.linking(kind, link(MANAGED_CLUSTER, *key)):
                if title(obj) not in own and is_due(obj) and not is_paused(obj):
                    ctx.log.info("releasing an object that is not on record", object=title(obj))
                    await ctx.client.remove_finalizer(obj, FINALIZER)
