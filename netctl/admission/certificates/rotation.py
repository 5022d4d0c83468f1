"""What the Secret of a self-signed certificate should hold next, as a pure function.

The CA and the certificate are replaced together, so the CA's key is never stored. A rotation is
three writes, each made only when the one before has had time to reach every replica and every API
server. So at no moment is a certificate served that is not trusted.

1. A new CA joins `ca.crt`, and its certificate waits in `next.crt`.
2. `next.crt` becomes `tls.crt`.
3. The old CA leaves `ca.crt`.
"""

from collections.abc import Callable, Mapping
from datetime import datetime, timedelta
from typing import NamedTuple, Self

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import serialization

from netctl.base.pki import Issuer

LIFETIME = timedelta(days=365)
#: A certificate is replaced once it has less than this left.
RENEW_BEFORE = timedelta(days=120)


class Pair(NamedTuple):
    """A certificate, its key, and the certificate of its CA, all as PEM."""

    cert: bytes
    key: bytes
    ca: bytes
    expires: datetime

    def __repr__(self) -> str:
        return f"Pair(expires={self.expires})"

    @classmethod
    def issue(cls, hosts: list[str], now: datetime) -> Self:
        """Make a CA, and with it a certificate for `hosts`."""
        issuer = Issuer(f"netctl-webhook-ca@{now:%Y-%m-%dT%H:%M:%S}", now, LIFETIME)
        return cls(*issuer.for_server(hosts), issuer.cert, now + LIFETIME)


def read_pair(data: Mapping[str, bytes], stem: str, host: str, now: datetime) -> Pair | None:
    """Read `<stem>.crt` and `<stem>.key`. None unless a client trusting `ca.crt` takes them."""
    try:
        pem, key_pem = data[f"{stem}.crt"], data[f"{stem}.key"]
        cert = x509.load_pem_x509_certificate(pem)
        key = serialization.load_pem_private_key(key_pem, None)
        names = cert.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        trusted = x509.load_pem_x509_certificates(data["ca.crt"])
    except (KeyError, ValueError, TypeError, x509.ExtensionNotFound):
        return None
    ca = next((found for found in trusted if _issued_by(cert, found)), None)
    fits = key.public_key() == cert.public_key() and host in names.get_values_for_type(x509.DNSName)
    if ca is None or not fits or cert.not_valid_after_utc <= now:
        return None
    return Pair(pem, key_pem, ca.public_bytes(serialization.Encoding.PEM), cert.not_valid_after_utc)


def next_contents(
    data: Mapping[str, bytes],
    host: str,
    now: datetime,
    *,
    settled: bool,
    serving: Pair | None,
    issue: Callable[[], Pair],
) -> dict[str, bytes]:
    """Return what the Secret should hold, which is usually what it holds.

    `settled` says that `data` has been in force everywhere for a while. `serving` is the pair that
    this replica serves. If the Secret has lost it, the rotation starts from that pair.
    """
    current, upcoming = (read_pair(data, stem, host, now) for stem in ("tls", "next"))
    if current is None:
        if serving and serving.expires > now:
            return _contents(serving, upcoming or issue())
        return _contents(upcoming or issue())
    if upcoming:
        return _contents(upcoming, also_trusted=current.ca) if settled else dict(data)
    if current.expires - now < RENEW_BEFORE:
        # Replicas may still serve the pair before this one, so the rest of the bundle stays.
        return _contents(current, issue(), also_trusted=data["ca.crt"].replace(current.ca, b""))
    return _contents(current) if settled else dict(data)


def _contents(
    current: Pair, upcoming: Pair | None = None, *, also_trusted: bytes = b""
) -> dict[str, bytes]:
    data = {"ca.crt": also_trusted + current.ca, "tls.crt": current.cert, "tls.key": current.key}
    if upcoming:
        data["ca.crt"] += upcoming.ca
        data |= {"next.crt": upcoming.cert, "next.key": upcoming.key}
    return data


def _issued_by(cert: x509.Certificate, ca: x509.Certificate) -> bool:
    try:
        cert.verify_directly_issued_by(ca)
    except (ValueError, TypeError, InvalidSignature):
        return False
    return True
