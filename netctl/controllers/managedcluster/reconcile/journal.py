"""Cloud writes that are safe to interrupt anywhere.

Each is recorded first, by a write that is conditional on the GCPManagedCluster's version, so a
process that works from a stale copy, or has lost its Lease, is stopped before it reaches the cloud.
"""

import uuid
from collections.abc import Awaitable
from typing import NamedTuple

from netctl import Backoff, Context, Json
from netctl.cloud import (
    CloudError,
    ClusterSpec,
    ClusterUpdate,
    Failure,
    NodePoolSpec,
    NodePoolUpdate,
    Operation,
    Provisioner,
    Router,
    Subnet,
    Vpc,
)
from netctl.controllers.managedcluster.kinds import STATE, annotate, annotations
from netctl.controllers.managedcluster.options import Options
from netctl.controllers.managedcluster.plan.change import Change
from netctl.controllers.managedcluster.state import Edit, FailedWrite, Pending, Resource, State

# The write is waiting its turn, or will turn out to have been made already.
_BENIGN = (Failure.BUSY, Failure.EXISTS)
_IN_GKE = ("cluster", "pool")


class Wait(NamedTuple):
    """A write is unfinished: look again after `delay`. `error` is set if it has failed for now."""

    delay: float
    message: str
    error: CloudError | None = None


class Journal:
    """Sends one cluster's cloud writes, and stores its record. Call `poll` before anything else.

    `state` is always the record as it was last stored.
    """

    def __init__(
        self, ctx: Context, cloud: Provisioner, options: Options, managed: Json, state: State
    ) -> None:
        self._ctx, self._cloud, self._managed = ctx, cloud, managed
        self._timing, self._now = options.timing, options.clock
        self.state = state
        self._may_yet_arrive = False

    async def save(self, state: State) -> None:
        """Store a new record, unless it is the one that is stored."""
        if (text := state.encode()) != annotations(self._managed).get(STATE):
            async with self._ctx.client.edit(self._managed):
                annotate(self._managed, STATE, text)
        self.state = state

    async def poll(self) -> None:
        """Learn what has become of the last write."""
        pending = self.state.pending
        if pending is None:
            return
        if pending.operation:
            operation = await self._cloud.get_operation(pending.operation)
            if operation and operation.error and operation.done:
                if pending.edit:
                    await self.save(self.state.replace(interrupted=pending.edit))
                await self._failed(pending, operation.error)
            elif operation is None:  # it has expired, so only the resource can show what happened
                await self.save(self.state.replace(pending=None))
            elif operation.done:
                await self._succeeded(pending.edit)
        elif self._now() - pending.sent_at > self._timing.doubt:
            await self.save(self.state.replace(pending=None))
        elif pending.action == "update":
            self._may_yet_arrive = True
        else:
            creating = pending.action == "create"
            exists = await self.is_marked(pending.target) is not None
            self._may_yet_arrive = creating and not exists
            # Compute is asked again, under the same request id, to learn the operation.
            ask_again = creating and pending.target.kind not in _IN_GKE
            if exists == creating and not ask_again:
                await self._succeeded()

    def unfinished(self) -> Wait | None:
        """Say what to wait for, if an operation is running or a write may yet take effect."""
        pending = self.state.pending
        if pending is None or not (pending.operation or self._may_yet_arrive):
            return None
        timing, age = self._timing, self._now() - pending.sent_at
        message = f"Waiting for Google Cloud to {pending.action} the {pending.target}."
        return Wait(min(max(age / 4, timing.poll), timing.slow_poll), message)

    async def is_marked(self, target: Resource) -> bool | None:
        """Read a resource, and say whether it carries this cluster's mark. None if it is absent."""
        cloud, state = self._cloud, self.state
        if target.kind in _IN_GKE:
            cluster = await cloud.get_cluster(target.cluster_id)
            exists = cluster and (not target.pool or target.pool in cluster.pools)
            return state.owns(cluster) if exists else None
        found: Vpc | Subnet | Router | None
        if target.kind == "network":
            found = await cloud.get_vpc(target.project, target.name)
        elif target.kind == "router":
            found = await cloud.get_router(target.project, target.location, target.name)
        else:
            found = await cloud.get_subnet(target.project, target.location, target.name)
        return state.is_marked(found.description) if found else None

    async def write(self, change: Change) -> Wait:
        """Record a change and send it, unless it is backing off or another is unfinished."""
        action, target, now = change.action, change.target, self._now()
        failed, earlier = self.state.failed, self.state.pending
        if failed and failed.is_for(action, target) and now < failed.retry_at:
            return self._until_retry(failed)
        repeat = self._is_repeat(change)
        if not repeat and (wait := self.unfinished()):
            return wait
        request_id = earlier.request_id if earlier and repeat else str(uuid.uuid4())
        pending = Pending(action, target, request_id, now, edit=change.edit)
        attempted = self.state.attempted
        await self.save(change.recorded_in(self.state).replace(pending=pending))
        self._ctx.log.info("writing to the cloud", action=action, target=str(target))
        try:
            operation = await _send(self._cloud, change, request_id)
        except CloudError as error:
            unknown = error.kind is Failure.UNAVAILABLE
            # A refused edit leaves nothing to undo. "Busy" is no refusal: the client resends a
            # request whose reply was lost, and GKE may be busy with the first.
            if not unknown and error.kind not in _BENIGN:
                await self.save(self.state.replace(attempted=attempted))
            return self._until_retry(await self._failed(pending, error, outcome_unknown=unknown))
        if operation:
            await self.save(self.state.replace(pending=pending.replace(operation=operation.path)))
        else:
            await self._succeeded()
        return self.unfinished() or Wait(self._timing.poll, f"The {target} is gone.")

    async def accept(self, change: Change) -> Wait | None:
        """Record an edit that needs no write, unless an unfinished one may still contradict it."""
        assert change.edit
        if self._is_repeat(change):
            await self._succeeded(change.edit)
        elif wait := self.unfinished():
            return wait
        else:
            await self.save(self.state.accepting(change.edit))
        return None

    def _is_repeat(self, change: Change) -> bool:
        """Say whether this very write was sent before, and got no answer."""
        pending = self.state.pending
        if pending is None or pending.operation:
            return False
        return pending.is_for(change.action, change.target) and pending.edit == change.edit

    def _until_retry(self, failed: FailedWrite) -> Wait:
        message = f"Cannot {failed.action} the {failed.target} yet: {failed.message}"
        error = None if failed.kind in _BENIGN else CloudError(message, failed.kind)
        delay = max(failed.retry_at - self._now(), self._timing.poll)
        return Wait(min(delay, self._timing.slow_retry), message, error)

    async def _succeeded(self, edit: Edit | None = None) -> None:
        state = self.state.accepting(edit) if edit else self.state
        await self.save(state.replace(pending=None, failed=None))

    async def _failed(
        self, pending: Pending, error: CloudError, *, outcome_unknown: bool = False
    ) -> FailedWrite:
        timing, last, write = self._timing, self.state.failed, (pending.action, pending.target)
        count = last.count + 1 if last and last.is_for(*write) else 0
        transient = error.kind in (*_BENIGN, Failure.UNAVAILABLE)
        backoff = Backoff(timing.retry, timing.slow_poll if transient else timing.slow_retry)
        retry_at = self._now() + backoff.delay(count)
        failed = FailedWrite(*write, error.kind, str(error), count, retry_at)
        self._ctx.log.warning(
            "a cloud write failed", action=write[0], target=str(write[1]), error=str(error)
        )
        await self.save(
            self.state.replace(pending=pending if outcome_unknown else None, failed=failed)
        )
        return failed


def _send(cloud: Provisioner, change: Change, request_id: str) -> Awaitable[Operation | None]:
    target = change.target
    match change.request, target.kind:
        case Vpc() as vpc, _:
            return cloud.create_vpc(target.project, vpc, request_id)
        case Subnet() as subnet, _:
            return cloud.create_subnet(target.project, subnet, request_id)
        case ClusterSpec() as spec, _:
            return cloud.create_cluster(target.cluster_id, spec)
        case Router() as router, _:
            return cloud.create_router(target.project, router, request_id)
        case NodePoolSpec() as pool, _:
            return cloud.create_node_pool(target.cluster_id, pool)
        case update, "cluster" if isinstance(update, ClusterUpdate):
            return cloud.update_cluster(target.cluster_id, update)
        case update, "pool" if isinstance(update, NodePoolUpdate):
            return cloud.update_node_pool(target.cluster_id, target.pool, update)
        case None, "router":
            return cloud.delete_router(target.project, target.location, target.name, request_id)
        case None, "network":
            return cloud.delete_vpc(target.project, target.name, request_id)
        case None, "subnet":
            return cloud.delete_subnet(target.project, target.location, target.name, request_id)
        case None, "cluster":
            return cloud.delete_cluster(target.cluster_id)
        case None, "pool":
            return cloud.delete_node_pool(target.cluster_id, target.pool)
    raise AssertionError(change)
