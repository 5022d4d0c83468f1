"""An environment of its own for each of the other frameworks, made on first use."""

import subprocess
import sys
from pathlib import Path

_ROOT = Path(__file__).parents[2]
_PACKAGES = {"kopf": "kopf[uvloop]==1.45.2", "cloudcoil": "cloudcoil[kubernetes]==0.8.0"}


async def python_with(peer: str) -> str:
    """Return a Python that has the peer installed."""
    prefix = _ROOT / f".venv-{peer}"
    python, marker = str(prefix / "bin" / "python"), prefix / ".made-from"
    if marker.exists() and marker.read_text() == _PACKAGES[peer]:
        return python
    print(f"Setting up {prefix}...", file=sys.stderr)
    if peer == "cloudcoil":
        import rattler

        host = rattler.VirtualPackage.detect()
        records = await rattler.solve(
            ["conda-forge"], ["python=3.14", "pip"], virtual_packages=host
        )
        await rattler.install(records, prefix, show_progress=False)
    else:
        _run(sys.executable, "-m", "venv", "--clear", str(prefix))
    _run(python, "-m", "pip", "install", "--quiet", _PACKAGES[peer])
    marker.write_text(_PACKAGES[peer])
    return python


def _run(*command: str) -> None:
    subprocess.run(command, check=True, stdout=sys.stderr)
