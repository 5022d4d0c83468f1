import asyncio
import os
import subprocess
import sys
from dataclasses import replace

import pytest

from netctl import Registry
from netctl.cloud import CloudError, Failure, Gce, Placement, load_gce_config
from netctl.cloud.gce import session
from netctl.testing.gce import GceEmulator, Hangup

HERE = Placement("demo-project", "demo-project", "us-central1", "main", "nodes")


async def test_reads(gce, connect):
    gce.add_subnet("nodes", "main", "10.0.0.0/20", {"z": "10.4.0.0/14", "a": "10.8.0.0/14"})
    reader = connect().networks
    subnet = await reader.get_subnet("nodes")
    assert (subnet.name, subnet.vpc, subnet.cidr) == ("nodes", "main", "10.0.0.0/20")
    assert list(subnet.ranges.items()) == [("z", "10.4.0.0/14"), ("a", "10.8.0.0/14")]
    assert await reader.list_vpcs() == [await reader.get_vpc("main")]
    gce.remove_subnet("nodes")
    gce.remove_vpc("main")
    assert [await reader.get_subnet("nodes"), await reader.get_vpc("main")] == [None, None]
    assert await reader.list_subnets() == []


async def test_each_attempt_is_counted_by_its_result(gce):
    metrics = Registry()
    cloud = Gce(gce.config("main", "nodes"), metrics)
    await cloud.networks.list_subnets()
    await cloud.networks.get_subnet("absent")
    gce.fail_with = 503
    with pytest.raises(CloudError):
        await cloud.networks.list_subnets()
    await cloud.close()
    counts = {"ok": 1, "not-found": 1, "unavailable": 3, "forbidden": 0}
    assert {r: metrics.value("netctl_cloud_calls_total", result=r) for r in counts} == counts


async def test_listing_follows_pages_within_the_region(gce, connect):
    for n in range(5):
        gce.add_subnet(f"s{n}", "main", f"10.{n}.0.0/20")
    gce.add_subnet("far", "main", "10.9.0.0/20", region="europe-west1")
    gce.page_size = 2
    listed = await connect().networks.list_subnets()
    assert [s.name for s in listed] == ["s0", "s1", "s2", "s3", "s4"]


@pytest.mark.parametrize("name", ["", "Bad", "ok_Bad", "a/b", "a?b", ".."])
async def test_text_that_is_no_name_is_never_sent(gce, connect, name):
    reader = connect().networks
    assert [await reader.get_subnet(name), await reader.get_vpc(name)] == [None, None]
    assert gce.calls == []


async def test_concurrent_calls_get_their_own_replies(gce, connect):
    names = [f"s{n}" for n in range(100)]
    for n, name in enumerate(names):
        gce.add_subnet(name, "main", f"10.{n}.0.0/20")
    tokens = []
    gce.after_call = lambda call: call.api == "metadata" and tokens.append(call)
    found = await asyncio.gather(*map(connect().networks.get_subnet, names))
    assert [subnet.name for subnet in found] == names
    assert len(tokens) == 1


@pytest.mark.parametrize(
    ("shape", "kind", "calls"),
    [
        ("forbidden", Failure.FORBIDDEN, 1),
        ("accessNotConfigured", Failure.DISABLED, 1),
        ("quotaExceeded", Failure.QUOTA, 1),
        ("rateLimitExceeded", Failure.UNAVAILABLE, 3),
        ("userRateLimitExceeded", Failure.UNAVAILABLE, 3),
        ("detailsOnly", Failure.UNAVAILABLE, 3),
        ("resourceNotReady", Failure.BUSY, 1),
        ("failedPrecondition", Failure.INVALID, 1),
        ("clusterBusy", Failure.BUSY, 1),
        ("insufficientQuota", Failure.QUOTA, 1),
        ("resourceInUseByAnotherResource", Failure.IN_USE, 1),
        ("alreadyExists", Failure.EXISTS, 1),
        ("html", Failure.UNAVAILABLE, 3),
        ("htmlNotFound", Failure.UNAVAILABLE, 3),
        (400, Failure.INVALID, 1),
        (401, Failure.UNAUTHENTICATED, 3),
        (429, Failure.UNAVAILABLE, 3),
        (500, Failure.UNAVAILABLE, 3),
    ],
)
async def test_failure_is_classified_and_never_absence(gce, connect, shape, kind, calls):
    gce.fail_with = shape
    with pytest.raises(CloudError, match=r"compute\.subnetworks\.get: HTTP") as caught:
        await connect().networks.get_subnet("nodes")
    assert (caught.value.kind, len(gce.calls)) == (kind, calls)
    assert gce.token not in str(caught.value)


@pytest.mark.parametrize("reply", ["<html>", "", {}, {"name": 1}], ids=repr)
async def test_malformed_reply_is_a_cloud_error(gce, connect, reply):
    gce.add_vpc("main")
    gce.after_call = lambda call: call.api == "compute" and setattr(call, "reply", reply)
    with pytest.raises(CloudError, match="unexpected reply"):
        await connect().networks.get_vpc("main")


@pytest.mark.parametrize("reply", [{"error": {}}, {"error": {"message": "no route"}}], ids=repr)
async def test_json_404_from_a_gateway_is_not_absence(gce, connect, reply):
    gce.after_call = lambda call: call.api == "compute" and setattr(call, "reply", reply)
    with pytest.raises(CloudError, match="something other than the Google API"):
        await connect().networks.get_vpc("main")


async def test_endless_listing_is_cut_short(gce, connect):
    gce.after_call = lambda call: call.api == "compute" and call.reply.update(nextPageToken="0")
    with pytest.raises(CloudError, match="repeats a page"):
        await connect().networks.list_vpcs()


async def test_dropped_connections_are_a_cloud_error(gce, connect):
    def hang_up(call):
        if call.api == "compute":
            raise Hangup

    gce.after_call = hang_up
    with pytest.raises(CloudError, match=r"compute\.networks\.get"):
        await connect().networks.get_vpc("main")


async def test_reply_to_a_timed_out_call_reaches_no_other(gce, connect, monkeypatch):
    gce.add_vpc("one")
    gce.add_vpc("two")
    reader = connect().networks
    gce.hang = True
    with monkeypatch.context() as patch:
        patch.setattr(session, "SOCKET_TIMEOUT", 0.02)
        with pytest.raises(CloudError, match="timed out"):
            await reader.get_vpc("one")
    gce.hang = False
    assert (await reader.get_vpc("two")).name == "two"


async def test_revoked_token_is_replaced(gce, connect):
    reader = connect().networks
    await reader.list_vpcs()
    gce.token = "another"
    assert await reader.list_vpcs() == []
    assert len(gce.calls) == 3


async def test_token_url(gce, connect):
    posts = []
    gce.after_call = lambda call: call.method == "POST" and posts.append(call.body)
    client = connect(token_url=f"http://{gce.address}/token", token_body='{"a": "SECRET"}')
    await client.networks.list_vpcs()
    token = await client.provisioner.access_token()
    assert (token.value, posts) == (gce.token, [{"a": "SECRET"}])
    assert gce.token not in repr(token)


async def test_failing_token_url_is_asked_three_times_and_not_quoted(gce, connect):
    posts = []

    def echo(call):
        if call.method == "POST":
            posts.append(call)
            call.status, call.reply = 500, call.body

    gce.after_call = echo
    reader = connect(token_url=f"http://{gce.address}/token", token_body='{"a": "SECRET"}').networks
    for _ in range(2):
        with pytest.raises(CloudError, match="token-url: HTTP 500") as caught:
            await reader.list_vpcs()
        assert "SECRET" not in str(caught.value)
    assert len(posts) == 3


async def test_broken_default_credentials_are_a_cloud_error(connect, monkeypatch, tmp_path):
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "absent.json"))
    with pytest.raises(CloudError, match=r"absent\.json was not found") as caught:
        await connect(token_url="nil").networks.list_vpcs()
    assert caught.value.kind is Failure.UNAUTHENTICATED


async def test_plain_http_never_goes_through_a_proxy(connect, monkeypatch):
    monkeypatch.setenv("http_proxy", "http://127.0.0.1:9")
    monkeypatch.setenv("no_proxy", "example.com")
    assert await connect().networks.list_vpcs() == []


PLACEMENTS = {
    "from-the-file": ({}, HERE),
    "urls": ({"network_name": "https://x/networks/main", "subnetwork_name": "x/nodes"}, HERE),
    "from-metadata": (
        {"project_id": "", "local_zone": "", "network_name": ""},
        replace(HERE, vpc="default"),
    ),
    "shared-vpc": ({"network_project_id": "host"}, replace(HERE, network_project="host")),
    "own-project-by-number": ({"network_project_id": "123"}, HERE),
    "unreadable-number": ({"network_project_id": "456"}, replace(HERE, network_project="456")),
    "custom-mode": ({"subnetwork_name": ""}, replace(HERE, subnet="")),
    "auto-mode": (
        {"network_name": "auto", "subnetwork_name": ""},
        replace(HERE, vpc="auto", subnet="auto"),
    ),
}


@pytest.mark.parametrize(("changes", "expected"), PLACEMENTS.values(), ids=PLACEMENTS)
async def test_placement(gce, connect, changes, expected):
    gce.project_numbers["123"], gce.deny = "demo-project", {"456"}
    gce.add_subnet("nodes", "main", "10.128.0.0/20")
    gce.add_vpc("auto", autoCreateSubnetworks=True)
    gce.add_subnet("added", "auto", "10.0.0.0/20")
    assert await connect(**changes).networks.placement() == expected


async def test_placement_is_not_guessed_during_an_outage(gce, connect):
    gce.project_numbers["123"], gce.fail_with = "demo-project", 503
    reader = connect(project_id="123").networks
    with pytest.raises(CloudError):
        await reader.placement()
    gce.fail_with = None
    assert await reader.placement() == HERE


async def test_metadata_outage_is_retried_at_the_next_call(gce, connect):
    reader, gce.metadata_down = connect(project_id="").networks, True
    with pytest.raises(CloudError, match=r"metadata server .* HTTP 503"):
        await reader.placement()
    gce.metadata_down = False
    assert await reader.placement() == HERE


async def test_unreachable_metadata_server_is_a_cloud_error():
    with GceEmulator() as gone:
        client = Gce(gone.config())
    with pytest.raises(CloudError, match=r"metadata server .*refused"):
        await client.networks.list_vpcs()


async def test_closed_client_sends_nothing(gce, connect):
    client = connect()
    await client.close()
    with pytest.raises(CloudError, match="closed"):
        await client.networks.list_vpcs()
    assert gce.calls == []


CHILD = """
import asyncio, sys
from netctl.cloud import Gce, load_gce_config

async def main():
    cloud = Gce(load_gce_config(sys.argv[1]))
    assert not [m for m in sys.modules if m.startswith(("googleapi", "google.", "httplib2"))]
    call = asyncio.create_task(cloud.networks.list_vpcs())
    await asyncio.to_thread(sys.stdin.read)
    await cloud.close()

asyncio.run(main())
"""


def test_import_is_light_and_a_hung_call_does_not_block_exit(gce, tmp_path):
    path = gce.write_config(tmp_path / "gce.conf")
    assert replace(load_gce_config(path), metadata_host=gce.address) == gce.config()
    command, environment = [sys.executable, "-c", CHILD, path], os.environ | gce.environ
    with subprocess.Popen(command, stdin=subprocess.PIPE, env=environment) as child:
        gce.hang = True
        while not gce.calls:
            with pytest.raises(subprocess.TimeoutExpired):
                child.wait(0.02)
        child.stdin.close()
        assert child.wait(25) == 0  # less than the socket's timeout
