"""Compute's networks, subnets, routers, instance groups and operations."""

import re
import uuid
from collections.abc import Callable
from ipaddress import IPv4Network

from netctl.cloud.names import LINK, is_name, last_part, subnet_path, vpc_path
from netctl.cloud.networks import AUTO_MODE_RANGE, PROXY_ONLY_PURPOSES
from netctl.testing.gce.protocol import Exchange, Json, Refusal, not_found, path_of
from netctl.testing.gce.store import Store

_ROUTE = re.compile(
    r"(?P<scope>projects/(?P<project>[^/]+)/(?:global|aggregated|(?:regions|zones)/[^/]+))"
    r"/(?P<collection>[a-zA-Z]+)(?:/(?P<name>[^/]+)(?P<action>/listManagedInstances)?)?"
)
_WRITABLE = ("networks", "subnetworks", "routers")
_NETWORK_FILTER = re.compile(r'network = "([^"]+)"')
_AUTO_REGIONS = ("us-central1", "europe-west1", "asia-east1")


def ranges_of(subnet: Json) -> list[str]:
    """List a subnet's primary and secondary CIDRs."""
    return [r.get("ipCidrRange", "") for r in (subnet, *subnet.get("secondaryIpRanges", ()))]


class Compute:
    """Answers Compute requests from a `Store`."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._by_request_id: dict[str, Json] = {}
        self.project_numbers: dict[str, str] = {}

    def handle(self, call: Exchange, page_size: int, failure: Refusal | None) -> Json:
        """Answer `call`. A write that is accepted fails in its operation if `failure` is given."""
        if re.fullmatch(r"projects/[^/]+", call.path):
            project = last_part(call.path)
            return {"kind": "compute#project", "name": self.project_numbers.get(project, project)}
        route = _ROUTE.fullmatch(call.path)
        if not route:
            raise not_found(call.path)
        match call.method, route["collection"], bool(route["name"]):
            case "GET", "operations", True if call.path in self._store.operations:
                return self._store.operations[call.path]
            case "GET", "networks" | "subnetworks" | "routers", True:
                return self._shown(call.path)
            case "GET", "subnetworks", False if route["scope"].endswith("/aggregated"):
                return self._aggregated(call, route["project"], page_size)
            case "GET", "networks" | "subnetworks", False:
                return _page(call, self._under(call.path + "/"), page_size)
            case "POST", "instanceGroupManagers", True if route["action"]:
                group = self._store.get(call.path.removesuffix(route["action"]))
                return _page(call, group["managedInstances"], page_size, "managedInstances")
            case ("POST", collection, False) | ("DELETE", collection, True) if (
                collection in _WRITABLE
            ):
                return self._write(call, route["scope"], failure)
        raise not_found(call.path)

    def put_network(self, path: str, fields: Json) -> None:
        """Store a network as it is given, with its automatic subnets if it is in auto mode."""
        self._put(path, "compute#network", fields)
        if fields.get("autoCreateSubnetworks"):
            for region in _AUTO_REGIONS:
                self.auto_subnet(path, region)

    def put_subnet(self, path: str, fields: Json) -> None:
        """Store a subnet as it is given. Like Compute, leave out what is empty."""
        links = {
            "network": LINK + path_of(fields["network"]),
            "region": LINK + path.rpartition("/subnetworks/")[0],
        }
        given = {key: value for key, value in fields.items() if value}
        self._put(path, "compute#subnetwork", {"purpose": "PRIVATE"} | given | links)

    def auto_subnet(self, network: str, region: str) -> str:
        """Give the path of an auto-mode network's subnet, which is made when first needed."""
        path = subnet_path(network.split("/")[1], region, last_part(network))
        if path not in self._store.resources:
            cidr = self.free_range(network, AUTO_MODE_RANGE, 20, [])
            self.put_subnet(path, {"network": network, "ipCidrRange": cidr})
        return path

    def subnets_of(self, network: str) -> dict[str, Json]:
        """Return a network's subnets by path."""
        subnets = self._store.of_type("subnetworks")
        return {path: s for path, s in subnets.items() if s["network"] == LINK + network}

    def free_range(self, network: str, within: IPv4Network, mask: int, also: list[str]) -> str:
        """Find a range that overlaps neither the network's nor those in `also`."""
        taken = self._taken(network) + [IPv4Network(cidr) for cidr in also]
        for candidate in within.subnets(new_prefix=max(mask, within.prefixlen)):
            if not any(candidate.overlaps(other) for other in taken):
                return str(candidate)
        raise Refusal("badRequest", f"The network has no free /{mask} in {within}.")

    def require_free(self, network: str, cidrs: list[str]) -> None:
        """Refuse ranges that are malformed, or overlap each other or the network's."""
        taken = self._taken(network)
        for cidr in cidrs:
            try:
                wanted = IPv4Network(cidr)
            except ValueError:
                raise Refusal("invalid", f"Invalid IPCidrRange: '{cidr}'.") from None
            if other := next((other for other in taken if wanted.overlaps(other)), None):
                raise Refusal("invalid", f"Invalid IPCidrRange: {cidr} conflicts with {other}.")
            taken.append(wanted)

    def require_ready(self, path: str) -> None:
        """Refuse if the resource is missing or an operation is changing it."""
        self._store.get(path)
        if self._store.running_on(path):
            raise Refusal("resourceNotReady", f"The resource '{path}' is not ready")

    def _taken(self, network: str) -> list[IPv4Network]:
        subnets = self.subnets_of(network).values()
        return [IPv4Network(cidr) for subnet in subnets for cidr in ranges_of(subnet)]

    def _put(self, path: str, kind: str, fields: Json) -> None:
        identity = {"kind": kind, "id": str(next(self._store.ids)), "selfLink": LINK + path}
        self._store.resources[path] = fields | identity | {"name": last_part(path)}

    def _shown(self, path: str) -> Json:
        resource = self._store.get(path)
        subnets = self.subnets_of(path) if "/global/networks/" in path else {}
        return resource | ({"subnetworks": [LINK + p for p in subnets]} if subnets else {})

    def _under(self, prefix: str) -> list[Json]:
        return [self._shown(p) for p in sorted(self._store.resources) if p.startswith(prefix)]

    def _aggregated(self, call: Exchange, project: str, page_size: int) -> Json:
        subnets = self._store.of_type("subnetworks")
        if "filter" in call.query:
            if not (network := _NETWORK_FILTER.fullmatch(call.query["filter"])):
                raise Refusal("invalid", "The emulator filters only by network.")
            subnets = self.subnets_of(network[1].removeprefix(LINK))
        listed = [subnets[p] for p in sorted(subnets) if p.startswith(f"projects/{project}/")]
        page = _page(call, listed, page_size)
        scopes: Json = {"regions/empty-region1": {"warning": {"code": "NO_RESULTS_ON_PAGE"}}}
        for subnet in page.get("items", ()):
            scope = scopes.setdefault(f"regions/{last_part(subnet['region'])}", {"subnetworks": []})
            scope["subnetworks"].append(subnet)
        return page | {"items": scopes}

    def _write(self, call: Exchange, scope: str, failure: Refusal | None) -> Json:
        request_id = call.query.get("requestId", "")
        if request_id in self._by_request_id:
            return self._by_request_id[request_id]
        if request_id and not _is_request_id(request_id):
            raise Refusal("invalid", "Invalid value for field 'requestId': must be a UUID.")
        inserting = call.method == "POST"
        target = f"{call.path}/{call.body.get('name')}" if inserting else call.path
        if inserting:
            self._insert(target, call.body)
        else:
            self.require_ready(target)
            self._require_unused(target)

        def work() -> Json:
            if inserting == bool(failure):
                self.remove(target)
            return failure.in_compute_operation() if failure else {}

        operation = {
            "kind": "compute#operation",
            "name": f"operation-{next(self._store.ids)}",
            "operationType": "insert" if inserting else "delete",
            "targetLink": LINK + target,
        }
        if "/regions/" in scope:
            operation["region"] = LINK + scope
        if request_id:
            operation["clientOperationId"] = request_id
            self._by_request_id[request_id] = operation
        return self._store.begin(f"{scope}/operations/{operation['name']}", operation, target, work)

    def remove(self, path: str) -> None:
        """Take a subnet away, or a network with its subnets, whoever uses it."""
        for gone in (path, *self.subnets_of(path)):
            self._store.resources.pop(gone, None)

    def _insert(self, path: str, body: Json) -> None:
        if not is_name(str(body.get("name", ""))):
            raise Refusal("invalid", "Invalid value for field 'resource.name'.")
        self._store.require_new(path)
        put: Callable[[str, Json], None] = self.put_network
        if "/global/networks/" in path:
            if "autoCreateSubnetworks" not in body:
                raise Refusal("invalid", "Creation of legacy mode networks is deprecated.")
            if not 1300 <= body.get("mtu", 1460) <= 8896:
                raise Refusal("invalid", "Invalid value for field 'resource.mtu'.")
        elif "/routers/" in path:
            self._check_router(path, body)
            put = self._put_router
        else:
            network = path_of(body.get("network", ""))
            self.require_ready(network)
            self.require_free(network, ranges_of(body))
            proxy_only = body.get("purpose") in PROXY_ONLY_PURPOSES
            if proxy_only != ("role" in body) or (proxy_only and "logConfig" in body):
                raise Refusal("invalid", "Proxy-only subnets alone have a role, and no flow logs.")
            put = self.put_subnet
        put(path, body)

    def _check_router(self, path: str, body: Json) -> None:
        network, nats = path_of(body.get("network", "")), body.get("nats", [])
        self.require_ready(network)
        for nat in nats:
            if not nat.keys() >= {"name", "natIpAllocateOption", "sourceSubnetworkIpRangesToNat"}:
                raise Refusal("invalid", "A NAT needs a name, addresses and source ranges.")
        region = path.rpartition("/")[0]
        for other, router in self._store.of_type("routers").items():
            if other.startswith(f"{region}/") and path_of(router["network"]) == network:
                nats = [*nats, *router.get("nats", ())]
        sources = [nat["sourceSubnetworkIpRangesToNat"] for nat in nats]
        if len(sources) > 1 and "ALL_SUBNETWORKS_ALL_IP_RANGES" in sources:
            raise Refusal("invalid", "A NAT for all ranges must be the only one in its region.")

    def _put_router(self, path: str, fields: Json) -> None:
        self._put(path, "compute#router", fields | {"network": LINK + path_of(fields["network"])})

    def _require_unused(self, path: str) -> None:
        users = [
            user
            for user, cluster in self._store.of_type("clusters").items()
            if path in cluster.get("networkConfig", {}).values()
        ]
        users += [
            user
            for collection in ("firewalls", "routers")
            for user, found in self._store.of_type(collection).items()
            if path_of(found["network"]) == path
        ]
        users += [subnet for subnet in self.subnets_of(path) if not self._is_automatic(subnet)]
        if users:
            raise Refusal(
                "resourceInUseByAnotherResource",
                f"The resource '{path}' is already being used by '{users[0]}'",
            )
        if "/subnetworks/" in path and self._is_automatic(path):
            raise Refusal("invalid", "Cannot delete auto subnetwork from an auto mode network.")

    def _is_automatic(self, path: str) -> bool:
        network = path_of(self._store.resources[path]["network"])
        auto_mode = self._store.resources.get(network, {}).get("autoCreateSubnetworks")
        return bool(auto_mode) and network == vpc_path(path.split("/")[1], last_part(path))


def _page(call: Exchange, items: list[Json], page_size: int, key: str = "items") -> Json:
    start = int(call.query.get("pageToken", 0))
    end = start + min(page_size, int(call.query.get("maxResults", 500)))
    page: Json = {key: items[start:end]} if items[start:end] else {}
    return page | ({"nextPageToken": str(end)} if end < len(items) else {})


def _is_request_id(text: str) -> bool:
    try:
        return uuid.UUID(text).int != 0
    except ValueError:
        return False
