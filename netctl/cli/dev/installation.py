"""Puts a program's manifests, and the user's objects, into the sandbox."""

import asyncio
import contextlib
from collections.abc import Sequence

import netctl
from netctl import Json
from netctl.api.kinds import kind_of
from netctl.cli.dev.child import Placement
from netctl.testing import ControlPlane
from netctl.testing.controlplane import rbac
from netctl.testing.controlplane.plane import RequestFailed, path_of
from netctl.testing.controlplane.process import LOOPBACK, free_port
from netctl.testing.webhooks import registered, routed, serving_on_loopback

CRD = "CustomResourceDefinition"
#: The kinds that other objects depend on.
FIRST = ("Namespace", CRD)
_NEEDS_A_NEW_CLUSTER = ("field is immutable", "status.storedVersions")


class Installation(contextlib.ExitStack):
    """One program's CRDs, RBAC and webhooks, kept in step with its code. Methods block."""

    def __init__(self, plane: ControlPlane, settings: netctl.Settings, *, confined: bool) -> None:
        super().__init__()
        self._plane, self._confined = plane, confined
        self._settings = self.enter_context(serving_on_loopback(plane, settings))
        self.status_address = settings.status_address or f"{LOOPBACK}:{free_port()}"
        self._webhooks = self.enter_context(contextlib.ExitStack())
        self._given_crds: set[str] = set()
        self._access: list[Json] = []
        self._installed: tuple[Sequence[Json], Placement] | None = None

    def install(self, manifests: Sequence[Json], given_crds: Sequence[Json]) -> Placement:
        """Install these in place of the last ones, and say how the program is to run.

        A CRD that the user has given, now or before, stands in place of the program's own.
        """
        self._plane.install_crds(*given_crds)
        self._given_crds |= {crd["metadata"]["name"] for crd in given_crds}
        if self._installed and self._installed[0] == manifests:
            return self._installed[1]
        self._installed = None
        plane, address = self._plane, self._settings.webhook_address
        self._webhooks.close()  # nothing answers them now, and they may cover what follows
        crds = (obj for obj in manifests if obj["kind"] == CRD)
        own = (crd for crd in crds if crd["metadata"]["name"] not in self._given_crds)
        try:
            plane.install_crds(*(routed(plane, crd, address) for crd in own))
        except RequestFailed as error:
            if not any(cause in str(error) for cause in _NEEDS_A_NEW_CLUSTER):
                raise
            advice = "no cluster allows this change to a CRD: undo it, or stop and start dev anew"
            raise netctl.ConfigError(f"{error}; {advice}") from None
        user = self._grant([obj for obj in manifests if obj["kind"] in rbac.KINDS])
        self._webhooks.enter_context(registered(plane, manifests, address))
        placement = Placement(
            kubeconfig=str(plane.kubeconfig_for(user if self._confined else "controller")),
            status_address=self.status_address,
            webhook_address=address,
            webhook_cert_dir=str(self._settings.webhook_cert_dir),
        )
        self._installed = manifests, placement
        return placement

    def _grant(self, access: list[Json]) -> str:
        while self._access:
            if (obj := self._access.pop()) not in access:
                self._plane.request("DELETE", path_of(obj))
        for name in {obj["metadata"].get("namespace") for obj in access} - {None}:
            self._plane.apply(_namespace(name))
        user = rbac.install_rbac(self._plane, access)
        self._access = access
        return user


def as_new(obj: Json) -> Json:
    """Drop what another cluster added to an object that `kubectl get` saved."""
    kept = ("name", "generateName", "namespace", "labels", "annotations", "finalizers")
    metadata = obj.get("metadata")
    if not isinstance(metadata, dict):
        return obj
    return obj | {"metadata": {key: metadata[key] for key in kept if key in metadata}}


def label(obj: Json) -> str:
    """Name one of the user's objects, however malformed."""
    metadata = obj.get("metadata")
    return f"{obj['kind']}/{metadata.get('name', '') if isinstance(metadata, dict) else ''}"


async def apply(plane: ControlPlane, client: netctl.Client, obj: Json) -> Json:
    """Apply one of the user's objects, making its namespace if need be. Return what is stored."""
    if not isinstance(obj.get("metadata"), dict):
        raise netctl.ConfigError("it needs metadata with a name")
    if obj["kind"] == CRD:
        await asyncio.to_thread(plane.install_crds, obj)
        return obj
    meta, resource = netctl.meta(obj), await client.discovery.resolve(kind_of(obj))
    metadata = {key: value for key, value in obj["metadata"].items() if key != "namespace"}
    if resource.namespaced:
        metadata["namespace"] = name = meta.namespace or "default"
        if await client.find(netctl.kind("v1", "Namespace"), name) is None:
            await client.create(_namespace(name))
    return await (client.apply if meta.name else client.create)(obj | {"metadata": metadata})


def _namespace(name: str) -> Json:
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}
