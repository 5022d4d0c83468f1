"""The slots that this replica holds, and the work under way in each. No I/O."""

from collections.abc import Callable

from netctl.base.waiting import Signal
from netctl.runtime.sharding.slots import Slots, lowest


class Holdings:
    """A slot is open, then closing until its work has ended, then released by a write."""

    def __init__(self) -> None:
        #: New work may start in these.
        self.open: Slots = 0
        #: No new work may start in these, but the table still gives them to this replica.
        self.closing: Slots = 0
        #: Every write that earlier holders made in the open slots had finished by this time.
        self.gained_at = 0.0
        #: Notified when slots open, and when one that is closing has drained.
        self.changed = Signal()
        #: Each is called with slots that have just been closed.
        self.on_close: list[Callable[[Slots], None]] = []
        self._pins: dict[int, int] = {}

    @property
    def drained(self) -> Slots:
        """The closing slots in which no work is left."""
        return self.closing and self.closing & ~self._busy()

    @property
    def in_use(self) -> Slots:
        """The slots in which work is under way, or may start."""
        return self.open | self._busy()

    def pin(self, slot: int) -> None:
        """Keep a slot from being released until `unpin`."""
        self._pins[slot] = self._pins.get(slot, 0) + 1

    def unpin(self, slot: int) -> None:
        """Undo one `pin`."""
        if left := self._pins.pop(slot) - 1:
            self._pins[slot] = left
        elif self.closing >> slot & 1:
            self.changed.notify()

    def is_pinned(self, slot: int) -> bool:
        """Say whether work is under way in a slot."""
        return slot in self._pins

    def shrink_to(self, count: int) -> None:
        """Close open slots until no more than `count` are left.

        Busy ones are not spared: with daemons every slot that has a key is busy, and only empty
        slots would move.
        """
        surplus = self.open.bit_count() - count
        if surplus <= 0:
            return
        closed = lowest(self.open, surplus)
        self.open ^= closed
        self.closing |= closed
        for callback in self.on_close:
            callback(closed)

    def assign(self, slots: Slots, now: float, *, released: Slots = 0) -> None:
        """Take in the slots that the table gives this replica. New ones open.

        `released` are those that a successful write has just given up. Only then may a closed slot
        open again: until then, an earlier write whose reply was lost might still give it away.
        """
        self.closing &= slots & ~released
        if gained := slots & ~self.open & ~self.closing:
            self.open |= gained
            self.gained_at = now
            self.changed.notify()

    def _busy(self) -> Slots:
        return sum(1 << slot for slot in self._pins)
