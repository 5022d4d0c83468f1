"""`networksync`: keeps each Network's `ParamsReady` in step with its GKENetworkParamSet."""

from __future__ import annotations

import netctl
from netctl.controllers import common
from netctl.controllers.host import Host
from netctl.controllers.kinds import PARAMS_READY, Network, ParamSet
from netctl.controllers.networksync import rules


def setup(host: Host) -> None:
    """Declare the controller."""
    networks = common.network_informer(host.manager)
    controller = host.manager.controller(
        networks,
        name="networksync",
        workers=common.WORKERS,
        limiter=common.RETRIES,
        field_validation=common.FIELD_VALIDATION,
    )
    controller.watch(ParamSet, lambda p: networks.lister.keys_by_index(common.BY_PARAM_SET, p.name))
    controller.allow(ParamSet, "get")
    controller.reconcile_key(_reconcile)


async def _reconcile(key: netctl.Key, ctx: netctl.Context) -> None:
    network = ctx.get(Network, key.name)
    if network is None or network.param_set_name is None:
        return
    condition = await _params_ready(network, network.param_set_name, ctx)
    if condition is None:
        return
    # A pulse is two writes. The event from the first causes the reconcile that makes the second.
    async with ctx.status(network) as status:
        changed = common.set_condition(status, condition)
    if changed:
        common.announce(ctx, network, condition, routine=condition is rules.PULSE)


async def _params_ready(
    network: Network, name: str, ctx: netctl.Context
) -> netctl.Condition | None:
    if param_set := ctx.get(ParamSet, name):
        return rules.params_ready(network, param_set)
    missing, stored = rules.missing(name), network.status.condition(PARAMS_READY)
    if stored and stored.message == missing.message:
        return missing
    # The two caches are not in step, so only the server can say that it does not exist.
    return None if await ctx.client.find(ParamSet, name) else missing
