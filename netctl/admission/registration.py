"""The objects that tell a cluster about a program's webhooks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from netctl.admission.conversion.versions import VersionedKind
from netctl.admission.hook import Hook
from netctl.api.codec import Json
from netctl.api.kinds import Kind, kind

if TYPE_CHECKING:
    from netctl.runtime.permissions import Grant

SECRET = kind("v1", "Secret")
CRD = kind("apiextensions.k8s.io/v1", "CustomResourceDefinition")
_CONFIGURATIONS = {
    "mutate": kind("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration"),
    "validate": kind("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration"),
}


@dataclass(frozen=True)
class Registration:
    """The webhooks of the program `name`, as installed in `namespace`."""

    name: str
    namespace: str
    pod_labels: Mapping[str, str]
    hooks: Sequence[Hook[Any]]
    versioned: Sequence[VersionedKind]

    @property
    def service(self) -> Json:
        """The name and namespace of the Service."""
        return {"name": f"{self.name[:55]}-webhook", "namespace": self.namespace}

    @property
    def host(self) -> str:
        """The name that the API server expects in the certificate."""
        return f"{self.service['name']}.{self.namespace}.svc"

    @property
    def secret(self) -> str:
        """The name of the Secret that holds a self-signed certificate."""
        return f"{self.name}-webhook-self-signed"

    @property
    def trusting(self) -> list[tuple[Kind[Json], str]]:
        """The kind and name of each object that has a `caBundle`."""
        verbs = sorted({hook.verb for hook in self.hooks})
        configurations = [(_CONFIGURATIONS[verb], self.name) for verb in verbs]
        return configurations + [(CRD, versioned.crd_name) for versioned in self.versioned]

    def objects(self, *, self_signed: bool) -> list[Json]:
        """Return the Service, the configurations and the CRDs with several versions.

        None has a `caBundle`, so applying them again leaves the one that was filled in.
        """
        trusting = [versioned.crd(self.service) for versioned in self.versioned]
        for verb, configuration in _CONFIGURATIONS.items():
            hooks = [hook for hook in self.hooks if hook.verb == verb]
            if entries := [self._entry(hook, self_signed) for hook in hooks]:
                head = {"apiVersion": configuration.api_version, "kind": configuration.name}
                trusting.append(head | {"metadata": {"name": self.name}, "webhooks": entries})
        spec = {"selector": dict(self.pod_labels), "ports": [{"port": 443, "targetPort": 9443}]}
        service = {"apiVersion": "v1", "kind": "Service", "metadata": self.service, "spec": spec}
        if self_signed:
            return [service, self.empty_secret(), *trusting]
        inject = {"cert-manager.io/inject-ca-from": f"{self.namespace}/{self.service['name']}"}
        for obj in trusting:
            obj["metadata"]["annotations"] = obj["metadata"].get("annotations", {}) | inject
        return [service, *trusting]

    def _entry(self, hook: Hook[Any], self_signed: bool) -> Json:
        entry = hook.entry(self.name, self.service)
        if self_signed and (hook.kind.group, hook.kind.name) == (SECRET.group, SECRET.name):
            # No replica can answer until the certificate has been written.
            own = f"request.namespace == '{self.namespace}' && request.name == '{self.secret}'"
            named = "has(request.namespace) && has(request.name)"
            entry["matchConditions"] = [
                {"name": "not-own-certificate", "expression": f"!({named} && {own})"}
            ]
        return entry

    def empty_secret(self) -> Json:
        """Return the Secret for a self-signed certificate, before the program has filled it."""
        metadata = {"name": self.secret, "namespace": self.namespace}
        return {"apiVersion": "v1", "kind": "Secret", "metadata": metadata}

    def self_signed_grants(self) -> "set[Grant]":
        """Return the permissions that a self-signed certificate takes, each limited by name."""
        from netctl.runtime.permissions import Verb, grants

        verbs: tuple[Verb, ...] = ("get", "list", "watch", "patch")
        place = [self.namespace]
        needed = grants(SECRET, (*verbs, "create"), names=[self.secret], namespaces=place)
        return needed.union(*(grants(kind, verbs, names=[name]) for kind, name in self.trusting))
