"""The verbs that delete."""

import re
from typing import Any, Literal, TypeVar

import msgspec

from netctl.api.codec import Json
from netctl.client.core import ClientCore
from netctl.client.errors import ApiError, Conflict, NotFound
from netctl.client.targets import Target

T = TypeVar("T")

_OTHER_UID = re.compile("UID in (the )?precondition")  # the server has both wordings


def proves_gone(error: ApiError, target: Target[Any]) -> bool:
    """Say whether a failure proves that the target is absent, or that a namesake has its name."""
    if isinstance(error, NotFound):
        return error.is_about(target.resource.plural, target.meta.name)
    return isinstance(error, Conflict) and bool(_OTHER_UID.search(error.message))


class Deletes(ClientCore):
    """`delete`."""

    async def delete(
        self,
        obj: object,
        *,
        propagation: Literal["Background", "Foreground", "Orphan"] = "Background",
    ) -> bool:
        """Delete an object, or a `Ref`; False if it was gone. A namesake of `obj` is spared."""
        target = await self._target(obj)
        options: Json = {"propagationPolicy": propagation}
        if target.meta.uid:
            options["preconditions"] = {"uid": target.meta.uid}
        try:
            reply = msgspec.json.decode(await self._send(target, "DELETE", target.path(), options))
        except ApiError as error:
            if not proves_gone(error, target):
                raise
            if target.meta.uid:
                self._report(target, "deleted", target.meta)
            return False
        uid = reply.get("details" if reply.get("kind") == "Status" else "metadata", {}).get("uid")
        self._report(target, "deleted", msgspec.structs.replace(target.meta, uid=uid or ""))
        return True
