"""Find etcd and the Kubernetes programs, or install them from conda-forge on first use.

`python -m netctl.testing.binaries` prints their folder, a value for `KUBEBUILDER_ASSETS`.
"""

import asyncio
import fcntl
import os
import shutil
import sys
from concurrent.futures import Future
from importlib.util import find_spec
from pathlib import Path
from threading import Thread

from netctl.base.errors import ConfigError
from netctl.base.text import describe

KUBERNETES_VERSION = "1.34.3"
_PACKAGES = (
    f"kubernetes-server={KUBERNETES_VERSION}",
    f"kubernetes-client={KUBERNETES_VERSION}",
    "etcd",
)
_PROGRAMS = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl")


def require_extra(module: str) -> None:
    """Raise ConfigError unless `module`, which comes with the `dev` extra, is installed."""
    if find_spec(module) is None:
        raise ConfigError(f"{module} is missing: install netctl with its dev extra, 'netctl[dev]'")


def binary(name: str) -> Path:
    """Return the path of one program, such as `etcd`."""
    path = folder() / name
    if not (path.is_file() and os.access(path, os.X_OK)):
        raise ConfigError(
            f"{path} is not a program: set KUBEBUILDER_ASSETS to a folder that holds {name}, "
            "or unset it to have one installed"
        )
    return path


def folder() -> Path:
    """Return `KUBEBUILDER_ASSETS` if set, else a folder in the user's cache, filled if need be.

    Processes that ask at the same time share one install. One that was interrupted is redone.
    """
    if assets := os.environ.get("KUBEBUILDER_ASSETS"):
        return Path(assets).absolute()
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute()
    prefix = cache / "netctl" / f"kubernetes-{KUBERNETES_VERSION}"
    if not _is_complete(prefix):
        require_extra("rattler")
        try:
            _install_once(prefix)
        except Exception as error:  # rattler's errors share no base class.
            raise ConfigError(
                f"cannot install etcd and Kubernetes from conda-forge into {prefix}: "
                f"{' '.join(describe(error).split())}; "
                "to use your own, set KUBEBUILDER_ASSETS to their folder"
            ) from error
    return prefix / "bin"


def _is_complete(prefix: Path) -> bool:
    needed = [prefix / "complete", *(prefix / "bin" / name for name in _PROGRAMS)]
    return all(path.exists() for path in needed)


def _install_once(prefix: Path) -> None:
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with (prefix.parent / "install.lock").open("w") as lock:
        print(f"Installing etcd and Kubernetes into {prefix} (first use only)", file=sys.stderr)
        fcntl.flock(lock, fcntl.LOCK_EX)
        if _is_complete(prefix):
            return
        shutil.rmtree(prefix, ignore_errors=True)
        _download(prefix)
        (prefix / "complete").touch()


def _download(prefix: Path) -> None:
    import rattler

    outcome: Future[None] = Future()

    async def install() -> None:
        try:
            host = rattler.VirtualPackage.detect()
            records = await rattler.solve(["conda-forge"], _PACKAGES, virtual_packages=host)
            await rattler.install(records, prefix, show_progress=True)
        except Exception as error:
            outcome.set_exception(error)
        else:
            outcome.set_result(None)

    # The caller may be inside an event loop, and Ctrl-C must not wait for the download.
    thread = Thread(target=asyncio.run, args=(install(),), daemon=True)
    thread.start()
    thread.join()
    outcome.result(timeout=0)


if __name__ == "__main__":
    try:
        print(folder())
    except ConfigError as problem:
        print(problem, file=sys.stderr)
        sys.exit(2)
