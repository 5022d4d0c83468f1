import asyncio

import pytest

from netctl.cloud import CloudError, Failure, NetworkCache, Placement, Subnet, Vpc
from netctl.testing.clock import FakeClock

NEVER = 1e9
RED = Subnet("red", "main", "10.0.0.0/20", {"pods": "10.4.0.0/14"})
WIDER = Subnet("red", "main", "10.0.0.0/20", {"pods": "10.4.0.0/14", "more": "10.8.0.0/14"})
BLUE = Subnet("blue", "main", "10.1.0.0/20")


class Cloud:
    """A reader whose answers are fixed when a call starts and arrive `delay` later."""

    def __init__(self):
        self.clock = FakeClock()
        self.place = Placement("p", "p", "us-central1", "main", "red")
        self.subnets = {"red": RED}
        self.calls, self.failures, self.delay = [], {}, 0

    async def _answer(self, call, value):
        self.calls.append(call)
        failure = self.failures.get(call) or self.failures.get("*")
        if self.delay:
            await self.clock.sleep(self.delay)
        if failure:
            raise CloudError(f"{call} failed", failure)
        return value

    async def placement(self):
        if "placement" in self.failures:
            raise CloudError("no metadata server")
        return self.place

    async def get_subnet(self, name):
        return await self._answer(name, self.subnets.get(name))

    async def get_vpc(self, name):
        return await self._answer(name, Vpc(name) if name == "main" else None)

    async def list_subnets(self):
        return await self._answer("subnets", list(self.subnets.values()))

    async def list_vpcs(self):
        return await self._answer("vpcs", [Vpc("main")])

    async def timed(self, read):
        """Await `read` as time passes; give its result or error, and the seconds it took."""
        task, began = asyncio.ensure_future(read), self.clock.now()
        await self.clock.elapse(0)
        while not task.done():
            await self.clock.elapse(0.25)
        return task.exception() or task.result(), self.clock.now() - began

    async def converge(self, read, pause=3):
        for _ in range(20):
            result, _ = await self.timed(read())
            if not isinstance(result, CloudError):
                return result
            await self.clock.elapse(pause)
        raise AssertionError("never converged")


@pytest.fixture
def cloud():
    return Cloud()


@pytest.fixture
async def cache(cloud):
    cache = NetworkCache(cloud, clock=cloud.clock)
    yield cache
    await cache.close()
    assert cloud.clock.waits == []


async def test_first_reads_and_refresh_share_two_parallel_listings(cloud, cache):
    cloud.delay = 1

    async def judge():
        return await cache.subnet("red", ["pods"]), await cache.vpc("main")

    results, took = await cloud.timed(
        asyncio.gather(*(judge() for _ in range(200)), cache.refresh())
    )
    assert results[:200] == [(RED, Vpc("main"))] * 200
    assert (sorted(cloud.calls), took) == (["subnets", "vpcs"], 1)


async def test_shared_vpc_is_never_listed(cloud, cache):
    cloud.place = Placement("p", "host", "us-central1", "main", "red")
    await cache.subnet("red")
    await cache.refresh()
    assert await cache.vpc("main") == Vpc("main")
    assert cloud.calls == ["subnets", "subnets", "main"]


async def test_listed_answers_do_not_suspend(cache):
    await cache.refresh()
    for read in cache.placement(), cache.subnet("red", ["pods"]), cache.vpc("main"):
        with pytest.raises(StopIteration):
            read.send(None)


async def test_what_a_listing_lacks_is_read_live_and_remembered(cloud, cache):
    await cache.refresh()
    cloud.calls.clear()
    cloud.subnets = {"red": WIDER, "blue": BLUE}
    for _ in range(2):
        assert await cache.subnet("blue") == BLUE
        assert await cache.subnet("red", ["more"]) == WIDER
    assert cloud.calls == ["blue", "red"]


async def test_absence_is_not_remembered(cloud, cache):
    assert await cache.subnet("blue") is None
    assert await cache.vpc("other") is None
    assert await cache.subnet("red", ["more"]) == RED
    cloud.subnets = {"red": WIDER, "blue": BLUE}
    assert await cache.subnet("blue") == BLUE
    assert await cache.subnet("red", ["more"]) == WIDER


async def test_text_that_is_no_name_costs_no_call(cloud, cache):
    assert await cache.subnet("a/b") is None
    assert cloud.calls == []


async def test_older_listing_does_not_undo_a_live_read(cloud, cache):
    await cache.refresh()
    cloud.delay = 2
    refresh = asyncio.create_task(cache.refresh())
    await cloud.clock.elapse(1)
    cloud.delay, cloud.subnets["red"] = 0, WIDER
    assert await cache.subnet("red", ["more"]) == WIDER
    await cloud.timed(refresh)
    assert await cache.subnet("red") == WIDER


async def test_answers_after_refresh_are_fresh_and_start_no_listing(cloud, cache):
    await cache.refresh()
    await cloud.clock.elapse(30)
    cloud.calls.clear()
    cloud.subnets = {"blue": BLUE}
    await cache.refresh()
    assert [await cache.subnet("blue"), await cache.subnet("red")] == [BLUE, None]
    assert cloud.calls == ["subnets", "vpcs", "red"]


async def test_listing_expires_after_a_minute(cloud, cache):
    await cache.refresh()
    cloud.failures["*"] = Failure.UNAVAILABLE
    await cloud.clock.elapse(60)
    assert await cache.subnet("red") == RED
    await cloud.clock.elapse(0.1)
    with pytest.raises(CloudError):
        await cache.subnet("red")


@pytest.mark.parametrize("hangs", [False, True])
async def test_failed_refresh_is_silent_and_leaves_nothing_stale(cloud, cache, hangs):
    await cache.refresh()
    cloud.failures["*"], cloud.delay = Failure.UNAVAILABLE, NEVER * hangs
    assert await cloud.timed(cache.refresh()) == (None, 10 * hangs)
    assert isinstance((await cloud.timed(cache.subnet("red")))[0], CloudError)


async def test_without_list_permission_gets_serve_until_the_next_refresh(cloud, cache):
    cloud.failures = dict.fromkeys(["subnets", "vpcs"], Failure.FORBIDDEN)
    assert await asyncio.gather(*(cache.subnet("red") for _ in range(50))) == [RED] * 50
    cloud.subnets["red"] = WIDER
    assert await cache.subnet("red") == RED
    assert cloud.calls.count("red") == 1
    await cache.refresh()
    assert await cache.subnet("red") == WIDER


async def test_one_names_refusal_spares_the_others(cloud, cache):
    await cache.refresh()
    cloud.failures["secret"], cloud.subnets["blue"] = Failure.FORBIDDEN, BLUE
    for _ in range(3):
        with pytest.raises(CloudError, match="secret failed"):
            await cache.subnet("secret")
    assert await cache.subnet("blue") == BLUE
    assert cloud.calls.count("secret") == 1


async def test_failure_pauses_calls_for_two_seconds(cloud, cache):
    await cache.refresh()
    cloud.failures["blue"] = Failure.UNAVAILABLE
    with pytest.raises(CloudError):
        await cache.subnet("blue")
    await cloud.clock.elapse(1.9)
    with pytest.raises(CloudError):
        await cache.subnet("green")
    assert await cache.subnet("red") == RED
    await cloud.clock.elapse(0.2)
    assert await cache.subnet("green") is None


async def test_placement_is_retried(cloud, cache, caplog):
    cloud.failures["placement"] = Failure.UNAVAILABLE
    await cache.refresh()
    assert "no metadata server" in caplog.text
    with pytest.raises(CloudError, match="metadata"):
        await cache.placement()
    cloud.failures.clear()
    assert await cloud.converge(cache.placement) == cloud.place


@pytest.mark.parametrize("listed", [False, True])
async def test_two_thousand_readers_learn_of_a_hang_within_ten_seconds(cloud, cache, listed):
    if listed:
        await cache.refresh()
    cloud.delay = NEVER
    names, failed = iter(range(2000)), []

    async def worker():
        for name in names:
            with pytest.raises(CloudError, match="did not answer"):
                await cache.subnet(f"s{name}")
            failed.append(name)
            await cloud.clock.sleep(0.0625)  # writing the verdict

    _, took = await cloud.timed(asyncio.gather(*(worker() for _ in range(32))))
    assert len(failed) == 2000
    assert took <= 10


@pytest.mark.parametrize("outage", [0.25, 3.75, 4.25, 7.25, 30])
async def test_recovery_is_found_although_old_calls_never_return(cloud, cache, outage):
    cloud.delay = NEVER
    cloud.clock.call_later(outage, lambda: setattr(cloud, "delay", 0))
    assert await cloud.converge(lambda: cache.subnet("red")) == RED
    assert cloud.clock.now() <= outage + 10


@pytest.mark.parametrize("delay", [3, 5, 12, 25])
@pytest.mark.parametrize(("name", "expected"), [("red", RED), ("blue", None)])
async def test_slow_cloud_converges(cloud, cache, delay, name, expected):
    cloud.delay = delay
    assert await cloud.converge(lambda: cache.subnet(name)) == expected


async def test_cancelled_reader_leaves_the_shared_call_running(cloud, cache):
    cloud.delay = 1
    first, second = (asyncio.create_task(cache.subnet("red")) for _ in range(2))
    await cloud.clock.elapse(0.5)
    first.cancel()
    assert await cloud.timed(second) == (RED, 0.5)
    assert first.cancelled()
