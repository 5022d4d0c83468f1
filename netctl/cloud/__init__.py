"""The cloud behind thin interfaces. Google's libraries are imported at the first call, not here."""

from netctl.cloud.cache import NetworkCache
from netctl.cloud.config import GceConfig, load_gce_config
from netctl.cloud.errors import CloudError, Failure
from netctl.cloud.gce import Gce
from netctl.cloud.names import (
    is_name,
    is_project,
    region_of,
    subnet_name,
    subnet_path,
    vpc_name,
    vpc_path,
)
from netctl.cloud.networks import (
    AUTO_MODE_RANGE,
    ORDINARY_PURPOSES,
    PROXY_ONLY_PURPOSES,
    NetworkReader,
    Placement,
    Subnet,
    Vpc,
)
from netctl.cloud.provisioning import (
    AccessToken,
    ClusterId,
    ClusterSpec,
    GkeCluster,
    Instance,
    NodePool,
    NodePoolSpec,
    Operation,
    Provisioner,
    Taint,
)

__all__ = [
    "AUTO_MODE_RANGE",
    "ORDINARY_PURPOSES",
    "PROXY_ONLY_PURPOSES",
    "AccessToken",
    "CloudError",
    "ClusterId",
    "ClusterSpec",
    "Failure",
    "Gce",
    "GceConfig",
    "GkeCluster",
    "Instance",
    "NetworkCache",
    "NetworkReader",
    "NodePool",
    "NodePoolSpec",
    "Operation",
    "Placement",
    "Provisioner",
    "Subnet",
    "Taint",
    "Vpc",
    "is_name",
    "is_project",
    "load_gce_config",
    "region_of",
    "subnet_name",
    "subnet_path",
    "vpc_name",
    "vpc_path",
]
