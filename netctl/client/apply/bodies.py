"""Turning an author's object into the body of a create or an apply."""

import base64
import random

from netctl.api.codec import Json
from netctl.base.errors import ConfigError

# The server sets these, and refuses or ignores them in an apply.
_SERVERS_OWN = {
    "managedFields",
    "creationTimestamp",
    "generation",
    "selfLink",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
}
_SUFFIX_LETTERS, _SUFFIX_LENGTH, _LONGEST_PREFIX = "bcdfghjklmnpqrstvwxz2456789", 5, 58
_chance = random.SystemRandom()  # not the shared generator, which a program may have seeded


def generated_name(prefix: str) -> str:
    """Make a name from a `generateName`, as the API server would."""
    return prefix[:_LONGEST_PREFIX] + "".join(_chance.choices(_SUFFIX_LETTERS, k=_SUFFIX_LENGTH))


def with_metadata(body: Json, **fields: object) -> Json:
    """Return a copy of a body with these fields in its metadata."""
    return body | {"metadata": (body.get("metadata") or {}) | fields}


def without_servers_metadata(body: Json) -> Json:
    """Return a copy of a body, which may have been fetched, that the server takes in an apply."""
    metadata = body.get("metadata") or {}
    return body | {"metadata": {k: v for k, v in metadata.items() if k not in _SERVERS_OWN}}


def fold_string_data(secret: Json) -> Json:
    """Return a copy of a Secret with its `stringData` moved into `data`.

    The server does the same, but only after it has recorded the owners. A key applied through
    `stringData` is then nobody's, and would stay when it is no longer applied.
    """
    folded = dict(secret)
    data = dict(secret.get("data") or {})
    for key, text in (folded.pop("stringData") or {}).items():
        if not isinstance(text, str):
            raise ConfigError(f"stringData[{key!r}] must be text, not {type(text).__name__}")
        data[key] = base64.b64encode(text.encode()).decode()
    return folded | {"data": data} if data else folded


def abandoned_string_data(stored: Json, entry: Json, body: Json) -> list[str]:
    """Return the keys that an entry applied as `stringData`, and that nobody wants any more."""
    once = entry.get("fieldsV1", {}).get("f:stringData", {})
    owned = [e.get("fieldsV1", {}).get("f:data", {}) for e in stored["metadata"]["managedFields"]]
    return [
        name[2:]
        for name in once
        if name != "."
        and name[2:] not in body.get("data", {})
        and not any(name in fields for fields in owned)
    ]
