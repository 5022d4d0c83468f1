"""What `netctl run` hands to each controller's `setup`."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import ipaddress
from collections.abc import AsyncIterator, Callable, Collection, Sequence

import netctl
from netctl.cloud import Gce, GceConfig, NetworkCache

_CLOUD_PERIOD = 30.0


class Host:
    """The manager and the cloud that the controllers of `netctl run` share.

    gce.conf is read only once a controller asks for `gce` or `networks`.
    """

    def __init__(
        self,
        manager: netctl.Manager,
        *,
        enabled: Collection[str] = (),
        cloud_config: Callable[[], GceConfig] = GceConfig,
        cluster_cidr: str = "",
        cloud_period: float = _CLOUD_PERIOD,
    ) -> None:
        self.manager = manager
        #: The names of the controllers that this process runs.
        self.enabled = enabled
        self._cloud_config, self._cloud_period = cloud_config, cloud_period
        self._cluster_cidrs = _parse_cidrs(cluster_cidr)
        self._on_refresh: list[Callable[[], None]] = []
        self._opened: list[Gce | NetworkCache] = []
        manager.lifespan(self._cloud_lifespan)

    @property
    def cluster_cidr(self) -> ipaddress.IPv4Network:
        """The IPv4 entry of `--cluster-cidr`. Raises `ConfigError` if there is none."""
        for cidr in self._cluster_cidrs:
            if isinstance(cidr, ipaddress.IPv4Network):
                return cidr
        raise netctl.ConfigError(
            "--cluster-cidr needs the cluster's IPv4 pod range, such as 10.4.0.0/14"
        )

    @functools.cached_property
    def gce(self) -> Gce:
        """The cloud. Ask for it during `setup`, so that a bad gce.conf is reported at start."""
        gce = Gce(self._cloud_config(), self.manager.metrics)
        self._opened.append(gce)
        return gce

    @functools.cached_property
    def networks(self) -> NetworkCache:
        """The shared cache of the cluster's subnets and VPCs. Ask for it during `setup`."""
        cache = NetworkCache(self.gce.networks)
        self._opened.append(cache)
        return cache

    def on_cloud_refresh(self, callback: Callable[[], None]) -> None:
        """Have the leader list `networks` again every 30 s, and call `callback` after each time."""
        if not self._on_refresh:
            self.manager.task(functools.partial(self._poll_cloud, self.networks), needs=())
        self._on_refresh.append(callback)

    async def _poll_cloud(self, networks: NetworkCache) -> None:
        # No callback follows the first listing, since every object is reconciled at start anyway.
        callbacks: Sequence[Callable[[], None]] = ()
        while True:
            due = asyncio.get_running_loop().time() + self._cloud_period
            await networks.refresh()
            for callback in callbacks:
                callback()
            callbacks = self._on_refresh
            await asyncio.sleep(due - asyncio.get_running_loop().time())

    async def _cloud_lifespan(self) -> AsyncIterator[None]:
        for opened in self._opened:
            if isinstance(opened, Gce):
                opened.preload()
        yield
        async with contextlib.AsyncExitStack() as stack:
            for opened in self._opened:
                stack.push_async_callback(opened.close)


def _parse_cidrs(text: str) -> list[ipaddress.IPv4Network | ipaddress.IPv6Network]:
    cidrs = []
    for entry in filter(None, (entry.strip() for entry in text.split(","))):
        try:
            if not entry.partition("/")[2].isdigit():
                raise ValueError
            cidrs.append(ipaddress.ip_network(entry, strict=False))
        except ValueError:
            raise netctl.ConfigError(f"--cluster-cidr: {netctl.quoted(entry)} is no CIDR") from None
    if len({cidr.version for cidr in cidrs}) < len(cidrs):
        raise netctl.ConfigError("--cluster-cidr takes one CIDR, or one for each IP family")
    return cidrs
