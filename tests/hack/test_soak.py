"""The soak's checks have to fail what is wrong. The soak itself is run as a command."""

import pytest

from hack.soaking import usage
from hack.soaking.history import History
from hack.soaking.sharded import program
from hack.soaking.sharded.churn import wrong_items
from hack.soaking.sidecar import oracle, wrong_statuses
from hack.soaking.usage import Usage
from netctl import Key
from netctl.runtime.sharding import peers, table


def param_set(status="True", reason="GNPReady", cidr="172.16.1.0/24", holder="net", **metadata):
    ready = {"type": "Ready", "status": status, "reason": reason, "observedGeneration": 1}
    usual = {"name": "set", "generation": 1, "creationTimestamp": "1", "resourceVersion": "1"}
    return {
        "metadata": usual | {"finalizers": [oracle.FINALIZER]} | metadata,
        "spec": oracle.ranged("extra", "blue", "one"),
        "status": {
            "conditions": [ready],
            "podCIDRs": {"cidrBlocks": [cidr]},
            "networkName": holder,
        },
    }


NETWORK = {
    "metadata": {"name": "net"},
    "spec": {"type": "L3", "parametersRef": {"name": "set"}},
    "status": {
        "conditions": [{"type": "ParamsReady", "status": "True", "reason": "GNPParamsReady"}]
    },
}


@pytest.mark.parametrize(
    ("sets", "problem"),
    [
        pytest.param([param_set()], None, id="right"),
        pytest.param([], "not GNPDeleted", id="network-outlives-its-set"),
        pytest.param([param_set("Unknown", "CloudUnavailable")], "not GNPReady", id="unknown"),
        pytest.param([param_set(generation=2)], "present spec", id="stale-condition"),
        pytest.param([param_set(cidr="10.9.0.0/16")], "has the CIDRs", id="cidrs"),
        pytest.param([param_set(finalizers=[])], "finalizers", id="no-finalizer"),
        pytest.param([param_set(holder="")], "does not name", id="unbound"),
        pytest.param([param_set(holder="gone")], "does not refer", id="stale-binding"),
        pytest.param([param_set(deletionTimestamp="2")], None, id="held-by-its-network"),
        pytest.param([param_set(holder="", deletionTimestamp="2")], "stuck", id="stuck"),
    ],
)
def test_the_state_at_rest(sets, problem):
    found = oracle.wrong_at_rest(sets, [NETWORK], [])
    assert [problem in text for text in found] == ([True] if problem else [])


def record(second, user, resource, obj):
    return {
        "requestReceivedTimestamp": f"2027-01-01T00:00:{second:02}.000000Z",
        "user": {"username": user},
        "verb": "patch",
        "requestURI": resource,
        "objectRef": {"resource": resource},
        "responseStatus": {"code": 200},
        "responseObject": obj,
    }


def lease(second, user, holder):
    stored = {"metadata": {"resourceVersion": str(second)}, "spec": {"holderIdentity": holder}}
    return record(second, user, "leases", stored)


@pytest.mark.parametrize(
    ("second", "user", "written", "problem"),
    [
        pytest.param(6, "a", param_set(), None, id="first-leader"),
        pytest.param(16, "b", param_set("Unknown", "CloudUnavailable"), None, id="cloud-is-down"),
        pytest.param(1, "a", param_set(), "nobody had held", id="before-winning"),
        pytest.param(6, "b", param_set(), "a had held", id="standby"),
        pytest.param(11, "a", param_set(), "b had held", id="deposed"),
        pytest.param(21, "b", param_set(), "nobody had held", id="after-releasing"),
        pytest.param(6, "a", param_set("False", "SubnetNotFound"), "False", id="valid-yet-false"),
    ],
)
def test_the_history(second, user, written, problem):
    leases = [lease(10, "b", "b"), lease(5, "a", "a"), lease(15, "b", "b"), lease(20, "b", "")]
    history = History([*leases, record(second, user, "gkenetworkparamsets", written)])
    found = [*history.stray_writes(), *wrong_statuses(history)]
    assert [problem in text for text in found] == ([True] if problem else [])


@pytest.mark.parametrize(
    ("second", "user", "key", "problem"),
    [
        pytest.param(6, "a", Key("n", "x"), None, id="holder"),
        pytest.param(6, "b", Key("n", "x"), "a had held", id="before-the-hand-over"),
        pytest.param(11, "a", Key("n", "x"), "b had held", id="after-the-hand-over"),
        pytest.param(11, "b", Key("n", "x"), None, id="new-holder"),
        pytest.param(11, "a", None, None, id="leader"),
        pytest.param(11, "b", None, "a had held", id="not-the-leader"),
    ],
)
def test_the_history_of_shards(second, user, key, problem):
    first = table.Table("group", "layout").revised("id-a")
    later = first.revised("id-b").revised("id-a", released=first.slots["id-a"], leaving=True)
    leases = [lease(1, "a", "id-a"), lease(2, "b", "id-b")]
    for own in leases:
        own["responseObject"]["metadata"]["labels"] = {peers.LABEL: "soak"}
    for at, written in ((5, first), (10, later)):
        leases.append(lease(at, "a", "group"))
        metadata = leases[-1]["responseObject"]["metadata"]
        metadata["annotations"] = {table.ANNOTATION: written.encode()}
    found = History([*leases, record(second, user, "configmaps", {})]).stray_writes(lambda _: key)
    assert [problem in text for text in found] == ([True] if problem else [])


@pytest.mark.parametrize(
    ("done", "copies", "problem"),
    [
        pytest.param("1", {"a": "1", "a-by-leader": "1"}, None, id="right"),
        pytest.param("0", {"a": "1", "a-by-leader": "1"}, "wants 1", id="not-done"),
        pytest.param("1", {"a": "1", "a-by-leader": "0"}, "wants 1", id="leader-lags"),
        pytest.param("1", {"a": "1", "a-by-leader": "1", "b": "1"}, "cleaned up", id="orphan"),
    ],
)
def test_the_items_at_rest(done, copies, problem):
    metadata = {"name": "a", "finalizers": [program.FINALIZER]}
    secrets = [{"metadata": {"name": n, "annotations": {"wanted": v}}} for n, v in copies.items()]
    found = wrong_items([{"metadata": metadata, "data": {"wanted": "1", "done": done}}], secrets)
    assert [problem in text for text in found] == ([True] if problem else [])


@pytest.mark.parametrize(
    ("use", "grown"),
    [
        pytest.param(lambda s: Usage(80, 60 + s % 7 * 50, 10 + s % 30), [], id="bursts"),
        pytest.param(lambda s: Usage(min(50 + s, 90), 60, 10), [], id="warming-up"),
        pytest.param(lambda s: Usage(80 + s / 30, 60, 10), ["memory"], id="memory"),
        pytest.param(
            lambda s: Usage(80, 60 + s // 30, 10 + s // 30), ["tasks", "sockets"], id="two"
        ),
        pytest.param(lambda s: Usage(80, 0, 10), ["use"], id="no-gauge"),
    ],
)
def test_growth(use, grown):
    assert [text.split()[1] for text in usage.growth([use(s) for s in range(600)])] == grown
