"""The `netctl.io/state` annotation: a stored format, from which deletion works.

Fields may be added with a default. Any other change needs a new `VERSION`, and code that goes on
reading the old one. Version 2 added routers and updates, which a reader of version 1 would reject
or, worse, half understand. Each field of version 1 means what it did.
"""

import hashlib
from typing import Any, Literal, Self

import msgspec

from netctl import Json, NetctlError
from netctl.admission import Finding
from netctl.cloud import ClusterId, Failure, GkeCluster
from netctl.controllers.managedcluster.kinds import (
    POOL,
    STATE,
    annotations,
    dig,
    located,
    name_of,
    namespace_of,
)

VERSION = 2
_MOST_ATTEMPTS = 16
OWNER_KEY = "netctl-owner"
#: The path at which `Accepted` holds the name of a MachinePool's GCPManagedMachinePool.
POOL_REF = "template.spec.infrastructureRef.name"

Action = Literal["create", "update", "delete"]
#: The implemented fields, normalised: by object or subnet, then by path.
Accepted = dict[str, dict[str, Any]]


class UnreadableState(NetctlError):
    """The record cannot be trusted, so nothing may be created or deleted."""

    def finding(self, managed: Json) -> Finding:
        """Report it against the GCPManagedCluster that has the record."""
        field = located(managed, f"metadata.annotations[{STATE}]")
        return Finding(field, "StateUnreadable", str(self))


class _Stored(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True):
    def replace(self, **changes: Any) -> Self:
        """Return a copy with some fields changed."""
        return msgspec.structs.replace(self, **changes)


class Resource(_Stored, frozen=True):
    """The full identity of something in the cloud. A pool has its cluster's `name`."""

    kind: Literal["network", "subnet", "router", "cluster", "pool"]
    project: str
    name: str
    location: str = ""
    pool: str = ""

    @property
    def cluster_id(self) -> ClusterId:
        return ClusterId(self.project, self.location, self.name)

    def __str__(self) -> str:
        return f"{self.kind} {self.pool or self.name}"


class Edit(_Stored, frozen=True):
    """A new value for one field of `State.accepted`. None stands for empty or false."""

    key: str
    path: str
    value: Any = None


class _Write(_Stored, frozen=True):
    action: Action
    target: Resource

    def is_for(self, action: Action, target: Resource) -> bool:
        return (self.action, self.target) == (action, target)


class Pending(_Write, frozen=True):
    """A write that was about to be sent. With no `operation`, its outcome is unknown."""

    request_id: str
    sent_at: float
    operation: str = ""
    #: What an update puts into effect.
    edit: Edit | None = None


class FailedWrite(_Write, frozen=True):
    """The last write, which failed and is not repeated before `retry_at`."""

    kind: Failure
    message: str
    count: int
    retry_at: float


class ClusterRecord(_Stored, frozen=True):
    """The GKE cluster, from just before it is asked for. Once `built`, it is never made again."""

    target: Resource
    network: Resource
    subnet: str
    rule: str
    pod_range: str = ""
    service_range: str = ""
    built: bool = False


class State(_Stored, frozen=True):
    """All that netctl remembers of one cluster. `pools` maps object names to node pool names."""

    version: int
    owner: str
    salt: str
    capi_cluster: str = ""
    control_plane: str = ""
    pools: dict[str, str] = {}
    #: The spec that is in effect. An edit arrives here once the cloud has carried it out.
    accepted: Accepted = {}
    resources: list[Resource] = []
    cluster: ClusterRecord | None = None
    pending: Pending | None = None
    failed: FailedWrite | None = msgspec.field(default=None, name="setback")
    #: Edits that were sent, and neither succeeded nor were refused. They may have taken effect.
    attempted: list[Edit] = []
    #: The edit whose operation last failed. GKE may show its value though some nodes lack it.
    interrupted: Edit | None = None
    #: The entry of `pools` that has been asked for and not yet seen in the cluster.
    adding: str = ""
    #: Of the spec that was last seen. It is empty in a record of version 1.
    digest: str = ""
    #: When that spec was first seen.
    seen_at: float = 0
    #: Whether an older netctl refused that spec, which is then not acted on until it is edited.
    held: bool = False

    @property
    def claimed(self) -> bool:
        """Whether the spec has ever passed the preflight."""
        return bool(self.accepted)

    @property
    def mark(self) -> str:
        """What tells this cluster's resources from all others."""
        return hashlib.sha256(f"{self.owner}/{self.salt}".encode()).hexdigest()[:32]

    def marked(self, description: str) -> str:
        """Add the mark to the description of a network or subnet."""
        return f"{description} {OWNER_KEY}={self.mark}".lstrip()

    def is_marked(self, description: str) -> bool:
        return description.endswith(self.marked(""))

    def owns(self, cluster: GkeCluster | None) -> bool:
        return cluster is not None and cluster.labels.get(OWNER_KEY) == self.mark

    def is_creating(self, target: Resource) -> bool:
        """Say whether `target` has been asked for, with no word yet that it is finished."""
        return self.pending is not None and self.pending.is_for("create", target)

    def with_resource(self, target: Resource) -> Self:
        """Return a copy that has `target` among the resources to delete."""
        known = target in self.resources
        return self if known else self.replace(resources=[*self.resources, target])

    def without_pool(self, name: str) -> Self:
        """Return a copy that has forgotten this GCPManagedMachinePool, and its MachinePool."""
        keys = {key for key, values in self.accepted.items() if values.get(POOL_REF) == name}
        keys.add(f"{POOL}/{name}")
        return self.replace(
            pools={key: value for key, value in self.pools.items() if key != name},
            accepted={key: values for key, values in self.accepted.items() if key not in keys},
            attempted=[edit for edit in self.attempted if edit.key not in keys],
            adding="" if self.adding == name else self.adding,
        )

    def possible_values(self, key: str, path: str) -> list[Any]:
        """List the values that the cloud may have for a field. The accepted one is first."""
        tried = (edit.value for edit in self.attempted if (edit.key, edit.path) == (key, path))
        return [self.accepted.get(key, {}).get(path), *tried]

    def attempting(self, edit: Edit) -> Self:
        """Return a copy in which `edit` is about to be sent."""
        others = [earlier for earlier in self.attempted if earlier != edit]
        return self.replace(attempted=[*others, edit][-_MOST_ATTEMPTS:])

    def accepting(self, edit: Edit) -> Self:
        """Return a copy in which `edit` is in effect."""
        values = self.accepted.get(edit.key, {}) | {edit.path: edit.value}
        attempted = [e for e in self.attempted if (e.key, e.path) != (edit.key, edit.path)]
        return self.replace(
            accepted=self.accepted | {edit.key: {path: v for path, v in values.items() if v}},
            attempted=attempted,
            interrupted=self.interrupted if self.interrupted in attempted else None,
        )

    def encode(self) -> str:
        return msgspec.json.encode(self).decode()


class _Versioned(msgspec.Struct):
    version: int


def read_state(managed: Json) -> State:
    """Read a GCPManagedCluster's record. It is blank if there is none, or if it is a copy's."""
    owner = f"{namespace_of(managed)}/{name_of(managed)}"
    blank = State(VERSION, owner, dig(managed, "metadata.uid", ""))
    text = annotations(managed).get(STATE)
    if text is None:
        # Since version 2, a record is stored before a refusal is. So this one is an older netctl's.
        return blank.replace(held=_is_refused(managed))
    try:
        version = msgspec.json.decode(text, type=_Versioned).version
        if version not in (1, VERSION):
            raise UnreadableState(
                f"it has version {version} and this netctl reads up to {VERSION}; upgrade netctl"
            )
        state = msgspec.json.decode(text, type=State)
    except (msgspec.DecodeError, RecursionError) as error:
        raise UnreadableState(f"{error}; restore it from a backup") from None
    if state.owner != owner:
        return blank
    return (
        state if version == VERSION else state.replace(version=VERSION, held=_is_refused(managed))
    )


def _is_refused(managed: Json) -> bool:
    return any(
        (dig(found, "type", ""), dig(found, "status", "")) == ("SpecAccepted", "False")
        for found in dig(managed, "status.conditions", list[Json]())
    )
