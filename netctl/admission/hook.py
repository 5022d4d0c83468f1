"""One declared validator or mutator, and how the API server is told of it."""

import inspect
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, TypeAlias, TypeVar

from netctl.admission.review import Review
from netctl.api.codec import Json
from netctl.api.kinds import Kind, ModelKind
from netctl.base.errors import ConfigError

T = TypeVar("T")

Handler: TypeAlias = Callable[[T, Review[T]], Awaitable[None]]
Verb: TypeAlias = Literal["validate", "mutate"]

_WRITES = ("CREATE", "UPDATE")
_PATH = re.compile(r"(/[a-z0-9]([-a-z0-9.]*[a-z0-9])?)+")
_LONGEST_TIMEOUT = 30


@dataclass
class Hook(Generic[T]):
    """See `Options` for the settings. Making one checks them."""

    verb: Verb
    kind: Kind[T]
    handler: Handler[T]
    operations: Sequence[str] = _WRITES
    path: str = ""
    strict: bool = False
    timeout: int = 10
    failure_policy: str = "Fail"
    match_policy: str = "Equivalent"
    namespace_selector: Json = field(default_factory=dict)
    object_selector: Json = field(default_factory=dict)

    def __post_init__(self) -> None:
        if problem := self._problem():
            raise ConfigError(f"cannot {self.verb} {self.kind.name}: {problem}")
        self.path = self.path or self._usual_path()

    def entry(self, name: str, service: Json) -> Json:
        """Return its entry in the webhook configuration of the program `name`."""
        selector = self.namespace_selector
        if (self.kind.group, self.kind.name) == ("", "Pod") and not selector:
            # While no replica answers, the hook refuses every Pod. Without these exceptions that
            # would include its own replicas, and the DNS and network Pods that they need.
            spared = sorted({"kube-system", service["namespace"]})
            not_in: Json = {"key": "kubernetes.io/metadata.name", "operator": "NotIn"}
            selector = {"matchExpressions": [not_in | {"values": spared}]}
        rule = {
            "apiGroups": [self.kind.group],
            "apiVersions": [self.kind.version],
            "resources": [self.kind.plural],
            "operations": list(self.operations),
        }
        # The API server wants three labels or more, each of at most 63 characters.
        labels = re.findall(r"[a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?", self.path)
        entry: dict[str, Any] = {
            "name": ".".join([*labels, name, "netctl"]),
            "admissionReviewVersions": ["v1"],
            "clientConfig": {"service": service | {"path": self.path}},
            "rules": [rule],
            "failurePolicy": self.failure_policy,
            "matchPolicy": self.match_policy,
            "sideEffects": "None",
            "timeoutSeconds": self.timeout,
            "namespaceSelector": selector,
            "objectSelector": self.object_selector,
        }
        return {key: value for key, value in entry.items() if value}

    def _usual_path(self) -> str:
        parts = [self.verb, self.kind.group, self.kind.version.replace("*", "any"), self.kind.name]
        if set(self.operations) != set(_WRITES):
            parts += sorted(self.operations)
        return "/" + "-".join(parts).replace(".", "-").lower()

    def _problem(self) -> str | None:
        possible = (*_WRITES, "DELETE") if self.verb == "validate" else _WRITES
        selectors = {*self.namespace_selector, *self.object_selector}
        if not inspect.iscoroutinefunction(self.handler):
            return "the hook must be `async def`; run blocking calls with asyncio.to_thread"
        if not self.operations or not set(self.operations) <= set(possible):
            return f"operations is a list of some of {', '.join(possible)}"
        if self.path and not _PATH.fullmatch(self.path):
            return "a path looks like /check/my-kind, in lower case"
        if self.strict and not isinstance(self.kind, ModelKind):
            return "strict needs a netctl.Resource model, which says what is known"
        if type(self.timeout) is not int or not 1 <= self.timeout <= _LONGEST_TIMEOUT:
            return f"timeout is a whole number of seconds from 1 to {_LONGEST_TIMEOUT}"
        if self.failure_policy not in ("Fail", "Ignore"):
            return "failure_policy is Fail or Ignore"
        if self.match_policy not in ("Equivalent", "Exact"):
            return "match_policy is Equivalent or Exact"
        if not selectors <= {"matchLabels", "matchExpressions"}:
            return "a selector has the keys matchLabels and matchExpressions"
        return None
