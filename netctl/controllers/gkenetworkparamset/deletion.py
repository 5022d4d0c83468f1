"""The live check that keeps a GKENetworkParamSet from being deleted while a Network uses it."""

from __future__ import annotations

import asyncio

import netctl
from netctl.controllers.kinds import Network, ParamSet

_BY_DELETION, _TERMINATING = "deletion", "terminating"


class LiveCheck:
    """Brings the cache of Networks up to date for a deletion, with one list for many deletions.

    The two caches are not in step, so a Network made just before a deletion may be missing. A list
    that begins after a GKENetworkParamSet was seen terminating has every such Network.
    """

    def __init__(
        self, param_sets: netctl.Informer[ParamSet], networks: netctl.Informer[Network]
    ) -> None:
        param_sets.add_index(_BY_DELETION, _deletion)
        self._param_sets, self._networks = param_sets.lister, networks
        self._lock = asyncio.Lock()
        #: The versions that were terminating when the last list began, and have not used it yet.
        self._covered: set[str] = set()

    async def refresh_for(self, param_set: ParamSet) -> None:
        """Return once the cache holds every Network written before this version was seen.

        It raises if a Network cannot be read, since that one may refer to anything.
        """
        version = param_set.metadata.resource_version
        async with self._lock:
            if version not in self._covered:
                terminating = self._param_sets.by_index(_BY_DELETION, _TERMINATING)
                await self._networks.refresh()
                self._covered = {found.metadata.resource_version for found in terminating}
            self._covered.discard(version)  # a retry, which may come much later, lists again
        if unreadable := self._networks.lister.undecodable():
            raise netctl.NetctlError(f"Network {unreadable[0]} is unreadable, and may use it")


def _deletion(param_set: ParamSet) -> str | None:
    return _TERMINATING if param_set.metadata.deletion_timestamp else None
