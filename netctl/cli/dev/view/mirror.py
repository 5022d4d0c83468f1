"""The sandbox's own copy of the objects that it shows."""

import asyncio
import contextlib
from collections.abc import Iterable

import netctl
from netctl import Json


class Mirror:
    """Follows a growing set of kinds, also those not served yet. Close it when done."""

    def __init__(self, client: netctl.Client) -> None:
        self._client = client
        self._informers: dict[tuple[str, str], netctl.Informer[Json]] = {}
        self._tasks: list[asyncio.Task[None]] = []
        self._objects: list[Json] | None = None

    def follow(self, kinds: Iterable[tuple[str, str]]) -> None:
        """Add kinds, each as its API version and name. One version of a kind is enough."""
        for api_version, name in kinds:
            kind = netctl.kind(api_version, name)
            if (kind.group, name) not in self._informers:
                informer = self._informers[kind.group, name] = netctl.Informer(kind, optional=True)
                informer.subscribe(self._changed)
                self._tasks.append(asyncio.create_task(informer.run(self._client)))

    def objects(self) -> list[Json]:
        """Return every object: kind by kind as they were added, then by namespace and name."""
        if self._objects is None:
            self._objects = []
            for informer in self._informers.values():
                with contextlib.suppress(netctl.NetctlError):  # not filled yet, or not served
                    found = informer.lister.list()
                    self._objects += sorted(found, key=lambda obj: netctl.meta(obj).key)
        return self._objects

    async def refresh(self) -> None:
        """Wait until the copy holds every write finished by now."""
        await asyncio.gather(*(informer.refresh() for informer in self._informers.values()))
        self._objects = None

    async def aclose(self) -> None:
        """Stop following."""
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _changed(self, _: netctl.Change[Json]) -> None:
        self._objects = None
