"""`netctl run` beside a control plane and the emulator."""

import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass

import netctl
from hack.bench import harness, objects
from netctl.controllers.kinds import Network, ParamSet
from netctl.runtime.manifests import crd_for
from netctl.testing import ControlPlane, GceEmulator

CLOUD_LATENCY = 0.05


@dataclass
class Stage:
    """A cluster with the two CRDs, on the subnet `default`."""

    plane: ControlPlane
    client: netctl.Client
    gce: GceEmulator

    def start(self) -> harness.Subject:
        """Start the sidecar, which signs in as `controller`."""
        flags = [
            f"--kubeconfig={self.plane.kubeconfig_for('controller')}",
            f"--cloud-config={self.gce.write_config(self.plane.folder / 'gce.conf')}",
            f"--cluster-cidr={objects.POD_RANGES['pods']}",
        ]
        return harness.Subject(
            [*harness.NETCTL, "run", *flags, *harness.NO_PORTS], self.gce.environ
        )

    async def create_pair(self, name: str, vpc: str = "default") -> None:
        """Create a Network, then its set."""
        for obj in objects.pair(name, vpc):
            await self.client.create(obj)

    async def clear(self) -> None:
        """Remove every set and Network."""

        async def remove(obj: netctl.Resource) -> None:
            await self.client.patch(obj, {"metadata": {"finalizers": None}})
            await self.client.delete(obj)

        for kind in (Network, ParamSet):
            await harness.for_each(await self.client.list(kind), remove)


@contextlib.asynccontextmanager
async def stage() -> AsyncIterator[Stage]:
    """Start everything but the sidecar."""
    async with harness.cluster() as (plane, client):
        plane.install_crds(crd_for(ParamSet), crd_for(Network))
        with GceEmulator() as gce:
            gce.add_subnet("default", "default", "10.0.0.0/20", objects.POD_RANGES)
            gce.latency = CLOUD_LATENCY
            yield Stage(plane, client, gce)
