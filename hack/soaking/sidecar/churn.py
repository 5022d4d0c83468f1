"""Changes to GKENetworkParamSets, Networks and Nodes, whose number stays level."""

import itertools

from netctl.testing import ControlPlane

from ..churn import Churn
from .oracle import CASES, FINALIZER, POOL_LABEL, POOLS, Json, ranged, wrong_at_rest

PARAM_SETS = "/apis/networking.gke.io/v1/gkenetworkparamsets"
NETWORKS = "/apis/networking.gke.io/v1/networks"
NODES = "/api/v1/nodes"

_KINDS = {PARAM_SETS: "GKENetworkParamSet", NETWORKS: "Network", NODES: "Node"}
_SLOTS = {PARAM_SETS: 30, NETWORKS: 30, NODES: 12}
#: Deleted at the start while a Network uses it. No fault may let that deletion finish.
_IN_USE = "in-use"
_BLANK_SPEC = dict.fromkeys(key for case in CASES for key in case.spec)


class NetworkChurn(Churn):
    def __init__(self, plane: ControlPlane, seed: int) -> None:
        super().__init__(plane, seed)
        self._serial = itertools.count()
        self._names = {path: [self._name(path) for _ in range(n)] for path, n in _SLOTS.items()}

    def populate(self) -> None:
        self._create(PARAM_SETS, "default", {"spec": ranged("extra", "blue", "one")})
        self._create(NETWORKS, "default", _network("L3", "default"))
        self._create(NETWORKS, _IN_USE, _network("L3", _IN_USE))
        content = {"metadata": {"finalizers": [FINALIZER]}, "spec": ranged("extra", "blue", "one")}
        self._create(PARAM_SETS, _IN_USE, content)
        self._change(
            "PATCH", f"{PARAM_SETS}/{_IN_USE}/status", {"status": {"networkName": _IN_USE}}
        )
        self._change("DELETE", f"{PARAM_SETS}/{_IN_USE}")
        for path, names in self._names.items():
            for name in names:
                self._create(path, name, self._content(path))

    def read(self) -> tuple[list[Json], list[Json], list[Json]]:
        """List the GKENetworkParamSets, the Networks and the Nodes."""
        param_sets, networks, nodes = (self._send("GET", path)["items"] for path in _KINDS)
        return param_sets, networks, nodes

    def wrong_at_rest(self) -> list[str]:
        param_sets, networks, nodes = self.read()
        problems = wrong_at_rest(param_sets, networks, nodes)
        if all(found["metadata"]["name"] != _IN_USE for found in param_sets):
            problems.append("a GKENetworkParamSet was released while a Network used it")
        return problems

    def delete_all(self) -> None:
        """Delete the GKENetworkParamSets, and only then the Networks that hold some of them."""
        self._send("DELETE", PARAM_SETS)
        self._send("DELETE", NETWORKS)

    def all_gone(self) -> bool:
        return not self._send("GET", PARAM_SETS)["items"]

    def _step(self) -> None:
        path = self._random.choice([PARAM_SETS, PARAM_SETS, NETWORKS, NETWORKS, NODES])
        names, roll = self._names[path], self._random.random()
        slot = self._random.randrange(len(names))
        if roll < 0.01:
            self._change(
                "PATCH", f"{PARAM_SETS}/default", {"spec": ranged("extra", "absent", "one")}
            )
        elif roll < 0.6:
            patch = self._content(path)
            if path == PARAM_SETS:
                patch["spec"] = _BLANK_SPEC | patch["spec"]
            self._change("PATCH", f"{path}/{names[slot]}", patch)
        else:
            self._change("DELETE", f"{path}/{names[slot]}")
            # A reused name tests the handling of UIDs. New names expose state that leaks per key.
            if roll > 0.7:
                names[slot] = self._name(path)
            self._create(path, names[slot], self._content(path))

    def _name(self, path: str) -> str:
        return f"{_KINDS[path].lower().removeprefix('gkenetworkparam')}-{next(self._serial)}"

    def _content(self, path: str) -> Json:
        choose = self._random.choice
        if path == PARAM_SETS:
            return {"spec": choose(CASES).spec}
        if path == NETWORKS:
            return _network(choose(["L3", "L3", "Device"]), choose(self._names[PARAM_SETS]))
        return {"metadata": {"labels": {POOL_LABEL: choose([*POOLS, "pool-9"])}}}

    def _create(self, path: str, name: str, content: Json) -> None:
        head = {"apiVersion": "v1" if path == NODES else "networking.gke.io/v1"}
        metadata = content.get("metadata", {}) | {"name": name}
        self._change("POST", path, head | content | {"kind": _KINDS[path], "metadata": metadata})


def _network(kind: str, param_set: str) -> Json:
    reference = {"group": "networking.gke.io", "kind": "GKENetworkParamSet", "name": param_set}
    return {"spec": {"type": kind, "parametersRef": reference}}
