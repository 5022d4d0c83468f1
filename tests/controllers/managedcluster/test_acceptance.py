"""`NETCTL_CAPI_MANIFEST` names another manifest that lists two subnets of a custom-mode VPC."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from netctl.cli.dev.standins import SAMPLE
from netctl.runtime.manifests import manifests
from tests.controllers.managedcluster.manifests import (
    CHOICE,
    CL,
    CP,
    MC,
    POOL,
    choose,
    sample,
    spec,
)
from tests.controllers.managedcluster.program import make_manager

MANIFEST = Path(os.environ.get("NETCTL_CAPI_MANIFEST", SAMPLE))
TEXT = MANIFEST.read_bytes()


@pytest.mark.parametrize("annotated", [False, True], ids=["first-listed", "annotation"])
async def test_cluster_comes_up_on_a_custom_mode_vpc_and_leaves_nothing(
    rig, control_plane, annotated
):
    documents = list(yaml.safe_load_all(TEXT))
    by_kind = {document["kind"]: document for document in documents}
    listed = [subnet["name"] for subnet in by_kind[MC]["spec"]["network"]["subnets"]]
    assert listed[0] > listed[1]  # so that an alphabetical pick fails
    subnet = listed[annotated]
    if annotated:
        by_kind[MC]["metadata"]["annotations"] = {CHOICE: subnet}
    rig.gce.operation_time = 0.05

    # With no more rights than the controller declares.
    program = make_manager(rig.gce.config(), rig.namespace).program
    for obj in manifests(program, rig.namespace):
        await rig.client.apply(obj)
    account = f"system:serviceaccount:{rig.namespace}:{program.name}"
    rig.kubeconfig = control_plane.kubeconfig_for(account)

    async with rig.running():
        await rig.apply(documents)
        await rig.ready()
        managed, plane, pool = [await rig.get(kind) for kind in (MC, CP, POOL)]
        assert all(obj["status"]["ready"] for obj in (managed, plane, pool))
        assert rig.cluster["subnetwork"] == subnet
        pods = by_kind["Cluster"]["spec"]["clusterNetwork"]["pods"]["cidrBlocks"]
        assert [rig.cluster["ipAllocationPolicy"]["clusterIpv4CidrBlock"]] == pods
        assert managed["metadata"]["annotations"]["netctl.io/selected-subnet"] == subnet
        assert managed["status"]["network"]["selfLink"].endswith(rig.cluster["network"])
        endpoint = {"host": rig.cluster["endpoint"], "port": 443}
        assert managed["spec"]["controlPlaneEndpoint"] == plane["spec"]["endpoint"] == endpoint
        assert (plane["status"]["initialized"], plane["status"]["version"]) == (True, "1.33.2")
        ids = pool["spec"]["providerIDList"]
        assert (len(ids), pool["status"]["replicas"]) == (3, 3)
        assert ids[0].startswith(f"gce://{managed['spec']['project']}/us-central1-a/gke-")
        [event] = await rig.until(lambda: rig.events("PrimarySubnetSelected"))
        assert ("annotation" in event["note"]) is annotated

        await rig.passes()
        assert [await rig.get(kind) for kind in (MC, CP, POOL)] == [managed, plane, pool]

        await rig.delete_all()
        await rig.all_gone()
    assert rig.gce.is_empty()
    assert sum(write.startswith("POST") for write in rig.gce.writes) == 4


def dev_once(path):
    command = [sys.executable, "-m", "netctl", "dev", "--once", "--controllers=managedcluster"]
    done = subprocess.run([*command, "-o=json", "-f", path], capture_output=True, text=True)
    return (
        done.returncode,
        {obj["kind"]: obj for obj in json.loads(done.stdout)["items"]},
        done.stderr,
    )


def test_dev_brings_the_manifest_up():
    status, objects, _ = dev_once(MANIFEST)
    assert (status, [obj["status"]["ready"] for obj in objects.values()]) == (0, [True] * 3)
    first = objects[MC]["spec"]["network"]["subnets"][0]["name"]
    assert objects[MC]["metadata"]["annotations"]["netctl.io/selected-subnet"] == first


def test_dev_fails_with_the_reason_of_a_refusal(tmp_path):
    path = tmp_path / "refused.yaml"
    path.write_text(yaml.safe_dump_all(sample(choose("typo"))))
    status, _, output = dev_once(path)
    assert status == 1
    assert "PrimarySubnetInvalid" in output
    assert "cloud: POST" not in output


def test_a_topology_that_nothing_expands_is_not_called_fine(tmp_path):
    edit = spec(CL, topology={"class": "gke"}, infrastructureRef=None, controlPlaneRef=None)
    path = tmp_path / "topology.yaml"
    path.write_text(yaml.safe_dump_all(doc for doc in sample(edit) if doc["kind"] == CL))
    status, _, output = dev_once(path)
    assert (status, "WaitingForTopology" in output) == (1, True)
