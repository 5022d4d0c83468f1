"""Declare validators and mutators on a manager."""

import contextlib
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypedDict, TypeVar, Unpack

from netctl.admission.hook import Handler, Hook, Verb
from netctl.admission.reads import Reads
from netctl.api.codec import Json
from netctl.api.kinds import Kind, KindLike, as_kind
from netctl.base.errors import ConfigError

if TYPE_CHECKING:
    from netctl.cache.informer import Informer
    from netctl.runtime.manager import Manager
    from netctl.runtime.settings import Settings

T = TypeVar("T")

_CONFIGURATIONS = {
    "mutate": "MutatingWebhookConfiguration",
    "validate": "ValidatingWebhookConfiguration",
}


class Options(TypedDict, total=False):
    """The settings of a hook."""

    #: Kinds to cache for `review.cached`. Their CRDs need not be installed.
    reads: Iterable[KindLike[Any]]
    #: Kinds that `review.live` reads, for the generated RBAC.
    gets: Iterable[KindLike[Any]]
    #: By default CREATE and UPDATE. Any other request is admitted unseen.
    operations: Sequence[Literal["CREATE", "UPDATE", "DELETE"]]
    #: By default as kubebuilder has it: `/validate-example-com-v1-site`.
    path: str
    #: Refuse each field, outside metadata and status, that the model does not declare.
    strict: bool
    #: Seconds that the API server waits; by default 10.
    timeout: int
    #: What the API server does when no replica answers; by default Fail.
    failure_policy: Literal["Fail", "Ignore"]
    #: By default Equivalent: a request in another version of the kind is converted and sent too.
    match_policy: Literal["Equivalent", "Exact"]
    #: Label selectors, as in YAML. By default a hook on Pods spares the program's own namespace.
    namespace_selector: Json
    object_selector: Json


class Webhooks:
    """A manager's admission webhooks, which every replica serves over TLS.

    `pod_labels` selects the program's pods for the Service in its manifests; by default,
    `app.kubernetes.io/name` is the manager's name.
    """

    def __init__(self, manager: "Manager", *, pod_labels: Mapping[str, str] | None = None) -> None:
        if any(isinstance(server, Webhooks) for server in manager.program.servers):
            raise ConfigError("a manager has one Webhooks: declare all hooks on it")
        self._manager = manager
        self._pod_labels = dict(pod_labels or {"app.kubernetes.io/name": manager.name})
        self._hooks: dict[str, Hook[Any]] = {}
        self._informers: dict[Kind[Any], Informer[Any]] = {}
        self._serving = False
        manager.add_server(self)

    def validate(
        self, kind: KindLike[T], **options: Unpack[Options]
    ) -> Callable[[Handler[T]], Handler[T]]:
        """Decorate `async def check(obj, review)`. On DELETE, `obj` is the stored object.

        The request is refused if the hook reports an error, raises or runs out of time.
        """
        return self._declaration("validate", as_kind(kind), options)

    def mutate(
        self, kind: KindLike[T], **options: Unpack[Options]
    ) -> Callable[[Handler[T]], Handler[T]]:
        """Decorate `async def fill(obj, review)`, which changes `obj` in place.

        The patch holds those changes alone: fields that the model does not declare are kept. It
        can refuse as a validator does.
        """
        return self._declaration("mutate", as_kind(kind), options)

    @contextlib.asynccontextmanager
    async def serve(self, settings: "Settings") -> AsyncIterator[None]:
        """Listen for the length of a block. The manager calls this."""
        from netctl.admission.server import Endpoint, serving

        metrics, reads = self._manager.metrics, Reads(self._manager, self._informers)
        endpoints = [Endpoint(hook, reads, metrics) for hook in self._hooks.values()]
        self._serving = True
        try:
            async with serving(endpoints, settings, metrics, self._manager.program.clock):
                yield
        finally:
            self._serving = False

    def manifests(self, namespace: str) -> list[Json]:
        """Return a Service and the webhook configurations, whose CA cert-manager can fill in."""
        name = self._manager.name
        service = {"name": f"{name[:55]}-webhook", "namespace": namespace}
        spec = {"selector": self._pod_labels, "ports": [{"port": 443, "targetPort": 9443}]}
        objects: list[Json] = [
            {"apiVersion": "v1", "kind": "Service", "metadata": service, "spec": spec}
        ]
        inject = {"cert-manager.io/inject-ca-from": f"{namespace}/{service['name']}"}
        for verb, kind in _CONFIGURATIONS.items():
            if hooks := [hook for hook in self._hooks.values() if hook.verb == verb]:
                configuration = {
                    "apiVersion": "admissionregistration.k8s.io/v1",
                    "kind": kind,
                    "metadata": {"name": name, "annotations": inject},
                    "webhooks": [hook.registration(name, service) for hook in hooks],
                }
                objects.append(configuration)
        return objects

    def _declaration(
        self, verb: Verb, kind: Kind[T], options: Options
    ) -> Callable[[Handler[T]], Handler[T]]:
        settings: dict[str, Any] = dict(options)
        reads, gets = ([*map(as_kind, settings.pop(key, ()))] for key in ("reads", "gets"))

        def declare(handler: Handler[T]) -> Handler[T]:
            hook = Hook(verb, kind, handler, **settings)
            if self._serving:
                raise ConfigError("declare hooks before the manager runs")
            if hook.path in self._hooks:
                raise ConfigError(f"there is already a hook at {hook.path}: pass path=...")
            if any((read.group, read.name) == ("", "Secret") for read in reads):
                raise ConfigError("webhooks never cache Secrets: use gets=[...] and review.live")
            for read in reads:
                self._informers[read] = self._manager.informer(read, optional=True)
            for read in (*reads, *gets):
                self._manager.allow(read, "get")
            self._hooks[hook.path] = hook
            return handler

        return declare
