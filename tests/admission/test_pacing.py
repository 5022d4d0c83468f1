"""Bursts: reviews take turns on the event loop, and what does not fit is refused."""

import asyncio
import io
import json

import netctl
from netctl.admission import server
from netctl.admission.pacing import BATCH_BYTES, Pacer
from tests.support.admission import calling, resource, review_of


async def test_the_loop_runs_between_large_reviews_and_small_ones_go_first():
    pacer, order = Pacer(), []

    async def review(name, size):
        await pacer.turn(size)
        await pacer.resume(size)  # it still has its turn, so this does not wait
        order.append(name)
        asyncio.get_running_loop().call_soon(order.append, "loop")

    sizes = {"a": BATCH_BYTES, "b": BATCH_BYTES * 9, "c": BATCH_BYTES, "x": 1, "y": 1}
    await asyncio.gather(*(review(*entry) for entry in sizes.items()))
    assert order == ["a", "loop", "x", "y", "loop", "loop", "c", "loop", "b", "loop"]


async def test_a_review_that_gives_up_holds_up_no_other():
    pacer = Pacer()
    tasks = [asyncio.create_task(pacer.turn(BATCH_BYTES)) for _ in range(3)]
    await asyncio.sleep(0)
    tasks[1].cancel()
    await asyncio.wait_for(tasks[2], 60)


async def test_past_the_bound_large_reviews_are_refused_and_small_ones_served(
    control_plane, tmp_path, monkeypatch
):
    monkeypatch.setattr(server, "MAX_HELD_BYTES", 500_000)
    manager, held, release = netctl.Manager("burst"), asyncio.Event(), asyncio.Event()

    @netctl.Webhooks(manager).validate(netctl.kind("v1", "ConfigMap"), path="/v", timeout=30)
    async def wait(obj, review):
        if obj["data"]["a"]:
            held.set()
            await release.wait()

    async def status(size):
        body = json.dumps(review_of(resource("v1", "ConfigMap", "a", data={"a": "x" * size})))
        async with caller.http.post("/v", data=io.StringIO(body)) as reply:
            return reply.status, reply.headers.get("Retry-After")

    async with calling(manager, control_plane, tmp_path) as caller:
        first = asyncio.create_task(status(499_000))
        await held.wait()
        assert await status(100_000) == (429, "1")
        assert await status(0) == (200, None)
        release.set()
        assert await first == await status(499_000) == (200, None)
