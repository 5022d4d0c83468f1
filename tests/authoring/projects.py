"""Runs pytest in a folder of its own, as a user with no configuration would."""

import subprocess
import sys


def run_pytest(folder, files, *options):
    """Write `files` into `folder` and run pytest there. Return its exit status and output."""
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    command = [sys.executable, "-m", "pytest", "-p", "no:hypothesispytest", "-rA", *options]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=600)
    return done.returncode, done.stdout + done.stderr
