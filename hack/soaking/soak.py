"""One soak from start to end.

In its first stretch processes are ended, and Leases are short. In its second no process may end, so
that a leak has time to show. Each is made of rounds: faults under churn, then a rest in which
every object must come right, before any later change or restart can cover for a lost event.
"""

import itertools
import json
import statistics
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing

from netctl.testing import ControlPlane
from netctl.testing.controlplane.process import Workspace, write_private

from . import usage
from .churn import Churn
from .faults import Fault, Faults
from .fleet import Fleet, Stuck
from .history import POLICY, History

_FAILOVER_SHARE = 0.45
_ROUND = 12
_BETWEEN_FAULTS = 1


class Soak(ABC):
    """Sets up on `stack`, which ends everything that was started. A subclass adds the rest."""

    fleet: Fleet
    churn: Churn
    faults: Faults

    def __init__(self, stack: ExitStack, duration: float, users: Sequence[str] = ()) -> None:
        self.workspace = stack.enter_context(closing(Workspace()))
        policy = write_private(self.workspace.folder / "audit.json", json.dumps(POLICY))
        flags = [f"--audit-policy-file={policy}"]
        self.plane = stack.enter_context(ControlPlane(audit=True, flags=flags, users=users))
        self.figures: dict[str, str] = {}
        self._duration, self._began = duration, time.monotonic()
        self._done: Counter[str] = Counter()
        self._rests: list[float] = []

    @abstractmethod
    def audit(self, history: History) -> Iterator[str]:
        """Name what the audit log shows to have been wrong."""

    def run(self) -> list[str]:
        """Fill in `figures`, and return what was wrong."""
        fleet = self.fleet
        try:
            self.churn.populate()
            fleet.start(4, 3, 0.5, may_lose=True)
            self._stretch(*self.faults.failover(), _FAILOVER_SHARE * self._duration)
            fleet.stop()
            fleet.start(120, 90, 0.5, may_lose=False)
            self._stretch(*self.faults.endurance(), self._duration)
            self._check_usage()
            self.churn.delete_all()
            fleet.until(self.churn.all_gone, "every finalizer to be removed")
            fleet.stop()
        except Stuck as error:
            fleet.problems.append(str(error))
            for replica in fleet.replicas:
                print(f"The log of {replica.user} ends:\n{replica.process.log()[-4000:]}")
        history = History(self.plane.requests())
        self._count(history)
        return [*fleet.problems, *self.audit(history)]

    def _elapsed(self) -> float:
        return time.monotonic() - self._began

    def _stretch(self, first: list[Fault], more: Iterator[Fault], end: float) -> None:
        self._round(first)
        # The first round is kept short; faults whose healing takes a minute need a minute to spare.
        while end - self._elapsed() > 60:
            self._round(itertools.islice(more, _ROUND))
        if (left := end - self._elapsed()) > 0:
            with self.churn.running():
                self.fleet.wait(left)
            self._rest()

    def _round(self, faults: Iterable[Fault]) -> None:
        with self.churn.running():
            for fault in faults:
                self.fleet.wait(_BETWEEN_FAULTS)
                name = fault.__name__.replace("_", " ")
                print(f"{self._elapsed():6.1f} s  {name}", flush=True)
                fault()
                self._done[name] += 1
        self._rest()

    def _rest(self) -> None:
        began, wrong = time.monotonic(), list[str]()

        def right() -> bool:
            self.fleet.wait(0.4)
            wrong[:] = self.churn.wrong_at_rest()
            return not wrong

        try:
            self.fleet.until(right, "every object to come right")
        finally:
            self.fleet.problems += wrong
        self._rests.append(time.monotonic() - began)
        print(f"{self._elapsed():6.1f} s  all right after {self._rests[-1]:.1f} s", flush=True)

    def _check_usage(self) -> None:
        leader = self.fleet.leader()
        for number, replica in enumerate(self.fleet.replicas, 1):
            role = "the leader" if replica is leader else f"replica {number}"
            self.fleet.problems += (f"{role}: {why}" for why in usage.growth(replica.usage))
            if replica.usage:
                early, late = usage.floors(replica.usage)
                self.figures[role] = f"{early}; later {late} ({len(replica.usage)} samples)"

    def _count(self, history: History) -> None:
        fleet, kinds = self.fleet, ", ".join(f"{n} {name}" for name, n in self._done.most_common())
        self.figures |= {
            "time": f"{self._elapsed():.0f} s",
            "faults": f"{self._done.total()}: {kinds}",
            "changes": str(self.churn.changes),
            "processes": f"{len(fleet.started)}, of which {fleet.leases_lost} lost their Lease",
            "changes of holder": str(len(history.terms) - 1),
            "writes checked": str(len(history.writes)),
            "all right after": _spread(self._rests),
        }
        for name, seconds in self.faults.takeovers.items():
            self.figures[f"moved after {name}"] = _spread(seconds)


def _spread(seconds: list[float]) -> str:
    if not seconds:
        return "never"
    return (
        f"median {statistics.median(seconds):.1f} s, most {max(seconds):.1f} s, of {len(seconds)}"
    )
