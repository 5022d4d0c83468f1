"""The sandbox's side of one run of the operator."""

import asyncio
import contextlib
import os
import signal
import socket
import sys
from collections.abc import Callable, Mapping

import msgspec

from netctl.cli.dev.child import SOCKET_VARIABLE, Needs, Placement

_LONGEST_LINE = 64 << 20
_KILL_AFTER = 0.7


class Exited(Exception):
    """The operator's process ended before it was at work."""


class OperatorProcess:
    """This very command, started again as a child. `start` makes one."""

    def __init__(
        self,
        child: asyncio.subprocess.Process,
        link: tuple[asyncio.StreamReader, asyncio.StreamWriter],
        on_line: Callable[[str], None],
    ) -> None:
        self._child, (self._reader, self._writer) = child, link
        #: Whether it has been asked to shut down.
        self.terminated = False
        self._output = asyncio.create_task(self._forward(on_line))

    @classmethod
    async def start(
        cls, environ: Mapping[str, str], on_line: Callable[[str], None]
    ) -> "OperatorProcess":
        """Start it, with `on_line` hearing all that it prints."""
        ours, theirs = socket.socketpair()
        with theirs:
            variables = {
                SOCKET_VARIABLE: str(theirs.fileno()),
                "PYTHONUNBUFFERED": "1",
                # Bytecode is trusted if its source has the same size and second as before.
                "PYTHONDONTWRITEBYTECODE": "1",
            }
            child = await asyncio.create_subprocess_exec(
                sys.executable,
                *sys.orig_argv[1:],
                env={**os.environ, **environ, **variables},
                stdin=asyncio.subprocess.DEVNULL,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.STDOUT,
                pass_fds=[theirs.fileno()],
                process_group=0,  # Ctrl-C reaches the sandbox alone, which then stops it.
                limit=_LONGEST_LINE,
            )
        return cls(child, await asyncio.open_connection(sock=ours, limit=_LONGEST_LINE), on_line)

    @property
    def exit_status(self) -> int | None:
        """None while it runs."""
        return self._child.returncode

    async def needs(self) -> Needs:
        """Wait for what the program declares, or raise `Exited`."""
        if line := await self._reader.readline():
            return msgspec.json.decode(line, type=Needs)
        await self._child.wait()
        raise Exited

    def place(self, placement: Placement) -> None:
        """Let it run."""
        self._writer.write(msgspec.json.encode(placement) + b"\n")

    def terminate(self) -> None:
        """Ask it to shut down, only once: a second signal would skip its clean-up."""
        if not self.terminated:
            self.terminated = True
            with contextlib.suppress(ProcessLookupError):
                self._child.terminate()

    async def stop(self) -> None:
        """End it and whatever it has started, and wait for the last of its output."""
        if self._writer.is_closing():
            return
        self.terminate()
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._child.wait(), _KILL_AFTER)
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._child.pid, signal.SIGKILL)
        self._writer.close()
        await asyncio.wait([self._output, asyncio.create_task(self._child.wait())], timeout=5)

    async def _forward(self, on_line: Callable[[str], None]) -> None:
        assert self._child.stdout
        async for line in self._child.stdout:
            on_line(line.decode(errors="replace").rstrip("\n"))
