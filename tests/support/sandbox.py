"""Drives a `dev` command as a user would, off a terminal."""

import contextlib
import os
import signal
import subprocess
import tempfile
from pathlib import Path

from netctl.testing.controlplane.process import PATIENCE, wait_until


class Dev:
    def __init__(self, child, log, environ):
        self.child, self._log, self._environ, self._read = child, log, environ, 0
        self.export = ""

    def read_to(self, text):
        """Wait for `text`, and return the lines printed since the last call, up to its own."""

        def unread():
            return self._log.read_text()[self._read :]

        wait_until(lambda: text in unread() or self.child.poll() is not None, repr(text))
        assert text in unread(), "it has exited"
        printed = unread()[: unread().index(text) + len(text)]
        self._read += len(printed)
        return [line.strip() for line in printed.splitlines()]

    def instructions(self):
        """Wait for the instructions, and return the commands that they suggest."""
        self.read_to("In another terminal:\n")
        self.export, *commands, _ = self.read_to("Ctrl-C")
        return commands

    def shell(self, command):
        """Run a command in the other terminal."""
        return subprocess.run(
            ["bash", "-c", f"HOME={self._log.parent}; {self.export}; {command}"],
            env=self._environ,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )


@contextlib.contextmanager
def dev(*command, cwd=None, environ=os.environ):
    """Run a command until the block ends, when Ctrl-C must stop it cleanly."""
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log")
        with log.open("w") as file:
            child = subprocess.Popen(command, cwd=cwd, env=environ, stdout=file, stderr=file)
        try:
            yield Dev(child, log, environ)
            child.send_signal(signal.SIGINT)
            assert child.wait(PATIENCE) == 0
        finally:
            child.kill()
            child.wait()
            print(log.read_text())  # pytest shows it if the test has failed
