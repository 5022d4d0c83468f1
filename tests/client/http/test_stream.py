import asyncio
import json
from contextlib import AsyncExitStack
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from netctl.client.errors import ApiError, Silent, Unreachable
from netctl.client.http.stream import LineSplitter
from netctl.testing import FakeClock
from tests.support import transports
from tests.support.transports import config_for, pass_wait, until, who_am_i

connect = transports.connect


@given(st.text("a\n\r\x85\u2028é😀"), st.lists(st.integers(0, 60)))
def test_lines_are_the_same_wherever_chunks_end(text, cuts):
    data, splitter = text.encode(), LineSplitter(1000)
    chunks = [data[start:end] for start, end in pairwise([0, *sorted(cuts), None])]
    lines = [line for chunk in chunks for line in splitter.feed(chunk)]
    assert lines == [line for line in data.split(b"\n")[:-1] if line]


def test_an_endless_line_is_refused():
    splitter = LineSplitter(10)
    assert splitter.feed(b"x" * 10) == []
    with pytest.raises(Unreachable, match="longer than 10 bytes"):
        splitter.feed(b"x")


@pytest.fixture
def clock():
    return FakeClock()


@pytest.fixture
async def transport(control_plane, relay, connect, clock):
    return connect(config_for(control_plane, relay), clock=clock)


@pytest.fixture
def watch(transport, namespace):
    path = f"/api/v1/namespaces/{namespace}/configmaps"
    return lambda: transport.stream(path, params={"watch": "1"}, idle_timeout=40)


async def test_events_arrive_until_a_clean_close(control_plane, namespace, relay, watch):
    async with watch() as lines:
        body = {"metadata": {"name": "a"}}
        control_plane.request("POST", f"/api/v1/namespaces/{namespace}/configmaps", body)
        [line] = await anext(lines)
        assert json.loads(line)["object"]["metadata"]["name"] == "a"
        relay.inject(b"1\n2\n3\n")
        assert await anext(lines) == [b"1", b"2", b"3"]
        large = "é".encode() * (3 << 19)
        relay.inject(large + b'\n{"cut off')
        relay.end_watches()
        assert [batch async for batch in lines] == [[large]]
    async with watch():
        assert len({request.connection for request in relay.requests}) == 1


async def test_a_refusal_is_raised_on_entry(transport):
    with pytest.raises(ApiError, match="404"):
        async with transport.stream("/apis/absent.example/v1/things", params={"watch": "1"}):
            pass


async def test_a_reset_is_not_a_clean_close(relay, watch):
    async with watch() as lines:
        relay.drop()
        with pytest.raises(Unreachable, match="broke") as caught:
            await anext(lines)
    assert not isinstance(caught.value, Silent)


async def test_silence_counts_from_the_last_byte_and_only_while_waiting(relay, watch, clock):
    async with watch() as lines:
        clock.advance(100)
        for _ in range(3):
            waiting = asyncio.ensure_future(anext(lines))
            await clock.elapse(39)
            relay.inject(b"alive\n")
            assert await waiting == [b"alive"]
        waiting = asyncio.ensure_future(anext(lines))
        await clock.elapse(39.9)
        assert not waiting.done()
        await clock.elapse(0.2)
        with pytest.raises(Silent):
            await waiting
    assert clock.waits == []


async def test_a_silent_watch_takes_the_idle_connections_with_it(transport, relay, watch, clock):
    async def follow():
        async with watch() as lines:
            opened.set()
            await anext(lines)

    opened = asyncio.Event()
    following = asyncio.create_task(follow())
    await opened.wait()
    await asyncio.gather(*(who_am_i(transport) for _ in range(3)))
    relay.silence()
    await pass_wait(clock, 40)
    with pytest.raises(Silent):
        await following
    assert await asyncio.wait_for(who_am_i(transport), 30)


async def test_silence_before_the_headers_counts(transport, relay, watch, clock):
    await who_am_i(transport)
    relay.silence()
    opening = asyncio.create_task(watch().__aenter__())
    await pass_wait(clock, 40)
    with pytest.raises(Silent):
        await opening


async def test_200_watches_starve_no_request_and_close_on_exit(transport, relay, watch):
    async with AsyncExitStack() as stack:
        await asyncio.gather(*(stack.enter_async_context(watch()) for _ in range(200)))
        assert relay.open_watches == 200
        assert await asyncio.wait_for(who_am_i(transport), 30)
    await until(lambda: relay.open_watches == 0)
