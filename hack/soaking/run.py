"""The soak from start to end.

In its first stretch leaders are ended, and Leases are short. In its second no process may end, so
that a leak has time to show. Each is made of rounds: faults under churn, then a rest in which
every object must come right, before any later change or restart can cover for a lost event.
"""

import argparse
import itertools
import json
import statistics
import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing

from netctl.controllers.kinds import Network, ParamSet
from netctl.runtime.manifests import crd_for
from netctl.testing import ControlPlane, FaultRelay, GceEmulator
from netctl.testing.controlplane.process import Workspace, write_private

from . import history, oracle, usage
from .churn import Churn
from .faults import Fault, Faults
from .fleet import Fleet, Stuck

_FAILOVER_SHARE = 0.45
_ROUND = 12
_BETWEEN_FAULTS = 1
_SHOWN = 20


class Soak:
    """Sets up on `stack`, which ends everything that was started."""

    def __init__(self, stack: ExitStack, duration: float, seed: int) -> None:
        enter, self._duration = stack.enter_context, duration
        workspace = enter(closing(Workspace()))
        policy = write_private(workspace.folder / "audit.json", json.dumps(history.POLICY))
        users = [f"replica-{number}" for number in range(1, 30 + int(duration))]
        flags = [f"--audit-policy-file={policy}"]
        self._plane = plane = enter(ControlPlane(audit=True, flags=flags, users=users))
        plane.install_crds(crd_for(ParamSet), crd_for(Network))
        gce = enter(GceEmulator())
        for subnet in oracle.SUBNETS:
            gce.add_subnet(*subnet)
        relays = [enter(FaultRelay(plane)) for _ in range(2)]
        self._fleet, self._churn = Fleet(workspace, relays, gce, iter(users)), Churn(plane, seed)
        self._faults = Faults(plane, gce, self._fleet, self._churn, seed)
        self._done: Counter[str] = Counter()
        self._rests: list[float] = []
        self._began = time.monotonic()
        self.figures: dict[str, str] = {}

    def run(self) -> list[str]:
        """Fill in `figures`, and return what was wrong."""
        fleet = self._fleet
        try:
            self._churn.populate()
            fleet.start(4, 3, 0.5, may_lose=True)
            self._stretch(*self._faults.failover(), _FAILOVER_SHARE * self._duration)
            fleet.stop()
            fleet.start(120, 90, 0.5, may_lose=False)
            self._stretch(*self._faults.endurance(), self._duration)
            self._judge_usage()
            self._churn.delete_all()
            fleet.until(lambda: not self._churn.read()[0], "every finalizer to be removed")
            fleet.stop()
        except Stuck as error:
            fleet.problems.append(str(error))
            for replica in fleet.replicas:
                print(f"The log of {replica.user} ends:\n{replica.process.log()[-4000:]}")
        past = history.History(self._plane.requests())
        self._count(past)
        return [*fleet.problems, *past.problems()]

    def _elapsed(self) -> float:
        return time.monotonic() - self._began

    def _stretch(self, first: list[Fault], more: Iterator[Fault], end: float) -> None:
        self._round(first)
        # The first round is kept short; faults whose healing takes a minute need a minute to spare.
        while end - self._elapsed() > 60:
            self._round(itertools.islice(more, _ROUND))
        if (left := end - self._elapsed()) > 0:
            with self._churn.running():
                self._fleet.wait(left)
            self._rest()

    def _round(self, faults: Iterable[Fault]) -> None:
        with self._churn.running():
            for fault in faults:
                self._fleet.wait(_BETWEEN_FAULTS)
                name = fault.__name__.replace("_", " ")
                print(f"{self._elapsed():6.1f} s  {name}", flush=True)
                fault()
                self._done[name] += 1
        self._rest()

    def _rest(self) -> None:
        began, wrong = time.monotonic(), list[str]()

        def right() -> bool:
            self._fleet.wait(0.4)
            wrong[:] = oracle.wrong_at_rest(*self._churn.read())
            return not wrong

        try:
            self._fleet.until(right, "every object to come right")
        finally:
            self._fleet.problems += wrong
        self._rests.append(time.monotonic() - began)
        print(f"{self._elapsed():6.1f} s  all right after {self._rests[-1]:.1f} s", flush=True)

    def _judge_usage(self) -> None:
        leader = self._fleet.leader()
        for replica in self._fleet.replicas:
            role = "leader" if replica is leader else "standby"
            self._fleet.problems += (f"the {role}: {why}" for why in usage.growth(replica.usage))
            if replica.usage:
                early, late = usage.floors(replica.usage)
                self.figures[role] = f"{early}; later {late} ({len(replica.usage)} samples)"

    def _count(self, past: history.History) -> None:
        fleet, kinds = self._fleet, ", ".join(f"{n} {name}" for name, n in self._done.most_common())
        self.figures |= {
            "time": f"{self._elapsed():.0f} s",
            "faults": f"{self._done.total()}: {kinds}",
            "changes": str(self._churn.changes),
            "processes": f"{len(fleet.started)}, of which {fleet.leases_lost} lost the Lease",
            "leaders": str(sum(bool(term.user) for term in past.terms)),
            "writes checked": f"{len(past.writes)}, with {len(past.verdicts)} statuses of sets",
            "all right after": _spread(self._rests),
        }
        for name, seconds in self._faults.takeovers.items():
            self.figures[f"leader after {name}"] = _spread(seconds)


def _spread(seconds: list[float]) -> str:
    if not seconds:
        return "never"
    return (
        f"median {statistics.median(seconds):.1f} s, most {max(seconds):.1f} s, of {len(seconds)}"
    )


def main() -> int:
    """Return 0 if all was well, else 1."""
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--duration", type=int, default=60, help="seconds, from 60 to 86400; default: 60")
    add("--seed", type=int, default=1, help="chooses the changes and the faults; default: 1")
    args = parser.parse_args()
    if not 60 <= args.duration <= 86400:
        parser.error("--duration must be from 60 to 86400: one of each fault takes a minute")
    with ExitStack() as stack:
        soak = Soak(stack, args.duration, args.seed)
        problems = soak.run()
    print()
    for name, figure in soak.figures.items():
        print(f"{name:22}{figure}")
    for problem in problems[:_SHOWN]:
        print(f"WRONG: {problem}", file=sys.stderr)
    print(f"seed {args.seed}: " + (f"{len(problems)} problems" if problems else "passed"))
    return int(bool(problems))
