import pytest

from netctl.cache.batching import ReadBatching
from netctl.testing import FakeClock
from tests.support.kinds import config_map
from tests.support.transports import until

EVENT = [b"x" * 5000]


def pauses(batching, clock, count, gap, batch=EVENT):
    found = []
    for _ in range(count):
        found.append(batching.pause_after(batch))
        clock.advance(max(gap, found[-1]))
    return found


@pytest.mark.parametrize(
    ("pause", "count", "gap", "batch"),
    [
        pytest.param(0.02, 500, 0.025, EVENT, id="quiet-watch"),
        pytest.param(0.02, 50, 0, EVENT, id="short-burst"),
        pytest.param(0.02, 500, 0, EVENT * 13, id="falling-behind"),
        pytest.param(0, 500, 0, EVENT, id="turned-off"),
    ],
)
def test_events_are_read_as_they_come(pause, count, gap, batch):
    clock = FakeClock()
    assert not any(pauses(ReadBatching(pause, clock), clock, count, gap, batch))


def test_a_busy_watch_gathers_until_this_process_writes():
    clock = FakeClock()
    batching = ReadBatching(0.02, clock)
    assert pauses(batching, clock, 500, 0.001)[-100:] == pytest.approx([0.02] * 100)
    batching.hurry()
    assert not any(pauses(batching, clock, 50, 0.001))


async def test_a_real_watch_pauses_until_this_process_writes(
    follow, client, namespace, monkeypatch
):
    wait, paused = ReadBatching.wait, []

    async def noting_wait(batching, seconds):
        paused.append(seconds)
        await wait(batching, seconds)

    monkeypatch.setattr(ReadBatching, "wait", noting_wait)
    monkeypatch.setattr("netctl.cache.batching._BURST", 2)
    followed = await follow(settings={"gather": 600})
    for name in "abc":
        assert not paused
        await client.create(config_map(namespace, name))
        await followed.hears(f"added {name}")
    await until(lambda: paused)
    for name in "de":
        await client.create(config_map(namespace, name))
    assert not followed.changes

    monkeypatch.undo()
    await followed.client.create(config_map(namespace, "own"))
    await followed.hears("added d", "added e", "added own")
