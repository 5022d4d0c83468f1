"""The soak of sharding: three replicas of a small operator, which watches three namespaces."""

import signal
from collections.abc import Iterator
from contextlib import ExitStack

from netctl import Json, Key
from netctl.runtime.sharding.slots import SLOT_COUNT
from netctl.testing import ControlPlane, FaultRelay

from ..faults import Faults
from ..fleet import Fleet, Replica
from ..history import History
from ..soak import Soak
from . import program
from .churn import NAMESPACES, ItemChurn

_HOME = "operator"
_RBAC = "/apis/rbac.authorization.k8s.io/v1"


class ShardedFaults(Faults):
    """They strike any one replica."""

    _churn: ItemChurn

    def __init__(self, plane: ControlPlane, fleet: Fleet, churn: ItemChurn, seed: int) -> None:
        super().__init__(plane, fleet, churn, seed)
        self._lethal += self.lose_a_namespace, self.roll_to_elected_and_back

    def lose_a_namespace(self) -> None:
        """Revoke the rights in one, and restart every replica. The other namespaces must go on."""
        fleet, lost = self._fleet, self._random.choice(NAMESPACES)
        self._plane.request("DELETE", f"{_RBAC}/namespaces/{lost}/rolebindings/soak")
        self._restart_each()
        with self._churn.held():
            fleet.until(lambda: not self._churn.wrong_at_rest(but=lost), "the other namespaces")
        named = f"namespace {lost}"
        fleet.until(
            lambda: all(named in replica.process.log() for replica in fleet.replicas),
            f"each replica to name the {named}",
        )
        _grant(self._plane, lost)

    def restore_etcd(self) -> None:
        with self._churn.losing_writes():
            super().restore_etcd()

    def roll_to_elected_and_back(self) -> None:
        for flag in ("--sharded=false", "--sharded"):
            self._fleet.arguments[-1] = flag
            self._restart_each()
            self._fleet.leader()
            self._fleet.wait(1)

    def _restart_each(self) -> None:
        fleet = self._fleet
        for place in range(len(fleet.replicas)):
            old = fleet.until(lambda place=place: self._if_up(place), "a replica to be up")
            old.signal(signal.SIGTERM)
            fleet.until(old.exited, "an exit at SIGTERM")
            fleet.until(lambda place=place: self._if_up(place), "its successor to be up")

    def _if_up(self, place: int) -> Replica | None:
        replica = self._fleet.replicas[place]
        return replica if replica.get("/healthz")[0] else None

    def _victim(self) -> Replica:
        place, replicas = self._random.randrange(3), self._fleet.replicas
        self._fleet.until(lambda: replicas[place].metric("netctl_shard_slots"), "a share")
        return replicas[place]

    def _has_moved(self, victim: Replica) -> bool:
        others = [replica for replica in self._fleet.replicas if replica is not victim]
        return sum(replica.metric("netctl_shard_slots") for replica in others) == SLOT_COUNT


class ShardedSoak(Soak):
    def __init__(self, stack: ExitStack, duration: float, seed: int) -> None:
        super().__init__(stack, duration)
        plane = self.plane
        for namespace in (_HOME, *NAMESPACES):
            plane.request("POST", "/api/v1/namespaces", {"metadata": {"name": namespace}})
            _grant(plane, namespace)
        # All are made now, so that a restore of etcd loses none.
        accounts = [f"replica-{number}" for number in range(1, 30 + int(duration / 2))]
        for name in accounts:
            path = f"/api/v1/namespaces/{_HOME}/serviceaccounts"
            plane.request("POST", path, {"metadata": {"name": name}})
        users = (f"system:serviceaccount:{_HOME}:{name}" for name in accounts)
        relays = [stack.enter_context(FaultRelay(plane)) for _ in range(3)]
        arguments = [
            program.__file__,
            f"--watch-namespace={','.join(NAMESPACES)}",
            f"--leader-elect-resource-namespace={_HOME}",
            "--sharded",
        ]
        self.fleet = Fleet(self.workspace, relays, users, arguments, {})
        self.churn = churn = ItemChurn(plane, seed)
        self.faults = ShardedFaults(plane, self.fleet, churn, seed)

    def audit(self, history: History) -> Iterator[str]:
        # Events are sent after their reconcile has ended, so they may trail a hand-over.
        history.writes = [r for r in history.writes if r["objectRef"]["resource"] != "events"]
        if len({record["user"]["username"] for record in history.writes if _key(record)}) < 3:
            yield "the audit log shows fewer than three writers, so it proves nothing"
        yield from history.stray_writes(_key)


def _key(record: Json) -> Key | None:
    namespace, name = record["objectRef"]["namespace"], record["objectRef"]["name"]
    return None if name.endswith(program.BY_LEADER) else Key(namespace, name)


def _grant(plane: ControlPlane, namespace: str) -> None:
    binding = {
        "metadata": {"name": "soak"},
        "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "Group", "name": f"system:serviceaccounts:{_HOME}"}],
    }
    plane.request("POST", f"{_RBAC}/namespaces/{namespace}/rolebindings", binding)
