"""What exists in the emulated cloud, and the operations that are changing it."""

import itertools
import time
from collections.abc import Callable
from dataclasses import dataclass

from netctl.testing.gce.protocol import Json, Refusal, not_found


@dataclass
class _Running:
    name: str
    target: str
    began: float
    finish: Callable[[], None]


class Store:
    """Resources and operations by `projects/...` path. The emulator's lock guards it."""

    def __init__(self) -> None:
        self.resources: dict[str, Json] = {}
        self.operations: dict[str, Json] = {}
        self.ids = itertools.count(1001)
        self._running: list[_Running] = []

    def get(self, path: str) -> Json:
        """Return a resource, or refuse with a 404."""
        if path not in self.resources:
            raise not_found(path)
        return self.resources[path]

    def of_type(self, collection: str) -> dict[str, Json]:
        """Return all `subnetworks`, say, in every project."""
        part = f"/{collection}/"
        return {path: found for path, found in self.resources.items() if part in path}

    def require_new(self, path: str) -> None:
        """Refuse with a 409 if the name is taken."""
        if path in self.resources:
            raise Refusal("alreadyExists", f"The resource '{path}' already exists")

    def running_on(self, path: str) -> str | None:
        """Name the operation that is changing the resource, if one is."""
        return next((running.name for running in self._running if running.target == path), None)

    def begin(self, path: str, operation: Json, target: str, work: Callable[[], Json]) -> Json:
        """Start an operation. `work` runs when its time is up, and returns its error fields."""
        operation["status"] = "RUNNING"
        self.operations[path] = operation

        def finish() -> None:
            operation.update(work(), status="DONE")

        self._running.append(_Running(operation["name"], target, time.monotonic(), finish))
        return operation

    def finish_due(self, duration: float) -> None:
        """Finish the operations that have run for `duration` seconds."""
        while self._running and time.monotonic() - self._running[0].began >= duration:
            self._running.pop(0).finish()
