"""Real processes and real time: netctl against itself, and against client-go."""

import asyncio
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from datetime import datetime
from itertools import groupby

import pytest

from netctl.testing import RequestFailed
from tests.support import candidate
from tests.support.transports import until

DURATION, DEADLINE, PERIOD = 4, 3, 0.2


class Contest:
    def __init__(self, plane, namespace, journal, stack):
        self._plane, self._namespace, self._journal, self._stack = plane, namespace, journal, stack
        journal.touch()

    def netctl(self, identity, duration=DURATION):
        arguments = (self._plane.kubeconfig, self._namespace, identity, self._journal)
        command = [sys.executable, candidate.__file__, *arguments, duration, DEADLINE, PERIOD]
        process = subprocess.Popen(
            list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        )
        self._stack.enter_context(process)
        self._stack.callback(process.kill)
        assert process.stdout.readline() == "campaigning\n", process.stderr.read()
        return process

    def go(self):
        flags = [
            "--leader-elect=true",
            "--leader-elect-resource-name=lock",
            f"--leader-elect-resource-namespace={self._namespace}",
            f"--leader-elect-lease-duration={DURATION}s",
            f"--leader-elect-renew-deadline={DEADLINE}s",
            f"--leader-elect-retry-period={PERIOD}s",
        ]
        process = self._plane.start_controller_manager("ttl-controller", flags=flags)
        return self._stack.enter_context(process)

    def lease(self):
        path = f"/apis/coordination.k8s.io/v1/namespaces/{self._namespace}/leases/lock"
        try:
            return self._plane.request("GET", path)["spec"]
        except RequestFailed:
            return {}

    def acts(self):
        """Each act of a netctl leader, as (Unix time, identity), oldest first."""
        lines = self._journal.read_text().split("\n")[:-1]
        return sorted((float(when), who) for when, who in map(str.split, lines))

    def leaders(self):
        return [who for who, _ in groupby(who for _, who in self.acts())]


@pytest.fixture
def contest(control_plane, namespace, tmp_path):
    with ExitStack() as stack:
        yield Contest(control_plane, namespace, tmp_path / "journal", stack)


def unix(micro_time):
    return datetime.fromisoformat(micro_time).timestamp()


def leads(go):
    return "successfully acquired lease" in go.log().lower()


async def test_one_process_leads_through_sigterm_sigstop_and_sigkill(contest):
    # This Lease outlasts the test, so only a release can let the next one in.
    first = contest.netctl("first", duration=3600)
    await until(lambda: contest.leaders() == ["first"])
    second = contest.netctl("second")
    first.terminate()
    assert first.wait(60) == 0
    await until(lambda: "second" in contest.leaders())

    third = contest.netctl("third")
    second.send_signal(signal.SIGSTOP)
    await until(lambda: "third" in contest.leaders())
    second.send_signal(signal.SIGCONT)
    assert second.wait(60) == 1
    assert "not the leader" in second.stderr.read()

    contest.netctl("fourth")
    last_renewal = unix(contest.lease()["renewTime"])
    third.kill()
    await until(lambda: "fourth" in contest.leaders())
    assert unix(contest.lease()["acquireTime"]) >= last_renewal + DURATION
    assert contest.leaders() == ["first", "second", "third", "fourth"]
    assert contest.lease()["leaseTransitions"] == 3


async def test_netctl_and_kube_controller_manager_never_both_lead(contest):
    async def outlasts_the_duration():
        since = time.time()
        await asyncio.sleep(DURATION)
        await until(lambda: unix(contest.lease()["renewTime"]) > since + DURATION + 0.5)

    # client-go honours our renewals, and takes over once they stop.
    first = contest.netctl("first")
    await until(contest.leaders)
    go = contest.go()
    await until(lambda: "attempting to acquire" in go.log().lower())
    await outlasts_the_duration()
    assert (contest.lease()["holderIdentity"], leads(go)) == ("first", False)
    first.send_signal(signal.SIGSTOP)
    await until(lambda: leads(go))
    go_began = unix(contest.lease()["acquireTime"])
    first.send_signal(signal.SIGCONT)
    assert first.wait(60) == 1

    # We honour its renewals, and take over once they stop.
    second = contest.netctl("second", duration=3600)
    await outlasts_the_duration()
    assert go.running
    go.kill()
    go_ended = time.time()
    await until(lambda: "second" in contest.leaders())

    # It understands our release.
    successor = contest.go()
    await until(lambda: "attempting to acquire" in successor.log().lower())
    assert not leads(successor)
    second.terminate()
    await until(lambda: leads(successor))
    lease = contest.lease()
    assert lease["leaseTransitions"] == 3
    assert contest.leaders() == ["first", "second"]
    for when, _ in contest.acts():
        assert when < go_began or go_ended < when < unix(lease["acquireTime"])
