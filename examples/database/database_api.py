"""The Database kind: `v1`, which is stored, and the deprecated `v1alpha1`."""

from typing import Annotated

from kubernetes.client import V1ResourceRequirements

import netctl
from netctl import Column, Meta, Quantity, rule

GIB = 2**30


class DatabaseSpec(netctl.Model):
    """A Valkey primary and its read replicas."""

    image: Annotated[str, Meta(min_length=1)] = "valkey/valkey:8.0"
    replicas: Annotated[int, Meta(ge=1, le=9)] = 1
    # A StatefulSet's claim templates cannot change.
    storage: Annotated[Quantity, rule("self == oldSelf", "cannot change")] = Quantity("1Gi")
    resources: V1ResourceRequirements | None = None


class DatabaseStatus(netctl.Status):
    observed_generation: int | None = None
    ready_replicas: int = 0


CRD = netctl.Crd(
    short_names=["db"],
    columns=[
        Column("Image", ".spec.image"),
        Column("State", '.status.conditions[?(@.type=="Ready")].reason'),
    ],
    scale=netctl.Scale(status_replicas=".status.readyReplicas"),
)


class Database(netctl.Resource, api_version="example.com/v1", crd=CRD):
    """A database. Its password is in the Secret of the same name."""

    spec: DatabaseSpec
    status: DatabaseStatus | None = None


class AlphaSpec(netctl.Model):
    image: Annotated[str, Meta(min_length=1)] = "valkey/valkey:8.0"
    read_replicas: Annotated[int, Meta(ge=0, le=8)] = 0
    storage_gib: Annotated[int, Meta(ge=1, le=65536), rule("self == oldSelf", "cannot change")] = 1


class AlphaDatabase(netctl.Resource, api_version="example.com/v1alpha1", kind="Database"):
    """The first version, which counted only the read replicas and had no `resources`."""

    spec: AlphaSpec
    status: DatabaseStatus | None = None


def upgrade(old: AlphaDatabase) -> Database:
    storage = Quantity(f"{old.spec.storage_gib}Gi")
    spec = DatabaseSpec(image=old.spec.image, replicas=old.spec.read_replicas + 1, storage=storage)
    return Database(spec=spec, status=old.status)


def downgrade(new: Database) -> AlphaDatabase:
    # What this loses, `resources` and the exact size, netctl keeps for the way back.
    whole_gib = min(max(1, -(-new.spec.storage.value // GIB)), 65536)
    spec = AlphaSpec(
        image=new.spec.image, read_replicas=new.spec.replicas - 1, storage_gib=whole_gib
    )
    return AlphaDatabase(spec=spec, status=new.status)
