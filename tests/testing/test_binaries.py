import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import rattler

from netctl.base.errors import ConfigError
from netctl.testing import binaries


@pytest.fixture
def installs(monkeypatch, tmp_path):
    """An empty cache, and a rattler that makes empty programs. Lists the installs made."""
    made = []

    async def solve(channels, specs, **_):
        return specs

    async def install(records, prefix, **_):
        made.append(prefix)
        (prefix / "bin").mkdir(parents=True)
        for name in (
            "etcd",
            "kube-apiserver",
            "kube-controller-manager",
            "kube-scheduler",
            "kubectl",
        ):
            (prefix / "bin" / name).touch(0o700)

    monkeypatch.delenv("KUBEBUILDER_ASSETS", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(rattler, "solve", solve)
    monkeypatch.setattr(rattler, "install", install)
    return made


def test_named_assets_win_and_are_never_added_to(installs, monkeypatch, tmp_path):
    monkeypatch.setenv("KUBEBUILDER_ASSETS", str(tmp_path))
    with pytest.raises(ConfigError, match="etcd is not a program: set KUBEBUILDER_ASSETS"):
        binaries.binary("etcd")
    assert installs == []


def test_the_module_prints_the_folder_alone(monkeypatch, tmp_path):
    monkeypatch.setenv("KUBEBUILDER_ASSETS", str(tmp_path))
    printed = subprocess.check_output([sys.executable, "-m", binaries.__name__], text=True)
    assert printed == f"{tmp_path}\n"


def test_callers_at_the_same_time_share_one_install(installs, tmp_path):
    with ThreadPoolExecutor(4) as pool:
        [path] = set(pool.map(binaries.binary, ["etcd"] * 4))
    assert path.is_relative_to(tmp_path)
    assert len(installs) == 1


async def test_it_installs_from_inside_an_event_loop(installs):
    assert binaries.binary("kubectl").name == "kubectl"


@pytest.mark.parametrize("lost", ["complete", "bin/etcd"], ids=["interrupted", "damaged"])
def test_an_incomplete_install_is_redone(installs, lost):
    (binaries.folder().parent / lost).unlink()
    binaries.binary("etcd")
    assert len(installs) == 2


def test_a_failed_install_gives_one_line_with_the_cause(installs, monkeypatch):
    async def solve(*_, **__):
        raise Exception("no route\nto the channel")

    monkeypatch.setattr(rattler, "solve", solve)
    with pytest.raises(ConfigError, match=r"cannot install .*no route to the channel"):
        binaries.folder()


def test_a_missing_extra_is_named(installs, monkeypatch):
    monkeypatch.setitem(sys.modules, "rattler", None)
    with pytest.raises(ConfigError, match=r"netctl\[dev\]"):
        binaries.folder()
