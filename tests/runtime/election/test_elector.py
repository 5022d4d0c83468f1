import asyncio
import json
import math
import re
import socket
import time

import pytest

from netctl.base.errors import ConfigError
from netctl.base.metrics import Registry
from netctl.client.config import Config
from netctl.runtime.election.elector import ElectionSettings, LeaderElector, LeadershipLost
from netctl.runtime.election.lease import may_take_over, micro_time
from netctl.testing import FakeClock
from tests.support.transports import config_for, pass_wait, until

MICRO_TIME = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}Z"


class Candidate:
    """An elector on a fake clock of its own, whose default work waits for `finish`."""

    def __init__(self, config, namespace, identity, work=None, **settings):
        self.clock, self.metrics = FakeClock(), Registry()
        self.elector = LeaderElector(
            config,
            "lock",
            namespace,
            ElectionSettings(**settings),
            identity=identity,
            metrics=self.metrics,
            clock=self.clock,
        )
        self.finish = asyncio.Event()
        self.task = asyncio.create_task(self.elector.run(work or self.finish.wait))

    async def settle(self):
        """Wait until it sleeps between two rounds, or has ended. Requests have a 5 s timer."""
        await until(lambda: self.task.done() or self._asleep())
        return self

    def _asleep(self):
        waits = self.clock.waits
        return len(waits) == 1 + self.elector.leading and waits[0] < 4.5

    async def round(self):
        """Let the current sleep and the round after it pass."""
        self.clock.advance(self.clock.waits[0] + 1e-9)
        await self.settle()

    async def win(self):
        """Go through rounds until it leads, and return the time that this took."""
        start = self.clock.now()
        while not self.elector.leading:
            assert self.clock.now() - start < 100
            await self.round()
        return self.clock.now() - start

    def metric(self, name):
        return self.metrics.value(f"leader_election_{name}", name="lock")


@pytest.fixture
async def start(control_plane, relay, namespace):
    candidates = []

    async def start(identity="me", work=None, *, settle=True, server=relay, **settings):
        config = config_for(control_plane, server)
        candidates.append(Candidate(config, namespace, identity, work, **settings))
        return await candidates[-1].settle() if settle else candidates[-1]

    yield start
    relay.cut()
    for candidate in candidates:
        candidate.task.cancel()
    await asyncio.gather(*(candidate.task for candidate in candidates), return_exceptions=True)


@pytest.fixture
def lease(control_plane, namespace):
    """Send a request about the Lease, around the relay."""

    def request(method="GET", **body):
        path = f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases"
        if method == "POST":
            body["metadata"] = {"name": "lock"} | body.get("metadata", {})
            return control_plane.request(method, path, body)
        return control_plane.request(method, f"{path}/lock", body or None)

    return request


def held_by(holder, duration=15, skew=0):
    when = micro_time(time.time() + skew)
    return {"holderIdentity": holder, "leaseDurationSeconds": duration, "renewTime": when}


@pytest.mark.parametrize(
    "durations", [(10, 10, 2), (15, 2.4, 2), (15, 10, 0), (math.inf, 10, 2), (15, math.nan, 2)]
)
def test_inconsistent_settings_are_refused(durations):
    with pytest.raises(ConfigError, match="lease duration"):
        ElectionSettings(*durations)


@pytest.mark.parametrize(("name", "space"), [("", "a"), ("A", "a"), ("../a", "a"), ("a", "a/b")])
def test_an_impossible_lease_is_refused(name, space):
    with pytest.raises(ConfigError, match="DNS"):
        LeaderElector(Config("https://a.example"), name, space)


def test_defaults():
    elector = LeaderElector(Config("https://a.example"), "lock", "default")
    assert elector.settings == ElectionSettings(15, 10, 2, release=True)
    assert re.fullmatch(re.escape(socket.gethostname()) + r"_[-0-9a-f]{36}", elector.identity)
    with pytest.raises(LeadershipLost):
        elector.check()


@pytest.mark.parametrize(
    ("holder", "unchanged_for", "expected"),
    [
        pytest.param("", 0, True, id="vacant"),
        pytest.param("rival", 14.999, False, id="nearly-expired"),
        pytest.param("rival", 15, True, id="expired"),
    ],
)
def test_a_takeover_waits_for_the_whole_duration(holder, unchanged_for, expected):
    assert may_take_over(holder, unchanged_for, 15) is expected


def test_a_whole_second_keeps_its_decimals():
    assert micro_time(0) == "1970-01-01T00:00:00.000000Z"


async def test_the_lease_is_taken_renewed_and_released(start, lease, relay):
    me = await start(lease_duration=14.5)
    assert me.elector.first_round.is_set()
    assert (me.elector.acquired_at, me.metric("master_status")) == (0, 1)
    taken = json.loads(relay.requests[-1].body)["spec"]
    assert re.fullmatch(MICRO_TIME, taken["renewTime"])
    assert lease()["spec"] == {
        "holderIdentity": "me",
        "leaseDurationSeconds": 15,
        "acquireTime": taken["renewTime"],
        "renewTime": taken["renewTime"],
        "leaseTransitions": 0,
    }
    for _ in range(6):
        assert me.clock.waits[0] == pytest.approx(2)
        await me.round()
    assert [request.method for request in relay.requests] == ["GET", "POST"] + ["PUT"] * 6
    assert len({request.connection for request in relay.requests}) == 1
    renewed = lease()["spec"]
    assert renewed["renewTime"] > renewed["acquireTime"] == taken["acquireTime"]
    me.finish.set()
    await me.task
    assert lease()["spec"] == renewed | {"holderIdentity": "", "leaseDurationSeconds": 1}
    assert (me.metric("master_status"), me.metric("slowpath_total"), me.clock.waits) == (0, 0, [])

    assert (await start("next")).elector.leading
    assert lease()["spec"]["leaseTransitions"] == 1


async def test_what_others_wrote_is_kept(start, lease):
    lease("POST", metadata={"labels": {"a": "b"}}, spec={})
    me = await start()
    lease("PATCH", metadata={"annotations": {"c": "d"}})
    await me.round()
    assert (me.elector.leading, me.metric("slowpath_total")) == (True, 1)
    me.finish.set()
    await me.task
    metadata = lease()["metadata"]
    assert (metadata["labels"], metadata["annotations"]) == ({"a": "b"}, {"c": "d"})


async def test_unknown_fields_are_sent_back(start, lease, relay):
    served = lease("POST", spec={}) | {"future": 1, "spec": {"later": [2]}}
    relay.fail(200, method="GET", body=served, times=1)
    await start()
    sent = json.loads(relay.requests[-1].body)
    assert (sent["future"], sent["spec"]["later"]) == (1, [2])


@pytest.mark.parametrize("exists", [False, True], ids=["create", "update"])
async def test_a_race_is_lost_to_a_write_made_after_the_read(start, lease, relay, exists):
    if exists:
        lease("POST", spec={})
    relay.delay(999)
    me = await start(settle=False)
    await until(lambda: relay.requests and relay.requests[0].status)
    lease("PATCH" if exists else "POST", spec=held_by("rival"))
    relay.delay(0)
    await me.settle()
    assert (relay.requests[-1].status, lease()["spec"]["holderIdentity"]) == (409, "rival")
    assert (me.elector.leading, me.elector.last_error) == (False, "")
    assert me.elector.first_round.is_set()


@pytest.mark.parametrize("skew", [-3600, 3600])
async def test_expiry_goes_by_our_clock_and_the_leases_duration(start, lease, skew):
    lease("POST", spec=held_by("rival", 30, skew) | {"leaseTransitions": 4})
    me = await start()
    for _ in range(20):
        assert 2 <= me.clock.waits[0] <= 4.4
        lease("PATCH", spec=held_by("rival", 30, skew))
        await me.round()
        assert not me.elector.leading
    assert 30 <= await me.win() < 34.5
    assert lease()["spec"]["leaseTransitions"] == 5


async def test_a_deleted_lease_is_waited_out(start, lease):
    lease("POST", spec=held_by("rival"))
    me = await start()
    await me.round()
    lease("DELETE")
    assert 15 <= await me.win() < 24


@pytest.mark.parametrize("body", [None, "404 page not found"], ids=["status", "text"])
async def test_a_bare_404_is_a_failure_and_not_a_free_lease(start, lease, relay, body):
    relay.fail(404, method="GET", body=body)
    me = await start()
    await me.round()
    assert "404" in me.elector.last_error
    assert {request.method for request in relay.requests} == {"GET"}


async def test_a_lease_that_has_gone_back_in_time_is_waited_out(start, lease, relay):
    vacant = lease("POST", spec=held_by(""))
    lease("PUT", **vacant | {"spec": held_by("rival")})
    me = await start()
    relay.fail(200, method="GET", body=vacant)  # as after a restore of etcd
    began = me.clock.now()
    while all(request.method == "GET" for request in relay.requests):
        await me.round()
    assert 15 <= me.clock.now() - began < 24


async def test_a_leader_creates_a_deleted_lease_again(start, lease):
    me = await start()
    lease("DELETE")
    await me.round()
    assert (me.elector.leading, lease()["spec"]["holderIdentity"]) == (True, "me")


async def test_a_leader_does_not_overwrite_a_lease_that_was_made_anew(start, lease):
    me = await start()
    lease("DELETE")
    lease("POST", spec=held_by("rival"))
    await me.round()
    with pytest.raises(LeadershipLost, match='held by "rival"'):
        await me.task
    assert lease()["spec"]["holderIdentity"] == "rival"


async def test_leadership_counts_from_when_the_renewal_was_sent(start, relay):
    me = await start()
    relay.delay(999)
    await pass_wait(me.clock, 2)
    await until(lambda: relay.requests[-1].status == 200)
    me.clock.advance(4)
    relay.fail(500)
    relay.delay(0)
    await until(lambda: me.elector.last_error)
    me.clock.advance(5.99)
    me.elector.check()
    me.clock.advance(0.02)
    with pytest.raises(LeadershipLost):  # Before any task has had a turn, as after SIGSTOP.
        me.elector.check()
    with pytest.raises(LeadershipLost, match=r"not renewed within 10 s: .*injected"):
        await me.task


async def test_a_win_that_is_heard_too_late_starts_no_work(start, relay):
    def stall(request):
        if request.method == "POST":
            me.clock.now = lambda: 10  # Time passes and no timer fires, as in a blocked loop.

    relay.fail(500, when=stall)
    me = await start(settle=False)
    await me.elector.first_round.wait()
    assert (relay.requests[-1].status, me.elector.acquired_at) == (201, None)


async def test_a_leader_that_wakes_late_sends_nothing_and_may_run_again(start, relay, lease):
    me = await start()
    relay.requests.clear()
    me.clock.advance(10)
    with pytest.raises(LeadershipLost):
        await me.task
    assert (relay.requests, lease()["spec"]["holderIdentity"]) == ([], "me")

    async def work():
        me.elector.check()

    await me.elector.run(work)
    assert me.elector.acquired_at == 10


async def test_a_leader_outlives_a_silent_connection(start, relay):
    me = await start()
    relay.silence()
    await pass_wait(me.clock, 2)
    await pass_wait(me.clock, 5)
    await until(lambda: me.clock.waits and me.clock.waits[-1] == pytest.approx(10))
    assert me.elector.leading


async def test_renewals_get_their_turn_among_busy_workers(start, control_plane):
    async def spin():
        while True:  # noqa: ASYNC110
            await asyncio.sleep(0)

    async def work():
        await asyncio.gather(*(spin() for _ in range(100)))

    # Not through the relay, whose thread would starve.
    me = await start(work=work, server=control_plane)
    for _ in range(6):
        await me.round()
    assert me.clock.waits == pytest.approx([2, 10])


async def test_a_leader_outlives_a_lost_reply(start, relay):
    me = await start()
    relay.lose_reply(method="PUT")
    await me.round()
    assert me.clock.waits == pytest.approx([2, 10])


async def test_work_that_ignores_the_loss_is_overdue_and_still_fails(start):
    stubborn, let_go = asyncio.Event(), asyncio.Event()

    async def work():
        try:
            await asyncio.Event().wait()
        except asyncio.CancelledError:
            stubborn.set()
            await let_go.wait()

    me = await start(work=work)
    me.clock.advance(10)
    await stubborn.wait()
    assert me.elector.overdue() == 0
    with pytest.raises(RuntimeError, match="already running"):
        await me.elector.run(work)
    me.clock.advance(26)
    assert me.elector.overdue() == 21
    let_go.set()
    with pytest.raises(LeadershipLost):
        await me.task
    assert me.elector.overdue() == 0


async def test_renewal_goes_on_until_cancelled_work_has_cleaned_up(start, lease):
    cleaned = asyncio.Event()

    async def work():
        try:
            await asyncio.Event().wait()
        finally:
            await cleaned.wait()

    me = await start(work=work)
    me.task.cancel()
    for _ in range(8):
        await me.round()
    assert (me.elector.leading, lease()["spec"]["holderIdentity"]) == (True, "me")
    cleaned.set()
    with pytest.raises(asyncio.CancelledError):
        await me.task
    assert lease()["spec"]["holderIdentity"] == ""
    assert asyncio.all_tasks() == {asyncio.current_task()}


@pytest.mark.parametrize(("release", "holder"), [(True, ""), (False, "me")])
async def test_a_crash_of_the_work_is_raised_after_the_release(start, lease, release, holder):
    async def crash():
        raise TimeoutError("its own")

    me = await start(work=crash, release=release, settle=False)
    with pytest.raises(TimeoutError, match="its own"):
        await me.task
    assert lease()["spec"]["holderIdentity"] == holder


async def test_a_rivals_lease_is_not_released(start, lease):
    me = await start()
    taken = lease("PATCH", spec=held_by("rival"))
    me.finish.set()
    await me.task
    assert lease() == taken


async def test_a_win_that_was_never_heard_is_released(start, lease, relay):
    relay.lose_reply(method="POST")
    me = await start()
    assert (me.elector.leading, lease()["spec"]["holderIdentity"]) == (False, "me")
    me.task.cancel()
    await asyncio.wait([me.task])
    assert lease()["spec"]["holderIdentity"] == ""


async def test_a_release_that_hangs_is_given_up(start, relay):
    me = await start()
    relay.delay(999)
    me.finish.set()
    await pass_wait(me.clock, 5)
    await me.task
    assert not me.elector.leading


@pytest.mark.parametrize(
    ("status", "body", "said"), [(403, None, "injected"), (200, "<html>", "not a Lease")]
)
async def test_errors_are_reported_until_a_round_succeeds(start, relay, status, body, said):
    with relay.fail(status, body=body):
        me = await start()
        assert me.elector.first_round.is_set()
        await me.round()
        assert me.elector.failing_for() == me.clock.now() > 0
        assert said in me.elector.last_error
    await me.round()
    assert (me.elector.leading, me.elector.failing_for(), me.elector.last_error) == (True, 0, "")
