"""What `netctl run` hands to each controller, and how it finds them by name."""

from __future__ import annotations

import asyncio
import functools
import importlib
import ipaddress
from collections.abc import AsyncIterator, Callable, Collection, Sequence
from typing import TypeVar, cast

import netctl
from netctl.cloud import Gce, GceConfig, NetworkCache

T = TypeVar("T")

ENTRY_POINT_GROUP = "netctl.controllers"
DEFAULT = ("gkenetworkparamset", "networksync", "podranges")
BUILT_IN = (*DEFAULT, "managedcluster")

_CLOUD_PERIOD = 30.0


class Host:
    """The manager, and the cloud. Nothing is read or called until a controller asks for it."""

    def __init__(
        self,
        manager: netctl.Manager,
        *,
        cloud_config: Callable[[], GceConfig] = GceConfig,
        cluster_cidr: str = "",
        cloud_period: float = _CLOUD_PERIOD,
    ) -> None:
        self.manager = manager
        #: The names of the controllers that this process runs.
        self.enabled: Collection[str] = ()
        self._cloud_config, self._cloud_period = cloud_config, cloud_period
        self._cluster_cidrs = _parse_cidrs(cluster_cidr)
        self._on_refresh: list[Callable[[], None]] = []
        self._shared: dict[object, object] = {}

    def set_up(self, choices: Sequence[str]) -> None:
        """Declare the controllers that `--controllers` chooses: `*`, `name` and `-name`."""
        setups = {
            name: _find(name) for name in (c.removeprefix("-") for c in choices) if name != "*"
        }
        wanted = [name for name in choices if not name.startswith("-")]
        if "*" in wanted or (choices and not wanted):
            wanted = [*DEFAULT, *wanted]
        self.enabled = [n for n in dict.fromkeys(wanted) if n != "*" and f"-{n}" not in choices]
        for name in self.enabled:
            (setups.get(name) or _find(name))()(self)

    def shared(self, make: Callable[[Host], T]) -> T:
        """Return the one `make(host)` that all controllers have in common."""
        if make not in self._shared:
            self._shared[make] = make(self)
        return cast(T, self._shared[make])

    @property
    def cluster_cidr(self) -> ipaddress.IPv4Network:
        """The IPv4 entry of `--cluster-cidr`. Asking for it makes it required."""
        for cidr in self._cluster_cidrs:
            if isinstance(cidr, ipaddress.IPv4Network):
                return cidr
        raise netctl.ConfigError(
            "--cluster-cidr needs the cluster's IPv4 pod range, such as 10.4.0.0/14"
        )

    @functools.cached_property
    def gce(self) -> Gce:
        """The cloud, as gce.conf describes it. Ask for it during `setup`."""
        gce = Gce(self._cloud_config(), self.manager.metrics)

        @self.manager.lifespan
        async def closing() -> AsyncIterator[None]:
            yield
            await gce.close()

        return gce

    @functools.cached_property
    def networks(self) -> NetworkCache:
        """The cluster's subnets and VPCs, listed every 30 s. Ask for it during `setup`."""
        cache = NetworkCache(self.gce.networks)

        @self.manager.lifespan
        async def closing() -> AsyncIterator[None]:
            yield
            await cache.close()

        self.manager.task(self._follow_cloud, needs=())
        return cache

    def on_cloud_refresh(self, callback: Callable[[], None]) -> None:
        """Call `callback` whenever `networks` has been renewed, and so may have changed."""
        self._on_refresh.append(callback)

    async def _follow_cloud(self) -> None:
        callbacks: Sequence[Callable[[], None]] = ()  # at first, nothing was judged on older facts
        while True:
            due = asyncio.get_running_loop().time() + self._cloud_period
            await self.networks.refresh()
            for callback in callbacks:
                callback()
            callbacks = self._on_refresh
            await asyncio.sleep(due - asyncio.get_running_loop().time())


def _find(name: str) -> Callable[[], Callable[[Host], None]]:
    """Return a function that imports the controller with this name, and gives its `setup`."""
    if name in BUILT_IN:
        return lambda: importlib.import_module(f"netctl.controllers.{name}").setup
    from importlib.metadata import entry_points

    plugins = entry_points(group=ENTRY_POINT_GROUP)
    if name not in plugins.names:
        known = ", ".join([*BUILT_IN, *sorted(plugins.names)])
        raise netctl.ConfigError(f"--controllers: {netctl.quoted(name)} is none of {known}")

    def load() -> Callable[[Host], None]:
        try:
            return cast(Callable[[Host], None], plugins[name].load())
        except (ImportError, AttributeError) as error:
            raise netctl.ConfigError(f"cannot load the controller {name}: {error}") from error

    return load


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
