"""A throwaway certificate authority."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path

from netctl.base.pki import Issuer
from netctl.testing.controlplane.process import write_private


@dataclass(frozen=True)
class KeyPair:
    """A certificate and its private key, as PEM."""

    cert: bytes
    key: bytes = field(repr=False)

    def write(self, folder: Path, stem: str = "tls") -> tuple[Path, Path]:
        """Write `<stem>.crt` and `<stem>.key` for the owner alone, and return their paths."""
        return (
            write_private(folder / f"{stem}.crt", self.cert),
            write_private(folder / f"{stem}.key", self.key),
        )


class Authority(Issuer):
    """A new CA whose key never leaves memory. `cert` is its certificate, as PEM."""

    def __init__(self, name: str = "netctl-test-ca") -> None:
        super().__init__(name, datetime.now(UTC), timedelta(days=365))

    def serving(self, *hosts: str) -> KeyPair:
        """Issue a server's certificate for these names and addresses (by default, loopback)."""
        return KeyPair(*self.for_server(hosts or ("127.0.0.1", "::1", "localhost")))

    def client(self, user: str, groups: Sequence[str] = ()) -> KeyPair:
        """Issue a certificate that Kubernetes reads as this user in these groups."""
        return KeyPair(*self.for_client(user, groups))
