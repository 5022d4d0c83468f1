"""The field check, the preflight and the choice of subnet, as pure functions."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from netctl import Key
from netctl.cloud import GkeCluster, Subnet, Vpc
from netctl.controllers.managedcluster.offline import check_documents
from netctl.controllers.managedcluster.preflight.observed import Observed
from netctl.controllers.managedcluster.spec.read import default_cluster_name
from tests.controllers.managedcluster.manifests import (
    CL,
    CP,
    MC,
    MP,
    POOL,
    PRODUCTION,
    another_pool,
    authorize,
    autopilot,
    choose,
    merged,
    network,
    pods,
    private,
    sample,
    services,
    spec,
    subnet,
    subnets,
)

NODES = subnet("nodes", "10.10.0.0/22")
PROXY = subnet("proxy", "10.11.0.0/24", purpose="REGIONAL_MANAGED_PROXY")
FAR = subnet("far", "10.12.0.0/24", region="europe-west1")
AUTO = network(autoCreateSubnetworks=None)
SHARED = network(hostProject="host")
EMPTY = Observed()


def there(name, cidr="10.10.0.0/22", ranges=None, vpc="shop-vpc", region="us-central1", **more):
    return Subnet(name, vpc, cidr, ranges or {}, region=region, **more)


def cloud(*existing, **vpc):
    return Observed(Vpc("shop-vpc", **vpc), {(s.region, s.name): s for s in existing})


def check(edits, observed=None, more=()):
    known = {Key("default", "shop"): observed} if observed else None
    return check_documents([*sample(*edits), *more], known)[0]


def faults(checked):
    return [(p.reason, p.field.partition(" ")[2]) for p in checked.findings]


def rows(table):
    return [pytest.param(*row, id=name) for name, row in table.items()]


def template(**fields):
    return spec(MP, template={"spec": fields})


def security(**fields):
    return spec(POOL, nodeSecurity=fields)


def own_range(**fields):
    return spec(POOL, nodeNetwork=fields)


ACCEPTED = {
    "sample": ([],),
    "server-defaults": (
        [
            network(mtu=1460, minPortsPerVm=64, firewall={"defaultRulesManagement": "Managed"}),
            subnets(NODES | {"purpose": "PRIVATE_RFC_1918", "stackType": "IPV4_ONLY"}),
        ],
    ),
    "inert-values": (
        [
            spec(CL, clusterNetwork={"apiServerPort": 443, "serviceDomain": "cluster.local"}),
            spec(MC, loadBalancer={}, controlPlaneEndpoint={"host": "", "port": 0}),
            spec(CP, enableAutopilot=False, clusterNetwork={"useIPAliases": True}),
            spec(POOL, nodeNetwork={}, nodeSecurity={}, providerIDList=["x"]),
            template(nodeDrainTimeout="1m"),
        ],
    ),
    "v1beta2": (
        [
            (CL, {"apiVersion": "cluster.x-k8s.io/v1beta2"}),
            spec(
                CL,
                infrastructureRef={
                    "apiVersion": None,
                    "apiGroup": "infrastructure.cluster.x-k8s.io",
                },
                controlPlaneRef={"apiVersion": None},
            ),
            template(deletion={"nodeDrainTimeoutSeconds": 5}),
        ],
    ),
    "spellings-agree": ([spec(CP, version="v1.33.2", controlPlaneVersion="1.33.2")],),
    "bare-mask": ([pods(), spec(CP, clusterNetwork={"pod": {"cidrBlock": "/22"}})],),
    "zonal": ([spec(CP, location="us-central1-a"), spec(MP, replicas=None)],),
    "no-nodes": ([spec(MP, replicas=0)],),
    "smallest-subnet": ([subnets(subnet("nodes", "10.10.0.0/29"))],),
    "pods-just-fit": ([pods("10.64.0.0/26"), spec(POOL, maxPodsPerNode=8)],),
    "range-reused": ([subnets(NODES | {"secondaryCidrBlocks": {"p": "10.64.0.0/16"}})],),
    "expanded-topology": (
        [
            spec(CL, topology={"class": "gke", "version": "v1.33.2"}),
            (MP, {"metadata": {"labels": {"topology.cluster.x-k8s.io/owned": ""}}}),
            template(bootstrap={"configRef": {"kind": "KubeadmConfig"}, "dataSecretName": "web"}),
        ],
    ),
    "gke-bootstrap": ([template(bootstrap={"configRef": {"kind": "GKEConfig"}})],),
    "region-with-two-dashes": (
        [spec(MC, region="u-france-east1"), spec(CP, location="u-france-east1")],
    ),
    "smallest-disk": ([spec(POOL, diskSizeGb=12)],),
    "limit-just-fits": ([spec(POOL, scaling={"maxCount": 256})],),
    "one-name-in-two-regions": ([subnets(FAR | {"name": "nodes"}, NODES)],),
}


@pytest.mark.parametrize("observed", [None, EMPTY], ids=["offline", "empty-project"])
@pytest.mark.parametrize("edits", rows(ACCEPTED))
def test_accepted(edits, observed):
    checked = check(edits, observed)
    assert (checked.findings, checked.incomplete, checked.primary_subnet) == ([], "", "nodes")


UNSUPPORTED = {
    "empty-section": (spec(MC, serviceEndpoints={}), "serviceEndpoints"),
    "false-flag": (spec(POOL, spot=False), "spot"),
    "from-a-newer-crd": (network(future=1), "network.future"),
    "odd-key": (spec(MC, **{"a\n.b": 1}), None),
    "routes": (spec(CP, clusterNetwork={"useIPAliases": False}), "clusterNetwork.useIPAliases"),
    "second-block": (pods("10.64.0.0/16", "fd00::/64"), "clusterNetwork.pods.cidrBlocks[1]"),
    "rules": (network(firewall={"firewallRules": [{}]}), "network.firewall.firewallRules"),
    "dual-stack": (subnets(NODES | {"stackType": "IPV4_IPV6"}), "network.subnets[0].stackType"),
    "bootstrap": (template(bootstrap={"configRef": {}}), "template.spec.bootstrap.configRef"),
}


@pytest.mark.parametrize(("edit", "path"), rows(UNSUPPORTED))
def test_unsupported_field(edit, path):
    expected = f"spec.{path}" if path else r"spec.a\n.b"
    assert faults(check([edit])) == [("UnsupportedField", expected)]


INVALID = {
    "wrong-type": (spec(MP, replicas="3"), "replicas"),
    "network-name": (network(name="Bad"), "network.name"),
    "mtu": (network(mtu=9000), "network.mtu"),
    "nameless-subnet": (subnets(NODES, {"cidrBlock": "10.9.0.0/24"}), "network.subnets[1].name"),
    "subnet-twice": (subnets(NODES, subnet("nodes", "10.9.0.0/24")), "network.subnets[1].name"),
    "host-bits": (subnets(subnet("a", "10.10.0.1/22")), "network.subnets[0].cidrBlock"),
    "netmask": (subnets(subnet("a", "10.0.0.0/255.255.0.0")), "network.subnets[0].cidrBlock"),
    "slash-30": (subnets(NODES, subnet("a", "10.9.0.0/30")), "network.subnets[1].cidrBlock"),
    "reserved": (subnets(subnet("a", "169.254.0.0/20")), "network.subnets[0].cidrBlock"),
    "proxy-flow-logs": (
        subnets(NODES, PROXY | {"enableFlowLogs": True}),
        "network.subnets[1].enableFlowLogs",
    ),
    "label-key": (spec(MC, additionalLabels={"Team": "a"}), "additionalLabels"),
    "our-label": (spec(MC, additionalLabels={"netctl-owner": "a"}), "additionalLabels"),
    "other-project": (spec(CP, project="other"), "project"),
    "other-region": (spec(CP, location="us-east1"), "location"),
    "long-name": (spec(CP, clusterName="a" * 41), "clusterName"),
    "versions-disagree": (spec(CP, version="1.33.2", controlPlaneVersion="1.32.0"), "version"),
    "pods-disagree": (
        spec(CP, clusterNetwork={"pod": {"cidrBlock": "10.65.0.0/16"}}),
        "clusterNetwork.pod.cidrBlock",
    ),
    "mask-on-the-cluster": (pods("/16"), "clusterNetwork.pods.cidrBlocks[0]"),
    "types-disagree": (spec(POOL, instanceType="n2-standard-2"), "machineType"),
    "sizes-disagree": (spec(POOL, diskSizeGb=20, diskSizeGB=30), "diskSizeGb"),
    "zone-outside": (spec(POOL, nodeLocations=["us-east1-b"]), "nodeLocations"),
    "node-label-key": (spec(POOL, kubernetesLabels={"a..b/c": "d"}), "kubernetesLabels"),
    "taint": (spec(POOL, kubernetesTaints=[{"key": "a"}]), "kubernetesTaints[0].effect"),
    "other-namespace": (spec(CL, controlPlaneRef={"namespace": "x"}), "controlPlaneRef"),
    "other-kind": (spec(CL, controlPlaneRef={"kind": "KubeadmControlPlane"}), "controlPlaneRef"),
    "other-group": (
        template(infrastructureRef={"apiVersion": "example.com/v1"}),
        "template.spec.infrastructureRef",
    ),
    "disk": (spec(POOL, diskSizeGb=10), "diskSizeGb"),
    "ssd-on-e2": (spec(POOL, localSsdCount=1), "localSsdCount"),
    "scope-alias": (
        security(serviceAccount={"scopes": ["gke-default"]}),
        "nodeSecurity.serviceAccount.scopes",
    ),
    "only-a-sandbox": (security(sandboxType="GVISOR"), "nodeSecurity.sandboxType"),
    "reserved-label": (
        spec(POOL, kubernetesLabels={"node-role.kubernetes.io/a": ""}),
        "kubernetesLabels",
    ),
    "version": (spec(CP, version="1.33.x"), "version"),
    "min-over-default-max": (spec(POOL, scaling={"minCount": 3}), "scaling.maxCount"),
    "cidr-alone": (own_range(podRangeCidrBlock="10.70.0.0/20"), "nodeNetwork.podRangeCidrBlock"),
    "sysctl": (
        spec(POOL, linuxNodeConfig={"sysctls": [{"parameter": "swappiness", "value": "1"}]}),
        "linuxNodeConfig.sysctls[0].parameter",
    ),
    "logging": (spec(CP, loggingService="logging.googleapis.com"), "loggingService"),
    "others-workload-pool": (
        spec(CP, clusterSecurity={"workloadIdentityConfig": {"workloadPool": "x.svc.id.goog"}}),
        "clusterSecurity.workloadIdentityConfig.workloadPool",
    ),
    "control-plane-mask": (
        private(controlPlaneCidrBlock="172.16.0.0/24"),
        "clusterNetwork.privateCluster.controlPlaneCidrBlock",
    ),
    "authorized-host-bits": (
        authorize("192.0.2.1/24"),
        "master_authorized_networks_config.cidr_blocks[0].cidr_block",
    ),
    "too-many-authorized": (
        authorize(*(f"10.0.0.{n}" for n in range(51))),
        "master_authorized_networks_config.cidr_blocks",
    ),
    "autopilot-with-a-pool": (spec(CP, enableAutopilot=True), "clusterName"),
    "too-many-subnets": (
        subnets(*(subnet(f"s{n}", f"10.1.{n}.0/24") for n in range(201))),
        "network.subnets",
    ),
    "too-large-to-record": (spec(POOL, imageType="x" * 100_000), "network"),
}


@pytest.mark.parametrize(("edit", "path"), rows(INVALID))
def test_invalid_spec(edit, path):
    assert faults(check([edit]))[0] == ("InvalidSpec", f"spec.{path}")


WITH_PODS = NODES | {"secondaryCidrBlocks": {"p": "10.64.0.0/16"}}
REFUSED = {
    "listed-overlap-across-regions": (
        [subnets(NODES, FAR | {"cidrBlock": "10.10.1.0/24"})],
        None,
        "CIDROverlap",
    ),
    "pods-overlap-nodes": ([pods("10.10.0.0/16")], None, "CIDROverlap"),
    "pods-overlap-services": ([services("10.64.0.0/20")], None, "CIDROverlap"),
    "one-range-for-both": ([subnets(WITH_PODS), services("10.64.0.0/16")], None, "CIDROverlap"),
    "range-of-another-subnet": (
        [subnets(subnet("first", "10.9.0.0/24"), WITH_PODS)],
        None,
        "CIDROverlap",
    ),
    "auto-range": ([AUTO, pods("10.200.0.0/16")], EMPTY, "CIDROverlap"),
    "already-in-network": ([], cloud(there("old", "10.0.0.0/12", region="x-y1")), "CIDROverlap"),
    "default-replicas-in-a-region": ([spec(MP, replicas=None)], None, "InvalidReplicas"),
    "negative-replicas": ([spec(MP, replicas=-3)], None, "InvalidReplicas"),
    "replicas-and-zones": (
        [spec(POOL, nodeLocations=["us-central1-a", "us-central1-b"])],
        None,
        "InvalidReplicas",
    ),
    "small-subnet": (
        [subnets(subnet("a", "10.9.0.0/29")), spec(MP, replicas=6)],
        None,
        "RangeTooSmall",
    ),
    "small-pod-range": ([pods("10.64.0.0/23")], None, "RangeTooSmall"),
    "pods-round-up": ([pods("10.64.0.0/26"), spec(POOL, maxPodsPerNode=9)], None, "RangeTooSmall"),
    "no-cidr": ([subnets(NODES, subnet("new"))], EMPTY, "InvalidSpec"),
    "range-that-gke-made": (
        [],
        cloud(there("nodes", ranges={"gke-first-pods-1a2b3c4d": "10.64.0.0/16"})),
        "CIDROverlap",
    ),
    "control-plane-overlap": ([private(controlPlaneCidrBlock="10.10.0.0/28")], None, "CIDROverlap"),
    "pool-range-overlap": (
        [own_range(createPodRange=True, podRangeCidrBlock="10.64.0.0/20")],
        None,
        "CIDROverlap",
    ),
    "pool-range-missing": ([own_range(podRangeName="web")], EMPTY, "SubnetConflict"),
    "pool-range-too-small": (
        [own_range(createPodRange=True, podRangeCidrBlock="/23")],
        None,
        "RangeTooSmall",
    ),
    "limit-out-of-reach": ([spec(POOL, scaling={"maxCount": 257})], None, "RangeTooSmall"),
    "disk-for-larger-images": (
        [spec(CP, version="1.37"), spec(POOL, diskSizeGb=14)],
        None,
        "InvalidSpec",
    ),
    "unmanaged-in-a-channel": (
        [spec(CP, releaseChannel="stable"), spec(POOL, management={"autoRepair": True})],
        None,
        "InvalidSpec",
    ),
    "public-network-for-a-private-endpoint": (
        [private(enablePrivateEndpoint=True), authorize("8.8.8.0/24")],
        None,
        "InvalidSpec",
    ),
    "nodes-ahead": ([spec(CP, version="1.32"), template(version="1.33.0")], None, "VersionSkew"),
    "shared-services-range": (
        [SHARED, subnets(NODES), services("10.65.0.0/20")],
        cloud(there("nodes", ranges={"p": "10.64.0.0/16"})),
        "SharedVPCResourceMissing",
    ),
    "legacy": ([], cloud(legacy=True), "NetworkConflict"),
    "mode": ([], cloud(auto_mode=True), "NetworkConflict"),
    "mtu": ([network(mtu=1500)], cloud(), "NetworkConflict"),
    "subnet-elsewhere": ([], cloud(there("nodes", vpc="other")), "SubnetConflict"),
    "subnet-cidr": ([], cloud(there("nodes", "10.9.0.0/24")), "SubnetConflict"),
    "subnet-range": ([subnets(WITH_PODS)], cloud(there("nodes")), "SubnetConflict"),
    "subnet-setting": (
        [subnets(NODES | {"privateGoogleAccess": True})],
        cloud(there("nodes")),
        "SubnetConflict",
    ),
    "foreign-cluster": ([], Observed(cluster=GkeCluster("RUNNING")), "GKEClusterNotOwned"),
    "shared-network": ([SHARED], EMPTY, "SharedVPCResourceMissing"),
    "shared-ranges": ([SHARED, subnets(NODES)], cloud(there("nodes")), "SharedVPCResourceMissing"),
    "chosen-is-unknown": ([choose("typo")], EMPTY, "PrimarySubnetInvalid"),
    "chosen-is-empty": ([choose("")], EMPTY, "PrimarySubnetInvalid"),
    "chosen-is-proxy": ([subnets(WITH_PODS, PROXY), choose("proxy")], None, "PrimarySubnetInvalid"),
    "chosen-is-far": ([subnets(NODES, FAR), choose("far")], None, "PrimarySubnetInvalid"),
    "ambiguous": (
        [subnets()],
        cloud(there("a"), there("b", "10.9.0.0/24")),
        "PrimarySubnetAmbiguous",
    ),
    "none-eligible": ([subnets(PROXY, FAR)], None, "NoEligibleSubnet"),
    "none-at-all": ([subnets()], EMPTY, "NoEligibleSubnet"),
    "listed-hide-existing": ([subnets(FAR)], cloud(there("a")), "NoEligibleSubnet"),
}


@pytest.mark.parametrize(("edits", "observed", "reason"), rows(REFUSED))
def test_refused(edits, observed, reason):
    assert {p.reason for p in check(edits, observed).findings} == {reason}


SHARED_RANGES = {"p": "10.64.0.0/16", "s": "10.65.0.0/20"}
PRIMARY = {
    "annotation": ([choose("batch")], EMPTY, "batch"),
    "annotation-names-existing": ([choose("old")], cloud(there("old", "10.9.0.0/24")), "old"),
    "first-eligible": ([subnets(PROXY, FAR, NODES)], EMPTY, "nodes"),
    "clouds-purpose-counts": ([], cloud(there("nodes", purpose="PRIVATE_NAT")), "batch"),
    "existing-needs-no-cidr": ([subnets(subnet("nodes"))], cloud(there("nodes")), "nodes"),
    "listed-beats-auto-mode": ([AUTO], EMPTY, "nodes"),
    "auto-mode": ([AUTO, subnets(PROXY)], EMPTY, ""),
    "only-eligible": (
        [AUTO, subnets()],
        cloud(there("a"), there("b", "10.9.0.0/24", purpose="PRIVATE_SERVICE_CONNECT")),
        "a",
    ),
    "default-mtu-asks-nothing": ([], cloud(mtu=8896), "nodes"),
    "shared": (
        [SHARED, subnets(NODES), services("10.65.0.0/20")],
        cloud(there("nodes", ranges=SHARED_RANGES)),
        "nodes",
    ),
    "shared-without-services": (
        [SHARED, subnets(NODES)],
        cloud(there("nodes", ranges={"gke-pods": "10.64.0.0/16"})),
        "nodes",
    ),
    "offline-cannot-check-annotation": ([choose("old")], None, ""),
    "offline-cannot-check-existing": ([subnets()], None, ""),
}


@pytest.mark.parametrize(("edits", "observed", "name"), rows(PRIMARY))
def test_primary_subnet(edits, observed, name):
    checked = check(edits, observed)
    assert (checked.findings, checked.primary_subnet) == ([], name)


def test_every_problem_is_reported_with_its_object_and_cure():
    edits = [spec(POOL, spot=True), spec(MP, replicas=4), pods("10.10.0.0/22"), choose("typo")]
    assert [str(p) for p in check(edits, EMPTY).findings] == [
        "GCPManagedMachinePool/web spec.spot: netctl does not implement this field; remove it",
        "MachinePool/web spec.replicas: is 4, but must be 0 or a positive multiple of the "
        "3 zone(s)",
        "Cluster/shop spec.clusterNetwork.pods.cidrBlocks[0]: 10.10.0.0/22 overlaps 10.10.0.0/22, "
        'the primary range of the subnet "nodes"',
        'GCPManagedCluster/shop metadata.annotations[netctl.io/primary-subnet]: "typo" is not '
        'listed and does not exist; the candidates are: "batch", "nodes"',
    ]


def test_two_pools_cannot_share_a_name():
    checked = check([], more=another_pool("db", nodePoolName="web"))
    assert faults(checked) == [("InvalidSpec", "spec.nodePoolName")]


@pytest.mark.parametrize("own", ["infrastructureRef", "controlPlaneRef"])
def test_two_clusters_cannot_share_an_object(own):
    [cluster] = [doc for doc in sample() if doc["kind"] == CL]
    twin = merged(cluster, {"metadata": {"name": "twin"}, "spec": {own: {"name": "other"}}})
    [problem] = check([], more=[twin]).findings
    assert "is also referred to by Cluster/shop" in problem.message


@pytest.mark.parametrize("kind", [CL, MC, CP, MP, POOL])
def test_incomplete_cluster_says_what_it_lacks(kind):
    [checked] = check_documents([doc for doc in sample() if doc["kind"] != kind])
    assert (checked.findings, kind in checked.incomplete) == ([], True)


def test_autopilot_needs_no_pool_but_a_region():
    documents = autopilot(spec(CP, location="us-central1-a"))
    [checked] = check_documents(documents)
    assert (faults(checked), checked.incomplete) == ([("InvalidSpec", "spec.location")], "")


def test_topology_waits_for_cluster_api():
    edit = spec(CL, topology={"class": "gke"}, infrastructureRef=None, controlPlaneRef=None)
    [checked] = check_documents(doc for doc in sample(edit) if doc["kind"] == CL)
    assert faults(checked) == [("WaitingForTopology", "spec.topology")]


def test_default_cluster_name():
    assert default_cluster_name("team", "a.b") == "team-a-b"
    assert default_cluster_name("n", "a" * 37) == "n-" + "a" * 37
    hashed = {default_cluster_name(namespace, "a" * 38) for namespace in "mn"}
    assert [(name[:5], len(name)) for name in hashed] == [("capg-", 32)] * 2


def _paths(node, path=()):
    yield path
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield from _paths(node[key], (*path, key))


JUNK = st.recursive(
    st.none() | st.booleans() | st.integers() | st.sampled_from(["", "a", "/9", "10.0.0.0/8"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["a", 1]), inner),
    max_leaves=3,
)


@given(st.sampled_from([path for path in _paths(sample(*PRODUCTION)) if len(path) > 1]), JUNK)
def test_no_document_crashes_the_check(path, junk):
    documents = node = sample(*PRODUCTION)
    for step in path[:-1]:
        node = node[step]
    node[path[-1]] = junk
    assert all(p.message for checked in check_documents(documents) for p in checked.findings)
