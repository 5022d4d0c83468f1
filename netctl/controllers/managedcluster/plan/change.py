"""One step of a plan."""

from dataclasses import KW_ONLY, dataclass

from netctl.cloud import (
    ClusterSpec,
    ClusterUpdate,
    NodePoolSpec,
    NodePoolUpdate,
    Router,
    Subnet,
    Vpc,
)
from netctl.controllers.managedcluster.state import (
    Accepted,
    Action,
    ClusterRecord,
    Edit,
    Resource,
    State,
)

Request = Vpc | Subnet | Router | ClusterSpec | NodePoolSpec | ClusterUpdate | NodePoolUpdate


@dataclass(frozen=True)
class Change:
    """One cloud write. A deletion has no `request`, nor has an update that is only recorded."""

    action: Action
    target: Resource
    request: Request | None = None
    _: KW_ONLY
    #: What it does, as a verb phrase, and the field that asks for it.
    summary: str = ""
    field: str = ""
    #: The title of the object whose `XUpdating` condition shows it.
    shown_on: str = ""
    #: For an update: what it puts into effect.
    edit: Edit | None = None
    #: For the cluster's creation: where it goes.
    placement: ClusterRecord | None = None
    #: For a pool's creation: its object's name, and its two objects' values.
    new_pool: tuple[str, Accepted] | None = None

    def recorded_in(self, state: State) -> State:
        """Add what the record must hold before this write is sent."""
        if self.edit:
            return state.attempting(self.edit)
        if self.placement:
            return state.replace(cluster=self.placement)
        if self.new_pool:
            name, values = self.new_pool
            pools = state.pools | {name: self.target.pool}
            return state.replace(pools=pools, accepted=state.accepted | values, adding=name)
        return state.with_resource(self.target) if self.action == "create" else state
