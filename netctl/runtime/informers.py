"""A manager's informers. Those with the same model and scope are one and the same."""

import functools
import re
import types
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from netctl.api.kinds import Kind, KindLike, as_kind
from netctl.api.model import Resource
from netctl.api.selectors import Fields, Labels, Selector, field_selector
from netctl.base.errors import ConfigError
from netctl.cache.informer import Informer, namespace_set
from netctl.cache.settings import InformerSettings
from netctl.runtime.controller.declaration import Watchable
from netctl.runtime.permissions import grants
from netctl.runtime.program import Program

T = TypeVar("T")

# The terms of a field selector that an object cannot stop matching.
_LASTING_TERM = re.compile(r"metadata\.(name|namespace)[!=].*|spec\.nodeName==?[^=].*")


class SharedInformers:
    """Makes informers, and adds them and their permissions to a program."""

    def __init__(
        self, program: Program, settings: InformerSettings | None, before_adding: Callable[[], None]
    ) -> None:
        self._program, self._settings, self._before_adding = program, settings, before_adding
        self._made: dict[object, Informer[Any]] = {}

    def get(
        self,
        kind: KindLike[T],
        namespaces: Iterable[str] | str | None = None,
        labels: Labels = None,
        fields: Fields = None,
        transform: Callable[[T], T] | None = None,
        optional: bool = False,
    ) -> Informer[T]:
        """Return the informer with this model and scope. It is optional if all its users say so."""
        program, scope = self._program, namespace_set(namespaces)
        key = (as_kind(kind), scope, Selector.of(labels), field_selector(fields), transform)
        if key not in self._made:
            self._before_adding()
            made = self._made[key] = Informer(
                kind,
                namespaces=scope,
                labels=labels,
                fields=fields,
                transform=transform,
                optional=optional,
                settings=self._settings,
                metrics=program.metrics,
                clock=program.clock,
            )
            program.informers.append(made)
            program.grants |= grants(kind, ("list", "watch"), namespaces=scope)
            if scope is None:
                program.unscoped.append(made)
        self._made[key].optional &= optional
        return self._made[key]

    def find(self, source: Watchable[T]) -> Informer[T]:
        """Return the informer that a kind stands for, or check that an informer is one of ours."""
        if not isinstance(source, Informer):
            return self.get(source)
        if source not in self._program.informers:
            raise ConfigError("nothing would run this informer: get it from manager.informer(...)")
        return source

    def unselected(self, informer: Informer[Any]) -> Informer[Resource] | None:
        """Return an informer that still sees the objects which leave another's selectors.

        It keeps only what shows that a deletion waits for a finalizer. If no object can leave,
        there is none.
        """
        terms = re.split(r"(?<!\\),", informer.fields)
        lasting = ",".join(filter(_LASTING_TERM.fullmatch, terms))
        if not informer.labels and lasting == informer.fields:
            return None
        scope = None if informer in self._program.unscoped else informer.namespaces
        model = _metadata_model(informer.kind)
        made = self.get(model, scope, None, lasting, _trim, informer.optional)
        informer.followers.append(made)
        return made


@functools.cache
def _metadata_model(kind: Kind[Any]) -> type[Resource]:
    identity = {
        "api_version": kind.api_version,
        "plural": kind.plural,
        "namespaced": kind.namespaced,
    }
    return types.new_class(kind.name, (Resource,), identity)


def _trim(obj: Resource) -> Resource:
    metadata = obj.metadata
    metadata.labels, metadata.annotations, metadata.owner_references = {}, {}, []
    return obj
