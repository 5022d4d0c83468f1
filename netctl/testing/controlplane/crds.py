"""Installing CRDs, and telling who installed one."""

from collections.abc import Callable, Mapping
from typing import Any

from netctl.testing.controlplane.errors import RequestFailed

Request = Callable[..., Any]
Crd = Mapping[str, Any]

PATH = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
_AGGREGATED = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"


def is_served(request: Request, crd: Crd) -> bool:
    """Say whether each served version is in both forms of discovery, and can be listed."""
    spec = crd["spec"]
    group, plural = spec["group"], spec["names"]["plural"]
    aggregated = {
        version["version"]
        for item in request("GET", "/apis", headers={"Accept": _AGGREGATED})["items"]
        if item["metadata"]["name"] == group
        for version in item["versions"]
        if any(found["resource"] == plural for found in version.get("resources", ()))
    }
    versions = {version["name"] for version in spec["versions"] if version["served"]}
    # Stored objects cannot be listed while a conversion webhook is down, as it is at first.
    listable = spec.get("conversion", {}).get("strategy") != "Webhook"
    try:
        for version in versions:
            listed = request("GET", f"/apis/{group}/{version}")["resources"]
            if not any(found["name"] == plural for found in listed):
                return False
            if listable:
                # This is answered only once the server's watch cache for the kind is ready.
                request("GET", f"/apis/{group}/{version}/{plural}?resourceVersion=0")
    except RequestFailed:
        return False
    return versions <= aggregated


def written_by_others(request: Request, name: str, field_manager: str) -> Crd | None:
    """Return the installed CRD of this name, if another field manager has written to its spec."""
    found = request("GET", f"{PATH}?fieldSelector=metadata.name%3D{name}")["items"]
    for crd in found:
        writers = crd["metadata"].get("managedFields", ())
        if any(w["manager"] != field_manager and "f:spec" in w["fieldsV1"] for w in writers):
            return dict(crd)
    return None
