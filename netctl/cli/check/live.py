"""Cluster API objects as they would be once the files were applied, for `check --plan`."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec

import netctl
from netctl import Json
from netctl.controllers.managedcluster import kinds
from netctl.controllers.managedcluster.offline import Documents

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
# Controllers fill these in, so a file that lacks them does not remove them.
_FILLED_IN = ("providerIDList", "infrastructureRef", "controlPlaneRef")


async def as_applied(client: netctl.Client, documents: Sequence[Json]) -> list[Json]:
    """Return all objects of the documents' namespaces, with the documents' changes. Only reads."""
    lists = await asyncio.gather(
        *(
            client.list(netctl.kind(version, kind), namespace)
            for namespace in set(map(kinds.namespace_of, documents))
            for kind, version in kinds.API_VERSIONS.items()
        )
    )
    live = Documents(obj for found in lists for obj in found)
    applied = [
        _applied(live.get(new["kind"], kinds.namespace_of(new), kinds.name_of(new)) or {}, new)
        for new in documents
    ]
    return [*live.objects.values(), *applied]  # of two namesakes, the later counts


def _applied(live: Json, new: Json) -> Json:
    """Do as `kubectl apply` does. Where that was never used, the file gives the whole spec."""
    notes = kinds.annotations(live)
    spec = kinds.dig(live, "spec", Json())
    last: Any = {"spec": {key: value for key, value in spec.items() if key not in _FILLED_IN}}
    with suppress(msgspec.DecodeError):
        last = msgspec.json.decode(notes.get(_LAST_APPLIED, ""))
    merged = _three_way(live, last, new) | {"status": live.get("status")}
    # A file that `kubectl get` saved has a record too, but only the live one is up to date.
    record = {"metadata": {"annotations": {kinds.STATE: notes.get(kinds.STATE)}}}
    return Json(_three_way(merged, None, record))


def _three_way(live: Any, last: Any, new: Any) -> Any:
    """Set what `new` has, and remove what only `last` had. A list is replaced whole."""
    if not isinstance(new, dict):
        return new
    live, last = (value if isinstance(value, dict) else {} for value in (live, last))
    kept = {key: value for key, value in live.items() if key not in last}
    merged = kept | {key: _three_way(live.get(key), last.get(key), new[key]) for key in new}
    return {key: value for key, value in merged.items() if value is not None}
