"""The soak's judges have to fail what is wrong. The soak itself is run as a command."""

import pytest

from hack.soaking import oracle, usage
from hack.soaking.history import History
from hack.soaking.usage import Usage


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
        pytest.param([param_set("Unknown", "CloudUnavailable")], "not GNPReady", id="unjudged"),
        pytest.param([param_set(generation=2)], "present spec", id="stale-verdict"),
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
        pytest.param(1, "a", param_set(), "nobody had led", id="before-winning"),
        pytest.param(6, "b", param_set(), "a had led", id="standby"),
        pytest.param(11, "a", param_set(), "b had led", id="deposed"),
        pytest.param(21, "b", param_set(), "nobody had led", id="after-releasing"),
        pytest.param(6, "a", param_set("False", "SubnetNotFound"), "False", id="valid-yet-false"),
    ],
)
def test_the_history(second, user, written, problem):
    leases = [lease(10, "b", "b"), lease(5, "a", "a"), lease(15, "b", "b"), lease(20, "b", "")]
    found = History([*leases, record(second, user, "gkenetworkparamsets", written)]).problems()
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
