"""Keys that wait, with no retries, because a cache cannot be read in their namespace."""

from collections.abc import Callable, Coroutine, Sequence
from typing import Any

from netctl.api.model import Key
from netctl.cache.informer import Informer


class Parking:
    """`spawn` runs a task beside the workers, and `wake` queues a key again."""

    def __init__(
        self,
        informers: Sequence[Informer[Any]],
        spawn: Callable[[Coroutine[Any, Any, None]], None],
        wake: Callable[[Key], None],
    ) -> None:
        self._informers, self._spawn, self._wake = informers, spawn, wake
        #: By namespace.
        self.keys: dict[str, set[Key]] = {}

    def park(self, key: Key) -> bool:
        """Set a key aside if a cache cannot be read in its namespace, and say whether it was."""
        for informer in self._informers:
            if not informer.all_readable and not _serves(informer, key.namespace):
                break
        else:
            return False
        if key.namespace not in self.keys:
            self.keys[key.namespace] = set()
            self._spawn(self._unpark(informer, key.namespace))
        self.keys[key.namespace].add(key)
        return True

    async def _unpark(self, informer: Informer[Any], namespace: str) -> None:
        await (informer.until_readable(namespace) if namespace else informer.until_synced())
        for key in self.keys.pop(namespace):
            self._wake(key)


def _serves(informer: Informer[Any], namespace: str) -> bool:
    """Say whether a cache can serve a key. One lost namespace stops no cluster-scoped key."""
    return informer.readable(namespace) if namespace else informer.synced
