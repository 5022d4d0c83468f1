"""The cloud behind thin interfaces. Google's libraries are imported at the first call, not here."""

from netctl.cloud.cache import NetworkCache
from netctl.cloud.config import GceConfig, load_gce_config
from netctl.cloud.errors import CloudError, Failure
from netctl.cloud.gce import Gce
from netctl.cloud.names import is_name, region_of, subnet_name, vpc_name
from netctl.cloud.networks import AUTO_MODE_RANGE, NetworkReader, Placement, Subnet, Vpc

__all__ = [
    "AUTO_MODE_RANGE",
    "CloudError",
    "Failure",
    "Gce",
    "GceConfig",
    "NetworkCache",
    "NetworkReader",
    "Placement",
    "Subnet",
    "Vpc",
    "is_name",
    "load_gce_config",
    "region_of",
    "subnet_name",
    "vpc_name",
]
