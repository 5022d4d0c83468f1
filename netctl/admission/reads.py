"""A webhook's reads from its cluster."""

import asyncio
import contextlib
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from netctl.admission.lookup import LookupFailed
from netctl.api.codec import DecodeError
from netctl.api.kinds import Kind
from netctl.base.errors import ConfigError, NetctlError
from netctl.base.logs import get_logger
from netctl.base.text import quoted

if TYPE_CHECKING:
    from netctl.cache.informer import Informer
    from netctl.runtime.manager import Manager

T = TypeVar("T")

log = get_logger(__name__)

_MAX_NAME = 253


class Reads:
    """Reads by name, which give the object, or None if it is proven absent, or else raise."""

    def __init__(self, manager: "Manager", informers: Mapping[Kind[Any], "Informer[Any]"]) -> None:
        self._manager, self._informers = manager, informers

    def peek(self, kind: Kind[T], name: str, namespace: str) -> T | None:
        """Return the cached object, or None if the cache cannot give it for any reason."""
        informer: Informer[T] | None = self._informers.get(kind)
        if informer is None:
            raise ConfigError(f"to read {kind.name} from a cache, declare reads=[{kind.name}]")
        # The cache may be unfilled, lack this namespace, or hold an object that does not decode.
        # In each case the caller goes on to ask the API server.
        with contextlib.suppress(NetctlError, ValueError):
            return informer.lister.get(name, namespace)
        return None

    async def fetch(self, kind: Kind[T], name: str, namespace: str, timeout: float) -> T | None:
        """Ask the API server. A kind that it serves in no version has no objects."""
        from netctl.client.discovery import KindNotServed

        if not _could_exist(name) or (namespace and not _could_exist(namespace)):
            return None
        try:
            async with asyncio.timeout(timeout):
                return await self._manager.client.find(kind, name, namespace)
        except KindNotServed as error:
            if not error.served_as:
                return None
            why = str(error)
        except TimeoutError:
            why = "the API server did not answer in time"
        except DecodeError as error:
            why = f"it does not fit its model: {error}"
        except (NetctlError, ValueError) as error:
            why = str(error)
        message = f"cannot read {kind.name} {quoted(name)}: {why}"
        log.warning(message)
        raise LookupFailed(message)


def _could_exist(name: str) -> bool:
    """Apply the rule that all kinds' names share. Most kinds are stricter."""
    return name not in ("", ".", "..") and len(name) <= _MAX_NAME and not {"/", "%"} & set(name)
