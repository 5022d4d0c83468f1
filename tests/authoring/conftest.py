import pytest

import netctl
from netctl.runtime.manifests import crds_for, to_yaml
from tests.authoring.kinds import Theme, Widget


@pytest.fixture(scope="session")
def crds(control_plane):
    """Installed as a user would: printed as YAML, and read by kubectl."""
    crds = crds_for([Widget, Theme])
    control_plane.kubectl("apply", "--server-side", "-f-", stdin=to_yaml(crds))
    stored = [control_plane.kubectl("get", "crd", c["metadata"]["name"], "-ojson") for c in crds]
    control_plane.install_crds(*crds)
    return stored


@pytest.fixture
def manager(crds, namespace):
    return netctl.Manager("authoring", namespaces=namespace)
