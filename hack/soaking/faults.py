"""The faults of both soaks. Each method causes one, lets it act, and undoes it."""

import random
import shutil
import signal
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator

from netctl.testing import ControlPlane, FaultRelay
from netctl.testing.relay.faults import RelayedRequest

from .churn import Churn
from .fleet import Fleet, Replica

Fault = Callable[[], None]


class Faults(ABC):
    """Their order, lengths and kinds of error depend on the seed alone."""

    def __init__(self, plane: ControlPlane, fleet: Fleet, churn: Churn, seed: int) -> None:
        self._plane, self._fleet, self._churn = plane, fleet, churn
        self._random = random.Random(seed)
        #: For each signal, the seconds that it took until others had taken over the work.
        self.takeovers: dict[str, list[float]] = {}
        self._lethal = [self.kill_replica, self.freeze_replica, self.terminate_replica]
        self._breaks = [self.silence_connections, self.cut_connections, self.restart_apiserver]
        self._mild = [
            *(self.lose_replies, self.expire_watches, self.answer_404),
            *(self.refuse_writes, self.delay_watches),
        ]

    def failover(self) -> tuple[list[Fault], Iterator[Fault]]:
        """Return faults that end processes: those that every run has, and an endless supply."""
        return self._breaks + self._lethal, self._dealt(
            2 * self._lethal + self._breaks + self._mild
        )

    def endurance(self) -> tuple[list[Fault], Iterator[Fault]]:
        """Return, likewise, faults that processes with a long Lease must outlive."""
        breaks = [*self._breaks, self.restore_etcd]
        return [*self._mild, self.restore_etcd], self._dealt(breaks + 2 * self._mild)

    @abstractmethod
    def _victim(self) -> Replica:
        """Wait for a replica that is at work."""

    @abstractmethod
    def _has_moved(self, victim: Replica) -> bool:
        """Say whether other replicas have taken over all of this one's work."""

    def kill_replica(self) -> None:
        self._depose(self._victim(), signal.SIGKILL)

    def terminate_replica(self) -> None:
        self._depose(self._victim(), signal.SIGTERM)

    def freeze_replica(self) -> None:
        """It wakes to a heap of changes, after others have taken over, and must write none."""
        # A Lease is not fencing: a write frozen between its check and its system call may land.
        with self._churn.held():
            victim = self._fleet.until(self._quiet_victim, "a replica to finish its writes")
            victim.signal(signal.SIGSTOP)
        self._depose(victim, signal.SIGSTOP)
        victim.signal(signal.SIGCONT)
        self._fleet.until(victim.exited, f"{victim.user} to see that it has lost its Lease")

    def restore_etcd(self) -> None:
        """Lose the last few seconds of changes, the replicas' own writes included."""
        backup = self._plane.backup_etcd()
        self._last()
        self._plane.restore_etcd(backup)
        shutil.rmtree(backup)

    def answer_404(self) -> None:
        self._spoil(FaultRelay.misroute)

    def restart_apiserver(self) -> None:
        self._plane.restart_apiserver()

    def silence_connections(self) -> None:
        """This one is not undone: the replica has to notice."""
        self._victim().relay.silence()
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

    def _depose(self, victim: Replica, number: signal.Signals) -> None:
        began = time.monotonic()
        victim.signal(number)
        self._fleet.until(lambda: self._has_moved(victim), f"the work of {victim.user} to move")
        self.takeovers.setdefault(number.name, []).append(time.monotonic() - began)

    def _quiet_victim(self) -> Replica | None:
        victim, name = self._victim(), "workqueue_work_duration_seconds_count"
        done = victim.metric(name)
        self._fleet.wait(0.5)
        return victim if done and victim.metric(name) == done else None

    def _spoil(self, fault: Callable[[FaultRelay], object]) -> None:
        fault(relay := self._victim().relay)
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
