"""`gkenetworkparamset`: validates each GKENetworkParamSet, and keeps it while it is in use."""

from __future__ import annotations

import asyncio
import contextlib
import weakref
from collections.abc import AsyncIterator, Sequence

import netctl
from netctl.cloud import CloudError
from netctl.controllers import common
from netctl.controllers.gkenetworkparamset import rules
from netctl.controllers.gkenetworkparamset.deletion import LiveCheck
from netctl.controllers.gkenetworkparamset.lookup import look_up_subnet
from netctl.controllers.host import Host
from netctl.controllers.kinds import Network, ParamSet, PodCidrs
from netctl.controllers.podranges import DefaultSpec
from netctl.controllers.podranges.rules import is_managed

_BY_SUBNET, _DEVICES_BY_SUBNET, _BY_STATE = "subnet", "device-subnet", "state"
# The deletion of the last Network causes a reconcile, so this timer is only a safety net.
_RECHECK_DELETION = 300


def setup(host: Host, default_spec: DefaultSpec | None = None) -> netctl.Controller[ParamSet]:
    """Declare the controller. `default_spec` is given when `podranges` runs too."""
    networks = common.network_informer(host.manager)
    controller = host.manager.controller(
        ParamSet,
        name="gkenetworkparamset",
        workers=common.WORKERS,
        limiter=common.RETRIES,
        field_validation=common.FIELD_VALIDATION,
        sharded=False,  # rivals for a subnet take turns on a lock in this process
    )
    informer = controller.informer
    informer.add_index(_BY_SUBNET, _subnet)
    informer.add_index(_DEVICES_BY_SUBNET, lambda p: p.spec.device_mode and _subnet(p))
    informer.add_index(_BY_STATE, lambda p: f"{p.ready:d}{p.spec.device_mode or ''}")

    def rivals(param_set: ParamSet) -> list[netctl.Key]:
        found = informer.lister.keys_by_index(_DEVICES_BY_SUBNET, _subnet(param_set))
        return [key for key in found if key.name != param_set.name]

    reconciler = _Reconciler(host, informer, networks, default_spec)
    controller.reconcile(reconciler.reconcile)
    controller.finalize(rules.FINALIZER)(reconciler.finalize)
    controller.watch(networks, lambda found: found.param_set_name, when=netctl.generation_changed)
    controller.watch(ParamSet, rivals, when=netctl.changed(lambda p: (_subnet(p), p.ready)))
    host.on_cloud_refresh(controller.enqueue_all)
    host.manager.metrics.gauge(
        "gkenetworkparamset_controller_gnp_object_total",
        "GKENetworkParamSets, by readiness and device mode.",
        ["status", "type"],
    ).read_with("gkenetworkparamset", lambda: _count(informer))
    return controller


class _Reconciler:
    def __init__(
        self,
        host: Host,
        param_sets: netctl.Informer[ParamSet],
        networks: netctl.Informer[Network],
        default_spec: DefaultSpec | None,
    ) -> None:
        self._cloud, self._param_sets, self._networks = host.networks, param_sets, networks
        self._default_spec = default_spec
        self._live_check = LiveCheck(param_sets, networks)
        self._subnet_locks = weakref.WeakValueDictionary[str, asyncio.Lock]()

    async def reconcile(self, param_set: ParamSet, ctx: netctl.Context) -> None:
        try:
            await self._validate(param_set, ctx)
        except CloudError as error:
            # A condition that is about the present spec stays through an outage.
            unknown = None if param_set.current_ready else rules.cloud_unavailable(str(error))
            await self._write_status(param_set, ctx, unknown)
            raise

    async def finalize(self, param_set: ParamSet, ctx: netctl.Context) -> netctl.Result | None:
        if not self._bound(param_set):
            await self._live_check.refresh_for(param_set)
        if not self._bound(param_set):
            return None
        await self._write_status(param_set, ctx)
        return netctl.Result(requeue_after=_RECHECK_DELETION)

    async def _validate(self, param_set: ParamSet, ctx: netctl.Context) -> None:
        spec, default_spec = param_set.spec, self._default_spec if is_managed(param_set) else None
        if default_spec and not await default_spec.matches(param_set):
            # podranges has yet to correct it, and a wrong subnet must not be published as Ready.
            await self._write_status(param_set, ctx)
        elif finding := rules.check_spec(spec):
            await self._write_status(param_set, ctx, rules.not_ready(finding))
        elif spec.network_attachment:
            await self._write_status(param_set, ctx, rules.ready(spec, None), cidrs=[])
        else:
            lookup = await look_up_subnet(self._cloud, spec)
            async with self._lock_subnet(param_set) as others:
                may_lag = default_spec is not None
                if finding := rules.check_cloud(param_set, lookup, others, ranges_may_lag=may_lag):
                    await self._write_status(param_set, ctx, rules.not_ready(finding))
                else:
                    assert lookup.subnet
                    cidrs = rules.pod_cidrs(spec, lookup.subnet)
                    await self._write_status(
                        param_set, ctx, rules.ready(spec, lookup.subnet), cidrs
                    )

    @contextlib.asynccontextmanager
    async def _lock_subnet(self, param_set: ParamSet) -> AsyncIterator[Sequence[ParamSet]]:
        """In device mode, yield all that name the same subnet, and validate none of them meanwhile.

        Which of two rivals wins can depend on which is Ready, so they must take turns.
        """
        if not param_set.spec.device_mode:
            yield []
            return
        lister, subnet = self._param_sets.lister, _subnet(param_set)
        async with self._subnet_locks.setdefault(subnet, asyncio.Lock()):
            if len(lister.keys_by_index(_DEVICES_BY_SUBNET, subnet)) > 1:
                await self._param_sets.catch_up()  # a rival may just have turned Ready
            yield lister.by_index(_BY_SUBNET, subnet)

    async def _write_status(
        self,
        param_set: ParamSet,
        ctx: netctl.Context,
        ready: netctl.Condition | None = None,
        cidrs: list[str] | None = None,
    ) -> None:
        """Store `networkName`, and the condition and the CIDRs unless they are None."""
        async with ctx.status(param_set) as status:
            changed = ready is not None and common.set_condition(status, ready)
            if cidrs is not None:
                status.pod_cidrs = PodCidrs(cidr_blocks=cidrs) if cidrs else None
            status.network_name = next(iter(self._bound(param_set)), "")
        if changed and ready:
            common.announce(ctx, param_set, ready)

    def _bound(self, param_set: ParamSet) -> list[str]:
        referrers = self._networks.lister.by_index(common.BY_PARAM_SET, param_set.name)
        return rules.bound_networks(param_set, referrers)


def _count(informer: netctl.Informer[ParamSet]) -> dict[tuple[str, ...], float]:
    lister, counts = informer.lister, dict[tuple[str, ...], float]()
    with contextlib.suppress(netctl.NotSynced):
        for state in lister.index_values(_BY_STATE):
            labels = ("true" if state[0] == "1" else "false", state[1:])
            counts[labels] = len(lister.keys_by_index(_BY_STATE, state))
    return counts


def _subnet(param_set: ParamSet) -> str:
    """Return the last part of the subnet's name, path or URL.

    Subnets in other regions can have the same last part. The rules tell those apart.
    """
    return param_set.spec.vpc_subnet.rpartition("/")[2]
