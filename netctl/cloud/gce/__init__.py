"""The cloud interfaces on Google Cloud."""

from functools import cached_property

from netctl.base.metrics import Registry
from netctl.cloud.config import GceConfig
from netctl.cloud.gce.calls import Calls
from netctl.cloud.gce.compute import Compute
from netctl.cloud.gce.reader import GceReader
from netctl.cloud.networks import NetworkReader
from netctl.cloud.provisioning import Provisioner


class Gce:
    """Google Cloud, as `config` describes it. Nothing is loaded or sent before the first call."""

    def __init__(self, config: GceConfig, metrics: Registry | None = None) -> None:
        self._calls = Calls(config, metrics or Registry())
        self.networks: NetworkReader = GceReader(config, self._calls, Compute(self._calls))

    @cached_property
    def provisioner(self) -> Provisioner:
        """Reads and writes networks and GKE clusters, in any project."""
        from netctl.cloud.gce.provisioner import GceProvisioner

        return GceProvisioner(self._calls)

    def preload(self) -> None:
        """Start to load Google's libraries in a thread, to save the first call that wait."""
        self._calls.preload()

    async def close(self) -> None:
        """Return at once. Calls under way are left to their threads, which never block an exit."""
        self._calls.close()
