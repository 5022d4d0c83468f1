"""Who holds each slot and who leads, and how a replica may change that. No I/O and no clock."""

import heapq
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import msgspec

from netctl.api.model import Key
from netctl.runtime.sharding.slots import (
    ALL_SLOTS,
    SLOT_COUNT,
    ShardBy,
    Slots,
    format_slots,
    lowest,
    parse_slots,
    slot_of,
)

ANNOTATION = "netctl.io/shards"


class _Stored(msgspec.Struct):
    version: Literal[1]
    group: str
    layout: str
    revision: int
    leader: str
    slots: dict[str, str]
    leaving: list[str]


@dataclass(frozen=True)
class Table:
    """The assignment of slots to replicas, as an annotation of the election's Lease stores it."""

    #: The Lease's `holderIdentity`. Under any other holder, the annotation is a leftover.
    group: str
    #: Stands for the controllers and how each is sharded. All replicas in a table agree on it.
    layout: str
    #: Grows with each change, so that a table restored from a backup is noticed.
    revision: int = 0
    leader: str = ""
    #: By identity, in the order in which the replicas joined.
    slots: Mapping[str, Slots] = field(default_factory=dict)
    #: The replicas that are shutting down, and so are given nothing more.
    leaving: frozenset[str] = frozenset()

    @classmethod
    def from_lease(cls, lease: Mapping[str, Any]) -> Self | None:
        """Return a Lease's table, or None unless sharded replicas hold the Lease."""
        try:
            text = lease["metadata"]["annotations"][ANNOTATION]
            stored = msgspec.json.decode(text, type=_Stored)
            if stored.group != lease["spec"]["holderIdentity"]:
                return None
            slots = {replica: parse_slots(ranges) for replica, ranges in stored.slots.items()}
        except (LookupError, TypeError, ValueError):
            return None
        leaving = frozenset(stored.leaving)
        return cls(stored.group, stored.layout, stored.revision, stored.leader, slots, leaving)

    def encode(self) -> str:
        """Return the annotation's value."""
        slots = {replica: format_slots(held) for replica, held in self.slots.items()}
        leaving = sorted(self.leaving)
        stored = _Stored(1, self.group, self.layout, self.revision, self.leader, slots, leaving)
        return msgspec.json.encode(stored).decode()

    def holder(self, key: Key, shard_by: ShardBy | None = None) -> str:
        """Return the identity of the replica that holds a key, or "" if none does."""
        slot = slot_of(key, shard_by)
        return next((replica for replica, held in self.slots.items() if held >> slot & 1), "")

    def shares(self) -> dict[str, float]:
        """Return the fraction of all slots that each replica holds."""
        return {replica: held.bit_count() / SLOT_COUNT for replica, held in self.slots.items()}

    def quota(self, replica: str) -> int:
        """Return how many slots a replica should hold.

        The remainder of the division stays with the oldest of those who already have more than
        the quotient. That choice does not change while slots move, so none moves twice.
        """
        staying = [name for name in self.slots if name not in self.leaving]
        if replica not in staying:
            return 0
        each, remainder = divmod(SLOT_COUNT, len(staying))
        staying.sort(key=lambda name: self.slots[name].bit_count() <= each)
        return each + (staying.index(replica) < remainder)

    def expulsion(self, replica: str, successor: "Table | None", in_use: Slots) -> str:
        """Say why a replica of this table must stop work on seeing `successor`, or return ""."""
        if successor is None or successor.group != self.group:
            return "was deleted or taken over"
        if replica not in successor.slots:
            return "no longer lists this replica"
        if successor.revision < self.revision or in_use & ~successor.slots[replica]:
            return "was edited, or restored from a backup"
        return ""

    def revised(
        self,
        replica: str,
        *,
        released: Slots = 0,
        resigned: bool = False,
        leaving: bool = False,
        gone: Collection[str] = (),
    ) -> Self:
        """Return the table as `replica` should write it, which is this one if nothing changes.

        The replica joins if it is new. It has stopped work on the slots in `released` and, if
        `resigned`, as the leader. The replicas in `gone` can no longer be at work, and are removed.
        Whatever has no holder then goes to those who stay.
        """
        slots = {**self.slots, replica: self.slots.get(replica, 0) & ~released}
        slots = {name: held for name, held in slots.items() if name not in gone}
        leavers = frozenset(
            name for name in slots if name in self.leaving or (leaving and name == replica)
        )
        staying = [name for name in slots if name not in leavers]
        leader = self.leader
        if leader not in slots or (resigned and leader == replica):
            # The newest, which a rolling update replaces last or not at all.
            leader = staying[-1] if staying else ""
        _deal(slots, staying)
        if (slots, leader, leavers) == (self.slots, self.leader, self.leaving):
            return self
        revision = self.revision + 1
        return replace(self, revision=revision, leader=leader, slots=slots, leaving=leavers)


def _deal(slots: dict[str, Slots], takers: list[str]) -> None:
    """Give each slot that has no holder to whichever of `takers` then has fewest."""
    free = ALL_SLOTS
    for held in slots.values():
        free &= ~held
    if not (free and takers):
        return
    counts = sorted((slots[name].bit_count(), name) for name in takers)
    for _ in range(free.bit_count()):
        heapq.heapreplace(counts, (counts[0][0] + 1, counts[0][1]))
    for count, name in sorted(counts):
        # In runs, which keeps the annotation short.
        taken = lowest(free, count - slots[name].bit_count())
        slots[name] |= taken
        free ^= taken
