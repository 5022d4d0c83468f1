"""Declare validators, mutators and conversions on a manager."""

import contextlib
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypedDict, TypeVar, Unpack

from netctl.admission.conversion.steps import Step
from netctl.admission.conversion.versions import Version, VersionedKind, model_kind
from netctl.admission.hook import Handler, Hook, Verb
from netctl.admission.reads import Reads
from netctl.admission.registration import Registration
from netctl.api.codec import Json
from netctl.api.kinds import Kind, KindLike, as_kind
from netctl.api.model import Resource
from netctl.base.errors import ConfigError

if TYPE_CHECKING:
    from netctl.cache.informer import Informer
    from netctl.runtime.manager import Manager
    from netctl.runtime.permissions import Grant
    from netctl.runtime.settings import Settings

T = TypeVar("T")
Other = TypeVar("Other", bound=Resource)
Stored = TypeVar("Stored", bound=Resource)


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
    #: Label selectors, as in YAML. By default a hook on Pods spares kube-system and the
    #: program's own namespace.
    namespace_selector: Json
    object_selector: Json


class Webhooks:
    """A manager's admission and conversion webhooks, which every replica serves over TLS.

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
        self._versioned: dict[tuple[str, str], VersionedKind] = {}
        self._serving = False
        self._problem: str | None = None
        manager.add_server(self)
        manager.add_check("webhooks", lambda: self._problem)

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

    def convert(
        self,
        version: type[Other],
        stored: type[Stored],
        *,
        to_stored: Callable[[Other], Stored],
        from_stored: Callable[[Stored], Other],
        served: bool = True,
        deprecated: bool | str = False,
    ) -> None:
        """Add a version to the CRD of the model `stored`, with a plain function for each way.

        The functions need not copy metadata, and cannot change it. A field that they do not carry
        over is kept in an annotation and put back. `deprecated` can be the warning's text.
        """
        self._declaring()
        other, hub = model_kind(as_kind(version)), model_kind(as_kind(stored))
        versioned = self._versioned.get((hub.group, hub.name)) or VersionedKind(hub)
        if versioned.stored is not hub:
            first = versioned.stored.model.__name__
            raise ConfigError(f"{hub.name} has one stored model, and that is {first} already")
        steps = Step(other, hub, to_stored), Step(hub, other, from_stored)
        versioned.add(Version(*steps, served, deprecated))
        self._versioned[hub.group, hub.name] = versioned
        self._manager.program.converted.add((hub.group, hub.name))

    @contextlib.asynccontextmanager
    async def serve(self, settings: "Settings") -> AsyncIterator[None]:
        """Listen for the length of a block. The manager calls this."""
        from netctl.admission.running import running

        manager = self._manager
        registration = self.registration(manager.client.transport.config.namespace)
        reads = Reads(manager, self._informers)
        self._serving = True
        try:
            async with running(manager, settings, registration, reads, self._report):
                yield
        finally:
            self._serving, self._problem = False, None

    def manifests(self, namespace: str, *, self_signed: bool = False) -> list[Json]:
        """Return the Service, the webhook configurations and the CRDs with several versions."""
        return self.registration(namespace).objects(self_signed=self_signed)

    def self_signed_grants(self, namespace: str) -> "set[Grant]":
        """Return the permissions that `--webhook-self-signed` takes."""
        return self.registration(namespace).self_signed_grants()

    def registration(self, namespace: str) -> Registration:
        """Describe all that has been declared, as installed in `namespace`."""
        declared = list(self._hooks.values()), list(self._versioned.values())
        return Registration(self._manager.name, namespace, self._pod_labels, *declared)

    def _report(self, problem: str) -> None:
        self._problem = problem

    def _declaring(self) -> None:
        if self._serving:
            raise ConfigError("declare hooks before the manager runs")

    def _declaration(
        self, verb: Verb, kind: Kind[T], options: Options
    ) -> Callable[[Handler[T]], Handler[T]]:
        settings: dict[str, Any] = dict(options)
        reads, gets = ([*map(as_kind, settings.pop(key, ()))] for key in ("reads", "gets"))

        def declare(handler: Handler[T]) -> Handler[T]:
            hook = Hook(verb, kind, handler, **settings)
            self._declaring()
            if hook.path in self._hooks:
                raise ConfigError(f"there is already a hook at {hook.path}: pass path=...")
            if any((read.group, read.name) == ("", "Secret") for read in reads):
                raise ConfigError("webhooks never cache Secrets: use gets=[...] and review.live")
            for read in reads:
                self._informers[read] = self._manager.informer(read, optional=True)
            for read in (*reads, *gets):
                self._manager.allow(read, "get")
            self._hooks[hook.path] = hook
            self._manager.program.admitted.append(kind)
            return handler

        return declare
