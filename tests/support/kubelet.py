"""A kubelet on loopback that serves logs and a few pretended commands to a real API server."""

import asyncio
import json
import ssl
import struct
import zlib
from contextlib import suppress
from urllib.parse import parse_qs, urlsplit

_SYN_STREAM, _SYN_REPLY, _FIN = 1, 2, 1


class Kubelet:
    """`log` is a queue of the bytes to serve, in which None ends the log.

    The commands are `cat`, `echo WORD...`, `exit STATUS` and `sleep`.
    """

    def __init__(self, serving_files):
        self._tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        self._tls.load_cert_chain(*serving_files)
        self.log = asyncio.Queue()
        self.requests = []
        self.connections = set()

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._accept, "127.0.0.1", 0, ssl=self._tls)
        self.port = self._server.sockets[0].getsockname()[1]
        return self

    async def __aexit__(self, *_):
        self._server.close()
        for task in self.connections:
            task.cancel()
        await asyncio.gather(*self.connections, return_exceptions=True)

    def _accept(self, reader, writer):
        self.connections.add(task := asyncio.create_task(self._serve(reader, writer)))
        task.add_done_callback(self.connections.discard)

    async def _serve(self, reader, writer):
        try:
            with suppress(OSError, asyncio.IncompleteReadError):
                url = urlsplit((await reader.readuntil(b"\r\n\r\n")).split()[1].decode())
                query = parse_qs(url.query, keep_blank_values=True)
                self.requests.append((url.path, query))
                if url.path.startswith("/exec/"):
                    await _run(_Spdy(reader, writer), query)
                else:
                    await self._serve_log(writer)
        finally:
            writer.close()

    async def _serve_log(self, writer):
        writer.write(b"HTTP/1.1 200 OK\r\nConnection: close\r\nTransfer-Encoding: chunked\r\n\r\n")
        while data := await self.log.get():
            writer.write(b"%x\r\n%b\r\n" % (len(data), data))
            await writer.drain()
        writer.write(b"0\r\n\r\n")


class _Spdy:
    """As much of SPDY/3.1 as the API server needs, which translates our WebSocket into it."""

    def __init__(self, reader, writer):
        self._reader, self._writer, self._deflate = reader, writer, zlib.compressobj()
        writer.write(
            b"HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: SPDY/3.1\r\n"
            b"X-Stream-Protocol-Version: v4.channel.k8s.io\r\n\r\n"
        )

    async def frame(self):
        first, second = struct.unpack("!II", await self._reader.readexactly(8))
        return first, second >> 24, await self._reader.readexactly(second & 0xFFFFFF)

    async def accept(self):
        first, _, payload = await self.frame()
        assert first == 0x80030000 | _SYN_STREAM
        no_headers = self._deflate.compress(bytes(4)) + self._deflate.flush(zlib.Z_SYNC_FLUSH)
        await self.send(0x80030000 | _SYN_REPLY, payload[:4] + no_headers)
        return int.from_bytes(payload[:4])

    async def send(self, stream, data, flags=0):
        self._writer.write(struct.pack("!II", stream, flags << 24 | len(data)) + data)
        await self._writer.drain()


async def _run(spdy, query):
    # The streams are opened in this order, so their compressed headers need not be read.
    result = await spdy.accept()
    stdin = await spdy.accept() if "input" in query else None
    stdout, stderr = await spdy.accept(), await spdy.accept()
    status = {"status": "Success"}
    match query["command"]:
        case ["cat"]:
            ended = False
            while not ended:
                stream, flags, data = await spdy.frame()
                if stream == stdin:
                    await spdy.send(stdout, data)
                    ended = flags & _FIN
        case ["echo", *words]:
            await spdy.send(stdout, json.dumps(words).encode())
        case ["sleep"]:
            await spdy.send(stdout, b"asleep")
            await asyncio.Event().wait()
        case ["exit", code]:
            await spdy.send(stderr, b"it went wrong")
            details = {"causes": [{"reason": "ExitCode", "message": code}]}
            status = {"status": "Failure", "reason": "NonZeroExitCode", "details": details}
    await spdy.send(result, json.dumps(status).encode())
    for stream in stdout, stderr, result:
        await spdy.send(stream, b"", _FIN)
    while True:
        await spdy.frame()  # until the API server hangs up
