"""The faults. Each method does one to the leader or to all, lets it act, and undoes it."""

import random
import signal
import time
from collections.abc import Callable, Iterator

from netctl.testing import ControlPlane, FaultRelay, GceEmulator
from netctl.testing.relay.faults import RelayedRequest

from .churn import Churn
from .fleet import Fleet, Replica

Fault = Callable[[], None]


class Faults:
    """Their order, lengths and kinds of error depend on the seed alone."""

    def __init__(
        self, plane: ControlPlane, gce: GceEmulator, fleet: Fleet, churn: Churn, seed: int
    ) -> None:
        self._plane, self._gce, self._fleet, self._churn = plane, gce, fleet, churn
        self._random = random.Random(seed)
        #: For each signal, the seconds that it took until there was another leader.
        self.takeovers: dict[str, list[float]] = {}
        self._lethal = [self.kill_leader, self.freeze_leader, self.terminate_leader]
        self._breaks = [self.silence_connections, self.cut_connections, self.restart_apiserver]
        self._mild = [
            *(self.fail_cloud, self.lose_replies, self.hang_cloud, self.expire_watches),
            *(self.refuse_writes, self.delay_watches),
        ]

    def failover(self) -> tuple[list[Fault], Iterator[Fault]]:
        """Return faults that end leaders: those that every run has, and an endless supply."""
        return self._breaks + self._lethal, self._dealt(
            2 * self._lethal + self._breaks + self._mild
        )

    def endurance(self) -> tuple[list[Fault], Iterator[Fault]]:
        """Return, likewise, faults that a leader with a long Lease must outlive."""
        return self._mild, self._dealt(self._breaks + 2 * self._mild)

    def kill_leader(self) -> None:
        self._depose(self._fleet.leader(), signal.SIGKILL)

    def terminate_leader(self) -> None:
        self._depose(self._fleet.leader(), signal.SIGTERM)

    def freeze_leader(self) -> None:
        """It wakes to a heap of changes, after another has taken over, and must write none."""
        # Election is not fencing: a write frozen between its check and its system call may land.
        with self._churn.held():
            leader = self._fleet.until(self._quiet_leader, "the leader to finish its writes")
            leader.signal(signal.SIGSTOP)
        self._depose(leader, signal.SIGSTOP)
        leader.signal(signal.SIGCONT)
        self._fleet.until(leader.exited, f"{leader.user} to see that it has lost the Lease")

    def restart_apiserver(self) -> None:
        self._plane.restart_apiserver()

    def silence_connections(self) -> None:
        """This one is not undone: the replica has to notice."""
        self._relay().silence()
        self._last()

    def cut_connections(self) -> None:
        self._spoil(FaultRelay.cut)

    def expire_watches(self) -> None:
        self._spoil(FaultRelay.expire_watches)

    def delay_watches(self) -> None:
        self._spoil(lambda relay: relay.delay(1.5, watches_only=True))

    def lose_replies(self) -> None:
        self._spoil(lambda relay: relay.lose_reply(when=_is_work, times=None))

    def refuse_writes(self) -> None:
        status = self._random.choice([403, 429, 500, 503])
        self._spoil(lambda relay: relay.fail(status, when=_is_work))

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

    def _depose(self, leader: Replica, number: signal.Signals) -> None:
        began = time.monotonic()
        leader.signal(number)
        self._fleet.until(lambda: self._fleet.leader() is not leader, "another leader")
        self.takeovers.setdefault(number.name, []).append(time.monotonic() - began)

    def _quiet_leader(self) -> Replica | None:
        leader, name = self._fleet.leader(), "workqueue_work_duration_seconds_count"
        done = leader.metric(name)
        self._fleet.wait(0.5)
        return leader if done and leader.metric(name) == done else None

    def _relay(self) -> FaultRelay:
        return self._fleet.leader().relay

    def _spoil(self, fault: Callable[[FaultRelay], object]) -> None:
        fault(relay := self._relay())
        self._last()
        relay.heal()

    def _last(self) -> None:
        self._fleet.wait(self._random.uniform(1, 3))

    def _dealt(self, deck: list[Fault]) -> Iterator[Fault]:
        shuffler = random.Random(self._random.random())
        while True:
            yield from shuffler.sample(deck, len(deck))


def _is_work(request: RelayedRequest) -> bool:
    return request.method != "GET" and "/leases" not in request.path
