"""Changes to the ConfigMaps of the sharded soak, and the state that they must come to."""

import itertools
from collections.abc import Iterator

from netctl import Json, Key
from netctl.testing import ControlPlane

from ..churn import Churn
from .program import BY_LEADER, FINALIZER, LABEL

NAMESPACES = ("red", "green", "blue")
_ITEMS = 60


class ItemChurn(Churn):
    def __init__(self, plane: ControlPlane, seed: int) -> None:
        super().__init__(plane, seed)
        self._serial = itertools.count()
        self._keys = [self._new_key() for _ in range(_ITEMS)]

    def populate(self) -> None:
        for key in self._keys:
            self._create(key)

    def delete_all(self) -> None:
        for namespace in NAMESPACES:
            self._send("DELETE", f"/api/v1/namespaces/{namespace}/configmaps")

    def all_gone(self) -> bool:
        return not self._send("GET", f"/api/v1/configmaps?labelSelector={LABEL}")["items"]

    def wrong_at_rest(self, but: str = "") -> list[str]:
        """List what is not yet right, in every namespace `but` one."""
        problems: list[str] = []
        for namespace in set(NAMESPACES) - {but}:
            items, secrets = (
                self._send("GET", f"/api/v1/namespaces/{namespace}/{resource}")["items"]
                for resource in ("configmaps", "secrets")
            )
            problems += (f"{namespace}/{problem}" for problem in wrong_items(items, secrets))
        return problems

    def _step(self) -> None:
        place, roll = self._random.randrange(_ITEMS), self._random.random()
        key = self._keys[place]
        path = f"/api/v1/namespaces/{key.namespace}/configmaps/{key.name}"
        if roll < 0.8:
            self._change("PATCH", path, {"data": {"wanted": str(next(self._serial))}})
        else:
            self._change("DELETE", path)
            self._keys[place] = self._new_key()
            self._create(self._keys[place])

    def _new_key(self) -> Key:
        return Key(self._random.choice(NAMESPACES), f"item-{next(self._serial)}")

    def _create(self, key: Key) -> None:
        item = {"metadata": {"name": key.name, "labels": {LABEL: ""}}, "data": {"wanted": "new"}}
        self._change("POST", f"/api/v1/namespaces/{key.namespace}/configmaps", item)


def wrong_items(items: list[Json], secrets: list[Json]) -> Iterator[str]:
    """Name what is wrong with one namespace's objects, if nothing is changing any more."""
    copies = {s["metadata"]["name"]: s["metadata"]["annotations"]["wanted"] for s in secrets}
    for item in items:
        meta, wanted = item["metadata"], item["data"]["wanted"]
        name = meta["name"]
        if "deletionTimestamp" in meta:
            yield f"{name} is stuck on its finalizer"
        elif meta.get("finalizers") != [FINALIZER]:
            yield f"{name} has no finalizer"
        found = [item["data"].get("done"), copies.pop(name, None), copies.get(name + BY_LEADER)]
        if found != [wanted] * 3:
            yield f"{name} wants {wanted}, and its copies have {found}"
    yield from (f"{name} was not cleaned up" for name in copies if not name.endswith(BY_LEADER))
