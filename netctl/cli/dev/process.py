"""The sandbox's side of one run of the operator, and the saves that call for another."""

import asyncio
import contextlib
import os
import signal
import socket
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import msgspec

from netctl.cli.dev.child import SOCKET_VARIABLE, Needs, Placement

_LONGEST_LINE = 64 << 20
_KILL_AFTER = 0.7
_OBJECT_FILES = (".yaml", ".yml", ".json")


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


class Watcher:
    """Reports saved Python files of the project, and the object files at or below `given`."""

    def __init__(self, on_save: Callable[[set[Path]], None], given: Sequence[Path]) -> None:
        self._on_save, self._given = on_save, given
        self._folders: set[str] = set()
        self._closed = asyncio.Event()
        self._tasks: list[asyncio.Task[None]] = []

    def watch(self, source_folders: Iterable[str] = ()) -> None:
        """Watch these folders as well, and any that the project has gained."""
        folders = set(source_folders)
        if script := getattr(sys.modules["__main__"], "__file__", None):
            folders.update(_python_folders(Path(script).resolve().parent))
        for path in self._given:
            below = [parent for parent, _, _ in os.walk(path)]
            folders.update(below or [str(path.parent)])
        if new := {folder for folder in folders - self._folders if os.path.isdir(folder)}:
            self._folders |= new
            self._tasks.append(asyncio.create_task(self._report(new)))

    async def aclose(self) -> None:
        """Stop watching."""
        self._closed.set()
        await asyncio.gather(*self._tasks)

    async def _report(self, folders: set[str]) -> None:
        from watchfiles import awatch

        async for changes in awatch(
            *folders,
            watch_filter=self._matters,
            debounce=300,
            stop_event=self._closed,
            recursive=False,
            ignore_permission_denied=True,
        ):
            self._on_save({Path(path) for _, path in changes})

    def _matters(self, _: object, name: str) -> bool:
        path = Path(name)
        if path in self._given:
            return True
        listed = path.suffix in _OBJECT_FILES and any(map(path.is_relative_to, self._given))
        return (listed or path.suffix == ".py") and not path.name.startswith(".")


def _python_folders(top: Path) -> Iterator[str]:
    """Yield a folder, and those below it that are reached through folders with Python files.

    That covers modules which are imported late, or cannot be imported as they stand, and leaves out
    virtual environments and data.
    """
    for parent, folders, files in os.walk(top):
        if any(name.endswith(".py") for name in files):
            yield parent
            folders[:] = [name for name in folders if not name.startswith(".")]
        else:
            folders.clear()
