"""What all stages of one pass over one set share."""

from dataclasses import dataclass

from netctl import Context, Json
from netctl.cloud import Provisioner
from netctl.controllers.managedcluster.kinds import (
    FINALIZER,
    MEMBER_OF,
    POOL,
    SELECTED_SUBNET,
    annotate,
    annotations,
    finalizers,
    is_deleting,
    name_of,
)
from netctl.controllers.managedcluster.ledger import Ledger
from netctl.controllers.managedcluster.members import Members
from netctl.controllers.managedcluster.options import Options
from netctl.controllers.managedcluster.report import Report
from netctl.controllers.managedcluster.state import State


@dataclass
class Work:
    """One pass over one set."""

    ctx: Context
    cloud: Provisioner
    options: Options
    members: Members
    ledger: Ledger
    report: Report

    @property
    def state(self) -> State:
        return self.ledger.state

    @property
    def pools(self) -> list[Json]:
        """The pools whose status is to be kept up: those neither paused nor being deleted."""
        paused = self.members.paused_pools
        return [p for n, p in self.members.pools.items() if n not in paused and not is_deleting(p)]

    @property
    def dependents(self) -> list[Json]:
        """The control plane, if there is one, and `pools`."""
        return [obj for obj in (self.members.control_plane, *self.pools) if obj]

    async def hold(self) -> None:
        """Put the finalizer on every object on record, and tie each to its GCPManagedCluster."""
        managed, state = self.members.managed, self.state
        for obj in (managed, *self.dependents):
            if is_deleting(obj) or (obj["kind"] == POOL and name_of(obj) not in state.pools):
                continue
            async with self.ctx.client.edit(obj):
                if FINALIZER not in finalizers(obj):
                    obj["metadata"]["finalizers"] = [*finalizers(obj), FINALIZER]
                if obj is not managed:
                    annotate(obj, MEMBER_OF, name_of(managed))

    async def announce(self, subnet: str, rule: str) -> None:
        """Publish the primary subnet, with one Event for each choice."""
        managed = self.members.managed
        if subnet and annotations(managed).get(SELECTED_SUBNET) != subnet:
            async with self.ctx.client.edit(managed):
                annotate(managed, SELECTED_SUBNET, subnet)
            note = f"The nodes use the subnet {subnet}, because {rule}."
            self.ctx.event(managed, "PrimarySubnetSelected", note)
