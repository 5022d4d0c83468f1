"""Names, paths, URLs and versions of Compute's and GKE's resources."""

import re

from netctl.cloud.networks import Placement

#: What the links in Compute's replies begin with, whichever host was called.
LINK = "https://www.googleapis.com/compute/v1/"

_NAME = r"[a-z](?:[-a-z0-9]{0,61}[a-z0-9])?"
_PROJECT = r"(?:(?:https?://[^/\s]+|//[^/\s]+)(?:/compute/[^/\s]+)?/|/)?projects/(?P<project>[^/]+)"
_BARE = re.compile(_NAME)
_VPC = re.compile(rf"(?:(?:{_PROJECT}/)?global/networks/)?(?P<name>{_NAME})")
_SUBNET = re.compile(
    rf"(?:(?:{_PROJECT}/)?regions/(?P<region>[^/]+)/subnetworks/)?(?P<name>{_NAME})"
)
# A region ends with its number, and may have more than one dash before it: `u-france-east1`.
_ZONE = re.compile(r"(?P<region>[a-z]+(?:-[a-z]+)+[0-9]+)-[a-z0-9]+")
_GKE_RANGE = re.compile(r"gke-.+-(?:pods|services)-[0-9a-f]{4,}")
_VERSION = re.compile(r"(\d{1,4})\.(\d{1,4})(?:\.(\d{1,4})(?:-gke\.(\d{1,12}))?)?", re.ASCII)
_PROJECT_ID = re.compile(r"(?:[-a-z0-9.]{1,253}:)?[a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?")


def is_name(text: str) -> bool:
    """Say whether Compute allows `text` as the name of a resource, region or zone."""
    return _BARE.fullmatch(text) is not None


def is_project(text: str) -> bool:
    """Say whether `text` has the form of a project's id, domain-scoped or not, or its number."""
    return _PROJECT_ID.fullmatch(text) is not None


def last_part(link: str) -> str:
    """Give the bare name that ends a path or URL."""
    return link.rpartition("/")[2]


def region_of(location: str) -> str:
    """Give the region of a zone such as `us-central1-b`. A region is returned as it is."""
    zone = _ZONE.fullmatch(location)
    return zone["region"] if zone else location


def is_gke_range(name: str) -> bool:
    """Say whether a secondary range is named as those that GKE makes for one cluster's sole use."""
    return _GKE_RANGE.fullmatch(name) is not None


def parse_version(text: str) -> tuple[int, ...] | None:
    """Give the two to four numbers of a GKE version such as `1.33` or `1.33.2-gke.100`."""
    match = _VERSION.fullmatch(text)
    return tuple(int(part) for part in match.groups() if part) if match else None


def vpc_path(project: str, name: str) -> str:
    """Give a VPC's `projects/...` path."""
    return f"projects/{project}/global/networks/{name}"


def subnet_path(project: str, region: str, name: str) -> str:
    """Give a subnet's `projects/...` path."""
    return f"projects/{project}/regions/{region}/subnetworks/{name}"


def vpc_name(text: str, placement: Placement) -> str | None:
    """Turn a name, path or URL into a bare name; None unless it can be in the network project."""
    match = _VPC.fullmatch(text)
    if match and match["project"] in (None, placement.network_project):
        return match["name"]
    return None


def subnet_name(text: str, placement: Placement) -> str | None:
    """Like `vpc_name`, for a subnet, which must also be in the cluster's region."""
    match = _SUBNET.fullmatch(text)
    if (
        match
        and match["project"] in (None, placement.network_project)
        and match["region"] in (None, placement.region)
    ):
        return match["name"]
    return None
