"""`NETCTL_CAPI_MANIFEST` names another manifest that lists two subnets of a custom-mode VPC."""

import os
from pathlib import Path

import pytest
import yaml

from netctl.testing.standins import SAMPLE
from tests.managedcluster.manifests import CHOICE, CP, MC, POOL

MANIFEST = Path(os.environ.get("NETCTL_CAPI_MANIFEST", SAMPLE))
TEXT = MANIFEST.read_bytes()


@pytest.mark.parametrize("annotated", [False, True], ids=["first-listed", "annotation"])
async def test_cluster_comes_up_on_a_custom_mode_vpc_and_leaves_nothing(rig, annotated):
    documents = list(yaml.safe_load_all(TEXT))
    by_kind = {document["kind"]: document for document in documents}
    listed = [subnet["name"] for subnet in by_kind[MC]["spec"]["network"]["subnets"]]
    assert listed[0] > listed[1]  # so that an alphabetical pick fails
    subnet = listed[annotated]
    if annotated:
        by_kind[MC]["metadata"]["annotations"] = {CHOICE: subnet}
    rig.gce.operation_time = 0.05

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
