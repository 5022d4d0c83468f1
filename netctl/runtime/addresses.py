"""Bind addresses, as Go spells them."""

from netctl.base.errors import ConfigError
from netctl.base.text import quoted

#: Where `status` asks, and where a program listens for it, unless told otherwise.
STATUS_ADDRESS = "127.0.0.1:8082"


def split_address(address: str) -> tuple[str | None, int]:
    """Read `host:port` or `[::1]:port`. Without a host, which is None, it means every address."""
    host, colon, port = address.rpartition(":")
    if not (colon and port.isascii() and port.isdigit() and len(port) < 6 and int(port) < 65536):
        raise ConfigError(f"{quoted(address)} is no address: use host:port, or :port")
    return host.removeprefix("[").removesuffix("]") or None, int(port)
