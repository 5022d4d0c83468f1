"""The provisioner against the emulator. The `gce` fixture checks all traffic against Google's
discovery documents."""

from dataclasses import replace
from uuid import uuid4

import pytest

from netctl.cloud import (
    AuthorizedNetworks,
    Autoscaling,
    CloudError,
    ClusterId,
    ClusterSpec,
    Failure,
    Gce,
    Management,
    NodePoolSpec,
    PodRange,
    PrivateCluster,
    Router,
    SetAuthorizedNetworks,
    SetAutoscaling,
    SetLabels,
    SetNodeLabels,
    SetReleaseChannel,
    SetSize,
    SetTaints,
    SetVersion,
    Subnet,
    Taint,
    Vpc,
    subnet_path,
    vpc_path,
)
from netctl.testing.gce import Exchange, GceEmulator, Hangup
from tests.support.discovery import faults_in

PROJECT, REGION = "other-project", "us-central1"
CLUSTER = ClusterId(PROJECT, REGION, "demo")
NODES = Subnet("nodes", "main", "10.0.0.0/20", {"pods": "10.4.0.0/14"}, region=REGION)
SPEC = ClusterSpec(
    network=vpc_path(PROJECT, "main"),
    subnet=subnet_path(PROJECT, REGION, "nodes"),
    pools=[NodePoolSpec(name="pool", nodes_per_zone=1)],
)


def new_id():
    return str(uuid4())


@pytest.fixture
def cloud(connect):
    return connect().provisioner


@pytest.fixture
def network(gce):
    gce.add_subnet("nodes", "main", NODES.cidr, NODES.ranges, project=PROJECT)


async def finish(cloud, write):
    operation = await cloud.get_operation((await write).path)
    assert operation.done
    return operation.error


async def refusal(write):
    with pytest.raises(CloudError) as caught:
        await write
    return caught.value


async def test_whole_life_with_every_field(gce, cloud):
    gce.page_size = 1
    subnet = replace(
        NODES, description="d", purpose="PRIVATE", private_google_access=True, flow_logs=True
    )
    proxy = Subnet("proxy", "main", "10.1.0.0/24", region=REGION, purpose="REGIONAL_MANAGED_PROXY")
    pool = NodePoolSpec(
        name="pool",
        nodes_per_zone=2,
        version="1.32.1",
        zones=["us-central1-f"],
        max_pods=32,
        machine_type="e2-small",
        disk_size_gb=50,
        disk_type="pd-ssd",
        image_type="COS_CONTAINERD",
        node_labels={"a": "b"},
        resource_labels={"c": "d"},
        taints=[Taint("k", "v", "NoExecute")],
        tags=["web"],
        service_account="nodes@example.com",
        scopes=["https://www.googleapis.com/auth/cloud-platform"],
    )
    spec = replace(
        SPEC,
        pools=[pool],
        description="d",
        labels={"e": "f"},
        version="1.32.1",
        release_channel="STABLE",
        pod_range="pods",
        service_cidr="10.8.0.0/20",
    )
    asked = Vpc("main", mtu=1500, description="d")
    assert not await finish(cloud, cloud.create_vpc(PROJECT, asked, new_id()))
    for each in subnet, proxy:
        assert not await finish(cloud, cloud.create_subnet(PROJECT, each, new_id()))
    assert not await finish(cloud, cloud.create_cluster(CLUSTER, spec))

    vpc, cluster = await cloud.get_vpc(PROJECT, "main"), await cloud.get_cluster(CLUSTER)
    assert replace(vpc, self_link="", subnets=()) == asked
    assert (cluster.status, cluster.subnet, cluster.labels) == ("RUNNING", "nodes", {"e": "f"})
    assert cluster.version == "1.32.1-gke.100"
    instances = await cloud.list_instances(cluster.pools["pool"])
    assert [(i.project, i.zone) for i in instances] == [(PROJECT, "us-central1-f")] * 2
    assert len((await cloud.get_subnet(PROJECT, REGION, "nodes")).ranges) == 2

    assert not await finish(cloud, cloud.delete_node_pool(CLUSTER, "pool"))
    assert (await cloud.get_cluster(CLUSTER)).pools == {}
    assert not await finish(cloud, cloud.delete_cluster(CLUSTER))
    for gce.deny_list in False, True:
        assert await cloud.subnets_of(PROJECT, vpc) == [subnet, proxy]
    for name in "nodes", "proxy":
        assert not await finish(cloud, cloud.delete_subnet(PROJECT, REGION, name, new_id()))
    assert not await finish(cloud, cloud.delete_vpc(PROJECT, "main", new_id()))
    assert gce.is_empty()


async def test_deleting_what_is_absent_gives_none(cloud):
    assert await cloud.delete_vpc(PROJECT, "main", new_id()) is None
    assert await cloud.delete_subnet(PROJECT, REGION, "nodes", new_id()) is None
    assert await cloud.delete_cluster(CLUSTER) is None
    assert await cloud.delete_node_pool(CLUSTER, "pool") is None


async def test_malformed_names_are_never_sent(gce, cloud):
    for call in (
        cloud.delete_vpc("a/b", "main", new_id()),
        cloud.delete_subnet(PROJECT, REGION, "a/b", new_id()),
        cloud.delete_cluster(replace(CLUSTER, name="demo/nodePools/pool")),
        cloud.delete_node_pool(CLUSTER, ".."),
        cloud.get_operation(CLUSTER.path),
    ):
        assert (await refusal(call)).kind is Failure.INVALID
    assert gce.calls == []


async def test_operations_take_time_and_expire(gce, cloud):
    gce.operation_time = 1e9
    operation = await cloud.create_vpc(PROJECT, Vpc("main"), new_id())
    assert not (await cloud.get_operation(operation.path)).done
    assert (await refusal(cloud.create_subnet(PROJECT, NODES, new_id()))).kind is Failure.BUSY
    gce.operation_time = 0
    assert (await cloud.get_operation(operation.path)).done
    gce.expire_operations()
    assert await cloud.get_operation(operation.path) is None


async def test_lost_reply_is_not_carried_out_twice(gce, cloud):
    def lose_reply(_):
        gce.after_write = None
        raise Hangup

    gce.after_write = lose_reply
    assert not await finish(cloud, cloud.create_vpc(PROJECT, Vpc("main"), new_id()))
    assert (len(gce.writes), len(gce.snapshot())) == (2, 1)
    assert (await refusal(cloud.create_vpc(PROJECT, Vpc("main"), new_id()))).kind is Failure.EXISTS


async def test_request_id_of_a_failed_operation_keeps_failing(gce, cloud):
    gce.fail_write("networks", "quotaExceeded", in_operation=True)
    request_id = new_id()
    for _ in range(2):
        error = await finish(cloud, cloud.create_vpc(PROJECT, Vpc("main"), request_id))
        assert error.kind is Failure.QUOTA
    assert gce.is_empty()
    assert not await finish(cloud, cloud.create_vpc(PROJECT, Vpc("main"), new_id()))


@pytest.mark.usefixtures("network")
async def test_failed_creation_leaves_a_cluster_in_error(gce, cloud):
    gce.fail_write("clusters", "quotaExceeded", in_operation=True)
    error = await finish(cloud, cloud.create_cluster(CLUSTER, SPEC))
    cluster = await cloud.get_cluster(CLUSTER)
    assert (error.kind, cluster.status, cluster.message) == (Failure.QUOTA, "ERROR", str(error))


@pytest.mark.usefixtures("network")
async def test_what_is_in_use_or_busy_is_not_deleted(gce, cloud):
    gce.operation_time = 1e9
    await cloud.create_cluster(CLUSTER, SPEC)
    assert (await cloud.get_cluster(CLUSTER)).status == "PROVISIONING"
    assert (await refusal(cloud.create_cluster(CLUSTER, SPEC))).kind is Failure.EXISTS
    assert (await refusal(cloud.delete_cluster(CLUSTER))).kind is Failure.BUSY
    for write in (
        cloud.delete_subnet(PROJECT, REGION, "nodes", new_id()),
        cloud.delete_vpc(PROJECT, "main", new_id()),
    ):
        assert (await refusal(write)).kind is Failure.IN_USE


def with_pool(**fields):
    return {"pools": [replace(SPEC.pools[0], **fields)]}


REFUSED = {
    "no-subnet": ({"subnet": ""}, 'Network "main" uses manual subnet mode and requires'),
    "other-network": ({"subnet": "foreign"}, "not valid for Network"),
    "other-region": ({"subnet": subnet_path(PROJECT, "us-east1", "far")}, "not in the region"),
    "proxy-only": ({"subnet": "proxy"}, "reserved for"),
    "unknown-range": ({"pod_range": "nope"}, "does not exist"),
    "one-range-twice": ({"pod_range": "pods", "service_range": "pods"}, "same secondary range"),
    "overlap": ({"pod_cidr": "10.0.0.0/16"}, "conflicts with"),
    "no-pool": ({"pools": []}, "needs a node pool"),
    "autopilot-pool": ({"autopilot": True}, "takes no node pools"),
    "small-disk": (with_pool(disk_size_gb=11), "12 GB"),
    "small-disk-for-new-images": ({"version": "1.37"} | with_pool(disk_size_gb=14), "15 GB"),
    "e2-with-ssd": (with_pool(local_ssds=1), "local SSDs"),
    "nodes-ahead": (with_pool(version="1.34"), "behind the control plane"),
    "sysctl": (with_pool(sysctls={"kernel.panic_on": "1"}), "Unsupported kernel parameter"),
    "reserved-label": (with_pool(node_labels={"node-role.kubernetes.io/a": ""}), "reserved"),
    "limits": (with_pool(autoscaling=Autoscaling(2, 1, "ANY")), "at least the minimum"),
    "pool-range": (with_pool(pod_range=PodRange(True, cidr="10.4.0.0/16")), "conflicts with"),
    "fixed-in-a-channel": (
        {"release_channel": "STABLE"} | with_pool(management=Management(False, True)),
        "cannot be off",
    ),
    "private-endpoint": ({"private": PrivateCluster(endpoint=True)}, "needs authorized networks"),
}


@pytest.mark.usefixtures("network")
@pytest.mark.parametrize(("changes", "message"), REFUSED.values(), ids=REFUSED)
async def test_refused_cluster(gce, cloud, changes, message):
    gce.add_subnet("foreign", "other", "10.1.0.0/20", project=PROJECT)
    gce.add_subnet("far", "main", "10.2.0.0/20", project=PROJECT, region="us-east1")
    gce.add_subnet("proxy", "main", "10.3.0.0/20", project=PROJECT, purpose="GLOBAL_MANAGED_PROXY")
    before = gce.snapshot()
    error = await refusal(cloud.create_cluster(CLUSTER, replace(SPEC, **changes)))
    assert error.kind is Failure.INVALID
    assert message in str(error)
    assert gce.snapshot() == before


@pytest.mark.usefixtures("network")
async def test_subnet_may_not_overlap_one_in_another_region(cloud):
    far = Subnet("far", "main", "10.5.0.0/24", region="us-east1")
    assert "conflicts with" in str(await refusal(cloud.create_subnet(PROJECT, far, new_id())))


@pytest.mark.usefixtures("network")
async def test_range_that_gke_made_serves_no_second_cluster(cloud):
    await finish(cloud, cloud.create_cluster(CLUSTER, SPEC))
    [made] = (await cloud.get_subnet(PROJECT, REGION, "nodes")).ranges.keys() - NODES.ranges.keys()
    second = cloud.create_cluster(replace(CLUSTER, name="second"), replace(SPEC, pod_range=made))
    assert "for another cluster" in str(await refusal(second))


@pytest.mark.usefixtures("network")
@pytest.mark.parametrize(
    ("account", "count", "scope"),
    [("", 6, "devstorage.read_only"), ("nodes@example.com", 1, "cloud-platform")],
)
async def test_default_scopes_let_nodes_pull_images(gce, cloud, account, count, scope):
    await cloud.create_cluster(CLUSTER, replace(SPEC, **with_pool(service_account=account)))
    scopes = gce.snapshot()[CLUSTER.path]["nodePools"][0]["config"]["oauthScopes"]
    assert (len(scopes), scopes[0]) == (count, f"https://www.googleapis.com/auth/{scope}")


@pytest.mark.usefixtures("network")
async def test_each_update_is_read_back(cloud):
    await finish(cloud, cloud.create_cluster(CLUSTER, SPEC))
    fingerprint = (await cloud.get_cluster(CLUSTER)).label_fingerprint
    office, limits = AuthorizedNetworks({"192.0.2.0/24": "office"}, False), Autoscaling(0, 9, "ANY")
    for update in (
        SetVersion("1.34.1"),
        SetLabels({"a": "b"}, fingerprint),
        SetReleaseChannel("RAPID"),
        SetAuthorizedNetworks(office),
    ):
        assert not await finish(cloud, cloud.update_cluster(CLUSTER, update))
    await finish(cloud, cloud.create_node_pool(CLUSTER, NodePoolSpec(name="b", nodes_per_zone=0)))
    taints = [Taint("k", "", "NoExecute")]
    for update in (
        SetVersion("1.34.0"),
        SetLabels({"c": "d"}),
        SetNodeLabels({"e": "f"}),
        SetTaints(taints),
        SetSize(2),
        SetAutoscaling(limits),
    ):
        assert not await finish(cloud, cloud.update_node_pool(CLUSTER, "pool", update))

    cluster = await cloud.get_cluster(CLUSTER)
    assert (cluster.version, cluster.labels) == ("1.34.1-gke.100", {"a": "b"})
    assert (cluster.release_channel, cluster.authorized_networks) == ("RAPID", office)
    assert [pool.version for pool in cluster.pools.values()] == ["1.34.0-gke.100", cluster.version]
    pool = cluster.pools["pool"]
    assert (pool.resource_labels, pool.node_labels) == ({"c": "d"}, {"e": "f"})
    assert (pool.taints, pool.autoscaling) == (taints, limits)
    assert len(await cloud.list_instances(pool)) == 6
    for update in SetLabels({}, fingerprint), SetVersion("1.36"), SetVersion("1.33"):
        assert (await refusal(cloud.update_cluster(CLUSTER, update))).kind is Failure.INVALID


@pytest.mark.usefixtures("network")
async def test_labels_and_taints_of_a_sandboxed_pool_can_be_sent_back(gce, cloud):
    await finish(cloud, cloud.create_cluster(CLUSTER, SPEC))
    sandboxed = NodePoolSpec(name="b", nodes_per_zone=0, gvisor=True, node_labels={"a": "b"})
    await finish(cloud, cloud.create_node_pool(CLUSTER, sandboxed))
    pool = (await cloud.get_cluster(CLUSTER)).pools["b"]
    for update in SetNodeLabels(pool.node_labels), SetTaints(pool.taints):
        assert not await finish(cloud, cloud.update_node_pool(CLUSTER, "b", update))
    labels = gce.snapshot()[CLUSTER.path]["nodePools"][1]["config"]["labels"]
    assert labels == {"a": "b", "sandbox.gke.io/runtime": "gvisor"}
    refused = await refusal(cloud.update_node_pool(CLUSTER, "b", SetNodeLabels(labels)))
    assert "managed by GKE" in str(refused)


@pytest.mark.usefixtures("network")
async def test_router_holds_its_network(gce, cloud):
    gce.remove_subnet("nodes", project=PROJECT)
    router = Router("nat", "main", REGION, "mine")
    assert not await finish(cloud, cloud.create_router(PROJECT, router, new_id()))
    assert await cloud.get_router(PROJECT, REGION, "nat") == router
    second = cloud.create_router(PROJECT, replace(router, name="second"), new_id())
    assert "only one" in str(await refusal(second))
    assert (await refusal(cloud.delete_vpc(PROJECT, "main", new_id()))).kind is Failure.IN_USE
    assert not await finish(cloud, cloud.delete_router(PROJECT, REGION, "nat", new_id()))
    assert await cloud.get_router(PROJECT, REGION, "nat") is None


@pytest.mark.parametrize("message", ["Method not found.", "'projects/demo' was not found"])
async def test_404_about_something_else_is_not_absence(gce, cloud, message):
    gce.after_call = lambda call: call.status == 404 and call.reply["error"].update(message=message)
    for read in cloud.get_cluster(CLUSTER), cloud.get_vpc(PROJECT, "demo"):
        assert (await refusal(read)).kind is Failure.NOT_FOUND


async def test_auto_mode_network_brings_and_takes_its_subnets(gce, cloud):
    await finish(cloud, cloud.create_vpc(PROJECT, Vpc("main", auto_mode=True), new_id()))
    await finish(cloud, cloud.create_cluster(CLUSTER, replace(SPEC, subnet="")))
    assert (await cloud.get_cluster(CLUSTER)).subnet == "main"
    await finish(cloud, cloud.delete_cluster(CLUSTER))
    assert "auto" in str(await refusal(cloud.delete_subnet(PROJECT, REGION, "main", new_id())))
    await finish(cloud, cloud.delete_vpc(PROJECT, "main", new_id()))
    assert gce.is_empty()


def test_the_discovery_check_finds_faults():
    body = {"nome": "a", "mtu": "1", "routingConfig": {"routingMode": "X"}}
    call = Exchange("compute", "POST", "projects/p/global/networks", {"x": ""}, body, 200, {"y": 1})
    assert len(list(faults_in(call))) == 5
    assert list(faults_in(Exchange("container", "GET", "projects/p/nothing")))


async def test_emulator_refuses_what_the_discovery_document_rules_out():
    with GceEmulator() as gce:
        client = Gce(gce.config())
        spec = replace(SPEC, **with_pool(cgroup_version=3))
        error = await refusal(client.provisioner.create_cluster(CLUSTER, spec))
        await client.close()
    assert (error.kind, "may not be CGROUP_MODE_V3" in str(error)) == (Failure.INVALID, True)
