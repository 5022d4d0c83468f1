"""Deletion removes what netctl made, all of it, and nothing else."""

from netctl.controllers.managedcluster import controller
from tests.controllers.managedcluster.manifests import (
    CL,
    CP,
    MC,
    MP,
    POOL,
    annotated,
    another_pool,
    merged,
    network,
    private,
    sample,
    spec,
)

OURS, STATE = "netctl.io/managed-cluster", "netctl.io/state"


def finalizers(*names):
    return {"metadata": {"finalizers": list(names)}}


async def test_in_cluster_apis_order(up):
    await up.patch(CL, finalizers("cluster.cluster.x-k8s.io"))
    await up.delete(CL)
    await up.manager.settled()
    for kind in MP, POOL, CP, MC:
        await up.delete(kind)
        await up.gone(kind)
    assert up.gce.is_empty()
    deleted = [write.rpartition("/")[2] for write in up.gce.writes]
    assert deleted == [f"{up.namespace}-shop", "batch", "nodes", "shop-vpc"]


async def test_network_waits_for_dependents_even_with_the_cluster_object_gone(up):
    await up.delete(CL)
    await up.delete(MC)
    await up.condition(MC, "WaitingForDependents")
    up.change_cluster(status="RECONCILING")
    await up.condition(CP, True, of="GKEControlPlaneUpdating")
    assert up.gce.writes == []
    await up.delete_all()
    await up.all_gone()
    assert up.gce.is_empty()


async def test_one_pool_alone(rig):
    await rig.apply(sample() + another_pool("db", nodePoolName="data"))
    async with rig.running():
        await rig.condition(POOL, True, name="db")
        await rig.patch(POOL, finalizers(OURS, "example.com/slow"), name="db")
        await rig.delete(POOL, "db")
        await rig.condition(POOL, "GKEMachinePoolDeleted", of="GKEMachinePoolDeleting", name="db")
        await rig.passes()
        assert [pool["name"] for pool in rig.cluster["nodePools"]] == ["web"]
        await rig.condition(MC, True, of="SpecAccepted")
        await rig.ready()


async def test_works_from_the_record_whatever_the_spec_says(up):
    up.gce.add_vpc("other")
    await up.patch(*network(name="other", subnets=None))
    await up.patch(*spec(CP, clusterName="other", enableAutopilot=True))
    await up.delete_all()
    await up.all_gone()
    assert [resource["name"] for resource in up.gce.snapshot().values()] == ["other"]


async def test_what_has_lost_its_mark_is_spared(up):
    up.change_cluster(resourceLabels={})
    with up.gce.edit() as resources:
        for resource in resources.values():
            if resource.get("name") in ("nodes", "shop-vpc"):
                resource["description"] = "Recreated by someone else."
    await up.delete_all()
    await up.all_gone()
    assert [write.rpartition("/")[2] for write in up.gce.writes] == ["batch"]


async def test_network_in_use_blocks_until_it_is_free(up):
    rule = "projects/demo-project/global/firewalls/leftover"
    with up.gce.edit() as resources:
        resources[rule] = {"network": "projects/demo-project/global/networks/shop-vpc"}
    await up.delete_all()
    assert rule in (await up.condition(MC, "DeletionBlocked"))["message"]
    with up.gce.edit() as resources:
        del resources[rule]
    await up.all_gone()
    assert up.gce.is_empty()


async def test_a_404_from_a_proxy_does_not_count_as_deleted(up):
    up.gce.fail_with = "htmlNotFound"
    await up.delete_all()
    await up.until(lambda: up.metric("reconcile_errors_total") >= 2)
    up.gce.fail_with = None
    await up.all_gone()
    assert up.gce.is_empty()


async def test_nat_is_kept_while_it_may_serve_another_cluster(rig):
    await rig.apply(sample(private(enablePrivateNodes=True)))
    async with rig.running():
        await rig.ready()
        rig.gce.add_subnet("theirs", "shop-vpc", "10.30.0.0/22")
        await rig.delete_all()
        assert "theirs" in (await rig.condition(MC, "DeletionBlocked"))["message"]
        assert len(rig.gce.snapshot("routers")) == 1
        rig.gce.remove_subnet("theirs")
        await rig.all_gone()
    assert rig.gce.is_empty()


async def test_failed_deletion_is_tried_again(up):
    for matching in "/clusters/", "/subnetworks/":
        up.gce.fail_write(matching, 500, in_operation=True)
    await up.delete_all()
    await up.all_gone()
    assert up.gce.is_empty()


async def test_creation_is_waited_out(rig):
    def hold_the_cluster(call):
        rig.gce.operation_time = 1e9 * (call.api == "container")

    rig.gce.before_write = hold_the_cluster
    await rig.apply(sample())
    async with rig.running():
        await rig.condition(CP, "GKEControlPlaneCreating")
        await rig.delete_all()
        await rig.condition(CP, "GKEControlPlaneDeleting")
        rig.gce.expire_operations()
        await rig.passes()
        assert len(rig.gce.writes) == 4
        rig.gce.before_write, rig.gce.operation_time = None, 0
        await rig.all_gone()
    assert rig.gce.is_empty()


async def test_pause_holds_deletion(up):
    await up.patch(*annotated(CP, "cluster.x-k8s.io/paused", ""))
    await up.manager.settled()
    await up.delete_all()
    await up.manager.settled()
    assert up.gce.writes == []
    await up.patch(*annotated(CP, "cluster.x-k8s.io/paused", None))
    await up.all_gone()


async def test_capg_turning_up_stops_work_until_its_finalizer_has_gone(up):
    await up.patch(CP, finalizers(OURS, "gcpmanagedcontrolplane.infrastructure.cluster.x-k8s.io"))
    await up.until(lambda: up.events("ManagedByCAPG"))
    await up.delete(CP)
    await up.manager.settled()
    await up.delete_all()
    await up.gone(POOL)
    await up.manager.settled()
    assert up.gce.writes == []
    await up.patch(CP, finalizers(OURS))
    await up.all_gone()
    assert up.gce.is_empty()


async def test_deleting_renamed_copies_spares_the_original(up):
    copy = {"metadata": {"name": "copy", "uid": None, "resourceVersion": None}}
    await up.apply([merged(await up.get(kind), copy) for kind in (MC, CP, POOL)])
    for kind in POOL, CP, MC:
        await up.delete(kind, "copy")
        await up.gone(kind, "copy")
    assert up.gce.writes == []


async def test_control_plane_is_not_released_because_a_cache_lacks_its_cluster(rig, monkeypatch):
    await rig.apply(sample())
    async with rig.running():
        await rig.ready()
    await rig.delete(CP)
    cached = controller._Caches.get
    with monkeypatch.context() as patch:
        patch.setattr(
            controller._Caches,
            "get",
            lambda self, kind, *key: None if kind == MC else cached(self, kind, *key),
        )
        async with rig.running():
            await rig.passes(1)
            await rig.manager.settled()
    assert OURS in (await rig.get(CP))["metadata"]["finalizers"]
    async with rig.running():
        await rig.gone(CP)
    assert rig.gce.snapshot("clusters") == {}


async def test_restored_backup_carries_on(rig):
    await rig.apply(sample())
    async with rig.running():
        await rig.ready()
    fresh = {"metadata": {"uid": None, "resourceVersion": None}, "status": None}
    backup = [merged(await rig.get(kind), fresh) for kind in (MC, CP, POOL)]
    for kind in MC, CP, POOL:
        await rig.patch(kind, finalizers())
        await rig.delete(kind)
    await rig.apply(backup)
    async with rig.running():
        await rig.ready()
        assert len(rig.gce.writes) == 4
        await rig.delete_all()
        await rig.all_gone()
    assert rig.gce.is_empty()


async def test_unreadable_record_stops_all_and_a_lost_one_is_rebuilt(up):
    await up.patch(*annotated(MC, STATE, '{"version": 99}'))
    await up.condition(MC, "StateUnreadable", of="SpecAccepted")
    await up.patch(*annotated(MC, STATE, None))
    await up.condition(MC, True, of="SpecAccepted")
    assert up.gce.writes == []
    await up.delete_all()
    await up.all_gone()
    assert up.gce.is_empty()
