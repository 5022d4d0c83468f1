"""Writing log lines from a thread, so that a reader who has stopped reading stalls nobody."""

import os
import select
import threading
import time
from collections.abc import Callable

MAX_BACKLOG = 8 << 20
# Waking the thread for each line would cost more than formatting the line.
_BATCH_SECONDS = 0.02


class LogWriter:
    """Queues lines for a file descriptor, and drops new ones while `MAX_BACKLOG` bytes wait.

    Where lines were dropped, the output gets the line that `describe_gap(count)` returns.
    """

    def __init__(self, fd: int, describe_gap: Callable[[int], bytes]) -> None:
        self.dropped = 0
        self._fd, self._describe_gap = fd, describe_gap
        self._pid = os.getpid()
        self._changed = threading.Condition()
        self._lines: list[bytes] = []
        #: Bytes that are queued or being written.
        self._backlog = 0
        #: Lines dropped after those in `_lines`.
        self._gap = 0
        self._closed = False
        threading.Thread(target=self._run, name="netctl-log", daemon=True).start()

    def write(self, line: bytes) -> None:
        """Queue a line, or drop it. This never waits for the reader."""
        if os.getpid() != self._pid:  # a forked child has no thread
            self._write_out(line)
            return
        with self._changed:
            if self._gap or self._backlog >= MAX_BACKLOG:
                self._gap += 1
                self.dropped += 1
            else:
                self._lines.append(line)
                self._backlog += len(line)
            self._changed.notify_all()

    def flush(self, timeout: float) -> None:
        """Wait until all has been written, but no longer than `timeout` seconds."""
        if os.getpid() == self._pid:
            with self._changed:
                self._changed.wait_for(lambda: not self._backlog and not self._gap, timeout)

    def close(self) -> None:
        """Let the thread end once it has written what is queued."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._lines or self._gap or self._closed)
                lines, gap = self._lines, self._gap
                self._lines, self._gap = [], 0
                if gap:
                    lines.append(self._describe_gap(gap))
                    self._backlog += len(lines[-1])
            if not lines:
                return
            written = self._write_out(data := b"".join(lines))
            with self._changed:
                self.dropped += 0 if written else len(lines)
                self._backlog -= len(data)
                self._changed.notify_all()
            time.sleep(_BATCH_SECONDS)

    def _write_out(self, data: bytes) -> bool:
        # Not through sys.stderr: a thread stuck there holds a lock that Python needs to exit.
        rest = memoryview(data)
        while rest:
            try:
                rest = rest[os.write(self._fd, rest) :]
            except BlockingIOError:
                select.select([], [self._fd], [])
            except OSError:
                return False
        return True
