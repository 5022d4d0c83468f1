"""The sample cluster, with edits."""

import copy

import yaml

from netctl.cli.dev.standins import SAMPLE

CL, MP = "Cluster", "MachinePool"
MC, CP, POOL = "GCPManagedCluster", "GCPManagedControlPlane", "GCPManagedMachinePool"
CHOICE = "netctl.io/primary-subnet"

_SAMPLE = {doc["kind"]: doc for doc in yaml.safe_load_all(SAMPLE.read_text())}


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
