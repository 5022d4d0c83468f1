"""The JSON merge patch (RFC 7386) between two values."""

from netctl.api.codec import Json
from netctl.api.patch.views import same


def merge_patch(before: Json, after: Json) -> Json:
    """Return the merge patch from `before` to `after`: empty if they are equal."""
    patch: Json = {key: None for key, old in before.items() if old is not None and key not in after}
    for key, new in after.items():
        old = before.get(key)
        if old is new:
            continue
        if isinstance(old, dict) and isinstance(new, dict):
            if inner := merge_patch(old, new):
                patch[key] = inner
        elif not same(old, new):
            patch[key] = new
    return patch
