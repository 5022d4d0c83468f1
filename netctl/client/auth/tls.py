"""TLS contexts from PEM text."""

import os
import ssl
import tempfile
from typing import IO, NamedTuple

from netctl.base.errors import ConfigError


class Pems(NamedTuple):
    """What a context is built from. Empty means not given."""

    ca: bytes
    certificate: bytes
    key: bytes

    def __repr__(self) -> str:
        return "Pems(...)"


def build_context(pems: Pems, *, verify: bool) -> ssl.SSLContext:
    """Build a client context, or raise ConfigError. The key is never in a file with a name."""
    # Not `create_default_context`: from Python 3.13 it rejects many clusters' authorities.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if not verify:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    elif not pems.ca:
        context.load_default_certs()
    else:
        try:
            context.load_verify_locations(cadata=_text(pems.ca))
        except (ssl.SSLError, ValueError):
            raise ConfigError("the certificate authority is not a PEM certificate") from None
    if pems.certificate:
        try:
            load_key_pair(context, pems.certificate, pems.key)
        except ssl.SSLError:
            raise ConfigError(
                "the client certificate and key are not a matching, unencrypted PEM pair"
            ) from None
    return context


def load_key_pair(context: ssl.SSLContext, certificate: bytes, key: bytes) -> None:
    """Give a context its certificate and key from memory, or raise `ssl.SSLError`."""
    with _nameless_file() as file:
        file.write(f"{_text(certificate)}\n{_text(key)}\n".encode())
        file.seek(0)
        # Without a password, OpenSSL would ask for one on the terminal.
        context.load_cert_chain(f"/dev/fd/{file.fileno()}", password="")


def _text(pem: bytes) -> str:
    return pem.decode("ascii", "ignore")  # Drops a byte order mark.


def _nameless_file() -> IO[bytes]:
    # A file in memory also works in a container that has no writable folder.
    if hasattr(os, "memfd_create"):
        return open(os.memfd_create("netctl-key"), "w+b")
    return tempfile.TemporaryFile()
