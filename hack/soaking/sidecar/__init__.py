"""The soak of `netctl run`: two elected replicas, and the Google Cloud emulator."""

from collections.abc import Iterator
from contextlib import ExitStack

from netctl.controllers.kinds import Network, ParamSet
from netctl.runtime.manifests import crd_for
from netctl.testing import ControlPlane, FaultRelay, GceEmulator

from ..churn import Churn
from ..faults import Faults
from ..fleet import Fleet, Replica
from ..history import History
from ..soak import Soak
from . import oracle
from .churn import NetworkChurn


class SidecarFaults(Faults):
    """They strike the leader, or the cloud."""

    def __init__(
        self, plane: ControlPlane, gce: GceEmulator, fleet: Fleet, churn: Churn, seed: int
    ) -> None:
        super().__init__(plane, fleet, churn, seed)
        self._gce = gce
        self._mild += self.fail_cloud, self.hang_cloud, self.answer_404_for_networks

    def fail_cloud(self) -> None:
        self._gce.fail_with = self._random.choice(
            ["backendError", "forbidden", "rateLimitExceeded", "authError", "html", "htmlNotFound"]
        )
        self._last()
        self._gce.fail_with = None

    def hang_cloud(self) -> None:
        self._gce.hang = True
        self._fleet.wait(self._random.uniform(4, 6))  # netctl gives up on a call after 4 s
        self._gce.hang = False

    def answer_404_for_networks(self) -> None:
        """A cache that took this for their deletion would release what the Networks use."""
        self._spoil(lambda relay: relay.misroute(path="/networks"))

    def _victim(self) -> Replica:
        return self._fleet.leader()

    def _has_moved(self, victim: Replica) -> bool:
        return self._fleet.leader() is not victim


class SidecarSoak(Soak):
    def __init__(self, stack: ExitStack, duration: float, seed: int) -> None:
        users = [f"replica-{number}" for number in range(1, 30 + int(duration))]
        super().__init__(stack, duration, users)
        plane, enter = self.plane, stack.enter_context
        plane.install_crds(crd_for(ParamSet), crd_for(Network))
        gce = enter(GceEmulator())
        for subnet in oracle.SUBNETS:
            gce.add_subnet(*subnet)
        config = gce.write_config(self.workspace.folder / "gce.conf", "cluster", "nodes")
        flags = [f"--cloud-config={config}", f"--cluster-cidr={oracle.CLUSTER_CIDR}"]
        relays = [enter(FaultRelay(plane)) for _ in range(2)]
        arguments = ["-m", "netctl", "run", *flags]
        self.fleet = Fleet(self.workspace, relays, iter(users), arguments, gce.environ)
        self.churn = NetworkChurn(plane, seed)
        self.faults = SidecarFaults(plane, gce, self.fleet, self.churn, seed)

    def audit(self, history: History) -> Iterator[str]:
        yield from history.stray_writes()
        yield from wrong_statuses(history)


def wrong_statuses(history: History) -> Iterator[str]:
    """Name each `Ready` that was wrong when it was stored."""
    if not history.stored:
        yield "the audit log shows no status, so it proves nothing"
    for written in history.stored:
        if problem := oracle.wrong_condition(written):
            yield f"at version {written['metadata']['resourceVersion']}, {problem}"
