"""The operator of the sharded soak. Each write names the ConfigMap that it is made for."""

import asyncio

import netctl

LABEL = "soak.netctl.io/item"
FINALIZER = "soak.netctl.io/clean-up"
#: What the leader writes has this after the ConfigMap's name.
BY_LEADER = "-by-leader"


class ConfigMap(netctl.Resource, api_version="v1"):
    data: dict[str, str] = {}


class Secret(netctl.Resource, api_version="v1"):
    """Used for its annotations alone."""


def copy_of(item: ConfigMap, name: str) -> Secret:
    notes = {"wanted": item.data["wanted"]}
    metadata = netctl.ObjectMeta(name=name, namespace=item.metadata.namespace, annotations=notes)
    return Secret(metadata=metadata)


def build() -> netctl.Manager:
    manager = netctl.Manager("soak")
    items = manager.informer(ConfigMap, labels=LABEL)
    retries = netctl.Exponential(cap=4)
    sharded = manager.controller(items, name="sharded", owns=[Secret], workers=4, limiter=retries)
    on_leader = manager.controller(items, name="on-leader", sharded=False, limiter=retries)

    # A restore of etcd can undo a copy and leave its ConfigMap as it was.
    on_leader.watch(Secret, lambda copy: copy.name.removesuffix(BY_LEADER))

    @sharded.reconcile
    async def copy(item: ConfigMap, ctx: netctl.Context) -> None:
        await asyncio.sleep(0.1)  # so that hand-overs meet reconciles under way
        await ctx.client.apply(copy_of(item, item.name), owner=item)
        async with ctx.client.edit(item):
            item.data["done"] = item.data["wanted"]

    @sharded.finalize(FINALIZER)
    async def clean_up(item: ConfigMap, ctx: netctl.Context) -> None:
        await ctx.client.delete(netctl.Ref(Secret, item.name, item.metadata.namespace))

    @on_leader.reconcile
    async def copy_again(item: ConfigMap, ctx: netctl.Context) -> None:
        await ctx.client.apply(copy_of(item, item.name + BY_LEADER))

    return manager


if __name__ == "__main__":
    build().main()
