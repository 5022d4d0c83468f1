import asyncio

import pytest

from netctl import ApiError, KindNotServed, NotFound, Ref, Unreachable, kind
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


async def test_a_proxys_404_proves_nothing(relayed, relay, namespace):  # noqa: F811
    maps = kind("v1", "ConfigMap")
    await relayed.list(maps, namespace)
    calls = [
        lambda: relayed.find(maps, "a", namespace),
        lambda: relayed.delete(Ref(maps, "a", namespace)),
        lambda: relayed.discovery.resolve(kind("apps/v1", "Deployment")),
        lambda: relayed.discovery.resolve(kind("apps/*", "Deployment")),
    ]
    relay.misroute()
    for call in calls:
        with pytest.raises(ApiError, match="404") as caught:
            await call()
        assert not isinstance(caught.value, NotFound)
    relay.heal()
    with relay.misroute(path="/apis/apps"), pytest.raises(ApiError, match="lists apps/v1"):
        await calls[2]()
    with relay.fail(200, body={}), pytest.raises(Unreachable, match="not the API server's"):
        await calls[2]()


async def test_another_objects_absence_is_not_this_ones(relayed, relay, namespace):  # noqa: F811
    maps = kind("v1", "ConfigMap")
    status = {"reason": "NotFound", "details": {"kind": "namespaces", "name": namespace}}
    relay.fail(404, path="/configmaps", body=status)
    with pytest.raises(NotFound):
        await relayed.find(maps, "a", namespace)
    with pytest.raises(NotFound):
        await relayed.delete(Ref(maps, "a", namespace))


async def test_every_verb_follows_a_kind_to_its_new_version(control_plane, client, namespace):
    group = new_group()
    anywhere, pinned = kind(f"{group}/*", "Gizmo"), kind(f"{group}/v1beta1", "Gizmo")
    definition, ref = crd(group, versions=["v1", "v1beta1"]), Ref(anywhere, "a", namespace)
    control_plane.install_crds(definition)
    await client.create(gizmo(namespace, "a", f"{group}/v1"))
    old = await client.discovery.resolve(pinned)
    definition["spec"]["versions"][1]["served"] = False
    control_plane.install_crds(definition)
    await eventually(lambda: len(control_plane.request("GET", f"/apis/{group}")["versions"]) == 1)

    with pytest.raises(KindNotServed) as caught:
        await client.find(pinned, "a", namespace)
    assert caught.value.served_as == f"{group}/v1"
    with pytest.raises(KindNotServed) as caught:
        await client.list(kind(f"{group}/v1beta1", "Other"))
    assert caught.value.served_as == ""
    for call in [
        lambda: client.find(anywhere, "a", namespace),
        lambda: client.list(anywhere, namespace),
        lambda: client.create(gizmo(namespace, "b", f"{group}/*")),
        lambda: client.patch(ref, {"status": {"n": 1}}, status=True),
        lambda: client.delete(ref),
    ]:
        client.discovery._known[anywhere.api_version, "Gizmo"] = old  # as before the upgrade
        assert await call()


async def test_a_lost_subresource_is_not_a_lost_object(control_plane, client, namespace):
    definition = crd(group := new_group())
    control_plane.install_crds(definition)
    obj = await client.create(gizmo(namespace, "a", f"{group}/v1"))
    path = f"/apis/apiextensions.k8s.io/v1/customresourcedefinitions/gizmos.{group}"
    await client.request(
        "PATCH", path, body=[{"op": "remove", "path": "/spec/versions/0/subresources"}]
    )
    await eventually(
        lambda: len(control_plane.request("GET", f"/apis/{group}/v1")["resources"]) < 2
    )
    with pytest.raises(ApiError, match="no longer has the subresource status"):
        await client.patch(obj, {"status": {"n": 1}}, status=True)


async def test_callers_share_a_look_up_that_began_after_they_asked(relayed, relay):  # noqa: F811
    jobs = kind("batch/v1", "Job")
    await asyncio.gather(*(relayed.discovery.resolve(jobs) for _ in range(20)))
    assert len(relay.requests) == 1
    await asyncio.gather(*(relayed.discovery.refresh(jobs) for _ in range(20)))
    assert len(relay.requests) == 3
