"""Run as a script: when standard input closes, kill this process group and remove a folder.

The kernel closes the pipe however its other end dies, so this covers SIGTERM and `kill -9` without
a signal handler in the user's program.
"""

import os
import shutil
import signal
import sys
import time


def _reap(folder: str) -> None:
    # A supervisor may signal every process at once; the clean-up must outlive that.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    sys.stdin.buffer.read()
    group = os.getpid()
    if os.fork():
        os.wait()
        return
    os.setsid()
    os.killpg(group, signal.SIGKILL)
    # A dying process can still create a file.
    for _ in range(100):
        shutil.rmtree(folder, ignore_errors=True)
        if not os.path.exists(folder):
            return
        time.sleep(0.05)


if __name__ == "__main__":
    _reap(sys.argv[1])
