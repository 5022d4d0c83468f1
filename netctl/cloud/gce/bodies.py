"""The JSON bodies that create and update resources."""

from collections.abc import Mapping, Sequence
from typing import Any, assert_never

from netctl.cloud import settings
from netctl.cloud.names import vpc_path
from netctl.cloud.networks import PROXY_ONLY_PURPOSES, Router, Subnet, Vpc
from netctl.cloud.provisioning import ClusterSpec, NodePoolSpec

Json = dict[str, Any]

EFFECTS = {
    "NoSchedule": "NO_SCHEDULE",
    "PreferNoSchedule": "PREFER_NO_SCHEDULE",
    "NoExecute": "NO_EXECUTE",
}
_SCOPES = "https://www.googleapis.com/auth/"
# GKE's API gives nodes next to no scopes. These are gcloud's, for Compute's default account.
_DEFAULT_SCOPES = (
    "devstorage.read_only",
    "logging.write",
    "monitoring",
    "service.management.readonly",
    "servicecontrol",
    "trace.append",
)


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


def router(project: str, spec: Router) -> Json:
    nat = {
        "name": spec.name,
        "natIpAllocateOption": "AUTO_ONLY",
        "sourceSubnetworkIpRangesToNat": "ALL_SUBNETWORKS_ALL_IP_RANGES",
    }
    network = vpc_path(project, spec.vpc)
    return _given(name=spec.name, description=spec.description, network=network, nats=[nat])


def cluster(name: str, spec: ClusterSpec) -> Json:
    private = spec.private or settings.PrivateCluster()
    endpoints = _given(
        authorizedNetworksConfig=spec.authorized_networks and _authorized(spec.authorized_networks),
        globalAccess=private.global_access,
    )
    if endpoints or private.endpoint:
        endpoints |= {"enabled": True, "enablePublicEndpoint": not private.endpoint}
    # Private nodes may be asked for in only one of two places. `privateClusterConfig` is the older
    # one, but the only one for the control plane's CIDR, and without the flag it denies them.
    older = private.control_plane_cidr and _given(
        masterIpv4CidrBlock=private.control_plane_cidr, enablePrivateNodes=private.nodes
    )
    return _given(
        name=name,
        description=spec.description,
        network=spec.network,
        subnetwork=spec.subnet,
        resourceLabels=dict(spec.labels),
        initialClusterVersion=spec.version,
        releaseChannel=_given(channel=spec.release_channel),
        nodePools=[node_pool(pool) for pool in spec.pools],
        ipAllocationPolicy=_given(
            useIpAliases=True,
            clusterSecondaryRangeName=spec.pod_range,
            clusterIpv4CidrBlock=spec.pod_cidr,
            servicesSecondaryRangeName=spec.service_range,
            servicesIpv4CidrBlock=spec.service_cidr,
        ),
        autopilot=_given(enabled=spec.autopilot),
        controlPlaneEndpointsConfig=_given(ipEndpointsConfig=endpoints),
        privateClusterConfig=older,
        networkConfig=_given(
            defaultEnablePrivateNodes=private.nodes and not older,
            defaultSnatStatus=_given(disabled=private.disable_snat),
        ),
        workloadIdentityConfig=_given(workloadPool=spec.workload_pool),
        authenticatorGroupsConfig=_given(
            enabled=bool(spec.security_group), securityGroup=spec.security_group
        ),
        loggingService=spec.logging_service,
        monitoringService=spec.monitoring_service,
        binaryAuthorization=_given(evaluationMode=spec.binary_authorization),
        identityServiceConfig=_given(enabled=spec.identity_service),
    )


def node_pool(pool: NodePoolSpec) -> Json:
    management, pods = pool.management, pool.pod_range
    shielded = {
        "enableSecureBoot": pool.secure_boot,
        "enableIntegrityMonitoring": pool.integrity_monitoring,
    }
    return {"initialNodeCount": pool.nodes_per_zone} | _given(
        name=pool.name,
        version=pool.version,
        locations=list(pool.zones),
        maxPodsConstraint=_given(maxPodsPerNode=pool.max_pods and str(pool.max_pods)),
        autoscaling=pool.autoscaling and _autoscaling(pool.autoscaling),
        management=management
        and {"autoUpgrade": management.auto_upgrade, "autoRepair": management.auto_repair},
        networkConfig=pods
        and _given(
            createPodRange=pods.create,
            podRange=pods.name,
            podIpv4CidrBlock=pods.create and pods.cidr,
        ),
        config=_given(
            machineType=pool.machine_type,
            diskSizeGb=pool.disk_size_gb,
            diskType=pool.disk_type,
            imageType=pool.image_type,
            localSsdCount=pool.local_ssds,
            labels=dict(pool.node_labels),
            resourceLabels=dict(pool.resource_labels),
            tags=list(pool.tags),
            serviceAccount=pool.service_account,
            oauthScopes=list(pool.scopes) or _default_scopes(pool.service_account),
            taints=_taints(pool.taints),
            sandboxConfig=_given(type=pool.gvisor and "GVISOR"),
            shieldedInstanceConfig=(pool.secure_boot or not pool.integrity_monitoring) and shielded,
            linuxNodeConfig=_given(
                sysctls=dict(pool.sysctls),
                cgroupMode=pool.cgroup_version and f"CGROUP_MODE_V{pool.cgroup_version}",
            ),
        ),
    )


def cluster_update(update: settings.ClusterUpdate) -> tuple[str, Json]:
    """Give the method of `clusters` that makes an update, and its body."""
    match update:
        case settings.SetLabels(labels, fingerprint):
            body = {"resourceLabels": dict(labels), "labelFingerprint": fingerprint}
            return "setResourceLabels", body
        case settings.SetVersion(version):
            desired: Json = {"desiredMasterVersion": version}
        case settings.SetReleaseChannel(channel):
            desired = {"desiredReleaseChannel": {"channel": channel or "UNSPECIFIED"}}
        case settings.SetAuthorizedNetworks(networks):
            endpoints = {"ipEndpointsConfig": {"authorizedNetworksConfig": _authorized(networks)}}
            desired = {"desiredControlPlaneEndpointsConfig": endpoints}
        case _:
            assert_never(update)
    return "update", {"update": desired}


def node_pool_update(update: settings.NodePoolUpdate) -> tuple[str, Json]:
    """Give the method of `nodePools` that makes an update, and its body."""
    # The discovery document calls `nodeVersion` and `imageType` required in an `update`, but GKE
    # asks only for "at least one of" them, `labels`, `taints` and others. A version sent along with
    # new labels would ask for an upgrade, and could undo an automatic one.
    match update:
        case settings.SetSize(nodes):
            return "setSize", {"nodeCount": nodes}
        case settings.SetAutoscaling(autoscaling):
            return "setAutoscaling", {"autoscaling": _autoscaling(autoscaling)}
        case settings.SetVersion(version):
            return "update", {"nodeVersion": version}
        case settings.SetLabels(labels):
            return "update", {"resourceLabels": {"labels": dict(labels)}}
        case settings.SetNodeLabels(labels):
            return "update", {"labels": {"labels": dict(labels)}}
        case settings.SetTaints(taints):
            return "update", {"taints": {"taints": _taints(taints)}}
    assert_never(update)


def _default_scopes(service_account: str) -> list[str]:
    """An account of the user's own is limited by IAM alone, as with gcloud."""
    own = service_account not in ("", "default")
    return [_SCOPES + scope for scope in (("cloud-platform",) if own else _DEFAULT_SCOPES)]


def _taints(taints: Sequence[settings.Taint]) -> list[Json]:
    return [t._asdict() | {"effect": EFFECTS.get(t.effect, t.effect)} for t in taints]


def _autoscaling(limits: settings.Autoscaling | None) -> Json:
    if limits is None:
        return {"enabled": False}
    return _given(
        enabled=True,
        totalMinNodeCount=limits.min_nodes,
        totalMaxNodeCount=limits.max_nodes,
        locationPolicy=limits.location_policy,
    )


def _authorized(networks: settings.AuthorizedNetworks | None) -> Json:
    if networks is None:
        return {"enabled": False}
    blocks = [_given(cidrBlock=cidr, displayName=name) for cidr, name in networks.blocks.items()]
    body = _given(enabled=True, cidrBlocks=blocks)
    if networks.google_cloud is not None:
        body["gcpPublicCidrsAccessEnabled"] = networks.google_cloud
    return body


def _given(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value}
