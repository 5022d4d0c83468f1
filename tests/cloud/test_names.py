import pytest

from netctl.cloud import Placement, is_gke_range, parse_version, region_of, subnet_name, vpc_name

HERE = Placement("service", "host", "us-central1", "main", "nodes")
URL = "https://www.googleapis.com/compute/v1/"
SUBNET = "projects/host/regions/us-central1/subnetworks/a"

SUBNETS = {
    "name": ("a", "a"),
    "longest": ("a" * 63, "a" * 63),
    "path": (SUBNET, "a"),
    "partial-path": ("regions/us-central1/subnetworks/a", "a"),
    "url": (URL + SUBNET, "a"),
    "too-long": ("a" * 64, None),
    "empty": ("", None),
    "upper-case": ("ok_Bad", None),
    "line-break": ("a\n", None),
    "query": ("a?b", None),
    "two-parts": ("a/b", None),
    "service-project": (SUBNET.replace("host", "service"), None),
    "other-region": (SUBNET.replace("central", "east"), None),
    "a-network": ("projects/host/global/networks/a", None),
}
VPCS = {
    "name": ("a", "a"),
    "partial-path": ("global/networks/a", "a"),
    "url": (URL + "projects/host/global/networks/a", "a"),
    "other-project": ("projects/service/global/networks/a", None),
    "a-subnet": (SUBNET, None),
}


@pytest.mark.parametrize(("text", "name"), SUBNETS.values(), ids=SUBNETS)
def test_subnet_name(text, name):
    assert subnet_name(text, HERE) == name


@pytest.mark.parametrize(("text", "name"), VPCS.values(), ids=VPCS)
def test_vpc_name(text, name):
    assert vpc_name(text, HERE) == name


@pytest.mark.parametrize("location", ["us-central1", "us-central1-b"])
def test_region_of(location):
    assert region_of(location) == "us-central1"


@pytest.mark.parametrize(
    ("location", "region"),
    [
        ("u-france-east1", "u-france-east1"),
        ("u-france-east1-a", "u-france-east1"),
        ("europe-west10-b", "europe-west10"),
        ("us-central1-ai1a", "us-central1"),
    ],
)
def test_region_ends_with_its_number(location, region):
    assert region_of(location) == region


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("gke-shop-pods-1a2b3c4d", True),
        ("gke-shop-services-1a2b3c4d", True),
        ("gke-pods", False),
        ("gke-prod-pods-range", False),
    ],
)
def test_gkes_own_ranges_are_told_from_those_that_users_name_after_it(name, expected):
    assert is_gke_range(name) is expected


@pytest.mark.parametrize(
    ("text", "numbers"),
    [("1.33", (1, 33)), ("1.9.0-gke.0", (1, 9, 0, 0)), ("1", None), ("1.33-gke.1", None)],
)
def test_parse_version(text, numbers):
    assert parse_version(text) == numbers
