"""Edits of a running cluster, on a real API server and the emulator."""

import asyncio
import json
import os
import subprocess
import sys

import pytest
import yaml

from netctl.testing.gce import Hangup
from tests.controllers.managedcluster.manifests import (
    CP,
    MC,
    MP,
    POOL,
    annotated,
    another_pool,
    autopilot,
    merged,
    pool_version,
    sample,
    spec,
)

FOREVER = 1e9
STATE = "netctl.io/state"
PLANE_UPDATING, POOL_UPDATING = "GKEControlPlaneUpdating", "GKEMachinePoolUpdating"
REFUSED = {
    "type": "SpecAccepted",
    "status": "False",
    "reason": "UnsupportedField",
    "lastTransitionTime": "2030-01-01T00:00:00Z",
}


async def test_upgrade_goes_to_the_control_plane_first_and_shows_while_it_runs(up):
    up.gce.operation_time = FOREVER
    await up.patch(*pool_version("v1.34.1"))
    await up.condition(POOL, "VersionSkew", of="SpecAccepted")
    await up.patch(*spec(CP, version="v1.34.1"))
    assert (await up.condition(CP, True, of=PLANE_UPDATING))["message"].startswith("Under way")
    assert (await up.condition(POOL, True, of=POOL_UPDATING))["message"].startswith("Queued")
    await up.passes()
    assert len(up.gce.writes) == 1
    assert (await up.get(CP))["status"]["ready"]
    up.gce.operation_time = 0
    await up.condition(POOL, "GKEMachinePoolUpdated", of=POOL_UPDATING)
    await up.condition(CP, "GKEControlPlaneUpdated", of=PLANE_UPDATING)
    assert (await up.get(CP))["status"]["version"] == "1.34.1"
    assert (up.cluster["nodePools"][0]["version"], len(up.gce.writes)) == ("1.34.1-gke.100", 2)

    up.change_cluster(currentMasterVersion="1.35.0-gke.1")  # as GKE does by itself
    await up.patch(*spec(MP, replicas=6))
    await up.nodes(6)
    assert (up.cluster["currentMasterVersion"], len(up.gce.writes)) == ("1.35.0-gke.1", 3)


async def test_edits_of_one_apply_are_taken_together(rig):
    now = 1000.0
    await rig.apply(sample(spec(POOL, scaling={"maxCount": 9})))
    async with rig.running(timing={"steady_edit": 0.1}, clock=lambda: now):
        await rig.ready()
        await rig.patch(*spec(MP, replicas=6))
        await rig.passes()
        await rig.patch(*spec(POOL, scaling=None))
        assert "more edits" in (await rig.condition(POOL, True, of=POOL_UPDATING))["message"]
        now += 1
        await rig.nodes(6)


async def test_failed_update_is_reported_and_leaves_the_cluster_ready(rig):
    await rig.apply(sample())
    async with rig.running(timing={"retry": FOREVER, "slow_retry": FOREVER}):
        await rig.ready()
        rig.gce.fail_write(":setSize", "failedPrecondition")
        await rig.patch(*spec(MP, replicas=6))
        failed = await rig.condition(POOL, "GKEMachinePoolReconciliationFailed", of=POOL_UPDATING)
        assert "failedPrecondition" in failed["message"]
        assert (await rig.get(POOL))["status"]["ready"]
        await rig.until(lambda: rig.events("GKEMachinePoolReconciliationFailed"))
        await rig.patch(*spec(MP, replicas=9))
        await rig.nodes(9)


async def test_edit_that_is_reverted_while_its_outcome_is_unknown_is_undone(rig):
    def lose_the_reply(call):
        if call.body.get("nodeCount") == 2:
            raise Hangup

    await rig.apply(sample())
    async with rig.running(timing={"doubt": 0.3}):
        await rig.ready()
        rig.gce.after_write = lose_the_reply
        await rig.patch(*spec(MP, replicas=6))
        await rig.nodes(6)
        await rig.patch(*spec(MP, replicas=3))
        await rig.nodes(3)


async def test_edit_that_gke_refused_is_reverted_with_no_write(rig):
    await rig.apply(sample())
    async with rig.running(timing={"retry": FOREVER, "slow_retry": FOREVER}):
        await rig.ready()
        rig.gce.fail_write(":setSize", "insufficientQuota")
        await rig.patch(*spec(MP, replicas=6))
        await rig.condition(POOL, "GKEMachinePoolReconciliationFailed", of=POOL_UPDATING)
        rig.gce.writes.clear()
        await rig.patch(*spec(MP, replicas=3))
        await rig.condition(POOL, "GKEMachinePoolUpdated", of=POOL_UPDATING)
    assert rig.gce.writes == []


async def test_upgrade_that_fails_half_way_is_resumed(rig):
    def show_the_new_version(call):
        with rig.gce.edit() as resources:
            resources[call.path.partition("/nodePools")[0]]["nodePools"][0]["version"] = new

    new = "1.33.2-gke.100"
    await rig.apply(sample(pool_version("1.32")))
    async with rig.running():
        await rig.ready()
        rig.gce.writes.clear()
        rig.gce.fail_write("/nodePools/web", "insufficientQuota", in_operation=True)
        rig.gce.after_write = show_the_new_version
        await rig.patch(*pool_version("1.33"))
        await rig.in_effect(MP, "template.spec.version", "1.33")
    assert len(rig.gce.writes) == 2


async def test_pool_that_gke_refuses_may_be_corrected(rig):
    await rig.apply(sample())
    async with rig.running(timing={"retry": FOREVER, "slow_retry": FOREVER}):
        await rig.ready()
        rig.gce.fail_write("/nodePools", "insufficientQuota")
        await rig.apply(another_pool("db", machineType="n2-standard-128"))
        await rig.condition(POOL, "GKEMachinePoolReconciliationFailed", name="db")
        await rig.patch(*annotated(MC, "example.com/poke", "1"))

        async def forgotten():
            return (
                "db"
                not in json.loads((await rig.get(MC))["metadata"]["annotations"][STATE])["pools"]
            )

        await rig.until(forgotten)
        await rig.patch(*spec(POOL, machineType="n2-standard-2"), name="db")
        await rig.nodes(3, "db")
        await rig.delete(POOL, "db")
        await rig.gone(POOL, "db")
    assert [pool["name"] for pool in rig.cluster["nodePools"]] == ["web"]


def version_1(managed):
    """Give the record that netctl 0.1 stores for the sample."""
    namespace, project, region = managed["metadata"]["namespace"], "demo-project", "us-central1"
    network = {"kind": "network", "project": project, "name": "shop-vpc"}
    subnets = {"nodes": "10.10.0.0/22", "batch": "10.10.4.0/22"}
    place, name = {"project": project, "location": region}, f"{namespace}-shop"
    record = {
        "version": 1,
        "owner": f"{namespace}/shop",
        "salt": managed["metadata"]["uid"],
        "capiCluster": "shop",
        "controlPlane": "shop",
        "pools": {"web": "web"},
        "accepted": {
            f"{MC}/shop": {
                "project": project,
                "region": region,
                "network.name": "shop-vpc",
                "network.mtu": 1460,
            },
            **{
                f"subnet {region}/{subnet}": {"name": subnet, "cidrBlock": cidr, "region": region}
                for subnet, cidr in subnets.items()
            },
            f"{CP}/shop": place | {"clusterName": name},
            "Cluster/shop": {
                "controlPlaneRef.name": "shop",
                "clusterNetwork.pods.cidrBlocks": "10.64.0.0/16",
            },
            f"{MP}/web": {"replicas": 3, "template.spec.infrastructureRef.name": "web"},
            f"{POOL}/web": {"nodePoolName": "web", "machineType": "e2-standard-4"},
        },
        "resources": [network, *({"kind": "subnet", "name": subnet} | place for subnet in subnets)],
        "cluster": {
            "target": {"kind": "cluster", "name": name} | place,
            "network": network,
            "subnet": "nodes",
            "rule": "it is the first eligible one listed",
            "built": True,
        },
    }
    return annotated(MC, STATE, json.dumps(record))


@pytest.mark.parametrize("refused_edit", [False, True])
async def test_upgrading_netctl_changes_nothing_until_the_spec_is_edited(rig, refused_edit):
    await rig.apply(sample())
    async with rig.running():
        await rig.ready()
    await rig.patch(*version_1(await rig.get(MC)))
    rig.gce.writes.clear()
    if refused_edit:
        await rig.patch(*spec(MP, replicas=6))
    for _ in range(2):  # a hold outlives a restart
        async with rig.running():
            await rig.passes()
            found = await rig.condition(
                MC, "UpdateHeld" if refused_edit else True, of="SpecAccepted"
            )
    assert ("resize the node pool web to 6" in found.get("message", "")) is refused_edit
    assert rig.gce.writes == []
    async with rig.running():
        await rig.patch(*spec(MC, additionalLabels={"team": "a"}))
        await rig.in_effect(MC, "additionalLabels", {"team": "a"})
        await rig.nodes(6 if refused_edit else 3)
        await rig.delete_all()
        await rig.all_gone()
    assert rig.gce.is_empty()


async def test_upgrading_netctl_does_not_create_a_cluster_that_was_refused(rig):
    await rig.apply(autopilot())
    status = {"status": {"ready": False, "conditions": [REFUSED]}}
    await rig.client.patch(rig.ref(MC), status, status=True)
    async with rig.running():
        await rig.condition(MC, "UpdateHeld")
        await rig.passes()
        assert rig.gce.writes == []
        await rig.patch(*annotated(MC, "netctl.io/resume", "1"))
        await rig.condition(CP, True)


async def test_refusal_that_the_cloud_cures_needs_no_edit(rig):
    rig.gce.add_subnet("in-the-way", "shop-vpc", "10.10.0.0/24")
    await rig.apply(sample())
    async with rig.running():
        await rig.condition(MC, "CIDROverlap")
        rig.gce.remove_subnet("in-the-way")
        await rig.ready()


async def test_check_shows_the_plan_and_changes_nothing(rig, tmp_path):
    await rig.apply(sample())
    async with rig.running():
        await rig.ready()
    edited = sample(spec(MP, replicas=6), spec(CP, version="1.34.1")) + another_pool("db")
    here = {"metadata": {"namespace": rig.namespace}}
    path = tmp_path / "edited.yaml"
    path.write_text(yaml.safe_dump_all(merged(d, here) for d in edited if d["kind"] != MC))
    command = [sys.executable, "-m", "netctl", "check", "-f", path, "-o=json", "--plan"]
    command += ["--kubeconfig", rig.kubeconfig]
    before, writes = await rig.get(MP), len(rig.gce.writes)
    with_cloud = ["--cloud-config", rig.gce.write_config(tmp_path / "gce.conf")]
    for flags, version in ([], "1.33.2"), (with_cloud, "1.33.2-gke.100"):
        output = await asyncio.to_thread(
            subprocess.check_output, command + flags, env=os.environ | rig.gce.environ
        )
        report = json.loads(output)
        assert [(note["kind"], note["field"], note["message"]) for note in report["plan"]] == [
            (CP, "spec.version", f"upgrade the control plane from {version} to 1.34.1"),
            (POOL, "spec", "create the node pool db, with 3 nodes"),
            (MP, "spec.replicas", "resize the node pool web to 6 nodes"),
        ]
        assert bool(report["skipped"]) is not bool(flags)
    assert (await rig.get(MP), len(rig.gce.writes)) == (before, writes)
