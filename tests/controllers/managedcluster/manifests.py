"""The sample cluster, with edits."""

import copy

from netctl.cli.dev.standins import SAMPLE
from netctl.documents import read_objects

CL, MP = "Cluster", "MachinePool"
MC, CP, POOL = "GCPManagedCluster", "GCPManagedControlPlane", "GCPManagedMachinePool"
CHOICE = "netctl.io/primary-subnet"

_SAMPLE = {doc["kind"]: doc for doc in read_objects([SAMPLE])}


def merged(base, patch):
    """Apply a merge patch."""
    if not isinstance(patch, dict):
        return copy.deepcopy(patch)
    result = dict(base) if isinstance(base, dict) else {}
    result |= {key: merged(result.get(key), value) for key, value in patch.items()}
    return {key: value for key, value in result.items() if value is not None}


def sample(*edits):
    """Give the five documents. Each edit is a kind and a merge patch."""
    documents = copy.deepcopy(_SAMPLE)
    for kind, patch in edits:
        documents[kind] = merged(documents[kind], patch)
    return list(documents.values())


def spec(kind, **fields):
    return kind, {"spec": fields}


def network(**fields):
    return spec(MC, network=fields)


def subnets(*entries):
    return network(subnets=list(entries))


def subnet(name, cidr=None, **fields):
    return merged({"name": name}, {"cidrBlock": cidr, **fields})


def pods(*cidrs):
    return spec(CL, clusterNetwork={"pods": {"cidrBlocks": list(cidrs)} if cidrs else None})


def services(cidr):
    return spec(CL, clusterNetwork={"services": {"cidrBlocks": [cidr]}})


def annotated(kind, key, value):
    return kind, {"metadata": {"annotations": {key: value}}}


def choose(name):
    return annotated(MC, CHOICE, name)


def another_pool(name, **fields):
    ref = {"template": {"spec": {"infrastructureRef": {"name": name}}}}
    return [
        merged(_SAMPLE[MP], {"metadata": {"name": name}, "spec": ref}),
        merged(_SAMPLE[POOL], {"metadata": {"name": name}, "spec": fields}),
    ]


def autopilot(*edits):
    documents = sample(spec(CP, enableAutopilot=True), *edits)
    return [document for document in documents if document["kind"] not in (MP, POOL)]


def private(**fields):
    return spec(CP, clusterNetwork={"privateCluster": fields})


def authorize(*cidrs):
    blocks = [{"cidr_block": cidr} for cidr in cidrs]
    return spec(CP, master_authorized_networks_config={"cidr_blocks": blocks})


def pool_version(version):
    return spec(MP, template={"spec": {"version": version}})


PRODUCTION = [
    private(
        enablePrivateNodes=True,
        controlPlaneCidrBlock="172.16.0.0/28",
        controlPlaneGlobalAccess=True,
        disableDefaultSNAT=True,
    ),
    authorize("192.0.2.7"),
    spec(
        CP,
        master_authorized_networks_config={"gcp_public_cidrs_access_enabled": False},
        clusterSecurity={
            "workloadIdentityConfig": {"workloadPool": "demo-project.svc.id.goog"},
            "authenticatorGroupConfig": {"securityGroups": "gke-security-groups@example.com"},
        },
        loggingService="none",
        monitoringService="monitoring.googleapis.com/kubernetes",
        binaryAuthorization="project_singleton_policy_enforce",
        enableIdentityService=True,
    ),
    spec(
        POOL,
        machineType="n2-standard-4",
        localSsdCount=2,
        scaling={"minCount": 3, "maxCount": 9, "locationPolicy": "any"},
        management={"autoRepair": True},
        nodeSecurity={"enableSecureBoot": True},
        linuxNodeConfig={
            "cgroupMode": 2,
            "sysctls": [{"parameter": "net.core.somaxconn", "value": "4096"}],
        },
        nodeNetwork={
            "createPodRange": True,
            "podRangeName": "web",
            "podRangeCidrBlock": "10.70.0.0/20",
        },
    ),
]
