"""GKE's clusters, node pools and operations."""

import base64
import copy
import re
from collections.abc import Callable

from netctl.cloud.names import LINK, last_part, region_of
from netctl.testing.gce import gke_rules as rules
from netctl.testing.gce.compute import Compute
from netctl.testing.gce.gke_network import Allocation, GkeNetwork
from netctl.testing.gce.protocol import Exchange, Json, Refusal, bad_request, not_found, path_of
from netctl.testing.gce.store import Store

_ROUTE = re.compile(
    r"(?P<path>(?P<parent>projects/[^/]+/locations/[^/]+)/clusters(?P<cluster>/[^/:]+)?)"
    r"(?P<pools>/nodePools(?:/(?P<pool>[^/:]+))?)?(?::(?P<verb>\w+))?"
)
_AUTHORITY = base64.b64encode(b"The emulator's clusters serve nothing.\n").decode()


class Gke:
    """Answers GKE requests from a `Store`. A cluster has one operation at a time."""

    def __init__(self, store: Store, compute: Compute) -> None:
        self._store, self._network = store, GkeNetwork(store, compute)

    def handle(self, call: Exchange, failure: Refusal | None) -> Json:
        """Answer `call`. A write that is accepted fails in its operation if `failure` is given."""
        if call.method == "GET" and call.path in self._store.operations:
            return self._store.operations[call.path]
        route = _ROUTE.fullmatch(call.path)
        if route and call.method == "GET" and route["cluster"] and not route["pools"]:
            return self._store.get(call.path)
        if not route or call.method == "GET":
            raise not_found(call.path)
        path, body = route["path"], copy.deepcopy(call.body)
        if not route["cluster"]:
            return self._create(route["parent"], body.get("cluster", {}), failure)
        cluster = self._store.get(path)
        if other := self._store.running_on(path):
            raise Refusal(
                "failedPrecondition", f"Cluster is running incompatible operation {other}."
            )
        if not route["pools"]:
            if call.method == "DELETE":
                return self._begin(
                    "DELETE_CLUSTER", path, cluster, lambda: self.remove(path), failure
                )
            kind, changes = self._cluster_changes(cluster, route["verb"], body)
            return self._begin(kind, path, cluster, lambda: cluster.update(changes), failure)
        if cluster.get("autopilot", {}).get("enabled"):
            raise bad_request("Autopilot node pools cannot be accessed or modified.")
        if not route["pool"]:
            return self._add_pool(path, cluster, body.get("nodePool", {}), failure)
        pool = next((p for p in cluster["nodePools"] if p["name"] == route["pool"]), None)
        if pool is None:
            raise not_found(f"{path}/nodePools/{route['pool']}")
        if call.method == "DELETE":
            return self._delete_pool(path, cluster, pool, failure)
        return self._update_pool(path, pool, route["verb"], body, failure)

    def remove(self, path: str) -> None:
        """Take a cluster away, with its instance groups and the ranges that were added for it."""
        for pool in self._store.resources.pop(path).get("nodePools", ()):
            self._remove_groups(pool)
        self._network.release(path)

    def _create(self, parent: str, asked: Json, failure: Refusal | None) -> Json:
        _, project, _, location = parent.split("/")
        rules.check_cluster(asked, location)
        path = f"{parent}/clusters/{asked['name']}"
        self._store.require_new(path)
        placement = self._network.place(project, region_of(location), asked)
        allocation = Allocation(self._network, path, placement)
        cluster = asked | {
            "location": location,
            "network": last_part(placement["network"]),
            "subnetwork": last_part(placement["subnetwork"]),
            "networkConfig": asked.get("networkConfig", {}) | placement,
            "ipAllocationPolicy": allocation.for_cluster(asked),
            "currentMasterVersion": rules.resolve_version(asked.get("initialClusterVersion", "")),
            "labelFingerprint": self._fingerprint(),
        }
        pools = [_new_pool(pool, cluster, allocation) for pool in asked.get("nodePools", ())]
        allocation.commit()
        cluster["nodePools"] = pools
        self._store.resources[path] = cluster

        def work() -> None:
            cluster["endpoint"] = "192.0.2.1"
            cluster["masterAuth"] = {"clusterCaCertificate": _AUTHORITY}
            for pool in pools:
                self._start_pool(path, pool)

        return self._begin("CREATE_CLUSTER", path, cluster, work, failure)

    def _cluster_changes(self, cluster: Json, verb: str | None, body: Json) -> tuple[str, Json]:
        """Check an update, and give its operation's type and the fields that it replaces."""
        if verb == "setResourceLabels":
            if body.get("labelFingerprint") != cluster["labelFingerprint"]:
                raise Refusal("failedPrecondition", "The label fingerprint is out of date.")
            labels = body.get("resourceLabels", {})
            rules.check_labels(labels)
            return "SET_LABELS", {"resourceLabels": labels, "labelFingerprint": self._fingerprint()}
        kind = "UPDATE_CLUSTER"
        match list(body.get("update", {}).items()):
            case [("desiredMasterVersion", asked)]:
                version = rules.resolve_version(asked)
                new, old = rules.numbers(version), rules.numbers(cluster["currentMasterVersion"])
                if not old[1] <= new[1] <= old[1] + 1:
                    raise bad_request("A control plane moves up by one minor version at a time.")
                kind, changes = "UPGRADE_MASTER", Json(currentMasterVersion=version)
            case [("desiredReleaseChannel", channel)]:
                if "autopilot" in cluster and channel.get("channel") == "UNSPECIFIED":
                    raise bad_request("An Autopilot cluster must be in a release channel.")
                changes = {"releaseChannel": channel}
            case [("desiredControlPlaneEndpointsConfig", {"ipEndpointsConfig": asked})]:
                before = cluster.get("controlPlaneEndpointsConfig", {}).get("ipEndpointsConfig", {})
                rules.check_endpoints(before | asked)
                changes = {"controlPlaneEndpointsConfig": {"ipEndpointsConfig": before | asked}}
            case _:
                raise bad_request("Exactly one update that the emulator knows must be given.")
        for pool in cluster["nodePools"]:
            rules.check_pool(pool, cluster | changes)
        return kind, changes

    def _add_pool(self, path: str, cluster: Json, asked: Json, failure: Refusal | None) -> Json:
        if any(pool["name"] == asked.get("name") for pool in cluster["nodePools"]):
            raise Refusal("alreadyExists", f"Already exists: {path}/nodePools/{asked['name']}.")
        allocation = Allocation(self._network, path, cluster["networkConfig"])
        pool = _new_pool(asked, cluster, allocation)
        allocation.commit()
        cluster["nodePools"].append(pool)
        return self._begin(
            "CREATE_NODE_POOL", path, pool, lambda: self._start_pool(path, pool), failure
        )

    def _update_pool(
        self, path: str, pool: Json, verb: str | None, body: Json, failure: Refusal | None
    ) -> Json:
        cluster = self._store.get(path)
        if verb == "setSize":
            if (count := body.get("nodeCount", -1)) < 0:
                raise bad_request("nodeCount is required, and may not be negative.")
            return self._begin(
                "SET_NODE_POOL_SIZE", path, pool, lambda: self._resize(pool, count), failure
            )
        kind = "UPDATE_CLUSTER"
        match verb, list(body.items()):
            case "setAutoscaling", [("autoscaling", limits)]:
                changes = {"autoscaling": limits}
            case None, [("nodeVersion", asked)]:
                version = rules.resolve_version(asked, cluster["currentMasterVersion"])
                kind, changes = "UPGRADE_NODES", {"version": version}
            case None, [("labels" | "resourceLabels" as key, wrapper)]:
                changes = {"config": rules.node_config(pool, {key: wrapper.get("labels", {})})}
            case None, [("taints", wrapper)]:
                changes = {"config": rules.node_config(pool, {"taints": wrapper.get("taints", [])})}
            case _:
                raise bad_request("Exactly one update that the emulator knows must be given.")
        rules.check_pool(pool | changes, cluster)
        return self._begin(kind, path, pool, lambda: pool.update(changes), failure)

    def _delete_pool(self, path: str, cluster: Json, pool: Json, failure: Refusal | None) -> Json:
        def work() -> None:
            self._remove_groups(pool)
            self._network.release(f"{path}/nodePools/{pool['name']}")
            cluster["nodePools"].remove(pool)

        return self._begin("DELETE_NODE_POOL", path, pool, work, failure)

    def _begin(
        self, kind: str, path: str, subject: Json, work: Callable[[], None], failure: Refusal | None
    ) -> Json:
        """Start an operation on the cluster at `path`. `subject` is that cluster, or its pool."""
        statuses = {"CREATE": "PROVISIONING", "DELETE": "STOPPING"}
        status = subject["status"] = statuses.get(kind.partition("_")[0], "RECONCILING")

        def finish() -> Json:
            subject["status"] = "RUNNING"
            if failure:
                if status != "RECONCILING":  # a failed update leaves things as they were
                    subject.update(status="ERROR", conditions=[{"message": failure.message}])
                return failure.in_gke_operation()
            if path in self._store.resources:
                work()
            return {}

        name = f"operation-{next(self._store.ids)}"
        operation = {"name": name, "operationType": kind}
        parent = path.rpartition("/clusters/")[0]
        return self._store.begin(f"{parent}/operations/{name}", operation, path, finish)

    def _start_pool(self, path: str, pool: Json) -> None:
        stem = f"gke-{last_part(path)[:20]}-{pool['name'][:20]}"
        zones = (f"projects/{path.split('/')[1]}/zones/{zone}" for zone in pool["locations"])
        groups = [f"{z}/instanceGroupManagers/{stem}-{next(self._store.ids)}-grp" for z in zones]
        pool.update(status="RUNNING", instanceGroupUrls=[LINK + group for group in groups])
        self._resize(pool, pool.get("initialNodeCount", 0))

    def _resize(self, pool: Json, count: int) -> None:
        for url in pool.get("instanceGroupUrls", ()):
            stem = url.removesuffix("-grp").replace("/instanceGroupManagers/", "/instances/")
            instances = [{"instance": f"{stem}-{number}"} for number in range(count)]
            self._store.resources[path_of(url)] = {"managedInstances": instances}

    def _remove_groups(self, pool: Json) -> None:
        for url in pool.get("instanceGroupUrls", ()):
            self._store.resources.pop(path_of(url), None)

    def _fingerprint(self) -> str:
        return f"{next(self._store.ids):08x}"


def _new_pool(asked: Json, cluster: Json, allocation: Allocation) -> Json:
    """Check a pool to create, and fill in what GKE chooses."""
    location = cluster["location"]
    zones = [f"{location}-{z}" for z in "abc"] if region_of(location) == location else [location]
    version = rules.resolve_version(asked.get("version", ""), cluster["currentMasterVersion"])
    pool = {"locations": zones} | asked | {"version": version, "status": "PROVISIONING"}
    pool["config"] = rules.node_config({}, asked.get("config", {}))
    rules.check_pool(pool, cluster)
    return pool | {"networkConfig": allocation.for_pool(pool, cluster["ipAllocationPolicy"])}
