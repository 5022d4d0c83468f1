import pytest

from netctl import ApiError, KindNotServed, kind
from netctl.testing import eventually
from tests.support.informers import relayed  # noqa: F401 - a fixture
from tests.support.kinds import crd, gizmo, new_group


async def test_a_new_kind_is_found_and_then_remembered(relayed, relay, control_plane):  # noqa: F811
    group = new_group()
    control_plane.install_crds(crd(group, "Old"))
    with pytest.raises(KindNotServed, match="install its CRD"):
        await relayed.list(kind(f"{group}/v1", "Gizmo"))
    control_plane.install_crds(crd(group))
    assert await relayed.list(kind(f"{group}/v1", "Gizmo")) == []
    relay.requests.clear()
    assert (await relayed.discovery.resolve(kind(f"{group}/v1", "Gizmo"))).has_status
    assert relay.requests == []


async def test_a_broken_group_hides_no_other(relayed, relay):  # noqa: F811
    relay.fail(503, when=lambda request: request.path in ("/apis", "/apis/batch/v1"))
    with pytest.raises(ApiError, match="503"):
        await relayed.discovery.resolve(kind("batch/v1", "Job"))
    assert (await relayed.discovery.resolve(kind("apps/*", "Deployment"))).root == "/apis/apps/v1"


async def test_a_kind_outside_the_preferred_version_is_found(client, control_plane):
    group = new_group()
    control_plane.install_crds(
        crd(group, "Old", versions=["v1alpha1"]), crd(group, versions=["v1alpha1", "v1"])
    )
    for name, version in ("Old", "v1alpha1"), ("Gizmo", "v1"):
        found = await client.discovery.resolve(kind(f"{group}/*", name))
        assert found.api_version == f"{group}/{version}"
    with pytest.raises(KindNotServed, match=f'api_version="{group}/v1alpha1"'):
        await client.discovery.resolve(kind(f"{group}/v1", "Old"))


async def test_a_misspelt_kind_gets_a_suggestion(client):
    with pytest.raises(KindNotServed, match='did you mean kind="ConfigMap"'):
        await client.list(kind("v1", "Configmap"))


async def test_a_status_subresource_that_is_added_later_is_used(control_plane, client, namespace):
    group = new_group()
    plain = crd(group)
    del plain["spec"]["versions"][0]["subresources"]
    control_plane.install_crds(plain)
    obj = await client.create(gizmo(namespace, "a", f"{group}/v1"))
    assert (await client.patch(obj, {"status": {"n": 1}}, status=True))["status"] == {"n": 1}
    control_plane.install_crds(crd(group))
    path = f"/apis/{group}/v1"
    await eventually(lambda: len(control_plane.request("GET", path)["resources"]) == 2)
    assert (await client.patch(obj, {"status": {"n": 2}}, status=True))["status"] == {"n": 2}
