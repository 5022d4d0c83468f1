"""The object that a request is about."""

from typing import Any, Generic, NamedTuple, TypeVar

import msgspec

from netctl.api.codec import Json
from netctl.api.kinds import Kind
from netctl.api.model import ObjectMeta, OwnerReference
from netctl.base.errors import ConfigError
from netctl.client.discovery import ApiResource
from netctl.client.errors import AlreadyExists

T = TypeVar("T")


class Target(NamedTuple, Generic[T]):
    """An object's kind and metadata, and where the server keeps that kind."""

    kind: Kind[T]
    resource: ApiResource
    meta: ObjectMeta

    def path(self, *, status: bool = False) -> str:
        """Return the URL path of the object or, if it has one, of its status."""
        path = self.resource.path(self.meta.namespace, self.meta.name)
        return f"{path}/status" if status and self.resource.has_status else path


def version_read(target: Target[Any]) -> str:
    """Return the version that a conditional write depends on."""
    if not target.meta.resource_version:
        raise ConfigError(
            f"this {target.kind.name} was not read from the server, so there is nothing to edit: "
            "read it first, or use apply"
        )
    return target.meta.resource_version


def owned(child: Target[T], owner: Target[Any]) -> tuple[Target[T], Json]:
    """Return the child, by default in its owner's namespace, and its reference to the owner."""
    namespace = (child.meta.namespace or owner.meta.namespace) if child.resource.namespaced else ""
    if not owner.meta.uid:
        raise ConfigError(f"the owner, {owner.meta.key}, has no uid: pass the stored object")
    if owner.resource.namespaced and namespace != owner.meta.namespace:
        raise ConfigError(
            f"{owner.kind.name} {owner.meta.key} can own objects in its own namespace only: "
            f"clean up this {child.kind.name} with a finalizer instead"
        )
    if namespace != child.meta.namespace:
        meta = msgspec.structs.replace(child.meta, namespace=namespace)
        child = Target(child.kind, child.resource, meta)
    return child, {
        "apiVersion": owner.resource.api_version,
        "kind": owner.kind.name,
        "name": owner.meta.name,
        "uid": owner.meta.uid,
        "controller": True,
        "blockOwnerDeletion": True,
    }


def is_owner(owner: Json, reference: OwnerReference) -> bool:
    """Say whether a reference names this owner, or a former namesake of it."""
    same_group = reference.api_version.rpartition("/")[0] == owner["apiVersion"].rpartition("/")[0]
    return same_group and (reference.kind, reference.name) == (owner["kind"], owner["name"])


def require_same_owner(child: Target[Any], owner: Json, existing: ObjectMeta) -> None:
    """Refuse to take over an object that has another controller, or does not name the owner."""
    references = existing.owner_references
    controllers = [reference for reference in references if reference.controller]
    if not any(is_owner(owner, reference) for reference in controllers or references):
        raise AlreadyExists(
            409,
            "AlreadyExists",
            f"{child.kind.name} {existing.key} exists, and does not belong to {owner['kind']} "
            f"{owner['name']}: delete it, choose another name, or take it over with adopt=True",
        )
