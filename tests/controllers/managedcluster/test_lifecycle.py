"""Creation and upkeep, on a real API server and the emulator."""

import base64
import copy

import pytest
import yaml

from tests.controllers.managedcluster.manifests import (
    CL,
    CP,
    MC,
    MP,
    POOL,
    PRODUCTION,
    annotated,
    another_pool,
    autopilot,
    choose,
    network,
    pods,
    private,
    sample,
    services,
    spec,
    subnet,
    subnets,
)

FOREVER = 1e9
PAUSED = "cluster.x-k8s.io/paused"
LISTED = [subnet("nodes", "10.10.0.0/22"), subnet("batch", "10.10.4.0/22")]


def kubeconfig_in(secret):
    return yaml.safe_load(base64.b64decode(secret["data"]["value"]))


async def test_every_implemented_field_reaches_the_cloud(rig):
    nodes = subnet(
        "nodes",
        "10.10.0.0/22",
        description="Mine.",
        secondaryCidrBlocks={"pods": "10.64.0.0/16"},
        privateGoogleAccess=True,
        enableFlowLogs=True,
    )
    proxy = subnet("proxy", "10.11.0.0/24", purpose="REGIONAL_MANAGED_PROXY")
    pool = spec(
        POOL,
        nodePoolName="front",
        diskSizeGB=40,
        diskType="pd-ssd",
        imageType="COS_CONTAINERD",
        kubernetesLabels={"example.com/tier": "web"},
        kubernetesTaints=[{"key": "k", "value": "v", "effect": "PreferNoSchedule"}],
        additionalLabels={"cost": "web"},
        nodeLocations=["us-central1-f"],
        maxPodsPerNode=32,
        nodeNetwork={"tags": ["web"]},
        nodeSecurity={
            "serviceAccount": {"email": "n@example.com", "scopes": ["https://example.com/s"]}
        },
    )
    documents = sample(
        pool,
        subnets(proxy, nodes),
        network(mtu=1500),
        services("10.65.0.0/20"),
        spec(MC, additionalLabels={"team": "a"}),
        spec(CP, clusterName="gke", description="d", releaseChannel="stable", version="v1.32.4"),
        spec(MP, template={"spec": {"version": "v1.32.3"}}),
    )
    sent = []
    rig.gce.after_write = lambda call: sent.append(call.body)
    await rig.apply(documents)
    async with rig.running():
        await rig.ready()
    mark = rig.cluster["resourceLabels"]["netctl-owner"]
    vpc_path = "projects/demo-project/global/networks/shop-vpc"
    owner = f"netctl-owner={mark}"
    assert sent[:3] == [
        {"name": "shop-vpc", "description": owner, "mtu": 1500, "autoCreateSubnetworks": False},
        {
            "name": "proxy",
            "description": owner,
            "network": vpc_path,
            "ipCidrRange": "10.11.0.0/24",
            "purpose": "REGIONAL_MANAGED_PROXY",
            "role": "ACTIVE",
        },
        {
            "name": "nodes",
            "description": f"Mine. {owner}",
            "network": vpc_path,
            "ipCidrRange": "10.10.0.0/22",
            "secondaryIpRanges": [{"rangeName": "pods", "ipCidrRange": "10.64.0.0/16"}],
            "privateIpGoogleAccess": True,
            "logConfig": {"enable": True},
        },
    ]
    assert sent[3]["cluster"] == {
        "name": "gke",
        "description": "d",
        "network": vpc_path,
        "subnetwork": "projects/demo-project/regions/us-central1/subnetworks/nodes",
        "resourceLabels": {"team": "a", "netctl-owner": mark},
        "initialClusterVersion": "1.32.4",
        "releaseChannel": {"channel": "STABLE"},
        "ipAllocationPolicy": {
            "useIpAliases": True,
            "clusterSecondaryRangeName": "pods",
            "servicesIpv4CidrBlock": "10.65.0.0/20",
        },
        "nodePools": [
            {
                "name": "front",
                "initialNodeCount": 3,
                "version": "1.32.3",
                "locations": ["us-central1-f"],
                "maxPodsConstraint": {"maxPodsPerNode": "32"},
                "config": {
                    "machineType": "e2-standard-4",
                    "diskSizeGb": 40,
                    "diskType": "pd-ssd",
                    "imageType": "COS_CONTAINERD",
                    "labels": {"example.com/tier": "web"},
                    "resourceLabels": {"cost": "web"},
                    "tags": ["web"],
                    "serviceAccount": "n@example.com",
                    "oauthScopes": ["https://example.com/s"],
                    "taints": [{"key": "k", "value": "v", "effect": "PREFER_NO_SCHEDULE"}],
                },
            }
        ],
    }


async def test_production_fields_reach_the_cloud_and_nat_comes_and_goes(rig):
    sent = []
    rig.gce.after_write = lambda call: sent.append(call.body)
    sandbox = another_pool("jail", nodeSecurity={"sandboxType": "GVISOR"})
    await rig.apply(sample(*PRODUCTION) + sandbox)
    async with rig.running():
        await rig.ready()
        router, cluster = sent[3], sent[4]["cluster"]
        assert router["description"] == f"netctl-owner={cluster['resourceLabels']['netctl-owner']}"
        assert router["nats"][0]["natIpAllocateOption"] == "AUTO_ONLY"
        await rig.delete_all()
        await rig.all_gone()
    assert rig.gce.is_empty()

    jail, web = cluster.pop("nodePools")
    for key in "name", "network", "subnetwork", "resourceLabels", "ipAllocationPolicy":
        del cluster[key]
    assert cluster == {
        "controlPlaneEndpointsConfig": {
            "ipEndpointsConfig": {
                "enabled": True,
                "enablePublicEndpoint": True,
                "globalAccess": True,
                "authorizedNetworksConfig": {
                    "enabled": True,
                    "cidrBlocks": [{"cidrBlock": "192.0.2.7/32"}],
                    "gcpPublicCidrsAccessEnabled": False,
                },
            }
        },
        "privateClusterConfig": {
            "masterIpv4CidrBlock": "172.16.0.0/28",
            "enablePrivateNodes": True,
        },
        "networkConfig": {"defaultSnatStatus": {"disabled": True}},
        "workloadIdentityConfig": {"workloadPool": "demo-project.svc.id.goog"},
        "authenticatorGroupsConfig": {
            "enabled": True,
            "securityGroup": "gke-security-groups@example.com",
        },
        "loggingService": "none",
        "binaryAuthorization": {"evaluationMode": "PROJECT_SINGLETON_POLICY_ENFORCE"},
        "identityServiceConfig": {"enabled": True},
    }
    assert jail["config"]["sandboxConfig"] == {"type": "GVISOR"}
    del web["config"]["oauthScopes"]
    assert web == {
        "name": "web",
        "initialNodeCount": 1,
        "autoscaling": {
            "enabled": True,
            "totalMinNodeCount": 3,
            "totalMaxNodeCount": 9,
            "locationPolicy": "ANY",
        },
        "management": {"autoUpgrade": False, "autoRepair": True},
        "networkConfig": {
            "createPodRange": True,
            "podRange": "web",
            "podIpv4CidrBlock": "10.70.0.0/20",
        },
        "config": {
            "machineType": "n2-standard-4",
            "localSsdCount": 2,
            "shieldedInstanceConfig": {"enableSecureBoot": True, "enableIntegrityMonitoring": True},
            "linuxNodeConfig": {
                "sysctls": {"net.core.somaxconn": "4096"},
                "cgroupMode": "CGROUP_MODE_V2",
            },
        },
    }


async def test_private_autopilot_cluster_on_someone_elses_network_gets_no_router(rig):
    rig.gce.add_vpc("shop-vpc")
    await rig.apply(autopilot(private(enablePrivateNodes=True)))
    async with rig.running():
        await rig.condition(CP, True)
    assert (rig.cluster["autopilot"], rig.cluster["nodePools"]) == ({"enabled": True}, [])
    assert rig.cluster["networkConfig"]["defaultEnablePrivateNodes"]
    assert rig.gce.snapshot("routers") == {}


async def test_secrets_do_not_wait_for_the_list_of_nodes(rig):
    rig.gce.deny = {"listManagedInstances"}
    await rig.apply(sample())
    async with rig.running(token_kubeconfig=True):
        await rig.condition(POOL, "GKEMachinePoolReconciliationFailed")
        await rig.condition(CP, True)
        assert await rig.get("Secret", "shop-kubeconfig")
        rig.gce.deny = set()
        await rig.ready()


async def test_older_crds_may_lack_status_fields(rig, control_plane, crds):
    [current] = [crd for crd in crds if crd["spec"]["names"]["kind"] == CP]
    older = copy.deepcopy(current)
    schema = older["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    del schema["properties"]["status"]["properties"]["version"]
    await rig.apply(sample())

    async def is_dropped():
        client = rig.client.view(field_validation="Ignore").dry_run()
        status = {"status": {"ready": False, "version": "1"}}
        return "version" not in (await client.patch(rig.ref(CP), status, status=True))["status"]

    control_plane.install_crds(older)
    try:
        await rig.until(is_dropped)
        async with rig.running():
            await rig.ready()
    finally:
        control_plane.install_crds(current)
    status = (await rig.get(CP))["status"]
    assert (status["currentVersion"], "version" in status) == ("1.33.2", False)

    async def is_kept():
        return not await is_dropped()

    await rig.until(is_kept)


async def test_auto_mode_records_the_subnet_that_gke_chose(rig):
    await rig.apply(sample(spec(MC, network=None), pods()))
    async with rig.running():
        await rig.ready()
        notes = (await rig.get(MC))["metadata"]["annotations"]
        assert notes["netctl.io/selected-subnet"] == rig.cluster["subnetwork"] == "default"
        await rig.delete_all()
        await rig.all_gone()
    assert rig.gce.is_empty()


async def test_shared_vpc_is_only_read_and_needs_no_rights_on_other_subnets(rig):
    ranges = {"p": "10.64.0.0/16", "s": "10.65.0.0/20"}
    rig.gce.add_subnet("nodes", "shop-vpc", "10.10.0.0/22", ranges, project="host")
    rig.gce.add_subnet("theirs", "shop-vpc", "10.20.0.0/22", project="host")
    rig.gce.deny_list, rig.gce.deny, before = True, {"theirs"}, rig.gce.snapshot()
    edits = network(hostProject="host"), subnets(subnet("nodes")), services("10.65.0.0/20")
    await rig.apply(sample(*edits))
    async with rig.running():
        await rig.ready()
        assert rig.cluster["networkConfig"]["subnetwork"].startswith("projects/host/")
        await rig.delete_all()
        await rig.all_gone()
    assert rig.gce.snapshot() == before
    assert not [write for write in rig.gce.writes if "projects/host" in write]


async def test_conditions_lead_through_creation(rig):
    by_kind = {document["kind"]: document for document in sample()}
    rig.gce.operation_time = FOREVER
    async with rig.running():
        for kind, reason in (
            (MC, "WaitingForCluster"),
            (CL, "WaitingForControlPlane"),
            (CP, "WaitingForNodePools"),
        ):
            await rig.apply([by_kind[kind]])
            await rig.condition(MC, reason)
        await rig.condition(CP, "GKEControlPlaneRequiresAtLeastOneNodePool")
        assert rig.gce.calls == []
        await rig.apply([by_kind[POOL], by_kind[MP]])
        assert (await rig.condition(MC, "NetworkCreating"))["severity"] == "Info"
        await rig.condition(CP, "WaitingForNetwork")

        def hold_the_cluster(call):
            rig.gce.operation_time = FOREVER * (call.api == "container")

        rig.gce.before_write, rig.gce.operation_time = hold_the_cluster, 0
        await rig.condition(CP, "GKEControlPlaneCreating")
        await rig.condition(POOL, "WaitingForGKEControlPlane")
        await rig.condition(MC, True)
        rig.gce.operation_time = 0
        await rig.ready()


async def test_nothing_is_written_until_no_more_objects_have_joined_for_a_while(rig):
    await rig.apply(sample())
    async with rig.running(timing={"steady": FOREVER}):
        await rig.condition(MC, True, of="SpecAccepted")
        await rig.apply(another_pool("db"))
        await rig.condition(POOL, "WaitingForGKEControlPlane", name="db")
    assert rig.gce.writes == []
    async with rig.running(timing={"steady": 0.1}):
        await rig.condition(POOL, True, name="db")
    assert [pool["name"] for pool in rig.cluster["nodePools"]] == ["db", "web"]


async def test_refused_cluster_writes_nothing_and_is_taken_up_once_cured(rig):
    await rig.apply(sample(spec(POOL, nodeSecurity={"confidential": {}})))
    async with rig.running():
        for kind in MC, CP, POOL:
            refusal = await rig.condition(kind, "UnsupportedField", of="SpecAccepted")
            assert "spec.nodeSecurity.confidential" in refusal["message"]
            assert (await rig.condition(kind, "UnsupportedField"))["severity"] == "Error"
            assert "finalizers" not in (await rig.get(kind))["metadata"]
        assert rig.gce.writes == []
        await rig.patch(*spec(POOL, nodeSecurity=None))
        await rig.ready()
        await rig.condition(POOL, True, of="SpecAccepted")


async def test_cluster_of_the_same_name_is_not_adopted(rig):
    path = "projects/demo-project/locations/us-central1/clusters/theirs"
    with rig.gce.edit() as resources:
        resources[path] = {"name": "theirs", "status": "RUNNING"}
    await rig.apply(sample(spec(CP, clusterName="theirs")))
    async with rig.running():
        await rig.condition(CP, "GKEClusterNotOwned")
        await rig.delete_all()
        await rig.all_gone()
    assert rig.gce.writes == []


async def test_failed_read_is_no_proof_of_absence(rig):
    rig.gce.deny = {"shop-vpc"}
    await rig.apply(sample())
    async with rig.running():
        assert "403" in (await rig.condition(MC, "NetworkReconciliationFailed"))["message"]
        assert rig.gce.writes == []
        rig.gce.deny = set()
        await rig.ready()


@pytest.mark.parametrize(
    ("matching", "in_operation", "kind", "reason"),
    [
        ("/subnetworks", True, MC, "NetworkReconciliationFailed"),
        ("/clusters", False, CP, "GKEControlPlaneReconciliationFailed"),
    ],
)
async def test_failed_write_is_reported_and_waits_its_turn(
    rig, matching, in_operation, kind, reason
):
    rig.gce.fail_write(matching, "quotaExceeded", in_operation=in_operation)
    await rig.apply(sample())
    async with rig.running(timing={"retry": FOREVER, "slow_retry": FOREVER}):
        assert "quotaExceeded" in (await rig.condition(kind, reason))["message"]
        writes = len(rig.gce.writes)
        await rig.patch(*annotated(MC, "example.com/poke", "1"))
        await rig.manager.settled()
        await rig.condition(kind, reason)
        assert len(rig.gce.writes) == writes
        assert rig.manager.metrics.value("netctl_cloud_write_failures_total", result="quota") == 1
        await rig.patch(*spec(CP, description="An edit may be the cure."))
        await rig.ready()


async def test_request_id_is_kept_while_the_outcome_is_unknown_and_renewed_after_a_refusal(rig):
    for shape in 503, 503, 503, "resourceNotReady", "quotaExceeded":
        rig.gce.fail_write("/subnetworks", shape)
    sent = []
    rig.gce.after_write = sent.append
    await rig.apply(sample())
    async with rig.running():
        await rig.ready()
    tries = [call for call in sent if call.body.get("name") == "nodes"]
    assert [call.status for call in tries] == [503, 503, 503, 400, 403, 200]
    ids = [call.query["requestId"] for call in tries]
    assert (len(set(ids[:4])), len(set(ids))) == (1, 3)
    assert len(rig.gce.snapshot("subnetworks")) == 2


async def test_cluster_in_error_or_gone_is_never_made_again(rig):
    rig.gce.fail_write("/clusters", "quotaExceeded", in_operation=True)
    await rig.apply(sample())
    async with rig.running():
        assert "quotaExceeded" in (await rig.condition(CP, "GKEControlPlaneError"))["message"]
        await rig.condition(CP, "GKEControlPlaneError", of="GKEControlPlaneCreating")
        rig.gce.remove_cluster(*rig.gce.snapshot("clusters"))
        assert "is gone" in (await rig.condition(POOL, "GKEMachinePoolError"))["message"]
        await rig.passes()
        assert len(rig.gce.writes) == 4
        await rig.delete(CP)
        await rig.gone(CP)
        await rig.apply([document for document in sample() if document["kind"] == CP])
        await rig.ready()


async def test_ready_follows_the_cloud_but_not_a_passing_outage(rig):
    await rig.apply(sample())
    async with rig.running():
        await rig.ready()
        before = [await rig.get(kind) for kind in (MC, CP, POOL)]
        rig.gce.fail_with = 503
        await rig.until(lambda: rig.metric("reconcile_errors_total") >= 2)
        assert [await rig.get(kind) for kind in (MC, CP, POOL)] == before
        rig.gce.fail_with = None
        rig.change_cluster(status="DEGRADED", conditions=[{"message": "No key."}])
        assert (await rig.condition(CP, "GKEControlPlaneError"))["message"] == "No key."
        rig.change_cluster(status="RECONCILING", currentMasterVersion="1.34.0-gke.1")
        await rig.condition(CP, True, of="GKEControlPlaneUpdating")
        status = (await rig.get(CP))["status"]
        assert (status["ready"], status["version"]) == (True, "1.34.0")


async def test_edits_that_are_refused_and_a_subnet_that_is_added(rig):
    await rig.apply(sample())
    async with rig.running():
        await rig.ready()
        for edit, undo, reason in (
            (spec(POOL, diskType="pd-ssd"), spec(POOL, diskType=None), "UpdateNotSupported"),
            (network(name="other"), network(name="shop-vpc"), "UpdateNotSupported"),
            (subnets(subnet("nodes", "10.9.0.0/22")), subnets(*LISTED), "UpdateNotSupported"),
            (choose("batch"), choose("nodes"), "PrimarySubnetImmutable"),
            (subnets(*LISTED, subnet("new", "10.64.1.0/24")), subnets(*LISTED), "CIDROverlap"),
        ):
            await rig.patch(*edit)
            await rig.condition(POOL, reason, of="SpecAccepted")
            assert all([(await rig.get(kind))["status"]["ready"] for kind in (MC, CP, POOL)])
            await rig.patch(*undo)
            await rig.condition(POOL, True, of="SpecAccepted")
        assert len(rig.gce.writes) == 4
        assert (await rig.until(lambda: rig.events("UpdateNotSupported")))[0]["type"] == "Warning"

        await rig.patch(*subnets(subnet("new", "10.9.0.0/24"), LISTED[0]))
        await rig.until(lambda: len(rig.gce.snapshot("subnetworks")) == 3)
        await rig.apply(another_pool("db", diskSizeGb=10))
        await rig.condition(POOL, "InvalidSpec", name="db")
        await rig.delete_all()
        await rig.all_gone()
    assert rig.gce.is_empty()


async def test_token_kubeconfig_is_off_by_default_and_renewed_when_on(rig):
    await rig.apply(sample())
    async with rig.running():
        await rig.ready()
    secret = await rig.get("Secret", "shop-user-kubeconfig")
    assert secret["type"] == "cluster.x-k8s.io/secret"
    assert secret["metadata"]["labels"] == {"cluster.x-k8s.io/cluster-name": "shop"}
    assert [owner["kind"] for owner in secret["metadata"]["ownerReferences"]] == [CP]
    config = kubeconfig_in(secret)
    assert config["current-context"] == f"gke_demo-project_us-central1_{rig.namespace}-shop"
    assert config["clusters"][0]["cluster"] == {
        "server": f"https://{rig.cluster['endpoint']}",
        "certificate-authority-data": rig.cluster["masterAuth"]["clusterCaCertificate"],
    }
    assert config["users"][0]["user"]["exec"]["command"] == "gke-gcloud-auth-plugin"
    assert await rig.get("Secret", "shop-kubeconfig") is None

    async def holds_the_token():
        secret = await rig.get("Secret", "shop-kubeconfig")
        return secret and kubeconfig_in(secret)["users"][0]["user"] == {"token": rig.gce.token}

    async with rig.running(token_kubeconfig=True):
        await rig.until(holds_the_token)
        rig.gce.token = "the-next-token"
        await rig.until(holds_the_token)
        await rig.delete(CP)
        await rig.gone(CP)
    for name in "shop-kubeconfig", "shop-user-kubeconfig":
        assert await rig.get("Secret", name) is None


async def test_someone_elses_secret_is_left_alone(rig):
    metadata = {"name": "shop-user-kubeconfig"}
    await rig.apply([{"apiVersion": "v1", "kind": "Secret", "metadata": metadata}, *sample()])
    before = await rig.get("Secret")
    async with rig.running():
        await rig.ready()
        await rig.until(lambda: rig.events("SecretNotOwned"))
        await rig.delete(CP)
        await rig.gone(CP)
    assert await rig.get("Secret") == before


CAPG = {"metadata": {"finalizers": ["gcpmanagedmachinepool.infrastructure.cluster.x-k8s.io"]}}
HANDS_OFF = {
    "paused-cluster": spec(CL, paused=True),
    "paused-control-plane": annotated(CP, PAUSED, ""),
    "capg-finalizer": (POOL, CAPG),
    "managed-by": annotated(MC, "cluster.x-k8s.io/managed-by", ""),
    "watch-filter": (MC, {"metadata": {"labels": {"cluster.x-k8s.io/watch-filter": "a"}}}),
}


@pytest.mark.parametrize("edit", HANDS_OFF.values(), ids=HANDS_OFF)
async def test_cluster_that_is_paused_or_not_ours_gets_no_write(rig, edit):
    await rig.apply(sample(edit))
    before = [await rig.get(kind) for kind in (MC, CP, POOL)]
    async with rig.running():
        await rig.passes(1)
        await rig.manager.settled()
    assert [await rig.get(kind) for kind in (MC, CP, POOL)] == before
    assert rig.gce.calls == []


async def test_paused_pool_holds_back_the_cluster_but_not_the_network(rig):
    await rig.apply(sample(annotated(MP, PAUSED, "true"), HANDS_OFF["watch-filter"]))
    async with rig.running(watch_filter="a"):
        await rig.condition(MC, True)
        await rig.condition(CP, "WaitingForNodePools")
        assert (rig.gce.snapshot("clusters"), "status" in await rig.get(POOL)) == ({}, False)
        await rig.patch(*annotated(MP, PAUSED, None))
        await rig.ready()
