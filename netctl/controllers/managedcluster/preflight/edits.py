"""Edits to the spec of a cluster that exists."""

from collections.abc import Iterator

import msgspec

from netctl.admission import Finding
from netctl.controllers.managedcluster.spec.desired import Desired
from netctl.controllers.managedcluster.state import State

_REFUSED = "UpdateNotSupported"


def refusals(desired: Desired, state: State) -> Iterator[Finding]:
    """Refuse every difference from the record, except that subnets may come and go."""
    for key, values in desired.values.items():
        before = state.accepted.get(key)
        if before is None and not key.startswith("subnet "):
            message = "was added after the cluster was created, which is not supported"
            yield Finding(f"{key} metadata.name", _REFUSED, message)
        elif before is not None:
            for path in sorted(before.keys() | values.keys()):
                if (old := before.get(path)) != values.get(path):
                    was = msgspec.json.encode(old).decode()[:256] if old else "empty or false"
                    message = f"cannot change once the cluster exists; it was {was}"
                    yield Finding(f"{desired.roots[key]}.{path}", _REFUSED, message)
