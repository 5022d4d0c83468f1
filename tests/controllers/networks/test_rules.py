from dataclasses import replace
from ipaddress import IPv4Network

import pytest

from netctl.cloud import Placement, Subnet
from netctl.controllers.gkenetworkparamset import rules
from netctl.controllers.networksync import rules as sync
from netctl.controllers.podranges import rules as ranges
from tests.support.networks import (
    ATTACHMENT,
    DATA_RANGES,
    HOME_RANGES,
    at,
    device,
    l3,
    network,
    param_set,
    with_condition,
)

HERE = Placement("shop", "shop", "us-central1", "home-vpc", "home")
DATA = Subnet("data", "data-vpc", "10.20.0.0/20", DATA_RANGES)
RAIL = Subnet("rail", "gpu-vpc", "192.168.0.0/24")
HOME = Subnet("home", "home-vpc", "10.0.0.0/20", HOME_RANGES)
VPC_URL = "https://www.googleapis.com/compute/v1/projects/shop/global/networks/data-vpc"
RAIL_PATH = "projects/shop/regions/us-central1/subnetworks/rail"


def rows(**cases):
    return [pytest.param(*case, id=name) for name, case in cases.items()]


@pytest.mark.parametrize(
    ("spec", "reason"),
    rows(
        empty=({}, "GNPConfigInvalid"),
        no_vpc=({"subnet": "s", "ranges": "r"}, "GNPConfigInvalid"),
        no_subnet=({"vpc": "v", "ranges": "r"}, "GNPConfigInvalid"),
        attachment=({"attachment": ATTACHMENT}, None),
        attachment_and_vpc=({"attachment": ATTACHMENT, "vpc": "v"}, "GNPConfigInvalid"),
        attachment_and_subnet=({"attachment": ATTACHMENT, "subnet": "s"}, "GNPConfigInvalid"),
        attachment_and_mode=({"attachment": ATTACHMENT, "mode": "RDMA"}, "GNPConfigInvalid"),
        bad_attachment_and_ranges=({"attachment": "link", "ranges": "r"}, "GNPConfigInvalid"),
        bare_attachment=({"attachment": "link"}, "NetworkAttachmentInvalid"),
        prefixed_attachment=({"attachment": f"/{ATTACHMENT}"}, "NetworkAttachmentInvalid"),
        longer_attachment=({"attachment": f"{ATTACHMENT}/x"}, "NetworkAttachmentInvalid"),
        attachment_and_newline=({"attachment": f"{ATTACHMENT}\n"}, "NetworkAttachmentInvalid"),
        neither=({"vpc": "v", "subnet": "s"}, "SecondaryRangeAndDeviceModeUnspecified"),
        both=(
            {"vpc": "v", "subnet": "s", "ranges": "r", "mode": "RDMA"},
            "DeviceModeCantBeUsedWithSecondaryRange",
        ),
        up_to_the_cloud=({"vpc": "v", "subnet": "s", "ranges": "r"}, None),
    ),
)
def test_the_spec_alone(spec, reason):
    finding = rules.check_spec(param_set("a", **spec).spec)
    assert (finding and finding.reason) == reason


@pytest.mark.parametrize(
    ("params", "subnet", "vpc_exists", "reason", "named"),
    rows(
        valid=(l3(), DATA, True, "GNPReady", "data"),
        vpc_as_url=(param_set("a", VPC_URL, "data", ["hot"]), DATA, True, "GNPReady", "data"),
        no_subnet_comes_first=(l3(), None, False, "SubnetNotFound", "data"),
        no_vpc=(l3(), DATA, False, "VPCNotFound", "data-vpc"),
        another_vpc=(l3(), replace(DATA, vpc="theirs"), True, "SubnetNotFound", "theirs"),
        no_range=(l3(ranges=["hot", "warm"]), DATA, True, "SecondaryRangeNotFound", "warm"),
        device=(device(), RAIL, True, "GNPReady", "rail"),
        device_at_home=(
            param_set("a", "home-vpc", "home", mode="RDMA"),
            HOME,
            True,
            "DeviceModeCantUseDefaultVPC",
            "home-vpc",
        ),
    ),
)
def test_against_the_cloud(params, subnet, vpc_exists, reason, named):
    finding = rules.check_cloud(params, rules.SubnetLookup(HERE, subnet, vpc_exists), [params])
    ready = rules.not_ready(finding) if finding else rules.ready(params.spec, subnet)
    assert (ready.status, ready.reason) == (str(reason == "GNPReady"), reason)
    assert f'"{named}"' in ready.message


def test_a_value_in_a_message_is_cut_and_escaped():
    params = param_set("a", "v", "\x1b[2J" + "s" * 5000, ["r"])
    message = rules.check_cloud(params, rules.SubnetLookup(HERE, None, True), []).message
    assert "s" * 252 in message
    assert "s" * 253 not in message
    assert message.isprintable()


@pytest.mark.parametrize(
    ("own", "other", "wins"),
    rows(
        older=(device("z", **at(1)), with_condition(device("a", **at(2))), True),
        newer=(with_condition(device("a", **at(2))), device("z", **at(1)), False),
        same_second_ready=(with_condition(device("z", **at(1))), device("a", **at(1)), True),
        same_second_not_ready=(device("a", **at(1)), with_condition(device("z", **at(1))), False),
        same_second_first_name=(device("a", **at(1)), device("z", **at(1)), True),
        same_second_last_name=(device("z", **at(1)), device("a", **at(1)), False),
        older_by_path=(device("a", **at(2)), device("z", RAIL_PATH, **at(1)), False),
        older_l3=(device("a", **at(2)), param_set("z", "gpu-vpc", "rail", "r", **at(1)), False),
        namesake_elsewhere=(
            device("a", **at(2)),
            device("z", RAIL_PATH.replace("us-central1", "europe-west4"), **at(1)),
            True,
        ),
    ),
)
def test_a_subnet_serves_one_device_set(own, other, wins):
    finding = rules.check_cloud(own, rules.SubnetLookup(HERE, RAIL, True), [own, other])
    assert (finding and finding.reason) == (None if wins else "DeviceModeSubnetAlreadyInUse")
    assert wins or f'"{other.name}"' in finding.message


def test_cidrs_are_in_the_subnets_order_or_its_primary_range():
    assert rules.pod_cidrs(l3(ranges=["cold", "hot"]).spec, DATA) == list(DATA_RANGES.values())
    assert rules.pod_cidrs(device().spec, RAIL) == [RAIL.cidr]


@pytest.mark.parametrize(
    ("ready", "holder", "bound"),
    rows(
        not_ready=(False, "", []),
        ready=(True, "", ["old", "new"]),
        holder_first=(True, "new", ["new", "old"]),
        holder_stays_though_mismatched=(False, "device", ["device", "old", "new"]),
        vacated=(False, "gone", ["old", "new"]),
    ),
)
def test_bound_networks(ready, holder, bound):
    params = with_condition(l3(), "True" if ready else "False")
    params.status.network_name = holder
    referrers = [
        network("new", "data", **at(3)),
        network("device", "data", "Device", **at(1)),
        network("old", "data", **at(2)),
    ]
    assert rules.bound_networks(params, referrers) == bound


LINK = {"attachment": ATTACHMENT}


@pytest.mark.parametrize(
    ("network_type", "params", "reason"),
    rows(
        no_condition=("L3", l3(), None),
        stale=("L3", with_condition(l3(generation=2), generation=1), None),
        current=("L3", with_condition(l3(generation=2), generation=2), "GNPParamsReady"),
        no_generation=("L3", with_condition(l3(generation=2)), "GNPParamsReady"),
        terminating=(
            "L3",
            with_condition(
                l3(generation=2, deletion_timestamp=at(9)["creation_timestamp"]), generation=1
            ),
            "GNPParamsReady",
        ),
        unknown=("L3", with_condition(l3(), "Unknown", "CloudUnavailable"), None),
        not_ready_comes_first=(
            "Device",
            with_condition(l3(), "False", "VPCNotFound"),
            "GNPParamsNotReady",
        ),
        l3_on_device=("L3", with_condition(device()), "L3SecondaryMissing"),
        l3_on_attachment=("L3", with_condition(param_set("a", **LINK)), "GNPParamsReady"),
        l2_on_attachment=(
            "L2",
            with_condition(param_set("a", **LINK)),
            "NetworkAttachmentUnsupported",
        ),
        device_on_attachment=(
            "Device",
            with_condition(param_set("a", **LINK)),
            "NetworkAttachmentUnsupported",
        ),
        device_on_l3=("Device", with_condition(l3()), "DeviceModeMissing"),
        device=("Device", with_condition(device()), "GNPParamsReady"),
    ),
)
def test_a_network_by_its_set(network_type, params, reason):
    condition = sync.params_ready(network("n", params.name, network_type), params)
    assert (condition and condition.reason) == reason
    assert condition is None or condition.status == str(reason == "GNPParamsReady")
    assert reason != "GNPParamsNotReady" or "VPCNotFound" in condition.message


@pytest.mark.parametrize(
    ("status", "message", "pulse"),
    rows(
        same=("True", "Pod CIDRs: 10.4.0.0/14, 10.8.0.0/16.", False),
        same_in_other_words=("True", "[10.8.0.0/16 10.4.0.0/14]", False),
        one_more=("True", "Pod CIDRs: 10.4.0.0/14.", True),
        one_fewer=("True", "Pod CIDRs: 10.4.0.0/14, 10.8.0.0/16, 10.9.0.0/16.", True),
        left_by_the_go_controller=("True", "", False),
        already_false=("False", "anything", False),
    ),
)
def test_the_pulse(status, message, pulse):
    params = with_condition(l3("default"), cidrs=["10.4.0.0/14", "10.8.0.0/16"])
    condition = sync.params_ready(
        with_condition(network("default"), status, message=message), params
    )
    assert condition.status == str(not pulse)
    assert pulse or condition.message.endswith("Pod CIDRs: 10.4.0.0/14, 10.8.0.0/16.")


def test_only_the_default_set_pulses():
    stored = with_condition(network("data"), message="Pod CIDRs: 10.4.0.0/14.")
    assert sync.params_ready(stored, with_condition(l3(), cidrs=["10.21.0.0/20"])).status == "True"


@pytest.mark.parametrize(
    ("current", "pools", "wanted"),
    rows(
        own_range_first=([], ["web", "", "pods", "batch", "web"], ["pods", "batch", "web"]),
        order_is_kept=(["web", "pods"], ["web"], ["web", "pods"]),
        duplicates_go=(["pods", "pods"], [], ["pods"]),
        unused_ones_go=(["pods", "web"], [], ["pods"]),
    ),
)
def test_the_default_sets_spec(current, pools, wanted):
    spec = ranges.desired_spec(
        param_set("default", "v", "s", current, "RDMA").spec, HERE, "pods", pools
    )
    assert spec == param_set("default", "home-vpc", "home", wanted).spec


def test_the_clusters_range_is_found_by_its_exact_cidr():
    assert ranges.cluster_range(HOME, IPv4Network("10.8.0.0/16")) == "web"
    assert ranges.cluster_range(HOME, IPv4Network("10.8.0.0/17")) is None
