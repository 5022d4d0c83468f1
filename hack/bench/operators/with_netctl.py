"""The Shop operator with netctl. FORM chooses how it declares and builds the children."""

import os
from typing import Any

import msgspec
import shop

import netctl


class ShopSpec(netctl.Model):
    image: str
    replicas: int
    prices: str


class ShopStatus(netctl.Model):
    observed_generation: int | None = None
    ready: int | None = None


class Shop(netctl.Resource, api_version=f"{shop.GROUP}/v1", crd=True):
    spec: ShopSpec
    status: ShopStatus | None = None


class ConfigMap(netctl.Resource, api_version="v1"):
    data: dict[str, str] = {}


class ServiceSpec(netctl.Model):
    cluster_ip: str = netctl.field(name="clusterIP")
    selector: dict[str, str]
    ports: list[netctl.Json]


class Service(netctl.Resource, api_version="v1"):
    spec: ServiceSpec


class Container(netctl.Model):
    name: str
    image: str
    ports: list[netctl.Json]
    env_from: list[netctl.Json]
    resources: netctl.Json


class PodSpec(netctl.Model):
    containers: list[Container]


class Template(netctl.Model):
    metadata: netctl.ObjectMeta
    spec: PodSpec


class DeploymentSpec(netctl.Model):
    replicas: int
    selector: netctl.Json
    template: Template


class DeploymentStatus(netctl.Model):
    ready_replicas: int | None = None


class Deployment(netctl.Resource, api_version="apps/v1"):
    spec: DeploymentSpec
    status: DeploymentStatus | None = None


FORM = os.environ.get("FORM", "dict")
kinds: list[Any] = [ConfigMap, Service, Deployment]
if FORM == "dict":
    kinds = [netctl.kind(c["apiVersion"], c["kind"]) for c in shop.children("", "", 0, "")]
elif FORM == "v1":
    from kubernetes.client import V1ConfigMap, V1Deployment, V1Service

    kinds = [V1ConfigMap, V1Service, V1Deployment]


def build(child: netctl.Json, kind: Any) -> Any:
    if FORM == "dict":
        return child
    return kind.model_validate(child) if FORM == "v1" else msgspec.convert(child, kind)


manager = netctl.Manager("shops")


@manager.controller(Shop, owns=kinds, workers=8).reconcile
async def open_shop(found: Shop, ctx: netctl.Context) -> None:
    spec = found.spec
    wanted = shop.children(found.name, spec.image, spec.replicas, spec.prices)
    for child, kind in zip(wanted, kinds, strict=True):
        stored = await ctx.client.apply(build(child, kind), owner=found)
    ready = (
        stored["status"].get("readyReplicas") if FORM == "dict" else stored.status.ready_replicas
    )
    async with ctx.status(found) as status:
        status.ready = ready or 0


if __name__ == "__main__":
    manager.main()
