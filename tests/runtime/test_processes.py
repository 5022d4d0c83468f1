"""Real processes: signals, exit statuses, and two replicas of `netctl run`."""

import json
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from netctl.controllers.kinds import Network, NetworkSpec, ParametersRef, ParamSet
from netctl.runtime.manifests import crd_for
from netctl.testing import FaultRelay
from netctl.testing.controlplane.process import free_port
from tests.support import gadgets
from tests.support.gadgets import http_get
from tests.support.transports import until

rig = gadgets.rig

PROGRAM = Path(gadgets.__file__).with_name("gadget_program.py")


class Child:
    """A manager's process, behind a relay of its own."""

    def __init__(self, stack, plane, folder, *words, stderr=None):
        self.port, self.relay = free_port(), stack.enter_context(FaultRelay(plane))
        self._out, self.errors = folder / f"{self.port}.out", folder / f"{self.port}.err"
        flags = [
            f"--kubeconfig={self.relay.kubeconfig}",
            f"--metrics-bind-address=127.0.0.1:{self.port}",
            f"--health-probe-bind-address=127.0.0.1:{self.port}",
            f"--status-bind-address=127.0.0.1:{self.port}",
        ]
        with self._out.open("w") as out, self.errors.open("w") as err:
            self.process = subprocess.Popen(
                [sys.executable, *words, *flags],
                stdin=subprocess.PIPE,
                stdout=out,
                stderr=stderr or err,
            )
        stack.enter_context(self.process)
        stack.callback(self.process.kill)

    def output(self):
        return self._out.read_text()

    def log(self):
        return [json.loads(line) for line in self.errors.read_text().split("\n")[:-1]]

    def logged(self, event):
        return any(record["event"] == event for record in self.log())

    def writes(self):
        sent = (request for request in self.relay.requests if request.method != "GET")
        return [request.path for request in sent if "/leases" not in request.path]

    async def status(self):
        await until(lambda: self.process.poll() is not None)
        return self.process.returncode


@pytest.fixture
def spawn(control_plane, namespace, tmp_path):
    def spawn(*words, lease=120, deadline=100, **options):
        election = [
            "--leader-elect-resource-name=rig",
            f"--leader-elect-resource-namespace={namespace}",
            f"--leader-elect-lease-duration={lease}s",
            f"--leader-elect-renew-deadline={deadline}s",
            "--leader-elect-retry-period=100ms",
        ]
        return Child(stack, control_plane, tmp_path, *words, *election, **options)

    with ExitStack() as stack:
        yield spawn


@pytest.fixture
def working_on(rig, spawn):
    async def start(name):
        await rig.add(name)
        child = spawn(PROGRAM, f"--watch-namespace={rig.namespace}")
        await until(child.output)
        return child

    return start


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT], ids=lambda found: found.name)
async def test_a_signal_lets_the_reconcile_finish_and_releases_the_lease(rig, working_on, number):
    child = await working_on("wait")
    child.process.send_signal(number)
    await until(lambda: "shutting down" in http_get(child.port, "/readyz")[1])
    assert rig.holder()
    child.process.stdin.close()
    assert await child.status() == 0
    assert (child.output(), rig.holder()) == ("working\nfinished\n", "")
    assert "error" not in {record["level"] for record in child.log()}


async def test_a_second_signal_exits_at_once_even_from_a_blocked_loop(rig, working_on):
    child = await working_on("block")

    def signalled_to_death():
        child.process.terminate()
        return child.process.poll() is not None

    await until(signalled_to_death)
    assert await child.status() == 128 + signal.SIGTERM
    assert rig.holder()  # left to expire, as the work never stopped


async def test_a_task_that_dies_gives_status_1_and_its_traceback(rig, working_on):
    child = await working_on("crash")
    assert await child.status() == 1
    assert "KeyError: 'a bug'" in child.log()[-1]["exception"]
    assert (child.output(), rig.holder()) == ("working\n", "")


async def test_a_stuck_thread_does_not_keep_a_failed_process_alive(working_on):
    child = await working_on("crash-with-a-stuck-thread")
    assert await child.status() == 1
    assert "has not stopped" in child.log()[-1]["event"]


async def test_an_exit_from_anywhere_on_the_loop_is_no_clean_shutdown(working_on):
    child = await working_on("exit-in-a-task")
    child.process.stdin.close()
    assert await child.status() == 1
    assert [record["error"] for record in child.log() if record["event"] == "stopped"] == [
        "SystemExit()"
    ]


async def test_the_limit_on_files_is_raised_and_too_many_watches_are_refused(working_on, spawn):
    child = await working_on("files")
    await until(lambda: child.output().endswith("512 512\n"))
    wide = spawn(PROGRAM, "--watch-namespace=" + ",".join(f"n{i}" for i in range(400)))
    assert await wide.status() == 2
    assert "400 watches need 528 open files, and the limit is 512" in wide.errors.read_text()


async def test_an_unread_log_holds_up_neither_the_probes_nor_the_exit(rig, spawn):
    await rig.add("flood")
    child = spawn(PROGRAM, f"--watch-namespace={rig.namespace}", stderr=subprocess.PIPE)
    await until(child.output)
    await until(lambda: "blockedAt" in http_get(child.port, "/status")[1])
    assert http_get(child.port, "/healthz")[0] == 200
    child.process.terminate()
    assert await child.status() == 1


async def test_a_lost_lease_gives_status_1_with_no_grace(rig, working_on):
    child = await working_on("wait")
    rig.give_lease("rival")
    assert await child.status() == 1
    assert 'held by "rival"' in child.log()[-1]["error"]
    assert (child.output(), rig.holder()) == ("working\n", "rival")


@pytest.mark.parametrize(
    ("number", "status", "times"),
    [
        # With this Lease, the test can end in time only if it is handed over.
        pytest.param(signal.SIGTERM, 0, {}, id="SIGTERM"),
        pytest.param(signal.SIGKILL, -signal.SIGKILL, {"lease": 5, "deadline": 4}, id="SIGKILL"),
        pytest.param(signal.SIGSTOP, 1, {"lease": 5, "deadline": 4}, id="SIGSTOP"),
    ],
)
async def test_the_standby_takes_over_and_only_the_leader_writes(
    control_plane, client, namespace, spawn, number, status, times
):
    async def add_network(name):
        reference = ParametersRef(group="networking.gke.io", kind="GKENetworkParamSet", name=name)
        network = Network(spec=NetworkSpec(type="L3", parameters_ref=reference))
        network.metadata.name = name
        stored.append(await client.create(network))

    def wrote(child, name):
        return any(path.endswith(f"/networks/{name}/status") for path in child.writes())

    def idle(child):
        return 'active_workers{controller="networksync"} 0' in http_get(child.port, "/metrics")[1]

    control_plane.install_crds(crd_for(Network), crd_for(ParamSet))
    command, stored = ("-m", "netctl", "run", "--controllers=networksync"), []
    pair = [spawn(*command, **times) for _ in range(2)]
    await until(lambda: all(http_get(child.port, "/readyz")[0] == 200 for child in pair))
    await until(lambda: any(child.logged("became the leader") for child in pair))
    standby, leader = sorted(pair, key=lambda child: child.logged("became the leader"))
    await add_network(before := f"{namespace}-before")
    await until(lambda: wrote(leader, before) and idle(leader))
    assert not standby.writes()

    leader.process.send_signal(number)
    if number != signal.SIGSTOP:
        await leader.status()
    await add_network(during := f"{namespace}-during")
    await until(lambda: wrote(standby, during))
    earlier = leader.writes()
    leader.process.send_signal(signal.SIGCONT)
    assert await leader.status() == status
    assert leader.writes() == earlier
    assert not wrote(leader, during)
    for network in stored:
        await client.delete(network)
