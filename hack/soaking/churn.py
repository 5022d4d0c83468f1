"""A seeded stream of changes to objects, which goes on through every fault."""

import http.client
import random
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from netctl import Json
from netctl.testing import ControlPlane, RequestFailed
from netctl.testing.controlplane.process import wait_until

_PERIOD = 0.1


class Churn(ABC):
    """The changes depend on the seed alone. Where they fall among the faults depends on timing."""

    def __init__(self, plane: ControlPlane, seed: int) -> None:
        self.changes = 0
        self._plane, self._random = plane, random.Random(seed)
        self._turn = threading.Lock()

    @abstractmethod
    def populate(self) -> None:
        """Create the first objects."""

    @abstractmethod
    def delete_all(self) -> None:
        """Delete every object."""

    @abstractmethod
    def all_gone(self) -> bool:
        """Say whether those deletions have finished."""

    @abstractmethod
    def wrong_at_rest(self) -> list[str]:
        """List what is not yet as it must be once changes and faults have stopped."""

    @abstractmethod
    def _step(self) -> None:
        """Make the next change."""

    @contextmanager
    def running(self) -> Iterator[None]:
        """Make changes, on a thread, for the length of a block."""
        done = threading.Event()

        def work() -> None:
            while not done.wait(_PERIOD):
                with self._turn:
                    self._step()

        with ThreadPoolExecutor(1) as thread:
            working = thread.submit(work)
            try:
                yield
            finally:
                done.set()
        working.result()

    @contextmanager
    def held(self) -> Iterator[None]:
        """Make no change for the length of a block."""
        with self._turn:
            yield

    def _change(self, method: str, path: str, body: Json | None = None) -> None:
        self.changes += bool(self._send(method, path, body))

    def _send(self, method: str, path: str, body: Json | None = None) -> Json:
        """Keep trying while the server is away. A clash with a finalizer gives an empty reply."""
        reply: Json = {}

        def answered() -> bool:
            try:
                reply.update(self._plane.request(method, path, body))
            except (OSError, http.client.HTTPException):
                return False
            except RequestFailed as error:
                if error.status in (400, 422):
                    raise
                return method != "GET" and error.status in (404, 409)
            return True

        wait_until(answered, f"an answer to {method} {path}")
        return reply
