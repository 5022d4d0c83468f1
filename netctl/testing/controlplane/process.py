"""Child processes and private files that do not outlive their owner."""

import atexit
import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Self

from netctl.base.errors import ConfigError, NetctlError
from netctl.base.text import printable

LOOPBACK = "127.0.0.1"
PATIENCE = 120.0
"""Seconds to wait for something that takes a few on an idle machine."""

_reservations = ExitStack()
atexit.register(_reservations.close)


class StartError(NetctlError):
    """A component did not come up."""


def write_private(path: Path, content: bytes | str) -> Path:
    """Replace a file in one step with one that only its owner can read."""
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
        file.write(content.encode() if isinstance(content, str) else content)
    return Path(file.name).replace(path)


@contextmanager
def reserved_port() -> Iterator[int]:
    """Give a free TCP port on loopback that no other caller, in any process, gets meanwhile.

    The reservation is the UDP port of the same number, which leaves the TCP port to the server.
    It lies below the range that the system hands to outgoing connections, so none of those takes
    it while its server is down for a restart.
    """
    for port in random.SystemRandom().sample(range(20000, 32000), 200):
        with socket.socket(type=socket.SOCK_DGRAM) as reservation:
            try:
                reservation.bind((LOOPBACK, port))
                with socket.socket() as probe:
                    probe.bind((LOOPBACK, port))
            except OSError:
                continue
            yield port
            return
    raise StartError(f"no port between 20000 and 32000 can be bound on {LOOPBACK}")


def free_port() -> int:
    """Return a port as `reserved_port` does, reserved until this process exits."""
    return _reservations.enter_context(reserved_port())


def wait_until(ready: Callable[[], object], what: str, timeout: float = PATIENCE) -> None:
    """Block until `ready` returns something true, or raise StartError."""
    deadline = time.monotonic() + timeout
    while not ready():
        if time.monotonic() > deadline:
            raise StartError(f"gave up waiting for {what} after {timeout:g} s")
        time.sleep(0.02)


class Process:
    """A running program whose output goes to a log. As a context manager, it is killed on exit."""

    def __init__(self, name: str, child: subprocess.Popen[bytes], log_file: Path) -> None:
        self.name = name
        self.pid = child.pid
        self.log_file = log_file
        self._child = child

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    @property
    def running(self) -> bool:
        """Whether it has yet to exit."""
        return self._child.poll() is None

    def log(self) -> str:
        """Return all that it has printed."""
        return self.log_file.read_text(errors="replace")

    def send_signal(self, number: signal.Signals) -> None:
        """Signal it, unless it has exited."""
        self._child.send_signal(number)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Freeze it for the length of a `with` block."""
        self._child.send_signal(signal.SIGSTOP)
        try:
            os.waitpid(self.pid, os.WUNTRACED)
            yield
        finally:
            self._child.send_signal(signal.SIGCONT)

    def kill(self) -> None:
        """End it at once, as a crash would."""
        self._child.kill()
        self._child.wait()

    def stop(self, grace: float = 10) -> None:
        """Send SIGTERM and wait; kill it if it is still there after `grace` seconds."""
        self._child.terminate()
        try:
            self._child.wait(grace)
        except subprocess.TimeoutExpired:
            self.kill()

    def wait_ready(self, ready: Callable[[], object]) -> None:
        """Block until `ready` is true. If it never is, kill the program and quote its log."""
        try:
            wait_until(lambda: not self.running or ready(), "it")
            if not self.running:
                raise StartError(f"it exited with status {self._child.returncode}")
        except StartError as error:
            self.kill()
            last = " | ".join(line[:400] for line in self.log().strip().splitlines()[-5:])
            raise StartError(
                f"{self.name} did not start: {error}; its log ends: {printable(last)}"
            ) from None


class Workspace:
    """A private folder and the processes that run in it.

    Both are gone when `close` returns or, if this process dies first in any way, a moment later.
    The processes are in a group of their own, so Ctrl-C reaches their owner alone, which can then
    shut down in order.
    """

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="netctl-")).absolute()
        self._processes: list[Process] = []
        self._reaper = subprocess.Popen(
            [sys.executable, "-I", "-S", Path(__file__).with_name("reaper.py"), self.folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            process_group=0,
        )

    def spawn(self, program: Path, *args: str) -> Process:
        """Start a program in the folder.

        Its environment is empty, so no proxy or `ETCD_*` setting of the user's reaches it.
        """
        log_file = write_private(self.folder / f"{program.name}-{len(self._processes)}.log", "")
        with log_file.open("ab") as log:
            try:
                child = subprocess.Popen(
                    [program, *args],
                    cwd=self.folder,
                    # etcd 3.4 will not run on ARM without being told to.
                    env={"ETCD_UNSUPPORTED_ARCH": "arm64"},
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    umask=0o077,
                    process_group=self._reaper.pid,
                )
            except OSError as error:
                raise ConfigError(f"cannot run {program}: {error.strerror}") from error
        self._processes.append(Process(program.name, child, log_file))
        return self._processes[-1]

    def close(self) -> None:
        """Kill the processes and remove the folder. Calling it again does nothing."""
        for process in reversed(self._processes):
            process.kill()
        shutil.rmtree(self.folder, ignore_errors=True)
        if self._reaper.returncode is None:
            # The reaper leads the group, and its id cannot be reused until it has been waited for.
            os.killpg(self._reaper.pid, signal.SIGKILL)
            self._reaper.communicate()
