"""`podranges`: keeps the cluster's subnet and pod ranges in the GKENetworkParamSet `default`."""

from __future__ import annotations

import netctl
from netctl.controllers import common
from netctl.controllers.host import Host
from netctl.controllers.kinds import DEFAULT_PARAM_SET, ParamSet, ParamSetSpec
from netctl.controllers.podranges import rules

_BY_RANGE = "range"


class Node(netctl.Resource, api_version="v1"):
    """Watched as metadata only."""


class ClusterRangeNotFound(netctl.NetctlError):
    """No secondary range of the cluster's subnet has the CIDR that `--cluster-cidr` gives."""


class DefaultSpec:
    """Works out, from the cloud and the Nodes, the spec that `default` should have."""

    def __init__(self, host: Host) -> None:
        self._cluster_cidr, self._cloud = host.cluster_cidr, host.networks
        self.nodes = host.manager.informer(Node, labels=rules.POD_RANGE_LABEL, transform=_trim)
        self.nodes.add_index(_BY_RANGE, _pod_range)

    async def matches(self, param_set: ParamSet) -> bool:
        """Say whether the stored spec is known to be right. Raises `CloudError`."""
        try:
            return self.nodes.synced and param_set.spec == await self.desired(param_set)
        except ClusterRangeNotFound:
            return False

    async def desired(self, param_set: ParamSet) -> ParamSetSpec:
        """Return the spec to have. Raises `CloudError` or `ClusterRangeNotFound`."""
        placement = await self._cloud.placement()
        # The cache reads live when it lacks a range that is asked for, and none has an empty name.
        # So the first pass uses the cache, and the second asks the cloud.
        for ranges in ((), ("",)):
            subnet = await self._cloud.subnet(placement.subnet, ranges)
            if own_range := rules.cluster_range(subnet, self._cluster_cidr):
                pools = self.nodes.lister.index_values(_BY_RANGE)
                return rules.desired_spec(param_set.spec, placement, own_range, pools)
        state = "has no secondary range with that CIDR" if subnet else "does not exist"
        raise ClusterRangeNotFound(
            f"The cluster's pod range is {self._cluster_cidr}, but its subnet "
            f"{netctl.quoted(placement.subnet)} {state}. "
            "Correct --cluster-cidr, or subnetwork-name in gce.conf."
        )


def setup(
    host: Host, default_spec: DefaultSpec, validator: netctl.Controller[ParamSet] | None
) -> None:
    """Declare the controller. `validator` waits for the right spec, and is woken once it is."""
    controller = host.manager.controller(
        ParamSet,
        name="podranges",
        when=lambda change: change.key.name == DEFAULT_PARAM_SET,
        writes_status=False,
        limiter=common.RETRIES,
        field_validation=common.FIELD_VALIDATION,
        sharded=False,  # it has one key, and works with `validator`
    )
    controller.watch(default_spec.nodes, lambda _: DEFAULT_PARAM_SET, when=netctl.fields_changed)
    controller.allow(ParamSet, "patch", names=[DEFAULT_PARAM_SET])
    host.on_cloud_refresh(lambda: controller.enqueue(DEFAULT_PARAM_SET))

    @controller.reconcile
    async def reconcile(param_set: ParamSet, ctx: netctl.Context) -> None:
        if not rules.is_managed(param_set):
            return
        try:
            spec = await default_spec.desired(param_set)
        except ClusterRangeNotFound as error:
            ctx.event(param_set, "ClusterPodRangeNotFound", str(error), warning=True)
            raise
        old = param_set.spec
        async with ctx.client.edit(param_set):
            param_set.spec = spec
            param_set.metadata.labels |= rules.LABELS
            param_set.metadata.annotations |= rules.ANNOTATIONS
        if spec != old:
            ctx.log.info("set the default pod ranges", ranges=spec.range_names)
        if validator:
            validator.enqueue(DEFAULT_PARAM_SET)


def _pod_range(node: Node) -> str | None:
    return node.metadata.labels.get(rules.POD_RANGE_LABEL) or None


def _trim(node: Node) -> Node:
    """Keep only the pod range label, so that other changes to a Node cause no reconcile."""
    labels = {rules.POD_RANGE_LABEL: _pod_range(node) or ""}
    return Node(metadata=netctl.ObjectMeta(name=node.name, labels=labels))
