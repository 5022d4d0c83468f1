"""`networksync`: keeps each Network's `ParamsReady` condition in step with its set."""

from __future__ import annotations

import netctl
from netctl.controllers import common
from netctl.controllers.host import Host
from netctl.controllers.kinds import PARAMS_READY, Network, ParamSet, Verdict
from netctl.controllers.networksync import rules


def setup(host: Host) -> None:
    """Declare the controller."""
    informer = common.networks_by_set(host)
    networks = host.manager.controller(
        informer, name="networksync", workers=common.WORKERS, limiter=common.RETRIES
    )
    networks.watch(ParamSet, lambda found: informer.lister.keys_by_index(common.BY_SET, found.name))
    networks.allow(ParamSet, "get")
    networks.reconcile_key(_reconcile)


async def _reconcile(key: netctl.Key, ctx: netctl.Context) -> None:
    network = ctx.get(Network, key.name)
    if network is None or network.set_name is None:
        return
    verdict = await _judge(network, network.set_name, ctx)
    if verdict is None:
        return
    # After the False half of a pulse, that write's own event brings the reconcile that ends it.
    async with ctx.status(network) as status:
        news = common.record(status, PARAMS_READY, verdict)
    if news:
        common.announce(ctx, network, verdict, routine=verdict is rules.PULSE)


async def _judge(network: Network, set_name: str, ctx: netctl.Context) -> Verdict | None:
    if params := ctx.get(ParamSet, set_name):
        return rules.judge(network, params)
    verdict, stored = rules.missing(set_name), network.status.condition(PARAMS_READY)
    if stored and stored.message == verdict.message:
        return verdict
    # The two caches are not in step, so a set made just before its Network may be on its way.
    return None if await ctx.client.find(ParamSet, set_name) else verdict
