"""Status conditions, with Kubernetes' rule that the transition time moves only with the status."""

from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from msgspec import Meta

from netctl.api.codec import dump, load, without_none
from netctl.api.model import Model

_MESSAGE_LIMIT = 32768
_BY_TYPE = {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]}

#: The generation of the object whose status is being edited.
observed_generation: ContextVar[int | None] = ContextVar("observed_generation", default=None)


class Condition(Model):
    """One aspect of an object's state, in the shape of `metav1.Condition`."""

    type: Annotated[str, Meta(max_length=316)]
    status: Literal["True", "False", "Unknown"]
    reason: Annotated[str, Meta(max_length=1024)] = ""
    # Schemas require this even when it is empty, and an empty default would not be sent.
    message: Annotated[str, Meta(max_length=_MESSAGE_LIMIT)] | None = None
    observed_generation: Annotated[int, Meta(ge=0)] | None = None
    last_transition_time: datetime | None = None


class Status(Model):
    """The base of a status that has conditions."""

    conditions: Annotated[list[Condition], Meta(extra_json_schema=_BY_TYPE)] = []

    def condition(self, type: str) -> Condition | None:  # noqa: A002
        """Return the condition of this type, if there is one."""
        return next((found for found in self.conditions if found.type == type), None)

    def set_condition(
        self,
        type: str,  # noqa: A002
        status: bool | None,
        *,
        reason: str,
        message: str = "",
    ) -> None:
        """Set a condition to True, False or, with None, Unknown. Others are left alone.

        Inside `ctx.status(obj)` it carries the object's generation.
        """
        new = _next(self.condition(type), type, status, reason, message)
        types = [found.type for found in self.conditions]
        position = types.index(type) if type in types else len(types)
        self.conditions[position : position + 1] = [new]


def set_condition(
    target: object,
    type: str,  # noqa: A002
    status: bool | None,
    *,
    reason: str,
    message: str = "",
) -> None:
    """Do `Status.set_condition` on a status in any form: a dict or a `kubernetes` model too."""
    if isinstance(target, Status):
        target.set_condition(type, status, reason=reason, message=message)
        return
    holder: Any = target
    entries = (
        dump(holder.get("conditions") if isinstance(holder, dict) else holder.conditions) or []
    )
    old = next((entry for entry in entries if entry["type"] == type), None)
    new = dump(_next(old and load(old, Condition), type, status, reason, message))
    entries = [entry | new if entry is old else entry for entry in entries] + ([] if old else [new])
    if isinstance(holder, dict):
        holder["conditions"] = entries
    else:
        item = without_none(holder.__class__.model_fields["conditions"].annotation).__args__[0]
        holder.conditions = [item.model_validate(entry, extra="ignore") for entry in entries]


def _next(
    old: Condition | None, name: str, status: bool | None, reason: str, message: str
) -> Condition:
    new = Condition(
        type=name,
        status="Unknown" if status is None else "True" if status else "False",
        reason=reason,
        message=message[:_MESSAGE_LIMIT],
        observed_generation=observed_generation.get(),
    )
    if old and old.message is None and not message:
        new.message = None  # built-in kinds store no empty message, so sending one changes nothing
    since = old.last_transition_time if old and old.status == new.status else None
    new.last_transition_time = since or datetime.now(UTC).replace(microsecond=0)
    return new
