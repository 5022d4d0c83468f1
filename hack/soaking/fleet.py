"""The replicas of a program, each behind its own relay, restarted as a kubelet would."""

import http.client
import os
import re
import signal
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import TypeVar

import netctl
from netctl.testing import FaultRelay
from netctl.testing.controlplane.process import LOOPBACK, PATIENCE, Process, Workspace, free_port

from .usage import Usage

T = TypeVar("T")

_LOST = re.compile("not the leader|lost its share")
_POLL = 0.1
_SAMPLE_PERIOD = 1


class Stuck(Exception):
    """Something did not happen in a generous time, and the soak cannot go on."""


class Replica:
    """One process."""

    def __init__(self, user: str, process: Process, port: int, relay: FaultRelay) -> None:
        self.user, self.process, self.relay, self._port = user, process, relay, port
        self.usage: list[Usage] = []
        self.frozen = False
        #: The exit status that the signals sent to it call for.
        self.due: int | None = None
        self.status: int | None = None

    def signal(self, number: signal.Signals) -> None:
        """Send a signal, and note what must come of it."""
        self.frozen = number == signal.SIGSTOP
        self.due = {signal.SIGKILL: -signal.SIGKILL, signal.SIGTERM: 0}.get(number, self.due)
        if not self.exited():
            os.kill(self.process.pid, number)

    def exited(self) -> bool:
        """Say whether it has ended, and if so set `status`."""
        flags = os.WEXITED | os.WNOHANG | os.WNOWAIT
        if self.status is None and (end := os.waitid(os.P_PID, self.process.pid, flags)):
            self.status = end.si_status if end.si_code == os.CLD_EXITED else -end.si_status
            self.process.kill()
        return self.status is not None

    def get(self, path: str) -> tuple[int, str]:
        """Ask its probes' port. The status is 0 if nothing answers."""
        if not self.frozen and self.status is None:
            link = http.client.HTTPConnection(LOOPBACK, self._port, timeout=10)
            with closing(link), suppress(OSError, http.client.HTTPException):
                link.request("GET", path)
                reply = link.getresponse()
                return reply.status, reply.read().decode()
        return 0, ""

    def metric(self, name: str) -> float:
        """Return the sum of a metric's series: 0 if it does not answer."""
        return _total(self.get("/metrics")[1], name)

    def sample(self) -> None:
        """Add to `usage`."""
        if text := self.get("/metrics")[1]:
            with suppress(PermissionError):  # the process has just ended
                sockets = sum(map(Path.is_socket, Path(f"/proc/{self.process.pid}/fd").iterdir()))
                memory = _total(text, "process_resident_memory_bytes") / 2**20
                self.usage.append(Usage(memory, _total(text, "netctl_tasks"), sockets))


class Fleet:
    """The replicas are looked after only inside `until` and `wait`."""

    def __init__(
        self,
        workspace: Workspace,
        relays: list[FaultRelay],
        users: Iterator[str],
        arguments: Sequence[str],
        environment: Mapping[str, str],
    ) -> None:
        self.replicas: list[Replica] = []
        self.started: list[Replica] = []
        self.problems: list[str] = []
        self.leases_lost = 0
        #: What Python is given, for each replica that is started from now on.
        self.arguments = list(arguments)
        self._workspace, self._relays, self._users = workspace, relays, users
        self._environment = {**environment, "PYTHONPATH": str(Path(netctl.__file__).parent.parent)}
        self._flags: list[str] = []
        self._may_lose = True
        self._sampled_at = 0.0

    def start(self, lease: int, deadline: int, period: float, *, may_lose: bool) -> None:
        """Start all, with these election times. `may_lose` excuses an exit for a lost Lease."""
        self._may_lose = may_lose
        self._flags = [
            f"--leader-elect-lease-duration={lease}s",
            f"--leader-elect-renew-deadline={deadline}s",
            f"--leader-elect-retry-period={period}s",
        ]
        self.replicas = [self._spawn(relay) for relay in self._relays]
        self.until(lambda: all(r.get("/readyz")[0] == 200 for r in self.replicas), "readiness")

    def stop(self) -> None:
        """End all with SIGTERM."""
        self.until(lambda: all(r.get("/healthz")[0] for r in self.replicas), "all to be up")
        leaving, self.replicas = self.replicas, []
        for replica in leaving:
            replica.signal(signal.SIGTERM)
        self.until(lambda: all(replica.exited() for replica in leaving), "an exit at SIGTERM")
        for replica in leaving:
            self._check_exit(replica)

    def leader(self) -> Replica:
        """Wait for a replica that says that it leads."""

        def leading() -> Replica | None:
            return next(
                (r for r in self.replicas if r.metric("leader_election_master_status")), None
            )

        return self.until(leading, "a leader")

    def wait(self, seconds: float) -> None:
        """Let time pass."""
        end = time.monotonic() + seconds
        self.until(lambda: time.monotonic() >= end, "time to pass")

    def until(self, found: Callable[[], T | None], what: str) -> T:
        """Return the first true value of `found()`, or raise `Stuck`."""
        end = time.monotonic() + PATIENCE
        while True:
            self._tend()
            if value := found():
                return value
            if time.monotonic() > end:
                raise Stuck(f"waited {PATIENCE:g} s for {what}")
            time.sleep(_POLL)

    def _tend(self) -> None:
        for place, replica in enumerate(self.replicas):
            if replica.exited():
                self._check_exit(replica)
                self.replicas[place] = self._spawn(replica.relay)
        if time.monotonic() - self._sampled_at >= _SAMPLE_PERIOD:
            self._sampled_at = time.monotonic()
            for replica in self.replicas:
                replica.relay.requests.clear()
                replica.sample()
                status, text = replica.get("/healthz/event-loop")
                if status == 500:
                    self.problems.append(f"{replica.user} failed its liveness probe: {text}")

    def _check_exit(self, replica: Replica) -> None:
        lines = replica.process.log().splitlines()
        if replica.status == 1 and self._may_lose and _LOST.search("".join(lines[-3:])):
            self.leases_lost += 1
        elif replica.status != replica.due:
            self.problems.append(f"{replica.user} exited with {replica.status}: {lines[-1:]}")
        for line in lines:
            if '"exception"' in line or '"logger": "asyncio"' in line or not line.startswith("{"):
                self.problems.append(f"{replica.user} logged {line[:2000]}")

    def _spawn(self, relay: FaultRelay) -> Replica:
        user, port = next(self._users, None), free_port()
        if user is None:
            raise Stuck("the replicas keep exiting")
        process = self._workspace.spawn(
            Path("/usr/bin/env"),
            *(f"{name}={value}" for name, value in self._environment.items()),
            *(sys.executable, *self.arguments),
            f"--kubeconfig={relay.kubeconfig_for(user)}",
            f"--metrics-bind-address={LOOPBACK}:{port}",
            f"--health-probe-bind-address={LOOPBACK}:{port}",
            *self._flags,
        )
        self.started.append(Replica(user, process, port, relay))
        return self.started[-1]


def _total(text: str, name: str) -> float:
    lines = (line for line in text.splitlines() if line.startswith((f"{name} ", name + "{")))
    return sum(float(line.rpartition(" ")[2]) for line in lines)
