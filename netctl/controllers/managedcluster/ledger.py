"""Cloud writes that are safe to interrupt anywhere.

Each is recorded first, by a write that is conditional on the GCPManagedCluster's version, so a
process that works from a stale copy, or has lost its Lease, is stopped before it reaches the cloud.
"""

import time
import uuid
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from netctl import Context, Json
from netctl.cloud import CloudError, Failure, GkeCluster, Operation, Provisioner
from netctl.controllers.managedcluster.kinds import STATE, annotate
from netctl.controllers.managedcluster.options import Timing
from netctl.controllers.managedcluster.state import (
    OWNER_KEY,
    Action,
    Pending,
    Resource,
    Setback,
    State,
)

# The write is waiting its turn, or will turn out to have been made already.
_BENIGN = (Failure.BUSY, Failure.EXISTS)


class Step(NamedTuple):
    """Work is unfinished: look again after `delay`. `error` is set if it has failed for now."""

    delay: float
    message: str
    error: CloudError | None = None


class Ledger:
    """One pass's hold on a set's record. Call `settle` before anything else."""

    def __init__(
        self, ctx: Context, cloud: Provisioner, managed: Json, state: State, timing: Timing
    ) -> None:
        self._ctx, self._cloud, self._managed, self._timing = ctx, cloud, managed, timing
        self.state = state
        self._in_doubt = False

    async def save(self) -> None:
        """Store the record, if it has changed."""
        async with self._ctx.client.edit(self._managed):
            annotate(self._managed, STATE, self.state.encode())

    async def settle(self) -> None:
        """Learn what has become of the last write."""
        pending = self.state.pending
        if pending is None:
            return
        if pending.operation:
            operation = await self._cloud.get_operation(pending.operation)
            if operation and not operation.done:
                return
            if operation and operation.error:
                self._fail(pending, operation.error)
            else:
                self._succeed()
        elif time.time() - pending.sent_at > self._timing.doubt:
            self.state.pending = None
        else:
            there = await self.look(pending.target) is not None
            self._in_doubt = pending.action == "create" and not there
            # Compute is asked again, under the same request id, to learn the operation.
            askable = pending.action == "create" and pending.target.kind != "cluster"
            if there == (pending.action == "create") and not askable:
                self._succeed()
        await self.save()

    def unfinished(self) -> Step | None:
        """Say what to wait for, if an operation is running or a creation may yet take effect."""
        pending = self.state.pending
        if pending is None or not (pending.operation or self._in_doubt):
            return None
        timing, age = self._timing, time.time() - pending.sent_at
        message = f"Waiting for Google Cloud to {pending.action} the {pending.target}."
        return Step(min(max(age / 4, timing.poll), timing.slow_poll), message)

    def creating(self, target: Resource) -> bool:
        """Say whether `target` has been asked for, with no word yet that it is finished."""
        pending = self.state.pending
        return pending is not None and pending.is_for("create", target)

    def owns(self, cluster: GkeCluster | None) -> bool:
        return cluster is not None and cluster.labels.get(OWNER_KEY) == self.state.mark

    async def look(self, target: Resource) -> bool | None:
        """Read a resource: None if it is absent, else whether it carries the set's mark."""
        cloud = self._cloud
        if target.kind in ("cluster", "pool"):
            cluster = await cloud.get_cluster(target.cluster_id)
            there = cluster and (not target.pool or target.pool in cluster.pools)
            return self.owns(cluster) if there else None
        if target.kind == "network":
            vpc = await cloud.get_vpc(target.project, target.name)
            return self.state.is_marked(vpc.description) if vpc else None
        subnet = await cloud.get_subnet(target.project, target.location, target.name)
        return self.state.is_marked(subnet.description) if subnet else None

    async def write(
        self,
        action: Action,
        target: Resource,
        send: Callable[[str], Awaitable[Operation | None]],
        record: Callable[[], None] | None = None,
    ) -> Step:
        """Record a write and `send` it with its request id, unless there is cause to wait.

        `record` adds to the state whatever must be stored before the write is sent.
        """
        state, now = self.state, time.time()
        last, earlier = state.setback, state.pending
        if last and last.is_for(action, target) and now < last.retry_at:
            return self._after(last)
        again = earlier and earlier.is_for(action, target) and not earlier.operation
        if not again and (step := self.unfinished()):
            return step
        request_id = earlier.request_id if earlier and again else str(uuid.uuid4())
        pending = state.pending = Pending(action, target, request_id, now)
        if record:
            record()
        await self.save()
        self._ctx.log.info("writing to the cloud", action=action, target=str(target))
        try:
            operation = await send(request_id)
        except CloudError as error:
            setback = self._fail(pending, error)
            if error.kind is Failure.UNAVAILABLE:
                state.pending = pending  # it may have taken effect
            await self.save()
            return self._after(setback)
        if operation:
            pending.operation = operation.path
        else:
            self._succeed()
        await self.save()
        return self.unfinished() or Step(self._timing.poll, f"The {target} is gone.")

    def _after(self, last: Setback) -> Step:
        message = f"Cannot {last.action} the {last.target} yet: {last.message}"
        error = None if last.kind in _BENIGN else CloudError(message, last.kind)
        delay = min(max(last.retry_at - time.time(), self._timing.poll), self._timing.slow_retry)
        return Step(delay, message, error)

    def _succeed(self) -> None:
        self.state.pending = self.state.setback = None

    def _fail(self, pending: Pending, error: CloudError) -> Setback:
        state, timing, last = self.state, self._timing, self.state.setback
        write = pending.action, pending.target
        count = last.count + 1 if last and last.is_for(*write) else 0
        passing = error.kind in (*_BENIGN, Failure.UNAVAILABLE)
        longest = timing.slow_poll if passing else timing.slow_retry
        retry_at = time.time() + min(timing.retry * 2 ** min(count, 20), longest)
        state.pending = None
        state.setback = Setback(*write, error.kind, str(error), count, retry_at)
        self._ctx.log.warning(
            "a cloud write failed", action=write[0], target=str(write[1]), error=str(error)
        )
        return state.setback
