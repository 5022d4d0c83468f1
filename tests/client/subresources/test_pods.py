import asyncio
import json
import random
from contextlib import aclosing

import pytest
from aiohttp import web

from netctl import (
    ApiError,
    Client,
    Config,
    ConfigError,
    Manager,
    NotFound,
    OutcomeUnknown,
    Ref,
    kind,
)
from netctl.client.subresources import CommandFailed
from netctl.client.writes import write_guard
from tests.support.kubelet import Kubelet
from tests.support.transports import http_server


@pytest.fixture(autouse=True)
async def kubelet(control_plane, client, namespace):
    async with Kubelet(control_plane.serving_files) as kubelet:
        status = {
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": kubelet.port}},
        }
        node = await client.create(
            {"apiVersion": "v1", "kind": "Node", "metadata": {"name": namespace}, "status": status}
        )
        yield kubelet
        await client.delete(node)


async def stdout(output):
    return b"".join([piece.data async for piece in output if piece.stream == "stdout"])


async def test_a_log_comes_as_lines_of_text(client, pod, kubelet):
    for data in b"one\n\ntw\xc3", b"\xb6\r\n\xff", b"last", None:
        kubelet.log.put_nowait(data)
    lines = [line async for line in client.logs(pod, tail_lines=0, timestamps=True)]
    assert lines == ["one\n", "\n", "twö\r\n", "\ufffdlast"]
    [(path, query)] = kubelet.requests
    assert path.endswith("/a/main")
    assert query == {"tailLines": ["0"], "timestamps": ["true"]}


async def test_a_followed_log_is_streamed_even_without_line_breaks(client, pod, kubelet):
    async with aclosing(client.logs(pod, follow=True)) as lines:
        kubelet.log.put_nowait(b"first\n")
        assert await anext(lines) == "first\n"
        kubelet.log.put_nowait(b"x" * (8 << 20))
        assert len(await anext(lines)) < 4 << 20


async def test_refusals_are_typed(client, pod, namespace):
    absent = Ref(kind("v1", "Pod"), "absent", namespace)
    with pytest.raises(NotFound):
        await anext(client.logs(absent))
    with pytest.raises(NotFound):
        await anext(client.exec(absent, ["cat"]))
    with pytest.raises(ApiError, match="container other is not valid"):
        await anext(client.exec(pod, ["cat"], container="other"))
    with pytest.raises(ConfigError, match="list of words"):
        await anext(client.exec(pod, "ls -l"))
    with pytest.raises(ConfigError, match="no dry run"):
        await anext(client.dry_run().exec(pod, ["cat"]))


async def test_a_commands_words_arrive_as_given(client, pod):
    words = ["a b&command=c", "%41+;#é", ""]
    assert json.loads(await stdout(client.exec(pod, ["echo", *words]))) == words


async def test_a_command_reads_stdin_to_its_end(client, pod):
    data = random.Random(1).randbytes(2 << 20)

    async def pieces():
        yield b"one"
        yield b"two"

    assert await stdout(client.exec(pod, ["cat"], stdin=data)) == data
    assert await stdout(client.exec(pod, ["cat"], stdin=pieces())) == b"onetwo"
    assert await stdout(client.exec(pod, ["cat"], stdin=b"")) == b""


async def test_a_failing_source_of_stdin_fails_the_call(client, pod):
    async def pieces():
        yield b"one"
        raise FileNotFoundError("the backup")

    with pytest.raises(FileNotFoundError):
        await stdout(client.exec(pod, ["cat"], stdin=pieces()))


@pytest.mark.parametrize("stdin", ["text", [b"a"]])
async def test_unusable_stdin_is_refused_before_the_command_starts(client, pod, kubelet, stdin):
    with pytest.raises(ConfigError, match="stdin"):
        await stdout(client.exec(pod, ["cat"], stdin=stdin))
    assert not kubelet.requests


async def test_an_exit_status_is_raised(client, pod):
    with pytest.raises(CommandFailed, match="status 3") as caught:
        await stdout(client.exec(pod, ["exit", "3"]))
    assert (caught.value.exit_code, caught.value.stderr) == (3, b"it went wrong")


async def test_output_comes_while_the_command_runs(client, pod):
    async with aclosing(client.exec(pod, ["sleep"])) as output:
        assert await anext(output) == ("stdout", b"asleep")


async def test_a_lost_connection_is_no_success_and_is_not_repeated(client, pod):
    seen = []

    async def hang_up(request):
        seen.append(request.path)
        if len(seen) == 1:
            request.transport.abort()
        socket = web.WebSocketResponse(protocols=["v5.channel.k8s.io"])
        await socket.prepare(request)
        await socket.send_bytes(b"\x01partial")
        await socket.close()
        return socket

    async with http_server(hang_up) as port, Client(Config(f"http://127.0.0.1:{port}")) as cut:
        cut.discovery = client.discovery
        for _ in range(2):
            with pytest.raises(OutcomeUnknown):
                await stdout(cut.exec(pod, ["date"]))
    assert len(seen) == 2


async def test_only_the_leader_runs_a_command(client, pod, kubelet):
    def lost():
        raise LookupError("not the leader")

    async def run():
        write_guard.set(lost)
        await stdout(client.exec(pod, ["echo"]))

    with pytest.raises(LookupError):
        await asyncio.create_task(run())
    assert kubelet.requests == []


async def test_allow_grants_what_each_verb_needs(run_manager, client, pod, kubelet, namespace):
    pods, manager = kind("v1", "Pod"), Manager("caretaker", namespaces=[namespace])
    controller, done = manager.controller(pods), asyncio.Event()
    controller.allow(pods, "logs", "exec", "evict", "wait_for", "delete_collection")
    kubelet.log.put_nowait(None)

    @controller.reconcile
    async def use_all(obj, ctx):
        if not done.is_set():
            assert [line async for line in ctx.client.logs(obj)] == []
            assert await stdout(ctx.client.exec(obj, ["echo"])) == b"[]"
            await ctx.client.delete_collection(pods, namespace, labels="app=other")
            await ctx.client.evict(obj, grace_period=0)
            await ctx.client.wait_until_gone(obj)
            done.set()

    await run_manager(manager)
    await asyncio.wait_for(done.wait(), 60)
