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
class Crd:
    """Says that a model is the whole definition of its kind, so `manifests` prints its CRD.

    It is never assumed: a CRD made from a partial model would have the server prune the rest.
    """

    scope: Literal["Namespaced", "Cluster"] = "Namespaced"
    short_names: Sequence[str] = ()
    columns: Sequence[Column] = ()


def rule(expression: str, message: str | None = None) -> Meta:
    """A CEL rule for the CRD: `size: Annotated[int, rule("self >= oldSelf", "cannot shrink")]`."""
    entry = {"rule": expression} | ({"message": message} if message else {})
    return Meta(extra_json_schema={"x-kubernetes-validations": [entry]})
