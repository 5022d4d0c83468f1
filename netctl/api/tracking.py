"""What a model remembers of how it came to be as it is, so that a write need not guess.

Decoding records nothing here, which keeps reads cheap. A part gets its `Notes` when it is built
by a call, when a field is assigned, or when one of its lists of parts is first looked at.
"""

import itertools
from collections.abc import Callable
from typing import Any

#: Orders assignments, so that an edit can tell its own from earlier ones.
tick = itertools.count(1).__next__
#: The tick of a field that was passed to the constructor.
GIVEN = 0


class Tracked:
    """The base that gives a model room for what it remembers. Both slots start unset."""

    #: A part's `Notes`, and the JSON that a whole object was read from.
    __slots__ = ("__notes__", "__read_from__")


class Notes:
    """What has been done to one part of an object."""

    __slots__ = ("as_read", "assigned", "built", "implied", "lineage")

    def __init__(self) -> None:
        #: When each field was last assigned.
        self.assigned: dict[str, int] = {}
        #: What each field held before it was assigned, and each list or map of parts at first.
        self.as_read: dict[str, Any] = {}
        #: Whether it was made by a call of its class, and so is no stored part.
        self.built = False
        #: Whether netctl made it in place of an absent part, so that its defaults mean nothing.
        self.implied = False
        #: Shared by a part and its copies.
        self.lineage: object = None

    def copy(self, copy_value: Callable[[Any], Any]) -> "Notes":
        """Return the notes for a copy of the part, whose fields `copy_value` has copied."""
        self.lineage = self.lineage or object()
        notes = Notes()
        notes.assigned = dict(self.assigned)
        notes.as_read = {name: copy_value(value) for name, value in self.as_read.items()}
        notes.built, notes.implied, notes.lineage = self.built, self.implied, self.lineage
        return notes


#: These bypass the model's `__setattr__`, and work on a frozen one too.
set_notes: Callable[[object, Notes | None], None] = vars(Tracked)["__notes__"].__set__
set_read_from: Callable[[object, bytes | None], None] = vars(Tracked)["__read_from__"].__set__


def notes_of(part: object) -> Notes | None:
    """Return a part's notes; None if nothing has been done to it, or it is no `Model`."""
    return getattr(part, "__notes__", None) if isinstance(part, Tracked) else None


def start_notes(part: object) -> Notes:
    """Return a part's notes, first giving it empty ones if it has none."""
    notes: Notes | None = getattr(part, "__notes__", None)
    if notes is None:
        set_notes(part, notes := Notes())
    return notes


def track_items(model: type, name: str) -> None:
    """Have a field that holds a list or map of parts note its items when it is first looked at.

    Nothing can reorder or remove an item before that, so the note says where each one was read.
    """
    slot = getattr(model, name)
    if isinstance(slot, property):
        return

    def get(part: object) -> Any:
        value, as_read = slot.__get__(part), start_notes(part).as_read
        if name not in as_read:
            as_read[name] = _copy_containers(value)
        return value

    setattr(model, name, property(get, slot.__set__))


def _copy_containers(value: Any) -> Any:
    if isinstance(value, list):
        return [item if isinstance(item, Tracked) else _copy_containers(item) for item in value]
    if isinstance(value, dict):
        return {key: _copy_containers(item) for key, item in value.items()}
    return value
