"""Where a GKE cluster goes in its network, and the secondary ranges that GKE adds for it."""

from collections.abc import Mapping
from ipaddress import IPv4Network

from netctl.cloud.gce.bodies import secondary_ranges
from netctl.cloud.names import is_gke_range, last_part, subnet_path, vpc_path
from netctl.cloud.networks import MANAGED_SERVICE_RANGE, ORDINARY_PURPOSES
from netctl.testing.gce.compute import Compute
from netctl.testing.gce.protocol import Json, bad_request, path_of
from netctl.testing.gce.store import Store

_PRIVATE = IPv4Network("10.0.0.0/9")
_POD_MASK = "/14"


class GkeNetwork:
    """A request takes its ranges from an `Allocation`, and commits that if it is accepted."""

    def __init__(self, store: Store, compute: Compute) -> None:
        self.store, self.compute = store, compute
        #: The path of the cluster or pool that each range was added for, by subnet and name.
        self.owners: dict[tuple[str, str], str] = {}

    def place(self, project: str, region: str, asked: Json) -> Json:
        """Give the paths of a new cluster's `network` and `subnetwork`."""
        network, subnet = asked.get("network", "default"), asked.get("subnetwork", "")
        network = path_of(network) if "/" in network else vpc_path(project, network)
        if network not in self.store.resources:
            raise bad_request(f'Network "{last_part(network)}" does not exist.')
        self.compute.require_ready(network)
        if not subnet:
            if not self.store.resources[network].get("autoCreateSubnetworks"):
                raise bad_request(
                    f'Network "{last_part(network)}" uses manual subnet mode'
                    " and requires specifying a subnetwork."
                )
            subnet = self.compute.auto_subnet(network, region)
        subnet = path_of(subnet) if "/" in subnet else subnet_path(project, region, subnet)
        found = self.compute.subnets_of(network).get(subnet)
        if not found:
            name = last_part(network)
            raise bad_request(f'Subnetwork "{subnet}" is not valid for Network "{name}".')
        if last_part(found["region"]) != region:
            raise bad_request(f'Subnetwork "{subnet}" is not in the region {region}.')
        if found["purpose"] not in ORDINARY_PURPOSES:
            raise bad_request(f'Subnetwork "{subnet}" is reserved for {found["purpose"]}.')
        self.compute.require_ready(subnet)
        return {"network": network, "subnetwork": subnet}

    def ranges(self, subnet: str) -> dict[str, str]:
        """Give a subnet's secondary CIDRs by name."""
        found = self.store.resources.get(subnet, {}).get("secondaryIpRanges", ())
        return {entry["rangeName"]: entry["ipCidrRange"] for entry in found}

    def set_ranges(self, subnet: str, ranges: Mapping[str, str]) -> None:
        """Replace a subnet's secondary ranges. Like Compute, leave out an empty list."""
        found = self.store.resources.get(subnet, {})
        found.pop("secondaryIpRanges", None)
        if ranges:
            found["secondaryIpRanges"] = secondary_ranges(ranges)

    def release(self, path: str) -> None:
        """Remove the ranges that were added for a pool, or for a cluster and its pools."""
        for (subnet, name), owner in list(self.owners.items()):
            if f"{owner}/".startswith(f"{path}/"):
                del self.owners[subnet, name]
                self.set_ranges(subnet, {n: c for n, c in self.ranges(subnet).items() if n != name})


class Allocation:
    """The ranges that one request uses in the subnet of the cluster at `path`."""

    def __init__(self, network: GkeNetwork, path: str, placement: Json) -> None:
        self._network, self._path = network, path
        self._vpc, self._subnet = placement["network"], placement["subnetwork"]
        self._ranges = network.ranges(self._subnet)
        self._added: dict[str, str] = {}
        self._taken: list[str] = []

    def for_cluster(self, asked: Json) -> Json:
        """Give a new cluster's `ipAllocationPolicy`."""
        policy = dict(asked.get("ipAllocationPolicy", {}))
        pods, services = (policy.get(f"{k}SecondaryRangeName") for k in ("cluster", "services"))
        if pods and pods == services:
            raise bad_request("Pods and services cannot use the same secondary range.")
        if control_plane := asked.get("privateClusterConfig", {}).get("masterIpv4CidrBlock"):
            self._take(control_plane)
        wanted = [("cluster", "pods", policy.get("clusterIpv4CidrBlock", _POD_MASK))]
        cidr = policy.setdefault("servicesIpv4CidrBlock", str(MANAGED_SERVICE_RANGE))
        if services or not _is_managed(cidr):
            wanted.append(("services", "services", cidr))
        # Fixed CIDRs go first, so that one chosen for a mask cannot get in their way.
        for key, use, cidr in sorted(wanted, key=lambda entry: entry[2].startswith("/")):
            name = policy.get(f"{key}SecondaryRangeName") or self._add(self._path, use, cidr)
            policy |= {f"{key}SecondaryRangeName": name, f"{key}Ipv4CidrBlock": self._use(name)}
        return policy

    def for_pool(self, pool: Json, policy: Json) -> Json:
        """Give a new pool's `networkConfig`, in a cluster with this `ipAllocationPolicy`."""
        asked = pool.get("networkConfig", {})
        name = asked.get("podRange", "")
        if asked.get("createPodRange"):
            owner = f"{self._path}/nodePools/{pool['name']}"
            name = self._add(owner, "pods", asked.get("podIpv4CidrBlock", _POD_MASK), name)
        elif "podIpv4CidrBlock" in asked:
            raise bad_request("A pod CIDR applies only with createPodRange.")
        name = name or policy["clusterSecondaryRangeName"]
        if name == policy.get("servicesSecondaryRangeName"):
            raise bad_request("Pods and services cannot use the same secondary range.")
        return {"podRange": name, "podIpv4CidrBlock": self._use(name)}

    def commit(self) -> None:
        """Add the new ranges to the subnet."""
        self._network.set_ranges(self._subnet, self._ranges)
        self._network.owners |= {(self._subnet, n): owner for n, owner in self._added.items()}

    def _use(self, name: str) -> str:
        if name not in self._ranges:
            raise bad_request(f'Secondary range "{name}" does not exist in "{self._subnet}".')
        owner = self._added.get(name) or self._network.owners.get((self._subnet, name))
        ours = f"{owner}/".startswith(f"{self._path}/")
        if (owner or is_gke_range(name)) and not ours:
            raise bad_request(f'Secondary range "{name}" is managed by GKE for another cluster.')
        return self._ranges[name]

    def _add(self, owner: str, use: str, cidr: str, name: str = "") -> str:
        if self._subnet.split("/")[1] != self._path.split("/")[1]:
            raise bad_request(f"On a Shared VPC, {use} need an existing secondary range.")
        if name in self._ranges:
            raise bad_request(f'Secondary range "{name}" exists already.')
        if cidr.startswith("/"):
            cidr = self._network.compute.free_range(self._vpc, _PRIVATE, int(cidr[1:]), self._taken)
        self._take(cidr)
        name = name or f"gke-{last_part(owner)}-{use}-{next(self._network.store.ids):08x}"
        self._ranges[name], self._added[name] = cidr, owner
        return name

    def _take(self, cidr: str) -> None:
        self._taken.append(cidr)
        self._network.compute.require_free(self._vpc, self._taken)


def _is_managed(cidr: str) -> bool:
    try:
        return IPv4Network(cidr).subnet_of(MANAGED_SERVICE_RANGE)
    except ValueError:
        return False
