"""Whether the node subnet and the pod ranges can hold the nodes that are asked for.

Each pool counts with the nodes that it has or is promised, whichever is more, so one that shrinks
frees nothing until it has. On top of that, a pool that grows must be able to reach its autoscaling
limit. The limits of several pools may add up to more than there is room for.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from netctl import quoted
from netctl.admission import Finding
from netctl.cloud import GkeCluster
from netctl.controllers.managedcluster.preflight import edits
from netctl.controllers.managedcluster.preflight.primary import Primary
from netctl.controllers.managedcluster.spec.desired import Block, Desired, DesiredPool
from netctl.controllers.managedcluster.spec.values import parse_cidr
from netctl.controllers.managedcluster.state import State

_TOO_SMALL = "RangeTooSmall"
_RESERVED_ADDRESSES = 4
_DEFAULT_MAX_PODS = 110


class _Demand(NamedTuple):
    """What one pool takes, in nodes or in addresses."""

    now: int
    at_limit: int
    grows: bool

    def times(self, factor: int) -> "_Demand":
        return _Demand(self.now * factor, self.at_limit * factor, self.grows)


def shortages(
    desired: Desired, state: State, primary: Primary, cluster: GkeCluster | None
) -> Iterator[Finding]:
    """Check each range in which some pool is new or grows."""
    new = {pool.name for pool in edits.new_pools(desired, state)}
    demands = [_demand(pool, state, is_new=pool.name in new) for pool in desired.pools]
    if primary.subnet and (network := parse_cidr(primary.subnet.cidr)):
        room, nodes = network.num_addresses - _RESERVED_ADDRESSES, _needed(demands)
        if room < nodes:
            message = f"{quoted(primary.subnet.name)}, {network}, holds {room} nodes, not {nodes}"
            yield desired.network_finding(_TOO_SMALL, "subnets", message)

    blocks: dict[str, Block] = {}
    by_range: dict[str, list[_Demand]] = defaultdict(list)
    for pool, demand in zip(desired.pools, demands, strict=True):
        block = _pod_block(desired, pool, primary, cluster)
        identity = block.field if block.cidr.startswith("/") else block.cidr
        blocks.setdefault(identity, block)
        by_range[identity].append(demand.times(_addresses_per_node(pool.spec.max_pods)))
    for identity, block in blocks.items():
        cidr, needed = block.cidr, _needed(by_range[identity])
        network = parse_cidr(f"0.0.0.0{cidr}" if cidr.startswith("/") else cidr)
        if network and network.num_addresses < needed:
            cure = "widen it or lower maxPodsPerNode"
            if state.cluster:
                cure = "shrink another pool first, or add one with a pod range of its own"
            message = f"{cidr} has {network.num_addresses} addresses and the nodes take {needed}"
            yield Finding(block.field, _TOO_SMALL, f"{message}; {cure}")


def _demand(pool: DesiredPool, state: State, *, is_new: bool) -> _Demand:
    scaling = pool.spec.autoscaling
    promised = pool.replicas if is_new or not pool.autoscaled else 0
    now = max(promised, scaling.min_nodes if scaling else 0, 0 if is_new else pool.current_nodes)
    limit = scaling.max_nodes if scaling else promised
    earlier = state.accepted.get(pool.machine_pool, {}).get("replicas", 0)
    if scaling:
        earlier = state.accepted.get(pool.title, {}).get("scaling", {}).get("max_nodes", 0)
    return _Demand(now, max(now, limit), is_new or limit > earlier)


def _needed(demands: Sequence[_Demand]) -> int:
    """Give 0 if no pool grows, so that a range which is already overfull holds up no other edit."""
    headroom = [demand.at_limit - demand.now for demand in demands if demand.grows]
    return sum(demand.now for demand in demands) + max(headroom) if headroom else 0


def _pod_block(
    desired: Desired, pool: DesiredPool, primary: Primary, cluster: GkeCluster | None
) -> Block:
    """Find a pool's pod range. Its CIDR is empty if GKE has yet to choose it."""
    own = pool.spec.pod_range
    if not own:
        return Block("pod", (cluster and cluster.pod_cidr) or desired.pods.cidr, desired.pods.field)
    running = cluster.pools.get(pool.spec.name) if cluster else None
    name = own.name or (running.pod_range if running else "")
    cidr = primary.subnet.ranges.get(name) if primary.subnet else None
    return Block("pod", cidr or own.cidr, f"{pool.title} spec.nodeNetwork")


def _addresses_per_node(max_pods: int) -> int:
    return 1 << (2 * (max_pods or _DEFAULT_MAX_PODS) - 1).bit_length()
