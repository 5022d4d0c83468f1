"""The versions of one kind, and the conversion of an object between any two of them."""

import inspect
from dataclasses import dataclass, field
from typing import Any

from netctl.admission.conversion.steps import ConversionFailed, Step, take_step
from netctl.api.codec import Json
from netctl.api.crd import Crd
from netctl.api.kinds import Kind, ModelKind
from netctl.api.model import Identity
from netctl.base.errors import ConfigError
from netctl.base.text import quoted


@dataclass(frozen=True)
class Version:
    """A version other than the stored one."""

    to_stored: Step
    from_stored: Step
    served: bool
    deprecated: bool | str

    @property
    def kind(self) -> ModelKind:
        return self.to_stored.source


@dataclass
class VersionedKind:
    """A kind with several versions. Each converts to and from the stored one."""

    stored: ModelKind
    #: By API version.
    versions: dict[str, Version] = field(default_factory=dict)

    @property
    def crd_name(self) -> str:
        return f"{self.stored.plural}.{self.stored.group}"

    @property
    def path(self) -> str:
        """Where the webhook server converts it."""
        return f"/convert-{self.stored.group}-{self.stored.name}".replace(".", "-").lower()

    def add(self, version: Version) -> None:
        """Declare a version, or raise `ConfigError`."""
        if problem := self._problem(version):
            raise ConfigError(f"cannot convert {version.kind.model.__name__}: {problem}")
        self.versions[version.kind.api_version] = version

    def convert(self, obj: Json, api_version: str) -> Json:
        """Return the object in another version. `obj` is not changed."""
        source, stored = obj["apiVersion"], self.stored.api_version
        for named in (source, api_version):
            if named != stored and named not in self.versions:
                raise ConversionFailed(f"the program has no model for {quoted(str(named))}")
        if source == api_version:
            return obj
        if version := self.versions.get(source):
            obj = take_step(obj, version.to_stored, version.from_stored, storing=True)
        if version := self.versions.get(api_version):
            obj = take_step(obj, version.from_stored, version.to_stored, storing=False)
        return obj

    def crd(self, service: Json) -> Json:
        """Return the CRD with all the versions, which the Service `service` converts."""
        from netctl.runtime.manifests.crds import crd_for

        crd = crd_for(self.stored)
        for version in self.versions.values():
            kind = version.kind
            definition = kind.crd or Crd(scope=crd["spec"]["scope"])
            identity = Identity(kind.api_version, kind.name, self.stored.plural, definition)
            [entry] = crd_for(ModelKind(kind.model, identity))["spec"]["versions"]
            entry |= {"served": version.served, "storage": False}
            if version.deprecated:
                usual = f"{kind.api_version} {kind.name} is deprecated; use {self.stored.version}"
                warning = usual if version.deprecated is True else version.deprecated
                entry |= {"deprecated": True, "deprecationWarning": warning}
            crd["spec"]["versions"].append(entry)
        config = {"service": service | {"path": self.path}}
        webhook = {"conversionReviewVersions": ["v1"], "clientConfig": config}
        crd["spec"]["conversion"] = {"strategy": "Webhook", "webhook": webhook}
        return crd

    def _problem(self, version: Version) -> str | None:
        kind, stored = version.kind, self.stored
        functions = version.to_stored.function, version.from_stored.function
        if not stored.crd:
            return f"declare the stored model, {stored.model.__name__}, with crd=True"
        if (kind.group, kind.name) != (stored.group, stored.name):
            return f'declare it in the group {stored.group}, with kind="{stored.name}"'
        if kind.version in ("*", stored.version) or kind.api_version in self.versions:
            return f"each model needs a version of its own, and {kind.version} is not one"
        if kind.crd and kind.crd.scope != stored.crd.scope:
            return f'all versions have one scope: give its Crd scope="{stored.crd.scope}"'
        if any(inspect.iscoroutinefunction(f) or not callable(f) for f in functions):
            return "to_stored and from_stored are plain functions, without async"
        return None


def model_kind(kind: Kind[Any]) -> ModelKind:
    """Return the kind if it has a model of the author's own, which a conversion needs."""
    if not isinstance(kind, ModelKind):
        raise ConfigError(f"cannot convert {kind}: each version is a netctl.Resource class")
    return kind
