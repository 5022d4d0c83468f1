"""The Alicloud provider's configs, which a Shoot embeds as opaque JSON."""

from typing import TypeVar

from netctl import DecodeError, Model, field
from netctl.admission import decode

API_VERSION = "alicloud.provider.extensions.gardener.cloud/v1alpha1"


class ProviderConfig(Model):
    """A config whose `kind` must be its class's name."""

    api_version: str = ""
    kind: str = ""


class Vpc(Model):
    """An existing VPC by `id`, or the `cidr` of one to create."""

    id: str | None = None
    cidr: str | None = None
    managed_nat_gateway: bool | None = field(default=None, name="gardenerManagedNATGateway")
    use_custom_route_table: bool = False


class NatGateway(Model):
    """A zone's own elastic IP."""

    eip_allocation_id: str = field(default="", name="eipAllocationID")


class Zone(Model):
    """A zone and its range. `worker` is the older spelling of `workers`."""

    name: str = ""
    worker: str = ""
    workers: str = ""
    ipv6_cidr_block: int | None = None
    nat_gateway: NatGateway | None = None


class Networks(Model):
    """The VPC and its zones."""

    vpc: Vpc = field(default_factory=Vpc)
    entries: list[Zone | None] = field(default_factory=list, name="zones")

    @property
    def zones(self) -> list[Zone]:
        """The zones. A null entry is an empty zone, as it is to Go."""
        return [zone or Zone() for zone in self.entries]


class DualStack(Model):
    """Whether the cluster also has IPv6."""

    enabled: bool = False


class InfrastructureConfig(ProviderConfig):
    """`spec.provider.infrastructureConfig`."""

    dual_stack: DualStack = field(default_factory=DualStack)
    networks: Networks = field(default_factory=Networks)


class CloudControllerManager(Model):
    """Settings of the cloud-controller-manager."""

    feature_gates: dict[str, bool | None] = {}


class Csi(Model):
    """Settings of the storage driver."""

    enable_ad_controller: bool = field(default=False, name="enableADController")


class ControlPlaneConfig(ProviderConfig):
    """`spec.provider.controlPlaneConfig`."""

    cloud_controller_manager: CloudControllerManager = field(default_factory=CloudControllerManager)
    csi: Csi | None = None


Config = TypeVar("Config", bound=ProviderConfig)


def decode_config(value: object, model: type[Config], *, strict: bool) -> Config:
    """Decode a config, or raise `DecodeError`, which names the key and repeats no value."""
    header = decode(value, ProviderConfig)
    if header.api_version != API_VERSION:
        raise DecodeError(f"apiVersion must be {API_VERSION}")
    if header.kind != model.__name__:
        raise DecodeError(f"kind must be {model.__name__}")
    return decode(value, model, strict=strict)
