"""Another package's controller, the one in the docs, runs in `netctl run`."""

import asyncio
import os
import sys

import pytest

import netctl
from netctl.controllers import Host, catalog
from netctl.testing import eventually
from tests.authoring.kinds import ConfigMap, config_map
from tests.authoring.test_docs import ROOT, files_of


@pytest.fixture
def package(tmp_path):
    (tmp_path / "subnets.py").write_text(
        files_of((ROOT / "docs/operating.md").read_text())["subnets"]
    )
    info = tmp_path / "subnets-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: subnets\nVersion: 1.0\n")
    entries = "[netctl.controllers]\nsubnets = subnets:setup\nbroken = no_such_module:setup\n"
    (info / "entry_points.txt").write_text(entries)
    return tmp_path


async def test_it_is_found_by_name_and_handed_its_flag_and_the_cloud(
    package, control_plane, client, namespace, gce
):
    gce.add_subnet("nodes", "default", "10.0.0.0/20")
    request = config_map(namespace)
    request.metadata.labels["example.com/subnet"] = "nodes"
    await client.create(request)
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "netctl", "run", "--controllers=subnets", "--leader-elect=false"),
        f"--kubeconfig={control_plane.kubeconfig}",
        f"--cloud-config={gce.write_config(package / 'gce.conf')}",
        f"--watch-namespace={namespace}",
        "--subnets-key=range",
        "--metrics-bind-address=0",
        "--health-probe-bind-address=0",
        env=os.environ | gce.environ | {"PYTHONPATH": str(package)},
    )

    async def answer():
        assert process.returncode is None
        return (await client.get(ConfigMap, "one", namespace)).data

    try:
        assert await eventually(answer) == {"range": "10.0.0.0/20"}
    finally:
        if process.returncode is None:
            process.terminate()
        await process.wait()


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        pytest.param("subnet", "is none of .*, subnets", id="unknown"),
        pytest.param("broken", "cannot load the controller broken: .*no_such_module", id="broken"),
    ],
)
def test_one_that_cannot_be_had(name, cause, package, monkeypatch):
    monkeypatch.syspath_prepend(package)
    with pytest.raises(netctl.ConfigError, match=cause):
        catalog.declare(Host(netctl.Manager("netctl"), enabled=catalog.choose([name])))
