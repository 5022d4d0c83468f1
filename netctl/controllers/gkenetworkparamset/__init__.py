"""`gkenetworkparamset`: validates each set against the cloud, and holds it while it is in use."""

from __future__ import annotations

import asyncio
import contextlib
import weakref
from collections.abc import AsyncIterator, Sequence

import netctl
from netctl.cloud import CloudError
from netctl.controllers import common
from netctl.controllers.gkenetworkparamset import rules
from netctl.controllers.gkenetworkparamset.facts import gather_facts
from netctl.controllers.host import Host
from netctl.controllers.kinds import DEFAULT_SET, READY, ParamSet, PodCidrs, Verdict
from netctl.controllers.podranges import DefaultSet
from netctl.controllers.podranges.rules import is_managed

_BY_SUBNET, _DEVICES_BY_SUBNET, _BY_STATE = "subnet", "device-subnet", "state"
# The last Network's going is an event; this is only a safety net.
_RECHECK_DELETION = 300


def setup(host: Host) -> None:
    """Declare the controller."""
    _ParamSets(host)


class _ParamSets:
    def __init__(self, host: Host) -> None:
        self._cloud, self._networks = host.networks, common.networks_by_set(host)
        self._turns = weakref.WeakValueDictionary[str, asyncio.Lock]()
        sets = self._sets = host.manager.controller(
            ParamSet, name="gkenetworkparamset", workers=common.WORKERS, limiter=common.RETRIES
        )
        sets.reconcile(self._reconcile)
        sets.finalize(rules.FINALIZER)(self._release)
        sets.watch(self._networks, lambda found: found.set_name, when=netctl.generation_changed)
        sets.watch(ParamSet, self._rivals, when=netctl.changed(lambda s: (_subnet(s), s.ready)))
        sets.informer.add_index(_BY_SUBNET, _subnet)
        sets.informer.add_index(_DEVICES_BY_SUBNET, lambda s: s.spec.device_mode and _subnet(s))
        sets.informer.add_index(_BY_STATE, lambda s: f"{s.ready:d}{s.spec.device_mode or ''}")
        host.on_cloud_refresh(sets.enqueue_all)
        host.manager.metrics.gauge(
            "gkenetworkparamset_controller_gnp_object_total",
            "GKENetworkParamSets, by readiness and device mode.",
            ["status", "type"],
        ).read_with("sets", self._count)
        self._default = host.shared(DefaultSet) if "podranges" in host.enabled else None
        if self._default:
            self._default.on_repaired = lambda: sets.enqueue(DEFAULT_SET)

    async def _reconcile(self, params: ParamSet, ctx: netctl.Context) -> None:
        try:
            async with self._judging(params) as (verdict, cidrs):
                await self._store(params, ctx, verdict, cidrs)
        except CloudError as error:
            message = f"Google Cloud cannot be read: {str(error)[:512]}. netctl keeps trying."
            unknown = None if params.verdict else Verdict(None, "CloudUnavailable", message)
            await self._store(params, ctx, unknown, None)
            raise

    async def _release(self, params: ParamSet, ctx: netctl.Context) -> netctl.Result | None:
        if not self._bound(params):
            await self._networks.refresh()  # the cache may lack a Network made a moment ago
            if unreadable := self._networks.lister.undecodable():
                raise netctl.NetctlError(f"Network {unreadable[0]} is unreadable, and may use it")
        if not self._bound(params):
            return None
        await self._store(params, ctx, None, None)
        return netctl.Result(requeue_after=_RECHECK_DELETION)

    @contextlib.asynccontextmanager
    async def _judging(
        self, params: ParamSet
    ) -> AsyncIterator[tuple[Verdict | None, list[str] | None]]:
        """Give the verdict and the CIDRs, each None to keep what is stored.

        No rival for the subnet is judged until the block, which stores them, has ended.
        """
        managed = self._default is not None and is_managed(params)
        if managed and self._default and not await self._default.is_repaired(params):
            yield None, None
        elif verdict := rules.judge_spec(params.spec):
            yield verdict, [] if verdict.ok else None
        else:
            facts = await gather_facts(self._cloud, params.spec)
            async with self._turn(params) as others:
                verdict = rules.judge_cloud(params, facts, others, ranges_may_lag=managed)
                subnet = facts.subnet if verdict.ok else None
                yield verdict, rules.pod_cidrs(params.spec, subnet) if subnet else None

    @contextlib.asynccontextmanager
    async def _turn(self, params: ParamSet) -> AsyncIterator[Sequence[ParamSet]]:
        if not params.spec.device_mode:
            yield []
            return
        sets, subnet = self._sets, _subnet(params)
        async with self._turns.setdefault(subnet, asyncio.Lock()):
            if len(sets.lister.keys_by_index(_DEVICES_BY_SUBNET, subnet)) > 1:
                await sets.informer.catch_up()  # a rival may just have turned Ready
            yield sets.lister.by_index(_BY_SUBNET, subnet)

    async def _store(
        self,
        params: ParamSet,
        ctx: netctl.Context,
        verdict: Verdict | None,
        cidrs: list[str] | None,
    ) -> None:
        async with ctx.status(params) as status:
            news = verdict is not None and common.record(status, READY, verdict)
            if cidrs is not None:
                status.pod_cidrs = PodCidrs(cidr_blocks=cidrs) if cidrs else None
            status.network_name = next(iter(self._bound(params)), "")
        if news and verdict:
            common.announce(ctx, params, verdict)

    def _bound(self, params: ParamSet) -> list[str]:
        referrers = self._networks.lister.by_index(common.BY_SET, params.name)
        return rules.bound_networks(params, referrers)

    def _rivals(self, params: ParamSet) -> list[netctl.Key]:
        found = self._sets.lister.keys_by_index(_DEVICES_BY_SUBNET, _subnet(params))
        return [key for key in found if key.name != params.name]

    def _count(self) -> dict[tuple[str, ...], float]:
        lister, counts = self._sets.lister, dict[tuple[str, ...], float]()
        for state in lister.index_values(_BY_STATE) if self._sets.informer.synced else ():
            labels = ("true" if state[0] == "1" else "false", state[1:])
            counts[labels] = len(lister.keys_by_index(_BY_STATE, state))
        return counts


def _subnet(params: ParamSet) -> str:
    """The last part of the subnet's name, path or URL. The rules sort out namesakes."""
    return params.spec.vpc_subnet.rpartition("/")[2]
