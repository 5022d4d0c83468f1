"""Status conditions, with Kubernetes' rule that the transition time moves only with the status."""

import copy
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, get_args

from msgspec import Meta

from netctl.api.codec import Json, dump, fields_of, load, without_none
from netctl.api.codec.hints import package_fields
from netctl.api.model import Model

_MESSAGE_LIMIT = 32768
_BY_TYPE = {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]}

#: The generation of the object whose status is being edited.
observed_generation: ContextVar[int | None] = ContextVar("observed_generation", default=None)
#: In an edit: each condition as it was before it was first set, by its holder's id and its type.
#: The holder is kept too, so that no other object gets its id.
_at_start: ContextVar[dict[tuple[int, str], tuple[object, "Condition | None"]] | None] = ContextVar(
    "conditions_at_start", default=None
)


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
        old = self.condition(type)
        values = _next(self, old, type, status, reason, message)
        if old is None:
            self.conditions.append(Condition(type=type, **values))
        elif changed := {name: new for name, new in values.items() if getattr(old, name) != new}:
            # The caller may hold the old one, to compare it with the new.
            new = copy.copy(old)
            for name, value in changed.items():
                setattr(new, name, value)
            self.conditions[self.conditions.index(old)] = new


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
    entries = list(
        (holder.get("conditions") if isinstance(holder, dict) else holder.conditions) or ()
    )
    dumped: list[Json] = dump(entries)
    position = next((i for i, old in enumerate(dumped) if old.get("type") == type), len(dumped))
    old = dumped[position] if position < len(dumped) else {}
    values = _next(target, load(old, Condition) if old else None, type, status, reason, message)
    new = old | dump(Condition(type=type, **values))
    if values["message"] is None:
        new.pop("message", None)  # an earlier call in this block may have set one
    before, after = entries[:position], entries[position + 1 :]
    if isinstance(holder, dict):
        holder["conditions"] = [*before, new, *after]
    else:
        holder.conditions = [*before, load(new, _condition_type(holder)), *after]


class OneTransition:
    """Makes a `with` block count as one step: a condition that ends as it began keeps its time."""

    def __enter__(self) -> None:
        self._token = _at_start.set({})

    def __exit__(self, *_: object) -> None:
        _at_start.reset(self._token)


def _condition_type(holder: Any) -> Any:
    fields: Any = fields_of if isinstance(holder, Model) else package_fields
    hint = next(info.type for info in fields(type(holder)) if info.name == "conditions")
    return get_args(without_none(hint))[0]


def _next(
    holder: object,
    old: Condition | None,
    name: str,
    status: bool | None,
    reason: str,
    message: str,
) -> dict[str, Any]:
    """Return the fields of a condition after it is set, less its type."""
    if (at_start := _at_start.get()) is not None:
        old = at_start.setdefault((id(holder), name), (holder, old))[1]
    spelled = "Unknown" if status is None else "True" if status else "False"
    since = old.last_transition_time if old and old.status == spelled else None
    # The server counts bytes. A character that is cut in two is dropped.
    text: str | None = message.encode(errors="replace")[:_MESSAGE_LIMIT].decode(errors="ignore")
    if old and old.message is None and not message:
        text = None  # built-in kinds store no empty message, so sending one changes nothing
    return {
        "status": spelled,
        "reason": reason,
        "message": text,
        "observed_generation": observed_generation.get(),
        "last_transition_time": since or datetime.now(UTC).replace(microsecond=0),
    }
