import pytest

from netctl.cloud import Placement, region_of, subnet_name, vpc_name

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
