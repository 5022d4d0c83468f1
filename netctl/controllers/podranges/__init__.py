"""`podranges`: keeps the default set naming the cluster's subnet and its node pools' pod ranges."""

from __future__ import annotations

from collections.abc import Callable

import netctl
from netctl.controllers import common
from netctl.controllers.host import Host
from netctl.controllers.kinds import DEFAULT_SET, ParamSet, ParamSetSpec
from netctl.controllers.podranges import rules

_BY_RANGE = "range"


class Node(netctl.Resource, api_version="v1"):
    """Watched as metadata only."""


class ClusterRangeNotFound(netctl.NetctlError):
    """No secondary range of the cluster's subnet has the CIDR that `--cluster-cidr` gives."""


class DefaultSet:
    """Knows what the default set's spec should be. Get it with `host.shared(DefaultSet)`."""

    def __init__(self, host: Host) -> None:
        self._cluster_cidr, self._cloud = host.cluster_cidr, host.networks
        self.nodes = host.manager.informer(Node, labels=rules.POD_RANGE_LABEL, transform=_trim)
        self.nodes.add_index(_BY_RANGE, _pod_range)
        #: Called each time that the spec has been found right, or made so.
        self.on_repaired: Callable[[], None] = lambda: None

    async def is_repaired(self, params: ParamSet) -> bool:
        """Say whether the spec is known to be right. Raises `CloudError`."""
        try:
            return self.nodes.synced and params.spec == await self._desired(params)
        except ClusterRangeNotFound:
            return False

    async def reconcile(self, params: ParamSet, ctx: netctl.Context) -> None:
        """Repair the set."""
        if not rules.is_managed(params):
            return
        try:
            spec = await self._desired(params)
        except ClusterRangeNotFound as error:
            ctx.event(params, "ClusterPodRangeNotFound", str(error), warning=True)
            raise
        old = params.spec
        async with ctx.client.edit(params):
            params.spec = spec
            params.metadata.labels |= rules.LABELS
            params.metadata.annotations |= rules.ANNOTATIONS
        if spec != old:
            ctx.log.info("set the default pod ranges", ranges=spec.range_names)
        self.on_repaired()

    async def _desired(self, params: ParamSet) -> ParamSetSpec:
        placement = await self._cloud.placement()
        # The second read asks for a range that cannot exist, and so is live.
        for ranges in ((), ("",)):
            subnet = await self._cloud.subnet(placement.subnet, ranges)
            if own_range := rules.cluster_range(subnet, self._cluster_cidr):
                pools = self.nodes.lister.index_values(_BY_RANGE)
                return rules.desired_spec(params.spec, placement, own_range, pools)
        state = "has no secondary range with that CIDR" if subnet else "does not exist"
        raise ClusterRangeNotFound(
            f"The cluster's pod range is {self._cluster_cidr}, but its subnet "
            f"{netctl.quoted(placement.subnet)} {state}. "
            "Correct --cluster-cidr, or subnetwork-name in gce.conf."
        )


def setup(host: Host) -> None:
    """Declare the controller."""
    default = host.shared(DefaultSet)
    sets = host.manager.controller(
        ParamSet,
        name="podranges",
        when=lambda change: change.key.name == DEFAULT_SET,
        writes_status=False,
        limiter=common.RETRIES,
    )
    sets.watch(default.nodes, lambda _: DEFAULT_SET, when=netctl.fields_changed)
    sets.allow(ParamSet, "patch", names=[DEFAULT_SET])
    sets.reconcile(default.reconcile)
    host.on_cloud_refresh(lambda: sets.enqueue(DEFAULT_SET))


def _pod_range(node: Node) -> str | None:
    return node.metadata.labels.get(rules.POD_RANGE_LABEL) or None


def _trim(node: Node) -> Node:
    """Keep one label, so that no other change to a Node counts as one."""
    labels = {rules.POD_RANGE_LABEL: _pod_range(node) or ""}
    return Node(metadata=netctl.ObjectMeta(name=node.name, labels=labels))
