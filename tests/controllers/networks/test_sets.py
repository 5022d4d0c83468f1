"""Sets and their Networks on a real API server."""

import asyncio
import copy

import pytest

import netctl
from netctl import Condition
from netctl.controllers.gkenetworkparamset.rules import FINALIZER
from netctl.controllers.kinds import ParamSet
from netctl.runtime.manifests import crd_for
from netctl.testing import eventually
from tests.support.networks import (
    ATTACHMENT,
    DATA_RANGES,
    at,
    condition,
    device,
    l3,
    network,
    param_set,
    state,
    with_condition,
)

READY, PARAMS_READY = "True/GNPReady", "True/GNPParamsReady"
UNAVAILABLE = "Unknown/CloudUnavailable"


async def test_a_pair_costs_three_writes_and_a_restart_none(sidecar):
    await sidecar.create(l3(), network("data"))
    await sidecar.start()
    params = await sidecar.settled(l3())
    assert (state(params), params.status.network_name) == (READY, "data")
    assert params.status.cidrs == [DATA_RANGES["hot"]]
    assert condition(params).observed_generation == 1
    assert state(await sidecar.get(network("data"))) == PARAMS_READY
    await sidecar.stop()
    await sidecar.start()
    await sidecar.manager.settled()
    assert sidecar.writes == [
        ("gkenetworkparamsets/data", 200),
        ("gkenetworkparamsets/data/status", 200),
        ("networks/data/status", 200),
    ]


async def test_a_set_that_breaks_keeps_its_cidrs_and_its_network_is_told(sidecar):
    await sidecar.create(l3(), network("data"))
    await sidecar.start()
    await sidecar.manager.settled()
    await sidecar.client.patch(l3(), {"spec": {"vpcSubnet": "typo"}})
    params = await sidecar.settled(l3())
    assert (state(params), condition(params).observed_generation) == ("False/SubnetNotFound", 2)
    assert (params.status.cidrs, params.status.network_name) == ([DATA_RANGES["hot"]], "data")
    assert await sidecar.states(network("data")) == [PARAMS_READY, "False/GNPParamsNotReady"]
    assert await sidecar.events(l3()) == [("Normal", "GNPReady"), ("Warning", "SubnetNotFound")]

    spec = dict.fromkeys(["vpc", "vpcSubnet", "podIPv4Ranges"]) | {"networkAttachment": ATTACHMENT}
    await sidecar.client.patch(l3(), {"spec": spec})
    params = await sidecar.settled(l3())
    assert (state(params), params.status.pod_cidrs) == (READY, None)


async def test_status_from_the_go_controller_is_taken_over_and_other_fields_survive(sidecar):
    params = with_condition(
        l3(finalizers=["example.com/hold", FINALIZER]), cidrs=[DATA_RANGES["hot"]]
    )
    net = with_condition(network("data"), reason="GNPParamsReady")
    theirs = Condition(type="Ready", status="False", reason="Pending", message="theirs")
    net.status.conditions.append(theirs)
    await sidecar.create(params, net)
    await sidecar.start()
    await sidecar.manager.settled()
    assert (await sidecar.states(params), await sidecar.states(net)) == ([READY], [PARAMS_READY])
    stored = await sidecar.get(net)
    assert stored.status.condition("Ready") == theirs
    assert condition(stored).last_transition_time == at(0)["creation_timestamp"]
    assert await sidecar.events(params) == []
    for obj in (net, params):
        await sidecar.client.delete(obj)
    assert (await sidecar.settled(params)).metadata.finalizers == ["example.com/hold"]


async def test_references(sidecar):
    plain = network("plain")
    plain.spec.parameters_ref = None
    cases = [
        (network("any-case", "data", kind="gkenetworkPARAMSET"), PARAMS_READY),
        (network("second", "data"), PARAMS_READY),
        (network("dangling", "nothing"), "False/GNPDeleted"),
        (network("no-name", "../nodes"), "False/GNPDeleted"),
        (network("foreign", "data", kind="OtherParams"), None),
        (plain, None),
    ]
    await sidecar.create(l3(), *(net for net, _ in cases))
    await sidecar.start()
    await sidecar.manager.settled()
    assert [state(await sidecar.get(net)) for net, _ in cases] == [wanted for _, wanted in cases]


async def test_a_set_whose_event_is_late_is_not_called_deleted(sidecar):
    sidecar.relay.fail(500, path="gkenetworkparamsets", watch=True, times=None)
    await sidecar.start("networksync")
    await sidecar.create(with_condition(l3()), network("data"))
    await eventually(lambda: [r for r in sidecar.relay.requests if r.path.endswith("sets/data")])
    sidecar.relay.heal()
    await sidecar.manager.settled()
    assert await sidecar.states(network("data")) == [PARAMS_READY]


async def test_deletion_waits_for_every_bound_network_and_needs_no_cloud(sidecar):
    first, second = network("first", "data"), network("second", "data")
    await sidecar.create(l3(), first, second, network("mismatched", "data", "Device"))
    await sidecar.start()
    assert (await sidecar.settled(l3())).status.network_name == "first"
    sidecar.gce.fail_with = 503
    calls = len(sidecar.gce.calls)
    for obj in (l3(), first):
        await sidecar.client.delete(obj)
    assert (await sidecar.settled(l3())).status.network_name == "second"
    assert state(await sidecar.get(second)) == PARAMS_READY
    await sidecar.client.patch(second, {"spec": {"parametersRef": {"name": "other"}}})
    assert await sidecar.settled(l3()) is None
    assert len(sidecar.gce.calls) == calls


async def test_deletion_sees_a_network_that_the_cache_lacks(sidecar):
    sidecar.relay.fail(500, path="/networks", watch=True, times=None)
    await sidecar.create(l3())
    await sidecar.start("gkenetworkparamset")
    await sidecar.until(l3(), READY)
    await sidecar.create(network("data"))
    await sidecar.client.delete(l3())

    async def held():
        return (await sidecar.get(l3())).status.network_name

    assert await eventually(held) == "data"


async def test_many_deletions_share_one_live_check(sidecar):
    doomed = [l3(f"doomed-{number}") for number in range(40)]
    await sidecar.create(*doomed, network("user", "doomed-7"))
    await sidecar.start("gkenetworkparamset")
    await sidecar.manager.settled()
    await sidecar.stop()
    for obj in doomed:
        await sidecar.client.delete(obj)
    sidecar.relay.requests.clear()
    await sidecar.start("gkenetworkparamset")
    await sidecar.manager.settled()
    lists = [r for r in sidecar.relay.requests if r.path.endswith("/networks") and not r.watch]
    assert [found.name for found in await sidecar.client.list(ParamSet)] == ["doomed-7"]
    assert len(lists) <= 4


async def test_a_proxys_404_neither_releases_nor_orphans_anything(sidecar):
    await sidecar.create(l3(), network("data"))
    await sidecar.start()
    await sidecar.manager.settled()
    with sidecar.relay.misroute(path="/networks"):
        await sidecar.client.delete(l3())
        await eventually(lambda: sum(r.status == 404 for r in sidecar.relay.requests) >= 2)
    assert (await sidecar.settled(l3())).status.network_name == "data"
    assert await sidecar.states(network("data")) == [PARAMS_READY]


async def test_a_crd_that_lacks_a_field_is_tolerated(sidecar, control_plane):
    async def install(crd, stored):
        async def in_force():
            client = sidecar.client.view(field_validation="Warn").dry_run()
            patched = await client.patch(l3(), {"status": {"networkName": "x"}}, status=True)
            return patched.status.network_name == stored

        control_plane.install_crds(crd)
        await eventually(in_force)

    older = copy.deepcopy(crd_for(ParamSet))
    schema = older["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    del schema["properties"]["status"]["properties"]["networkName"]
    await sidecar.create(l3(), network("data"))
    await install(older, "")
    try:
        await sidecar.start(replace_crds=False)
        await sidecar.until(network("data"), PARAMS_READY)
    finally:
        await install(crd_for(ParamSet), "x")


async def test_sharded_replicas_divide_the_networks_and_one_validates(sidecar, namespace):
    timings = netctl.ElectionSettings(60, 50, 0.2)
    settings = netctl.Settings(sharded=True, election=timings, lease_namespace=namespace)
    managers = []
    for _ in range(2):
        await sidecar.start(settings=settings)
        managers.append(sidecar.manager)
    await eventually(lambda: sidecar.manager.metrics.value("netctl_shard_slots", name="netctl"))
    networks = [network(f"net-{number}", "data") for number in range(12)]
    await sidecar.create(l3(), *networks)
    for found in networks:
        await sidecar.until(found, PARAMS_READY)

    def at_work(controller):
        name = "controller_runtime_reconcile_total"
        return [
            bool(m.metrics.value(name, controller=controller, result="success")) for m in managers
        ]

    await eventually(lambda: at_work("networksync") == [True, True])
    assert at_work("gkenetworkparamset") == [True, False]


async def test_the_network_name_is_emptied(sidecar):
    await sidecar.create(l3(), network("data"))
    await sidecar.start()
    await sidecar.manager.settled()
    await sidecar.client.delete(network("data"))
    assert (await sidecar.settled(l3())).status.network_name == ""


async def test_one_device_set_wins_at_a_time_and_the_next_follows_at_once(sidecar):
    await sidecar.start()
    rivals = [device(name) for name in "edcba"]
    await asyncio.gather(*map(sidecar.create, rivals))
    while rivals:
        await sidecar.manager.settled()
        (winner,) = [rival for rival in rivals if state(await sidecar.get(rival)) == READY]
        rivals.remove(winner)
        await sidecar.client.delete(winner)


async def test_paths_and_text_that_is_no_name(sidecar):
    path = f"projects/{sidecar.gce.project}/regions/us-central1/subnetworks/data"
    cases = {
        path: READY,
        f"https://www.googleapis.com/compute/v1/{path}": READY,
        path.replace("us-central1", "europe-west4"): "False/SubnetNotFound",
        path.replace(sidecar.gce.project, "theirs"): "False/SubnetNotFound",
        "data?alt=x": "False/SubnetNotFound",
    }
    sets = [param_set(f"s{i}", "data-vpc", text, ["hot"]) for i, text in enumerate(cases)]
    await sidecar.create(*sets)
    await sidecar.start()
    await sidecar.manager.settled()
    assert [state(await sidecar.get(params)) for params in sets] == list(cases.values())
    assert len(sidecar.gce.calls) == 2  # the two listings serve them all


async def test_a_vpc_that_is_missing_or_not_the_subnets(sidecar):
    missing, other = (param_set(vpc, vpc, "data", ["hot"]) for vpc in ("no-vpc", "gpu-vpc"))
    await sidecar.create(missing, other)
    await sidecar.start()
    assert state(await sidecar.settled(missing)) == "False/VPCNotFound"
    assert state(await sidecar.get(other)) == "False/SubnetNotFound"


async def test_a_shared_vpc_with_only_get_on_its_subnet(sidecar):
    sidecar.gce.add_subnet("data", "data-vpc", "10.20.0.0/20", DATA_RANGES, project="host")
    sidecar.gce.deny_list, sidecar.gce.deny = True, {"data-vpc"}
    sidecar.config["network_project_id"] = "host"
    await sidecar.create(l3())
    await sidecar.start()
    assert state(await sidecar.settled(l3())) == READY


async def test_what_the_listing_lacks_is_read_live(sidecar):
    await sidecar.create(l3())
    await sidecar.start()
    await sidecar.manager.settled()
    sidecar.gce.add_subnet("new", "new-vpc", "10.40.0.0/20", {"a": "10.41.0.0/20"})
    sidecar.gce.add_subnet("data", "data-vpc", "10.20.0.0/20", DATA_RANGES | {"b": "10.23.0.0/20"})
    fresh = [param_set("new", "new-vpc", "new", ["a"]), l3("more", ["b"])]
    await sidecar.create(*fresh)
    await sidecar.manager.settled()
    assert [await sidecar.states(params) for params in fresh] == [[READY], [READY]]


async def test_changes_in_the_cloud_are_noticed(sidecar):
    await sidecar.create(device(), device("late", "late"))
    await sidecar.start(period=0.2)
    await sidecar.until(device(), READY)
    await sidecar.until(device("late"), "False/SubnetNotFound")
    sidecar.gce.remove_subnet("rail")
    sidecar.gce.add_subnet("late", "gpu-vpc", "192.168.1.0/24")
    await sidecar.until(device(), "False/SubnetNotFound")
    await sidecar.until(device("late"), READY)


@pytest.mark.parametrize("fault", [{"fail_with": 403}, {"hang": True}], ids=["refuses", "hangs"])
async def test_a_failing_cloud_changes_no_verdict(sidecar, fault):
    await sidecar.create(
        with_condition(l3(), generation=1), device(), network("rail", "rail", "Device")
    )
    for name, value in fault.items():
        setattr(sidecar.gce, name, value)
    await sidecar.start(period=1)
    await sidecar.until(device(), UNAVAILABLE)
    sidecar.gce.fail_with, sidecar.gce.hang = None, False
    await sidecar.until(network("rail"), PARAMS_READY)
    assert await sidecar.states(device()) == [UNAVAILABLE, READY]
    assert await sidecar.states(l3()) == [READY]
    assert await sidecar.states(network("rail")) == [PARAMS_READY]


async def test_the_gauge_counts_what_exists(sidecar):
    await sidecar.create(l3(), l3("gone"), device(), param_set("empty"), param_set("void"))
    await sidecar.start()
    await sidecar.client.delete(l3("gone"))
    await sidecar.manager.settled()
    name = "gkenetworkparamset_controller_gnp_object_total"
    lines = sidecar.manager.metrics.render().decode().splitlines()
    assert {line.removeprefix(name) for line in lines if line.startswith(name)} == {
        '{status="true",type=""} 1.0',
        '{status="true",type="RDMA"} 1.0',
        '{status="false",type=""} 2.0',
    }
