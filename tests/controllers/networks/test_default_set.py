"""The default set, its node pools and its Network's pulse, on a real API server."""

from netctl.controllers.kinds import ParamSet
from netctl.controllers.podranges.rules import ANNOTATIONS, POD_RANGE_LABEL
from netctl.testing import eventually
from tests.support.networks import (
    CLUSTER_CIDR,
    HOME_RANGES,
    device,
    network,
    node,
    param_set,
    state,
)

READY, PARAMS_READY, PULSE = "True/GNPReady", "True/GNPParamsReady", "False/GNPParamsNotReady"
MODE = "addonmanager.kubernetes.io/mode"
DEFAULT = param_set("default")


def home(*ranges, **metadata):
    return param_set("default", "home-vpc", "home", ranges, **metadata)


async def test_a_wrong_spec_is_repaired_and_never_published(sidecar):
    await sidecar.create(device("default", annotations={"team": "net"}), node("a", "web"))
    await sidecar.start()
    params = await sidecar.settled(DEFAULT)
    assert params.spec == home("pods", "web").spec
    assert params.metadata.labels == {MODE: "EnsureExists"}
    assert params.metadata.annotations == ANNOTATIONS | {"team": "net"}

    await sidecar.client.patch(DEFAULT, {"spec": {"podIPv4Ranges": {"rangeNames": ["pods"]}}})
    assert (await sidecar.settled(DEFAULT)).spec == params.spec
    assert await sidecar.states(DEFAULT) == [READY]
    published = {tuple(s.status.cidrs) for s in sidecar.history if isinstance(s, ParamSet)}
    assert published == {(), (CLUSTER_CIDR, HOME_RANGES["web"])}


async def test_it_is_never_created(sidecar):
    await sidecar.create(node("a", "web"))
    await sidecar.start()
    assert await sidecar.settled(DEFAULT) is None


async def test_the_addon_managers_own_set_is_left_alone_and_judged_like_any(sidecar):
    theirs = home("nowhere", labels={MODE: "Reconcile"})
    await sidecar.create(theirs, node("a", "web"))
    await sidecar.start()
    params = await sidecar.settled(DEFAULT)
    assert (params.spec, params.metadata.annotations) == (theirs.spec, {})
    assert state(params) == "False/SecondaryRangeNotFound"


async def test_without_podranges_it_is_judged_like_any(sidecar):
    await sidecar.create(home("nowhere"))
    await sidecar.start("*", "-podranges", cluster_cidr="")
    assert state(await sidecar.settled(DEFAULT)) == "False/SecondaryRangeNotFound"


async def test_nodes_come_go_and_are_relabelled_with_a_pulse_for_each_change(sidecar):
    await sidecar.create(DEFAULT, network("default"), node("blank", ""))
    await sidecar.start()

    async def ranges():
        params = await sidecar.settled(DEFAULT)
        assert sorted(params.status.cidrs) == sorted(map(HOME_RANGES.get, params.spec.range_names))
        return params.spec.range_names

    assert await ranges() == ["pods"]
    await sidecar.create(node("a", "web"), node("b", "web"))
    assert await ranges() == ["pods", "web"]
    await sidecar.client.delete(node("a", ""))
    assert await ranges() == ["pods", "web"]
    for label, wanted in (("batch", ["pods", "batch"]), (None, ["pods"])):
        await sidecar.client.patch(
            node("b", ""), {"metadata": {"labels": {POD_RANGE_LABEL: label}}}
        )
        assert await ranges() == wanted
    assert await sidecar.states(network("default")) == [PARAMS_READY, *[PULSE, PARAMS_READY] * 3]


async def test_a_crash_before_the_pulse_does_not_lose_it(sidecar):
    await sidecar.create(DEFAULT, network("default"))
    await sidecar.start()
    await sidecar.manager.settled()
    await sidecar.stop()
    await sidecar.create(node("a", "web"))
    for controllers in (["-networksync"], ["networksync"]):
        await sidecar.start(*controllers)
        await sidecar.manager.settled()
        await sidecar.stop()
    assert await sidecar.states(network("default")) == [PARAMS_READY, PULSE, PARAMS_READY]


async def test_a_range_that_the_subnet_lacks_has_no_cidr_until_it_appears(sidecar):
    await sidecar.create(DEFAULT, node("a", "new"))
    await sidecar.start(period=0.2)
    params = await sidecar.until(DEFAULT, READY)
    assert (params.spec.range_names, params.status.cidrs) == (["pods", "new"], [CLUSTER_CIDR])
    sidecar.gce.add_subnet("home", "home-vpc", "10.0.0.0/20", HOME_RANGES | {"new": "10.10.0.0/16"})

    async def has_both():
        return (await sidecar.get(DEFAULT)).status.cidrs == [CLUSTER_CIDR, "10.10.0.0/16"]

    await eventually(has_both)
    assert await sidecar.states(DEFAULT) == [READY]


async def test_a_cluster_cidr_that_no_range_has_is_an_event_and_is_retried(sidecar):
    await sidecar.create(DEFAULT)
    await sidecar.start(cluster_cidr="fd00::/64, 10.64.0.0/14")
    first, *later = await eventually(lambda: sidecar.events(DEFAULT))
    assert first == ("Warning", "ClusterPodRangeNotFound")
    assert later in ([], [("Warning", "ReconcileFailed")])  # from the third failure on
    params = await sidecar.get(DEFAULT)
    assert (params.spec, params.metadata.labels, state(params)) == (DEFAULT.spec, {}, None)
    sidecar.gce.add_subnet("home", "home-vpc", "10.0.0.0/20", {"late": "10.64.0.0/14"})
    assert (await sidecar.until(DEFAULT, READY)).spec.range_names == ["late"]


async def test_only_nodes_metadata_is_watched_and_other_changes_cost_no_reconcile(sidecar):
    def reconciles():
        name = "controller_runtime_reconcile_time_seconds_count"
        return sidecar.manager.metrics.value(name, controller="podranges")

    await sidecar.create(DEFAULT, node("a", "web"))
    await sidecar.start()
    await sidecar.manager.settled()
    before = reconciles()
    await sidecar.client.patch(node("a", ""), {"metadata": {"labels": {"zone": "b"}}})
    await sidecar.manager.settled()
    assert reconciles() == before
    reads = [request for request in sidecar.relay.requests if request.path.endswith("/nodes")]
    assert reads
    assert all("PartialObjectMetadata" in request.headers["accept"] for request in reads)
