"""Reads of the cloud for a check, which goes on without them if it must."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import NamedTuple, TypeVar

from netctl.cloud import CloudError, Failure, Gce, GceConfig, NetworkCache

T = TypeVar("T")

_AT_ONCE = 8
_TIMEOUT = 30
# After one of these, every other read would fail too, each after its own retries.
_GENERAL = (Failure.UNAVAILABLE, Failure.UNAUTHENTICATED)


class Unasked(NamedTuple):
    """Stands in for an answer, and says why there is none."""

    why: str


NO_CLOUD = Unasked("the checks that read the cloud need --cloud-config")


class Cloud:
    """Read-only access to Google Cloud. Close it when done."""

    def __init__(self, config: GceConfig) -> None:
        self._gce = Gce(config)
        self.networks, self.provisioner = NetworkCache(self._gce.networks), self._gce.provisioner
        self._slots = asyncio.Semaphore(_AT_ONCE)
        self._down: Unasked | None = None

    async def ask(self, read: Callable[[], Awaitable[T]]) -> T | Unasked:
        """Make a read. Once the cloud has proved to be down, answer at once without it."""
        async with self._slots:
            if self._down:
                return self._down
            try:
                async with asyncio.timeout(_TIMEOUT):
                    return await read()
            except TimeoutError:
                self._down = Unasked(f"the cloud cannot be read: no answer within {_TIMEOUT} s")
                return self._down
            except CloudError as error:
                failed = Unasked(f"the cloud cannot be read: {error}")
                if error.kind in _GENERAL:
                    self._down = failed
                return failed

    async def close(self) -> None:
        """Abandon the calls under way."""
        await self.networks.close()
        await self._gce.close()
