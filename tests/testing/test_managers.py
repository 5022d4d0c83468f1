import warnings

import pytest

import netctl
from netctl.runtime.manifests import crd_for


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
