"""What the API server accepts as names and labels."""

import re

_DNS_LABEL = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?")
_LABEL_WORD = re.compile(r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?")


def is_dns_label(text: str) -> bool:
    """Say whether a namespace can have this name."""
    return len(text) <= 63 and bool(_DNS_LABEL.fullmatch(text))


def is_dns_subdomain(text: str) -> bool:
    """Say whether a custom resource, or an object of most built-in kinds, can have this name."""
    return len(text) <= 253 and all(map(_DNS_LABEL.fullmatch, text.split(".")))


def is_label_key(text: str) -> bool:
    """Say whether this is a qualified name, such as `app` or `example.com/tier`."""
    prefix, slash, name = text.rpartition("/")
    return bool(_LABEL_WORD.fullmatch(name)) and (not slash or is_dns_subdomain(prefix))


def is_label_value(text: str) -> bool:
    """Say whether a label can have this value, which may be empty."""
    return not text or bool(_LABEL_WORD.fullmatch(text))
