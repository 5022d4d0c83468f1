"""Asks a running manager for its report."""

import aiohttp
import msgspec

from netctl.base.errors import NetctlError
from netctl.base.text import describe
from netctl.runtime.addresses import split_address
from netctl.runtime.status.report import Report


async def fetch(
    address: str, refresh: bool = False, *, name: str = "", timeout: float = 30
) -> Report:
    """Return the report of the manager that serves `status` at `host:port`.

    `refresh` and `name` are those of `Manager.status`.
    """
    host, port = split_address(address)
    host = f"[{host}]" if host and ":" in host else host or "127.0.0.1"
    try:
        async with aiohttp.request(
            "POST" if refresh else "GET",
            f"http://{host}:{port}/status",
            params={"name": name} if name else None,
            timeout=aiohttp.ClientTimeout(total=timeout),
            allow_redirects=False,
            raise_for_status=True,
        ) as reply:
            return msgspec.json.decode(await reply.read(), type=Report)
    except aiohttp.ClientConnectorError:
        raise NetctlError(f"nothing listens on {address}") from None
    except (aiohttp.ClientError, TimeoutError, msgspec.DecodeError) as error:
        raise NetctlError(f"{address} gave no status: {describe(error)}") from None
