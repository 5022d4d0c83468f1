"""Changes to the ConfigMaps of the sharded soak, and the state that they must come to."""

import contextlib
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
        self._unprotected: set[str] = set()

    def populate(self) -> None:
        for key in self._keys:
            self._create(key)

    def delete_all(self) -> None:
        for namespace in NAMESPACES:
            self._send("DELETE", f"/api/v1/namespaces/{namespace}/configmaps")

    def all_gone(self) -> bool:
        return not self._send("GET", f"/api/v1/configmaps?labelSelector={LABEL}")["items"]

    @contextlib.contextmanager
    def losing_writes(self) -> Iterator[None]:
        """Note the items that a restore during the block may leave without their finalizer.

        A cache that has yet to notice the restore can still give such an item a copy. Only the
        garbage collector would remove that, and it does not run here.
        """
        first, names = next(self._serial), {key.name for key in self._keys}
        items = self._send("GET", f"/api/v1/configmaps?labelSelector={LABEL}")["items"]
        names -= {item["metadata"]["name"] for item in items if "finalizers" in item["metadata"]}
        yield
        self._unprotected |= names | {f"item-{n}" for n in range(first, next(self._serial))}

    def wrong_at_rest(self, but: str = "") -> list[str]:
        """List what is not yet right, in every namespace `but` one."""
        problems: list[str] = []
        for namespace in set(NAMESPACES) - {but}:
            items, secrets = (
                self._send("GET", f"/api/v1/namespaces/{namespace}/{resource}")["items"]
                for resource in ("configmaps", "secrets")
            )
            may_be_left = self._unprotected - {item["metadata"]["name"] for item in items}
            secrets = [found for found in secrets if found["metadata"]["name"] not in may_be_left]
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
