"""The entry point of the single executable, which hack/build.sh makes with PyInstaller.

The executable unpacks itself into $TMPDIR, runs this as its child, passes signals on to it, removes
the folder and exits as the child did. This file closes the gaps that having two processes leaves.
"""

import contextlib
import ctypes
import fcntl
import os
import shutil
import signal
import sys
from pathlib import Path

from netctl.base.errors import ConfigError
from netctl.cli import main
from netctl.runtime.command.flags import exit_with

_PR_SET_PDEATHSIG = 1
_CLAIM = "netctl.lock"


def follow_parent() -> None:
    """Take signals through the parent alone, and die with it."""
    # SIGKILL cannot be passed on, and an orphan would go on leading.
    parent = os.getppid()
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent:
        sys.exit(1)
    # Ctrl-C would otherwise arrive twice, and a second signal means "exit without cleaning up".
    os.setsid()


def remove_leftovers(own: Path) -> None:
    """Remove what killed runs have unpacked, so that a crash loop cannot fill the disk.

    Each run locks a file in its folder for life. A folder without that file is left alone.
    """
    draft = own / f"{_CLAIM}.new"
    fcntl.flock(os.open(draft, os.O_CREAT | os.O_WRONLY, 0o600), fcntl.LOCK_EX)
    draft.rename(own / _CLAIM)
    for folder in own.parent.glob("_MEI*"):
        with contextlib.suppress(OSError):
            if folder != own and folder.lstat().st_uid == os.geteuid():
                with (folder / _CLAIM).open("r+b") as claim:
                    fcntl.flock(claim, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    shutil.rmtree(folder)


def restore_library_path() -> None:
    """Keep the bundled libraries from the programs that we start, such as credential plugins."""
    os.environ.pop("LD_LIBRARY_PATH", None)
    if original := os.environ.pop("LD_LIBRARY_PATH_ORIG", None):
        os.environ["LD_LIBRARY_PATH"] = original


def refuse_dev() -> int:
    """Say what `netctl dev` lacks here."""
    raise ConfigError(
        "this executable is built without the dev extra: "
        "run hack/dev.sh in a checkout, or pip install '.[dev]' there"
    )


if __name__ == "__main__":
    follow_parent()
    remove_leftovers(Path(__file__).parent)
    restore_library_path()
    if sys.argv[1:2] == ["dev"]:
        exit_with("netctl", refuse_dev)
    main()
