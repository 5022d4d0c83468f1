"""What is kept of a failed reconcile or daemon, and the Event that tells the object's user."""

from dataclasses import dataclass
from typing import Any

from netctl.api.model import Key
from netctl.base.errors import NetctlError
from netctl.base.text import describe
from netctl.cache.entries import Undecodable
from netctl.client.client import Client
from netctl.runtime.controller.declaration import Controller
from netctl.runtime.events.recorder import EventRecorder, ObjectReference

#: One or two failures are routine, and are not worth an Event.
WARN_FROM = 3


@dataclass(slots=True)
class Failure:
    """The last error of a key. The exception itself would keep the reconcile's objects alive."""

    type: type[BaseException]
    text: str
    #: Failures in a row. Conflicts are not counted.
    attempts: int
    #: The clock's time of the retry, or None if the key waits for a change.
    retry_at: float | None = None
    woken_by: str = ""
    #: What to do about it, where that is known.
    hint: str = ""

    @classmethod
    def of(cls, error: BaseException, attempts: int) -> "Failure":
        """Describe an error."""
        # A file's name can hold lone surrogates, which would make all of `status` unencodable.
        return cls(type(error), describe(error).encode(errors="replace").decode(), attempts)

    def __str__(self) -> str:
        name = self.type.__name__
        return name if self.text == name else f"{name}: {self.text}"

    @property
    def public(self) -> str:
        """What an Event may say. Other libraries' messages can hold passwords and URLs."""
        if issubclass(self.type, NetctlError):
            return self.text
        return f"{self.type.__name__} (the controller's log has the details)"


def sole_cause(error: BaseException) -> BaseException:
    """Take a single error out of the groups that TaskGroups have wrapped it in."""
    while isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:
        error = error.exceptions[0]
    return error


class Warnings:
    """Records Warning Events on a controller's objects."""

    def __init__(
        self, controller: Controller[Any], client: Client, recorder: EventRecorder
    ) -> None:
        self._controller, self._client, self._recorder = controller, client, recorder

    def failed(self, key: Key, reason: str, failure: Failure) -> None:
        """Say that work on an object keeps failing, if the object is there."""
        for informer in filter(None, (self._controller.informer, self._controller.unselected)):
            try:
                obj = informer.lister.get(key)
            except NetctlError:
                return
            if obj is not None:
                self._record(key, informer.kind.meta(obj).uid, reason, failure.public)
                return

    def undecodable(self, found: Undecodable) -> None:
        """Say that an object does not fit the controller's model."""
        held_up = found.terminating and self._controller.functions.finalizers
        effect = "cannot be cleaned up" if held_up else "is not reconciled"
        note = f"this object {effect} until it fits the controller's model: {found.error}"
        self._record(found.key, found.uid, "DecodeFailed", note)

    def _record(self, key: Key, uid: str, reason: str, note: str) -> None:
        kind = self._controller.informer.kind
        version = self._client.discovery.api_version(kind)
        regarding = ObjectReference(version, kind.name, key.name, key.namespace, uid)
        self._recorder.record(regarding, "Warning", reason, f"{self._controller.name}: {note}")
