"""Reads the GKE cluster's own settings, which are mostly on the GCPManagedControlPlane."""

from ipaddress import IPv4Network, ip_network

import msgspec

from netctl import quoted
from netctl.admission import Field
from netctl.cloud import AuthorizedNetworks, ClusterId, ClusterSpec, PrivateCluster, region_of
from netctl.controllers.managedcluster.spec import values
from netctl.controllers.managedcluster.spec.desired import AUTHORIZED_NETWORKS, Block
from netctl.controllers.managedcluster.spec.values import Reader

_CHANNELS = values.one_of("rapid", "regular", "stable", "extended")
_GROUP = values.matching(r"gke-security-groups@[^@\s]+", "gke-security-groups@ and a domain")
_MOST_AUTHORIZED = 50


def read_settings(plane: Reader, managed: Reader, cluster: ClusterId) -> ClusterSpec:
    """Read all but the network, the ranges and the pools, which the plan fills in."""
    autopilot = plane.get("enableAutopilot", False)
    if autopilot and region_of(cluster.location) != cluster.location:
        plane.at("location").invalid("must be a region, since Autopilot clusters are regional")
    private = _read_private(plane)
    return ClusterSpec(
        network="",
        pools=(),
        labels=managed.cloud_labels("additionalLabels"),
        description=plane.text("description", values.description),
        release_channel=plane.text("releaseChannel", _CHANNELS).upper(),
        version=plane.version("version", "controlPlaneVersion"),
        autopilot=autopilot,
        private=private,
        authorized_networks=_read_authorized(plane, private_endpoint=private.endpoint),
        workload_pool=_read_security(
            plane, "workloadIdentityConfig", "workloadPool", _workload_pool_of(cluster.project)
        ),
        security_group=_read_security(plane, "authenticatorGroupConfig", "securityGroups", _GROUP),
        logging_service=_read_service(plane, "logging", autopilot),
        monitoring_service=_read_service(plane, "monitoring", autopilot),
        binary_authorization=plane.unless_default(
            "binaryAuthorization", "disabled", "project_singleton_policy_enforce"
        ).upper(),
        identity_service=plane.get("enableIdentityService", False),
    )


def read_block(plane: Reader, cluster: Reader, use: str) -> Block:
    """Read the `pod` or `service` range from the control plane, or else from the Cluster."""
    own, inherited = f"clusterNetwork.{use}.cidrBlock", f"clusterNetwork.{use}s.cidrBlocks"
    cidr, first = plane.text(own, values.cidr_or_mask), cluster.at(inherited)[0]
    if not first.absent:
        values.check(first, first.value, values.cidr)
        if not cidr:
            return Block(use, cluster.keep(inherited, first.value), first.path)
        if cidr != first.value:
            plane.at(own).invalid(f"disagrees with {quoted(first.value)} in {first.path}")
    return Block(use, cidr, plane.at(own).path)


def _read_security(plane: Reader, section: str, key: str, rule: values.Rule) -> str:
    """Read the one field of a section of `clusterSecurity`. If the section is there, it must be."""
    path = f"clusterSecurity.{section}"
    return plane.text(f"{path}.{key}", rule, "" if plane.at(path).absent else None)


def _workload_pool_of(project: str) -> values.Rule:
    if project.isdigit() or ":" in project:  # the pool's name cannot be derived from these forms
        return values.matching(r"[-a-z0-9.]+\.svc\.id\.goog", "a project's id and .svc.id.goog")
    return values.one_of(f"{project}.svc.id.goog")


def _read_service(plane: Reader, kind: str, autopilot: bool) -> str:
    path = f"{kind}Service"
    service = plane.unless_default(path, f"{kind}.googleapis.com/kubernetes", "none")
    if autopilot and service == "none":
        plane.at(path).invalid(f"an Autopilot cluster cannot turn {kind} off")
    return service


def _read_private(plane: Reader) -> PrivateCluster:
    section = "clusterNetwork.privateCluster"
    return PrivateCluster(
        nodes=plane.get(f"{section}.enablePrivateNodes", False),
        endpoint=plane.get(f"{section}.enablePrivateEndpoint", False),
        control_plane_cidr=plane.text(f"{section}.controlPlaneCidrBlock", _control_plane_cidr),
        global_access=plane.get(f"{section}.controlPlaneGlobalAccess", False),
        disable_snat=plane.get(f"{section}.disableDefaultSNAT", False),
    )


def _control_plane_cidr(text: str) -> str | None:
    return values.cidr(text) or (None if text.endswith("/28") else "is not a /28")


def _read_authorized(plane: Reader, *, private_endpoint: bool) -> AuthorizedNetworks | None:
    """Even an empty section turns the allow-list on. So does a private endpoint, as in CAPG."""
    section = plane.at(AUTHORIZED_NETWORKS)
    if section.absent and not private_endpoint:
        return None
    blocks: dict[str, str] = {}
    for entry in section["cidr_blocks"]:
        cidr = _read_authorized_cidr(entry["cidr_block"], private_endpoint)
        if cidr in blocks:
            entry["cidr_block"].invalid("is listed twice")
        blocks[cidr] = entry["display_name"].string() or ""
    if len(blocks) > _MOST_AUTHORIZED:
        section["cidr_blocks"].invalid(f"has more than GKE's limit of {_MOST_AUTHORIZED} entries")
    google_cloud = section["gcp_public_cidrs_access_enabled"]
    if private_endpoint and google_cloud.value:
        google_cloud.invalid("cannot be true while the endpoint is private")
    networks = AuthorizedNetworks(blocks, google_cloud.boolean())
    plane.keep(AUTHORIZED_NETWORKS, msgspec.to_builtins(networks))
    return networks


def _read_authorized_cidr(field: Field, private_endpoint: bool) -> str:
    """CAPG's CRD also allows a bare address, which becomes a /32."""
    text = field.string() or ""
    try:
        network = ip_network(text)
    except ValueError:
        field.invalid(f"{quoted(text)} is not a CIDR with no host bits set, such as 192.0.2.0/24")
        return text
    if private_endpoint and isinstance(network, IPv4Network) and network.is_global:
        field.invalid(f"{network} is public, and could not reach the private endpoint")
    return str(network)
