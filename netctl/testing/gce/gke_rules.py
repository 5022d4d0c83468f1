"""The values that GKE refuses, beyond those that its discovery document's types rule out."""

import re
from ipaddress import IPv4Network, ip_network

from netctl.cloud.names import is_name, parse_version, region_of
from netctl.cloud.settings import SANDBOX_KEY
from netctl.testing.gce.discovery import document
from netctl.testing.gce.protocol import Json, bad_request

DEFAULT_VERSION = "1.33.2-gke.100"

_LARGER_IMAGES = (1, 36, 3, 1480000)
_LABEL = re.compile(r"[a-z][-a-z0-9_]{0,62}=[-a-z0-9_]{0,63}")
_RESERVED_LABEL = re.compile(
    r"(?!(.*\.)?(node|kubelet)\.kubernetes\.io/)(.*\.)?(kubernetes|k8s)\.io/"
)


def resolve_version(asked: str, default: str = DEFAULT_VERSION) -> str:
    """Turn a version or an alias into a full version. The emulator offers any."""
    if asked in ("", "-", "latest"):
        return default
    parts = parse_version(asked)
    if not parts:
        raise bad_request(f'Version "{asked}" is invalid.')
    return "{}.{}.{}-gke.{}".format(*parts, *numbers(DEFAULT_VERSION)[len(parts) :])


def numbers(version: str) -> tuple[int, ...]:
    """Give the numbers of a version that is known to be valid."""
    return parse_version(version) or ()


def check_name(resource: Json) -> None:
    """Check a cluster's or a pool's name."""
    name = resource.get("name", "")
    if not is_name(name) or len(name) > 40:
        raise bad_request(f'"{name}" is not a name of up to 40 characters.')


def check_cluster(cluster: Json, location: str) -> None:
    """Check a cluster to create, apart from its network and the details of its pools."""
    check_name(cluster)
    pools = cluster.get("nodePools", [])
    if cluster.get("autopilot", {}).get("enabled"):
        if pools or region_of(location) != location:
            raise bad_request("An Autopilot cluster is regional, and takes no node pools.")
    elif all("sandboxConfig" in pool.get("config", {}) for pool in pools):
        raise bad_request("A cluster needs a node pool, and one that has no sandbox.")
    if len({pool.get("name") for pool in pools}) < len(pools):
        raise bad_request("Two node pools have the same name.")
    check_labels(cluster.get("resourceLabels", {}))
    for kind in "logging", "monitoring":
        if cluster.get(f"{kind}Service", "none") not in (
            "none",
            f"{kind}.googleapis.com/kubernetes",
        ):
            raise bad_request(f"Unsupported {kind} service.")
    workload_pool = cluster.get("workloadIdentityConfig", {}).get("workloadPool")
    if workload_pool and not workload_pool.endswith(".svc.id.goog"):
        raise bad_request("The workload pool must be PROJECT.svc.id.goog.")
    private = cluster.get("privateClusterConfig", {})
    if private and "defaultEnablePrivateNodes" in cluster.get("networkConfig", {}):
        raise bad_request("Private nodes are specified in two places.")
    if not private.get("masterIpv4CidrBlock", "/28").endswith("/28"):
        raise bad_request("The control plane's range must be a /28.")
    check_endpoints(cluster.get("controlPlaneEndpointsConfig", {}).get("ipEndpointsConfig", {}))


def check_endpoints(endpoints: Json) -> None:
    """Check a control plane's `ipEndpointsConfig`."""
    authorized = endpoints.get("authorizedNetworksConfig", {})
    blocks = [block.get("cidrBlock", "") for block in authorized.get("cidrBlocks", ())]
    if len(blocks) > 50 or (blocks and not authorized.get("enabled")):
        raise bad_request("Authorized networks must be enabled, and have at most 50 blocks.")
    try:
        networks = [ip_network(block) for block in blocks]
    except ValueError as error:
        raise bad_request(f"Invalid authorized network: {error}") from None
    if endpoints.get("enablePublicEndpoint") is False:
        if not authorized.get("enabled"):
            raise bad_request("A private endpoint needs authorized networks.")
        public = [n for n in networks if isinstance(n, IPv4Network) and n.is_global]
        if public or authorized.get("gcpPublicCidrsAccessEnabled"):
            raise bad_request("A private endpoint takes only reserved networks.")


def check_labels(labels: Json) -> None:
    """Check resource labels."""
    if len(labels) > 64 or not all(_LABEL.fullmatch(f"{k}={v}") for k, v in labels.items()):
        raise bad_request("Invalid resource labels.")


def check_pool(pool: Json, cluster: Json) -> None:
    """Check a pool whose `version` and `locations` are resolved, as it would be in `cluster`."""
    check_name(pool)
    config, version = pool.get("config", {}), numbers(pool["version"])
    control_plane = numbers(cluster["currentMasterVersion"])
    if version > control_plane or version[1] < control_plane[1] - 2:
        raise bad_request("Nodes may be up to two minor versions behind the control plane.")
    smallest = 15 if version >= _LARGER_IMAGES else 12
    if config.get("diskSizeGb", 100) < smallest:
        raise bad_request(f"Disk cannot be smaller than the chosen image ({smallest} GB).")
    if config.get("localSsdCount") and config.get("machineType", "e2-medium").startswith("e2-"):
        raise bad_request("E2 machines do not support local SSDs.")
    if not 8 <= int(pool.get("maxPodsConstraint", {}).get("maxPodsPerNode", 110)) <= 256:
        raise bad_request("A node takes from 8 to 256 pods.")
    if any(region_of(zone) != region_of(cluster["location"]) for zone in pool["locations"]):
        raise bad_request("A pool's zones must be in the cluster's region.")
    check_labels(config.get("resourceLabels", {}))
    if key := next(filter(_RESERVED_LABEL.match, config.get("labels", ())), None):
        raise bad_request(f'The node label "{key}" is reserved for Kubernetes.')
    sysctls = document("container")["schemas"]["LinuxNodeConfig"]["properties"]["sysctls"]
    for name in config.get("linuxNodeConfig", {}).get("sysctls", ()):
        if name not in sysctls["description"].split():
            raise bad_request(f'Unsupported kernel parameter "{name}".')
    channel = cluster.get("releaseChannel", {}).get("channel", "UNSPECIFIED")
    management = pool.get("management", {"autoUpgrade": True, "autoRepair": True})
    if channel != "UNSPECIFIED" and not all(map(management.get, ("autoUpgrade", "autoRepair"))):
        raise bad_request(f"Auto-upgrade and auto-repair cannot be off in the channel {channel}.")
    _check_autoscaling(pool.get("autoscaling", {}))


def node_config(pool: Json, sent: Json) -> Json:
    """Give a pool's config with the part that was `sent`, and a sandbox's own label and taint."""
    if SANDBOX_KEY in (*sent.get("labels", ()), *(t.get("key") for t in sent.get("taints", ()))):
        raise bad_request(f'"{SANDBOX_KEY}" is managed by GKE and must not be manually specified.')
    config: Json = pool.get("config", {}) | sent
    if "sandboxConfig" in config:
        taints = [taint for taint in config.get("taints", ()) if taint["key"] != SANDBOX_KEY]
        config["taints"] = [
            *taints,
            {"key": SANDBOX_KEY, "value": "gvisor", "effect": "NO_SCHEDULE"},
        ]
        config["labels"] = config.get("labels", {}) | {SANDBOX_KEY: "gvisor"}
    return config


def _check_autoscaling(limits: Json) -> None:
    totals = limits.get("totalMinNodeCount", 0), limits.get("totalMaxNodeCount", 0)
    per_zone = limits.get("minNodeCount", 0), limits.get("maxNodeCount", 0)
    if any(totals) and any(per_zone):
        raise bad_request("Total and per-zone limits exclude each other.")
    low, high = max(totals, per_zone, key=any)
    if limits.get("enabled") and not (0 <= low <= high and high):
        raise bad_request("The maximum number of nodes must be positive and at least the minimum.")
