"""What a model can say about its CustomResourceDefinition."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from msgspec import Meta


@dataclass(frozen=True)
class Column:
    """A column of `kubectl get`. `path` is a JSONPath, such as `.spec.replicas`."""

    name: str
    path: str
    type: Literal["string", "integer", "number", "boolean", "date"] = "string"


@dataclass(frozen=True)
class Scale:
    """The fields behind the scale subresource, which `kubectl scale` and autoscalers use.

    `selector` is a string field that holds the Pods' label selector. Autoscalers need it.
    """

    replicas: str = ".spec.replicas"
    status_replicas: str = ".status.replicas"
    selector: str | None = None


@dataclass(frozen=True)
class Crd:
    """Says that a model is the whole definition of its kind, so `manifests` prints its CRD.

    It is never assumed: a CRD made from a partial model would have the server prune the rest.
    `kubectl get CATEGORY` lists the kinds in a category. `selectable_fields` are paths, such as
    `.spec.tier`, that a field selector may use.
    """

    scope: Literal["Namespaced", "Cluster"] = "Namespaced"
    short_names: Sequence[str] = ()
    columns: Sequence[Column] = ()
    categories: Sequence[str] = ()
    selectable_fields: Sequence[str] = ()
    scale: Scale | None = None

    def __post_init__(self) -> None:
        for name in ("short_names", "categories", "selectable_fields"):
            if isinstance(getattr(self, name), str):
                raise TypeError(f"Crd({name}=) takes a list, not one string")


def rule(expression: str, message: str | None = None) -> Meta:
    """A CEL rule for the CRD: `size: Annotated[int, rule("self >= oldSelf", "cannot shrink")]`."""
    entry = {"rule": expression} | ({"message": message} if message else {})
    return Meta(extra_json_schema={"x-kubernetes-validations": [entry]})


def keyed_by(key: str, *more: str) -> Meta:
    """Names what identifies a list's items: `users: Annotated[list[User], keyed_by("name")]`.

    The server then refuses two items with one key, and server-side apply merges the list item by
    item, so that several managers can each own some. Keys are spelt as on the wire.
    """
    keys = [key, *more]
    return Meta(
        extra_json_schema={"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": keys}
    )
