"""What edits lead to, as pure functions: the changes in order, or the refusal."""

from dataclasses import replace

import pytest

from netctl import Key
from netctl.cloud import (
    AuthorizedNetworks,
    Autoscaling,
    GkeCluster,
    NodePool,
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
)
from netctl.controllers.managedcluster.offline import check_documents
from netctl.controllers.managedcluster.plan import creation, record
from netctl.controllers.managedcluster.preflight.observed import Observed
from netctl.controllers.managedcluster.preflight.primary import Primary
from netctl.controllers.managedcluster.spec.desired import AUTHORIZED_NETWORKS
from netctl.controllers.managedcluster.state import Edit
from tests.controllers.managedcluster.manifests import (
    CP,
    MC,
    MP,
    POOL,
    annotated,
    another_pool,
    authorize,
    autopilot,
    pool_version,
    private,
    sample,
    spec,
)

RUNNING = "1.33.2-gke.100"
RANGES = {"gke-shop-pods-1a2b3c4d": "10.64.0.0/16", "spare": "10.80.0.0/22"}
SUBNETS = [
    Subnet("nodes", "shop-vpc", "10.10.0.0/22", RANGES, region="us-central1"),
    Subnet("batch", "shop-vpc", "10.10.4.0/22", region="us-central1"),
]
LIMITS = {"min_nodes": 0, "max_nodes": 9, "location_policy": "BALANCED"}
SCALING = spec(POOL, scaling={"maxCount": 9})


def edit(before, after, *, more=(), pool=None, attempted=(), **cluster):
    """Check the sample as `after` has it, where it was built as `before` has it."""
    [built] = check_documents(sample(*before))
    desired, state = built.lookup
    state = record.with_spec(creation.claim(desired, Observed(), state), desired, now=0)
    placement = creation.place(desired, Primary("nodes", "")).replace(built=True)
    state = state.replace(cluster=placement, attempted=list(attempted))
    running = GkeCluster(
        "RUNNING",
        labels={"netctl-owner": state.mark} | cluster.pop("labels", {}),
        version=RUNNING,
        pools={"web": NodePool("web", "RUNNING", **{"version": RUNNING} | (pool or {}))},
        pod_cidr="10.64.0.0/16",
    )
    subnets = {(subnet.region, subnet.name): subnet for subnet in SUBNETS}
    observed = Observed(Vpc("shop-vpc"), subnets, cluster=replace(running, **cluster))
    documents = sample(*before, *after, annotated(MC, "netctl.io/state", state.encode()))
    return check_documents([*documents, *more], {Key("default", "shop"): observed}, live=True)[0]


def requests(checked):
    assert checked.findings == []
    return [change.request for change in checked.changes if change.request]


def rows(table):
    return [pytest.param(*row, id=name) for name, row in table.items()]


PLANS = {
    "no-edit": ([], [], {}, []),
    "gke-upgraded-by-itself": ([spec(CP, version="1.31"), pool_version("1.31")], [], {}, []),
    "changed-by-hand": ([], [], {"labels": {"a": "b"}, "release_channel": "RAPID"}, []),
    "resize": ([], [spec(MP, replicas=6)], {}, [SetSize(2)]),
    "to-nothing": ([], [spec(MP, replicas=0)], {}, [SetSize(0)]),
    "autoscalers-count": ([SCALING], [spec(MP, replicas=7)], {}, []),
    "external-autoscaler": (
        [annotated(MP, "cluster.x-k8s.io/replicas-managed-by", "x")],
        [spec(MP, replicas=7)],
        {},
        [],
    ),
    "capg-defaults": (
        [],
        [spec(POOL, scaling={})],
        {},
        [SetAutoscaling(Autoscaling(0, 1, "BALANCED"))],
    ),
    "off-and-then-resize": (
        [SCALING],
        [spec(POOL, scaling={"enableAutoscaling": False}), spec(MP, replicas=6)],
        {"pool": {"autoscaling": Autoscaling(0, 9, "BALANCED")}},
        [SetAutoscaling(None), SetSize(2)],
    ),
    "version-that-runs": ([spec(CP, version="1.32")], [spec(CP, version="v1.33.2")], {}, []),
    "version-removed": ([spec(CP, version="1.32")], [spec(CP, version=None)], {}, []),
    "pool-never-passes-its-control-plane": (
        [],
        [pool_version("1.33")],
        {"pool": {"version": "1.31.9-gke.1"}},
        [SetVersion(RUNNING)],
    ),
    "leave-the-channel": (
        [spec(CP, releaseChannel="rapid")],
        [spec(CP, releaseChannel=None)],
        {"release_channel": "RAPID"},
        [SetReleaseChannel("")],
    ),
    "in-the-channel-already": (
        [],
        [spec(CP, releaseChannel="rapid")],
        {"release_channel": "RAPID"},
        [],
    ),
    "others-labels-stay": (
        [spec(POOL, kubernetesLabels={"old": "1"})],
        [spec(POOL, kubernetesLabels={"old": None, "new": "2"})],
        {"pool": {"node_labels": {"old": "1", "theirs": "3"}}},
        [SetNodeLabels({"theirs": "3", "new": "2"})],
    ),
    "others-taints-stay": (
        [spec(POOL, kubernetesTaints=[{"key": "old", "effect": "NoExecute"}])],
        [spec(POOL, kubernetesTaints=None)],
        {"pool": {"taints": [Taint("old", "", "NoExecute"), Taint("gpu", "1", "NoSchedule")]}},
        [SetTaints([Taint("gpu", "1", "NoSchedule")])],
    ),
    "reverted-after-it-may-have-landed": (
        [],
        [],
        {
            "attempted": [
                Edit("MachinePool/web", "replicas", 9),
                Edit(f"{POOL}/web", "additionalLabels", {"a": "b"}),
            ],
            "pool": {"resource_labels": {"a": "b"}},
        },
        [SetSize(1), SetLabels({})],
    ),
    "reverted-and-it-never-landed": (
        [],
        [],
        {
            "attempted": [
                Edit(f"{CP}/shop", "releaseChannel", "stable"),
                Edit(f"{CP}/shop", AUTHORIZED_NETWORKS, {"blocks": {"192.0.2.0/24": ""}}),
                Edit(f"{POOL}/web", "scaling", LIMITS),
            ],
            "release_channel": "REGULAR",
            "authorized_networks": AuthorizedNetworks({"198.51.100.0/24": "by hand"}),
            "pool": {"autoscaling": Autoscaling(1, 5, "ANY")},
        },
        [],
    ),
    "reverted-and-it-did-land": (
        [],
        [],
        {
            "attempted": [
                Edit(f"{CP}/shop", "releaseChannel", "stable"),
                Edit(f"{CP}/shop", AUTHORIZED_NETWORKS, {"blocks": {"192.0.2.0/24": ""}}),
                Edit(f"{POOL}/web", "scaling", LIMITS),
            ],
            "release_channel": "STABLE",
            "authorized_networks": AuthorizedNetworks({"192.0.2.0/24": ""}),
            "pool": {"autoscaling": Autoscaling(0, 9, "BALANCED")},
        },
        [SetAuthorizedNetworks(None), SetReleaseChannel(""), SetAutoscaling(None)],
    ),
    "paused-pool": (
        [],
        [spec(MP, replicas=6), annotated(POOL, "cluster.x-k8s.io/paused", "")],
        {},
        [],
    ),
    "just-fits": ([], [spec(MP, replicas=255)], {}, [SetSize(85)]),
    "overfull-may-shrink": ([spec(MP, replicas=300)], [spec(MP, replicas=270)], {}, [SetSize(90)]),
}


@pytest.mark.parametrize(("before", "after", "cloud", "expected"), rows(PLANS))
def test_plan(before, after, cloud, expected):
    assert requests(edit(before, after, **cloud)) == expected


def test_order_of_a_large_edit():
    edits = [
        pool_version("1.34.1"),
        spec(MP, replicas=0),
        spec(CP, version="1.34.1", releaseChannel="rapid"),
        spec(MC, additionalLabels={"team": "a"}),
        authorize("192.0.2.0/24"),
    ]
    checked = edit([], edits, more=another_pool("db"))
    assert [change.summary for change in checked.changes] == [
        "authorize 192.0.2.0/24 to reach the control plane",
        "join the release channel rapid",
        "set the cluster's labels to team=a",
        f"upgrade the control plane from {RUNNING} to 1.34.1",
        "create the node pool db, with 3 nodes",
        "resize the node pool web to 0 nodes",
        f"upgrade the node pool web from {RUNNING} to 1.34.1",
    ]
    assert set(requests(checked)[2].labels) == {"netctl-owner", "team"}


def test_private_endpoint_keeps_its_allow_list_on():
    before = [private(enablePrivateEndpoint=True), authorize("10.0.0.0/8")]
    [request] = requests(edit(before, [spec(CP, master_authorized_networks_config=None)]))
    assert isinstance(request, SetAuthorizedNetworks)
    assert request.networks.blocks == {}


@pytest.mark.parametrize("autoscaler", [False, True])
def test_count_that_an_autoscaler_writes_does_not_end_a_hold(autoscaler):
    notes = [annotated(MP, "cluster.x-k8s.io/replicas-managed-by", "x")] * autoscaler
    before, state = check_documents(sample(*notes))[0].lookup
    after, _ = check_documents(sample(*notes, spec(MP, replicas=6)))[0].lookup
    state = record.with_spec(state.replace(held=True), before, now=0)
    assert record.with_spec(state, after, now=1).held is autoscaler


def test_autopilot_cannot_leave_its_channel():
    [built] = check_documents(autopilot(spec(CP, releaseChannel="rapid")))
    desired, state = built.lookup
    placement = creation.place(desired, Primary("nodes", ""))
    state = creation.claim(desired, Observed(), state).replace(cluster=placement)
    [checked] = check_documents(
        autopilot(annotated(MC, "netctl.io/state", state.encode())), live=True
    )
    assert [finding.field for finding in checked.findings] == [f"{CP}/shop spec.releaseChannel"]


def db(**network):
    return {"more": another_pool("db", nodeNetwork=network)}


OLD_NODES = {"pool": {"version": "1.31.9-gke.1"}}
BY_HAND = {"pools": {name: NodePool(name, "RUNNING") for name in ("web", "db")}}
REFUSALS = {
    "machine": (
        [spec(POOL, machineType="n2-standard-2")],
        {},
        "UpdateNotSupported",
        "replace the node pool",
    ),
    "location": (
        [spec(CP, location="us-central1-a")],
        {},
        "UpdateNotSupported",
        "replace the cluster",
    ),
    "in-place-in-gke": (
        [spec(CP, loggingService="none")],
        {},
        "UpdateNotSupported",
        "does not change",
    ),
    "other-pool": (
        [spec(MP, template={"spec": {"infrastructureRef": {"name": "db"}}})],
        {"more": another_pool("db")[1:]},
        "UpdateNotSupported",
        "replace the node pool",
    ),
    "sandbox-taint": (
        [spec(POOL, kubernetesTaints=[{"key": "sandbox.gke.io/runtime", "effect": "NoSchedule"}])],
        {},
        "InvalidSpec",
        "by itself",
    ),
    "alias": ([spec(CP, version="latest")], {}, "UpdateNotSupported", "needs a version"),
    "downgrade": ([spec(CP, version="1.33.1")], {}, "VersionDowngrade", RUNNING),
    "pool-downgrade": ([pool_version("1.32")], {}, "VersionDowngrade", RUNNING),
    "skipped-minor": ([spec(CP, version="1.35")], {}, "VersionSkew", "one minor version"),
    "pool-ahead": ([pool_version("1.33.3")], {}, "VersionSkew", "newer than"),
    "pool-left-behind": ([spec(CP, version="1.34")], OLD_NODES, "VersionSkew", "that pool first"),
    "uneven": ([spec(MP, replicas=4)], {}, "InvalidReplicas", "multiple"),
    "too-many": ([spec(MP, replicas=258)], {}, "RangeTooSmall", "10.64.0.0/16"),
    "limit": ([spec(POOL, scaling={"maxCount": 257})], {}, "RangeTooSmall", "10.64.0.0/16"),
    "room-is-freed-too-late": (
        [spec(MP, replicas=0), spec(POOL, providerIDList=["node"] * 255)],
        db(),
        "RangeTooSmall",
        "shrink",
    ),
    "own-range-overlaps": (
        [],
        db(createPodRange=True, podRangeCidrBlock="10.80.0.0/20"),
        "CIDROverlap",
        "spare",
    ),
    "own-range-is-taken": (
        [],
        db(createPodRange=True, podRangeName="spare"),
        "SubnetConflict",
        "another range",
    ),
    "made-by-hand": ([], db() | BY_HAND, "GKENodePoolNotOwned", '"db"'),
}


@pytest.mark.parametrize(("after", "cloud", "reason", "cause"), rows(REFUSALS))
def test_refusal(after, cloud, reason, cause):
    checked = edit([], after, **cloud)
    [finding] = checked.findings
    assert (finding.reason, checked.changes) == (reason, [])
    assert cause in finding.message


def test_new_pool_in_a_range_of_its_own_needs_no_room_in_the_clusters():
    checked = edit([spec(MP, replicas=255)], [], **db(podRangeName="spare"))
    assert [request.pod_range.name for request in requests(checked)] == ["spare"]
