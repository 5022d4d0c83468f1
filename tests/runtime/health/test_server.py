"""The probes' HTTP server, with clients that are slow."""

import asyncio
import socket

import pytest

from netctl.runtime.health import server
from tests.support.transports import until

BODY = b"x" * (32 << 20)  # more than the kernel holds


@pytest.mark.parametrize("stalls", [False, True])
async def test_a_large_reply_arrives_whole_or_its_connection_is_dropped(monkeypatch, stalls):
    tasks = []

    async def handle(request):
        tasks.append(asyncio.current_task())
        monkeypatch.setattr(server, "_TIMEOUT", 0.05 if stalls else 60)
        return server.Reply(200, BODY)

    async with server.serving("127.0.0.1", 0, handle) as port:
        with socket.create_connection(("127.0.0.1", port)) as peer, peer.makefile("rb") as reply:
            peer.sendall(b"GET / HTTP/1.1\r\n\r\n")
            await until(lambda: tasks and (tasks[0].done() or not stalls))
            assert (await asyncio.to_thread(reply.read)).endswith(BODY) is not stalls
