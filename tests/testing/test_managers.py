import warnings

import pytest

import netctl
from netctl.runtime.manifests import crd_for
from tests.authoring.projects import run_pytest


class Older(netctl.Resource, api_version="kept.example.com/v1", kind="Kept", crd=True):
    size: int = 0


class Kept(netctl.Resource, api_version="kept.example.com/v1", crd=True):
    colour: str = ""


def manager_of(kind):
    manager = netctl.Manager("kept")
    manager.informer(kind)
    return manager


async def test_a_crd_that_a_test_installed_is_never_silently_replaced(run_manager, control_plane):
    def has_colour():
        return "colour" in control_plane.kubectl("get", "crd", "kepts.kept.example.com", "-ojson")

    with warnings.catch_warnings(action="error", category=UserWarning):
        await run_manager.install(manager_of(Older))
        await run_manager.install(manager_of(Kept))
        assert has_colour()

        control_plane.install_crds(crd_for(Older))
        await run_manager.install(manager_of(Older))
        await run_manager.install(manager_of(Kept), replace_crds=False)
    with pytest.warns(UserWarning, match="a test installed the CRD kepts.kept.example.com"):
        await run_manager(manager_of(Kept))
    assert not has_colour()

    await run_manager.install(manager_of(Kept), replace_crds=True)
    assert has_colour()


FAILING = """
import netctl
import pytest
from netctl.testing import eventually


class ConfigMap(netctl.Resource, api_version="v1"):
    pass


@pytest.mark.parametrize("wait", ["settled", "eventually"])
async def test_it(wait, run_manager, client, namespace):
    manager = netctl.Manager("failing", namespaces=[namespace])

    @manager.controller(ConfigMap).reconcile
    async def reconcile(obj, ctx):
        pytest.fail(f"its own words, in {wait}")

    await run_manager(manager)
    await client.create(ConfigMap(metadata=netctl.ObjectMeta(name="a", namespace=namespace)))
    await (manager.settled() if wait == "settled" else eventually(lambda: False, 3600))
"""


def test_pytest_fail_in_a_reconciler_fails_the_test_with_its_message(tmp_path):
    _, output = run_pytest(tmp_path, {"test_failing.py": FAILING})
    assert "= 2 failed in " in output, output
    for wait in ("settled", "eventually"):
        assert f"Failed: its own words, in {wait}" in output
