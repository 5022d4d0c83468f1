"""GKE's clusters, node pools and operations."""

import base64
import re
from collections.abc import Callable
from ipaddress import IPv4Network

from netctl.cloud.gce.bodies import secondary_ranges
from netctl.cloud.names import is_name, last_part, region_of, subnet_path, vpc_path
from netctl.cloud.networks import ORDINARY_PURPOSES
from netctl.testing.gce.compute import Compute
from netctl.testing.gce.protocol import LINK, Exchange, Json, Refusal, not_found, path_of
from netctl.testing.gce.store import Store

_ROUTE = re.compile(
    r"(?P<parent>projects/[^/]+/locations/[^/]+)/(?P<collection>clusters|operations)"
    r"(?:/(?P<name>[^/]+)(?:/nodePools/(?P<pool>[^/]+))?)?"
)
_VERSION = "1.33.2-gke.100"
_AUTHORITY = base64.b64encode(b"The emulator's clusters serve nothing.\n").decode()
_PRIVATE = IPv4Network("10.0.0.0/9")
_USES = {"cluster": "/14", "services": "/20"}


class Gke:
    """Answers GKE requests from a `Store`."""

    def __init__(self, store: Store, compute: Compute) -> None:
        self._store, self._compute = store, compute
        self._added_ranges: dict[str, list[Json]] = {}

    def handle(self, call: Exchange, failure: Refusal | None) -> Json:
        """Answer `call`. A write that is accepted fails in its operation if `failure` is given."""
        route = _ROUTE.fullmatch(call.path)
        if not route:
            raise not_found(call.path)
        match call.method, route["collection"], bool(route["name"]), bool(route["pool"]):
            case "GET", "operations", True, False if call.path in self._store.operations:
                return self._store.operations[call.path]
            case "GET", "clusters", True, False:
                return self._store.get(call.path)
            case "POST", "clusters", False, False:
                return self._create(route["parent"], call.body.get("cluster", {}), failure)
            case "DELETE", "clusters", True, _:
                cluster = f"{route['parent']}/clusters/{route['name']}"
                return self._delete(cluster, route["pool"], failure)
        raise not_found(call.path)

    def remove(self, path: str) -> None:
        """Take a cluster away, with its instance groups and the ranges that were added for it."""
        cluster = self._store.resources.pop(path)
        for pool in cluster.get("nodePools", ()):
            self._remove_groups(pool)
        subnet = self._store.resources.get(cluster["networkConfig"]["subnetwork"], {})
        added = self._added_ranges.pop(path, [])
        if kept := [r for r in subnet.pop("secondaryIpRanges", ()) if r not in added]:
            subnet["secondaryIpRanges"] = kept

    def _create(self, parent: str, asked: Json, failure: Refusal | None) -> Json:
        _, project, _, location = parent.split("/")
        pools = asked.get("nodePools", [])
        names = [str(item.get("name", "")) for item in (asked, *pools)]
        if not pools or not all(is_name(name) and len(name) <= 40 for name in names):
            raise _bad("A cluster needs a node pool, and both need names of up to 40 characters.")
        path = f"{parent}/clusters/{asked['name']}"
        self._store.require_new(path)
        network, subnet = self._placement(project, region_of(location), asked)
        policy = self._allocate(path, network, subnet, asked.get("ipAllocationPolicy", {}))
        version = asked.get("initialClusterVersion", "")
        version = f"{version}-gke.100" if re.fullmatch(r"\d+\.\d+\.\d+", version) else _VERSION
        zones = (
            [location] if region_of(location) != location else [f"{location}-{z}" for z in "abc"]
        )
        cluster = self._store.resources[path] = asked | {
            "location": location,
            "status": "PROVISIONING",
            "network": last_part(network),
            "subnetwork": last_part(subnet),
            "networkConfig": {"network": network, "subnetwork": subnet},
            "ipAllocationPolicy": policy,
            "currentMasterVersion": version,
            "nodePools": [{"locations": zones} | p | {"status": "PROVISIONING"} for p in pools],
        }

        def work() -> None:
            cluster["endpoint"] = "192.0.2.1"
            cluster["masterAuth"] = {"clusterCaCertificate": _AUTHORITY}
            for pool in cluster["nodePools"]:
                pool["instanceGroupUrls"] = [
                    self._add_group(project, zone, cluster, pool) for zone in pool["locations"]
                ]
            for item in (cluster, *cluster["nodePools"]):
                item["status"] = "RUNNING"

        return self._begin("CREATE_CLUSTER", path, cluster, work, failure)

    def _placement(self, project: str, region: str, asked: Json) -> tuple[str, str]:
        network, subnet = asked.get("network", "default"), asked.get("subnetwork", "")
        network = path_of(network) if "/" in network else vpc_path(project, network)
        if network not in self._store.resources:
            raise _bad(f'Network "{last_part(network)}" does not exist.')
        self._compute.require_ready(network)
        if not subnet:
            if self._store.resources[network].get("autoCreateSubnetworks"):
                return network, self._compute.auto_subnet(network, region)
            raise _bad(
                f'Network "{last_part(network)}" uses manual subnet mode'
                " and requires specifying a subnetwork."
            )
        subnet = path_of(subnet) if "/" in subnet else subnet_path(project, region, subnet)
        found = self._compute.subnets_of(network).get(subnet)
        if not found:
            raise _bad(f'Subnetwork "{subnet}" is not valid for Network "{last_part(network)}".')
        if last_part(found["region"]) != region:
            raise _bad(f'Subnetwork "{subnet}" is not in the region {region}.')
        if found["purpose"] not in ORDINARY_PURPOSES:
            raise _bad(f'Subnetwork "{subnet}" is reserved for {found["purpose"]}.')
        self._compute.require_ready(subnet)
        return network, subnet

    def _allocate(self, path: str, network: str, subnet_at: str, asked: Json) -> Json:
        subnet, policy = self._store.resources[subnet_at], dict(asked)
        existing = {r["rangeName"]: r["ipCidrRange"] for r in subnet.get("secondaryIpRanges", ())}
        named = [name for use in _USES if (name := asked.get(f"{use}SecondaryRangeName"))]
        if len(set(named)) < len(named):
            raise _bad("Pods and services cannot use the same secondary range.")
        if unknown := [name for name in named if name not in existing]:
            raise _bad(f'Secondary range "{unknown[0]}" does not exist in "{subnet["name"]}".')
        wanted = {
            use: asked.get(f"{use}Ipv4CidrBlock") or default
            for use, default in _USES.items()
            if not asked.get(f"{use}SecondaryRangeName")
        }
        taken = [cidr for cidr in wanted.values() if not cidr.startswith("/")]
        self._compute.require_free(network, taken)
        added = {}
        for use, cidr in wanted.items():
            if cidr.startswith("/"):
                cidr = self._compute.free_range(network, _PRIVATE, int(cidr[1:]), taken)
                taken.append(cidr)
            name = policy[f"{use}SecondaryRangeName"] = f"gke-{use}-{next(self._store.ids)}"
            added[name] = cidr
        for use in _USES:
            policy[f"{use}Ipv4CidrBlock"] = (existing | added)[policy[f"{use}SecondaryRangeName"]]
        self._added_ranges[path] = secondary_ranges(added)
        subnet["secondaryIpRanges"] = secondary_ranges(existing | added)
        return policy

    def _delete(self, path: str, pool_name: str | None, failure: Refusal | None) -> Json:
        cluster = self._store.get(path)
        if self._store.busy(path):
            raise Refusal("failedPrecondition", "Cluster is running incompatible operation.")
        if pool_name is None:
            cluster["status"] = "STOPPING"
            return self._begin("DELETE_CLUSTER", path, cluster, lambda: self.remove(path), failure)
        pool = next((p for p in cluster["nodePools"] if p["name"] == pool_name), None)
        if pool is None:
            raise not_found(f"{path}/nodePools/{pool_name}")
        pool["status"] = "STOPPING"

        def work() -> None:
            self._remove_groups(pool)
            cluster["nodePools"].remove(pool)

        return self._begin("DELETE_NODE_POOL", path, pool, work, failure)

    def _begin(
        self, kind: str, path: str, subject: Json, work: Callable[[], None], failure: Refusal | None
    ) -> Json:
        def finish() -> Json:
            if failure:
                subject.update(status="ERROR", conditions=[{"message": failure.message}])
                return failure.in_gke_operation()
            if path in self._store.resources:
                work()
            return {}

        name = f"operation-{next(self._store.ids)}"
        operation = {"name": name, "operationType": kind}
        parent = path.rpartition("/clusters/")[0]
        return self._store.begin(f"{parent}/operations/{name}", operation, path, finish)

    def _add_group(self, project: str, zone: str, cluster: Json, pool: Json) -> str:
        stem = f"gke-{cluster['name'][:20]}-{pool['name'][:20]}-{next(self._store.ids)}"
        scope = f"projects/{project}/zones/{zone}"
        path = f"{scope}/instanceGroupManagers/{stem}-grp"
        nodes = range(pool.get("initialNodeCount", 0))
        instances = [{"instance": f"{LINK}{scope}/instances/{stem}-{n}"} for n in nodes]
        self._store.resources[path] = {"managedInstances": instances}
        return LINK + path

    def _remove_groups(self, pool: Json) -> None:
        for url in pool.get("instanceGroupUrls", ()):
            self._store.resources.pop(path_of(url), None)


def _bad(message: str) -> Refusal:
    return Refusal("badRequest", message)
