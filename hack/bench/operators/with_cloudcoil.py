"""The Shop operator with cloudcoil, with its Events off."""

import shop
from cloudcoil.application import Application
from cloudcoil.controller import Context
from cloudcoil.crd import custom_resource
from cloudcoil.models.kubernetes.apps.v1 import Deployment
from cloudcoil.models.kubernetes.core.v1 import ConfigMap, Service
from cloudcoil.pydantic import BaseModel
from cloudcoil.resources import Resource
from pydantic import Field

KINDS = (ConfigMap, Service, Deployment)


class ShopSpec(BaseModel):
    image: str
    replicas: int
    prices: str


class ShopStatus(BaseModel):
    observed_generation: int | None = Field(default=None, alias="observedGeneration")
    ready: int | None = None


@custom_resource(api_version=f"{shop.GROUP}/v1", plural="shops")
class Shop(Resource):
    spec: ShopSpec
    status: ShopStatus | None = None


app = Application("shops")
shops = app.controller(
    Shop, owns=KINDS, workers=8, events=False, sync_timeout=600, resync_period=36000
)


@shops.reconcile()
async def open_shop(found: Shop, ctx: Context[Shop]) -> None:
    spec = found.spec
    wanted = shop.children(found.name, spec.image, spec.replicas, spec.prices)
    for child, kind in zip(wanted, KINDS, strict=True):
        stored = await ctx.ensure(kind.model_validate(child))
    ready = stored.status.ready_replicas or 0
    ctx.set_status(observed_generation=found.metadata.generation, ready=ready)


app.main()
