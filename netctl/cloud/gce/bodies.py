"""The JSON bodies that create resources."""

from collections.abc import Mapping
from typing import Any

from netctl.cloud.names import vpc_path
from netctl.cloud.networks import PROXY_ONLY_PURPOSES, Subnet, Vpc
from netctl.cloud.provisioning import ClusterSpec, NodePoolSpec

Json = dict[str, Any]

_EFFECTS = {
    "NoSchedule": "NO_SCHEDULE",
    "PreferNoSchedule": "PREFER_NO_SCHEDULE",
    "NoExecute": "NO_EXECUTE",
}


def network(vpc: Vpc) -> Json:
    # The mode is always sent: leaving it out asks for a legacy network.
    mode = {"autoCreateSubnetworks": vpc.auto_mode}
    return _given(name=vpc.name, description=vpc.description, mtu=vpc.mtu) | mode


def subnetwork(project: str, subnet: Subnet) -> Json:
    return _given(
        name=subnet.name,
        description=subnet.description,
        network=vpc_path(project, subnet.vpc),
        ipCidrRange=subnet.cidr,
        secondaryIpRanges=secondary_ranges(subnet.ranges),
        purpose=subnet.purpose,
        role="ACTIVE" if subnet.purpose in PROXY_ONLY_PURPOSES else "",
        privateIpGoogleAccess=subnet.private_google_access,
        logConfig=_given(enable=subnet.flow_logs),
    )


def secondary_ranges(ranges: Mapping[str, str]) -> list[Json]:
    return [{"rangeName": name, "ipCidrRange": cidr} for name, cidr in ranges.items()]


def cluster(name: str, spec: ClusterSpec) -> Json:
    return _given(
        name=name,
        description=spec.description,
        network=spec.network,
        subnetwork=spec.subnet,
        resourceLabels=dict(spec.labels),
        initialClusterVersion=spec.version,
        releaseChannel=_given(channel=spec.release_channel),
        nodePools=[_node_pool(pool) for pool in spec.pools],
        ipAllocationPolicy=_given(
            useIpAliases=True,
            clusterSecondaryRangeName=spec.pod_range,
            clusterIpv4CidrBlock=spec.pod_cidr,
            servicesSecondaryRangeName=spec.service_range,
            servicesIpv4CidrBlock=spec.service_cidr,
        ),
    )


def _node_pool(pool: NodePoolSpec) -> Json:
    return {"initialNodeCount": pool.nodes_per_zone} | _given(
        name=pool.name,
        version=pool.version,
        locations=list(pool.zones),
        maxPodsConstraint=_given(maxPodsPerNode=pool.max_pods and str(pool.max_pods)),
        config=_given(
            machineType=pool.machine_type,
            diskSizeGb=pool.disk_size_gb,
            diskType=pool.disk_type,
            imageType=pool.image_type,
            labels=dict(pool.node_labels),
            resourceLabels=dict(pool.resource_labels),
            tags=list(pool.tags),
            serviceAccount=pool.service_account,
            oauthScopes=list(pool.scopes),
            taints=[t._asdict() | {"effect": _EFFECTS[t.effect]} for t in pool.taints],
        ),
    )


def _given(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value}
