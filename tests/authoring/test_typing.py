import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_users_code_and_the_examples_pass_strict_mypy_and_mistakes_do_not():
    files = [Path(__file__).with_name("typed.py"), *ROOT.glob("examples/*/*.py")]
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", *files]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
