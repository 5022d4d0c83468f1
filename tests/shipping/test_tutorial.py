"""Follows the tutorial's commands, with nothing of netctl installed but its built wheel."""

import json
import os
import re
import subprocess
import sys
import sysconfig
import venv

import pytest

from netctl.testing import ControlPlane, Workloads, binaries
from netctl.testing.controlplane.process import wait_until
from tests.shipping.pods import ROOT
from tests.support import sandbox

BLOCKS = re.findall(r"^```sh\n(.*?)^```", (ROOT / "docs/tutorial.md").read_text(), re.M | re.S)


@pytest.fixture(scope="module")
def environ(tmp_path_factory):
    """A new environment with the wheel. Its dependencies are borrowed, as there is no network."""
    folder = tmp_path_factory.mktemp("venv")
    venv.create(folder)
    pip = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
    offline = ["--no-deps", "--no-index"]
    subprocess.run(
        [*pip, "wheel", *offline, "--no-build-isolation", "-w", folder, ROOT], check=True
    )
    [wheel] = folder.glob("netctl-*.whl")
    subprocess.run([*pip, "--python", folder, "install", *offline, wheel], check=True)
    [packages] = folder.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    (folder / "bin/pytest").write_text(f"#!{folder}/bin/python\n{PYTEST}")
    (folder / "bin/pytest").chmod(0o755)
    paths = [folder / "bin", sysconfig.get_path("scripts"), binaries.folder(), os.environ["PATH"]]
    return os.environ | {"PATH": os.pathsep.join(map(str, paths)), "PYTHONPATH": ""}


PYTEST = "import pytest; raise SystemExit(pytest.console_main())"


def shell(command, cwd, environ):
    done = subprocess.run(
        ["bash", "-o", "pipefail", "-ec", command],
        cwd=cwd,
        env=environ,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_from_an_empty_folder_to_an_installation(environ, tmp_path):
    _, start, poke, test, install = (block.splitlines() for block in BLOCKS)
    assert "site-packages" in shell("python -c 'import netctl; print(netctl)'", tmp_path, environ)
    shell(start[0], tmp_path, environ)
    project = tmp_path / start[1].removeprefix("cd ")

    with sandbox.dev("bash", "-c", f"exec {start[2]}", cwd=project, environ=environ) as dev:
        dev.read_to("App/default/web ready Available")
        dev.instructions()
        assert dev.shell(poke[0]).returncode == 0
        wait = "kubectl wait app/web --for=jsonpath={.status.available}=%d --timeout=100s"
        assert dev.shell(wait % 3).returncode == 0
        assert dev.shell(poke[1]).returncode == 0
        assert dev.shell(wait % 0).returncode == 0

    assert "2 passed" in shell(test[0], project, environ)
    shell("ruff check . && ruff format --check .", project, environ)
    shell("python -m mypy --strict .", project, environ)

    with ControlPlane() as plane, Workloads(plane):
        cluster = {"KUBECONFIG": str(plane.kubeconfig), "KUBECACHEDIR": str(tmp_path / "cache")}
        shell(install[-1], project, environ | cluster)  # the lines before it need Docker
        path = "/apis/apps/v1/namespaces/shop/deployments/shop"
        wait_until(lambda: plane.request("GET", path)["status"].get("readyReplicas") == 2, "pods")
        pods = plane.request("GET", "/api/v1/namespaces/shop/pods")["items"]
        assert len({pod["spec"]["nodeName"] for pod in pods}) == 2


def test_a_file_named_operator_runs_and_gets_a_sample(environ, tmp_path):
    shell("netctl new shop && mv shop/main.py shop/operator.py", tmp_path, environ)
    printed = shell("python operator.py dev --once -o json", tmp_path / "shop", environ)
    app, *children = json.loads(printed)["items"]
    assert app["status"]["conditions"][0]["status"] == "True"
    assert [child["kind"] for child in children] == ["Deployment", "ReplicaSet", "Pod"]
