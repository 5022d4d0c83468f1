"""A seeded stream of changes to sets, Networks and Nodes, whose number stays level."""

import http.client
import itertools
import random
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from netctl.testing import ControlPlane, RequestFailed
from netctl.testing.controlplane.process import wait_until

from .oracle import CASES, POOL_LABEL, POOLS, Json, ranged

SETS = "/apis/networking.gke.io/v1/gkenetworkparamsets"
NETWORKS = "/apis/networking.gke.io/v1/networks"
NODES = "/api/v1/nodes"

_KINDS = {SETS: "GKENetworkParamSet", NETWORKS: "Network", NODES: "Node"}
_SLOTS = {SETS: 30, NETWORKS: 30, NODES: 12}
_PERIOD = 0.1
_BLANK_SPEC = dict.fromkeys(key for case in CASES for key in case.spec)


class Churn:
    """The changes depend on the seed alone. Where they fall among the faults depends on timing."""

    def __init__(self, plane: ControlPlane, seed: int) -> None:
        self.changes = 0
        self._plane, self._random = plane, random.Random(seed)
        self._serial = itertools.count()
        self._names = {path: [self._name(path) for _ in range(n)] for path, n in _SLOTS.items()}
        self._turn = threading.Lock()

    def populate(self) -> None:
        """Create the first objects."""
        self._create(SETS, "default", {"spec": ranged("extra", "blue", "one")})
        self._create(NETWORKS, "default", _network("L3", "default"))
        for path, names in self._names.items():
            for name in names:
                self._create(path, name, self._content(path))

    def read(self) -> tuple[list[Json], list[Json], list[Json]]:
        """List the sets, the Networks and the Nodes."""
        sets, networks, nodes = (self._send("GET", path)["items"] for path in _KINDS)
        return sets, networks, nodes

    def delete_all(self) -> None:
        """Delete the sets, and only then the Networks that hold some of them."""
        self._send("DELETE", SETS)
        self._send("DELETE", NETWORKS)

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

    def _step(self) -> None:
        path = self._random.choice([SETS, SETS, NETWORKS, NETWORKS, NODES])
        names, roll = self._names[path], self._random.random()
        slot = self._random.randrange(len(names))
        if roll < 0.01:
            self._change("PATCH", f"{SETS}/default", {"spec": ranged("extra", "absent", "one")})
        elif roll < 0.6:
            patch = self._content(path)
            if path == SETS:
                patch["spec"] = _BLANK_SPEC | patch["spec"]
            self._change("PATCH", f"{path}/{names[slot]}", patch)
        else:
            self._change("DELETE", f"{path}/{names[slot]}")
            # A name that comes back tests UIDs; ever new ones show whatever is kept for each key.
            if roll > 0.7:
                names[slot] = self._name(path)
            self._create(path, names[slot], self._content(path))

    def _name(self, path: str) -> str:
        return f"{_KINDS[path].lower().removeprefix('gkenetworkparam')}-{next(self._serial)}"

    def _content(self, path: str) -> Json:
        choose = self._random.choice
        if path == SETS:
            return {"spec": choose(CASES).spec}
        if path == NETWORKS:
            return _network(choose(["L3", "L3", "Device"]), choose(self._names[SETS]))
        return {"metadata": {"labels": {POOL_LABEL: choose([*POOLS, "pool-9"])}}}

    def _create(self, path: str, name: str, content: Json) -> None:
        head = {"apiVersion": "v1" if path == NODES else "networking.gke.io/v1"}
        metadata = content.get("metadata", {}) | {"name": name}
        self._change("POST", path, head | content | {"kind": _KINDS[path], "metadata": metadata})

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


def _network(kind: str, set_name: str) -> Json:
    reference = {"group": "networking.gke.io", "kind": "GKENetworkParamSet", "name": set_name}
    return {"spec": {"type": kind, "parametersRef": reference}}
