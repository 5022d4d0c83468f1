"""`netctl status`: its judgement and drawing as tables, and the command on a real API server."""

import io
import json
import signal
import socket
import subprocess
import sys
import threading

import pytest
import yaml
from rich.console import Console

from netctl.cli import main
from netctl.cli.status.summary import summarise
from netctl.cli.status.tree import Tree
from netctl.controllers.gkenetworkparamset.rules import FINALIZER
from netctl.controllers.kinds import API_VERSION, Network, ParamSet
from netctl.runtime.manifests import crd_for
from netctl.testing import ControlPlane, FaultRelay
from tests.support.admission import edited

SET, NOW = "GKENetworkParamSet", "2026-01-01T00:00:00Z"
VERDICT = "status.conditions[0]"
DELETED = {"metadata.deletionTimestamp": NOW, "metadata.finalizers": [FINALIZER]}
STALE, NO_CONDITION = {"metadata.generation": 2}, {"status": {}}
BROKEN = {
    f"{VERDICT}.status": "False",
    f"{VERDICT}.reason": "SubnetNotFound",
    f"{VERDICT}.message": "Create it.",
}


def with_condition(kind, name, spec, condition, reason, **status):
    verdict = {"type": condition, "status": "True", "reason": reason, "message": ""}
    status["conditions"] = [verdict | {"observedGeneration": 1, "lastTransitionTime": NOW}]
    metadata = {"name": name, "generation": 1}
    header = {"apiVersion": API_VERSION, "kind": kind, "metadata": metadata}
    return header | {"spec": spec, "status": status}


def params(name="a"):
    spec = {"vpc": "vpc", "vpcSubnet": "sub", "podIPv4Ranges": {"rangeNames": ["pods"]}}
    return with_condition(
        SET, name, spec, "Ready", "GNPReady", podCIDRs={"cidrBlocks": ["10.1.0.0/16"]}
    )


def network(name="a", set_name="a"):
    reference = {"group": "networking.gke.io", "kind": SET, "name": set_name}
    spec = {"type": "L3", "parametersRef": reference}
    return with_condition("Network", name, spec, "ParamsReady", "GNPParamsReady")


GOOD_SET, GOOD_NETWORK, WAITING = "Ready GNPReady", "Ready GNPParamsReady", "Pending WaitingForSet"
GKE_SAYS_NO = [*network()["status"]["conditions"], {"type": "Ready", "status": "False"}]
STATES = {
    "ready": ({}, {}, GOOD_SET, GOOD_NETWORK),
    "with_condition-without-a-generation": (
        STALE | {f"{VERDICT}.observedGeneration": None},
        STALE | {f"{VERDICT}.observedGeneration": None},
        GOOD_SET,
        GOOD_NETWORK,
    ),
    "stale-set": (STALE, {}, "Pending StaleVerdict", WAITING),
    "stale-network": ({}, STALE, GOOD_SET, "Pending StaleVerdict"),
    "new-set": (NO_CONDITION, NO_CONDITION, "Pending NoVerdict", WAITING),
    "new-network": ({}, NO_CONDITION, GOOD_SET, "Pending NoVerdict"),
    "network-lags-behind-a-break": (
        BROKEN,
        {},
        "NotReady SubnetNotFound",
        "NotReady GNPParamsNotReady",
    ),
    "network-lags-behind-a-fix": ({}, BROKEN, GOOD_SET, "Pending StaleVerdict"),
    "cloud-down": (
        {f"{VERDICT}.status": "Unknown", f"{VERDICT}.reason": "CloudUnavailable"},
        {},
        "Pending CloudUnavailable",
        WAITING,
    ),
    "no-such-set": ({}, {"spec.parametersRef.name": "b"}, GOOD_SET, "NotReady GNPDeleted"),
    "wrong-type": ({}, {"spec.type": "Device"}, GOOD_SET, "NotReady DeviceModeMissing"),
    "refused-by-gke": ({}, {"status.conditions": GKE_SAYS_NO}, GOOD_SET, "NotReady"),
    "unmanaged": ({}, {"spec.parametersRef": None}, GOOD_SET, "Unmanaged"),
    "held": (DELETED | STALE, {}, "Terminating InUse", GOOD_NETWORK),
    "released": (DELETED, {"spec": None}, "Terminating Finalizing", "Unmanaged"),
    "network-going": ({}, DELETED, GOOD_SET, "Terminating Finalizing"),
    "unreadable": ({"spec.vpc": 1}, {}, "NotReady Unreadable", WAITING),
}


@pytest.mark.parametrize(
    ("to_set", "to_network", "of_set", "of_network"), STATES.values(), ids=STATES
)
def test_states(to_set, to_network, of_set, of_network):
    summary = summarise([edited(network(), to_network)], [edited(params(), to_set)])
    entries = *summary.param_sets, *summary.networks
    assert [f"{entry.state} {entry.reason}".strip() for entry in entries] == [of_set, of_network]
    assert summary.ready is (of_set == GOOD_SET and of_network in (GOOD_NETWORK, "Unmanaged"))


def test_a_verdict_of_another_controller_is_given_a_fix():
    theirs = BROKEN | {f"{VERDICT}.reason": "GNPConfigInvalid", "spec.vpc": ""}
    assert "Set both" in summarise([], [edited(params(), theirs)]).param_sets[0].message


def test_the_tree_and_then_only_its_changes():
    tree = Tree(Console(file=io.StringIO(), force_terminal=False))
    sets = [edited(params(), DELETED), params("b"), edited(params("c"), BROKEN)]
    networks = [network(), network("a2"), network("b", "b")]
    held = f"""\
└─ {SET} a  terminating: InUse
   │  Held by Networks "a", "a2". Delete them, or point them elsewhere.
   └─ subnet sub in VPC vpc
      └─ 10.1.0.0/16"""
    assert (
        tree.draw(summarise(networks, sets))
        == f"""\
Network b (L3)  ready
└─ {SET} b  ready
   └─ subnet sub in VPC vpc
      └─ 10.1.0.0/16
Network a (L3)  ready
{held}
Network a2 (L3)  ready
{held}
{SET} c (no Network)  not ready: SubnetNotFound
│  Create it.
└─ subnet sub in VPC vpc
   └─ 10.1.0.0/16 (from when it was last ready)

3 Networks, 3 GKENetworkParamSets: 4 ready, 1 not ready, 1 terminating
"""
    )
    assert tree.draw(summarise(networks, sets[:2]), "12:00:00") == (
        f"\n12:00:00\n{SET} c deleted\n3 Networks, 2 GKENetworkParamSets: 4 ready, 1 terminating\n"
    )


def test_text_from_objects_stays_text():
    text = "[red]:smile:\x1b]0;x\x07\n\u202e"
    fields = "spec.vpc", "spec.vpcSubnet", "spec.deviceMode", f"{VERDICT}.reason"
    fields += f"{VERDICT}.message", "status.podCIDRs.cidrBlocks[0]", "metadata.name"
    obj = edited(params(), BROKEN | dict.fromkeys(fields, text))
    console = Console(file=io.StringIO(), force_terminal=True, color_system=None, width=200)
    drawn = Tree(console).draw(summarise([], [obj]))
    assert drawn.count(r"[red]:smile:\x1b]0;x\x07\n\u202e") == len(fields)
    assert drawn.replace("\n", "").isprintable()


@pytest.fixture
def status(capsys):
    def run(kubeconfig, *flags):
        with pytest.raises(SystemExit) as exit_:
            main(["status", f"--kubeconfig={kubeconfig}", *flags])
        return exit_.value.code, *capsys.readouterr()

    return run


def assert_one_line(outcome, words):
    code, out, err = outcome
    assert (code, out, err.count("\n")) == (2, "", 1)
    assert words in err


@pytest.mark.parametrize("listening", [False, True], ids=["refused", "silent"])
def test_an_unreachable_cluster(status, control_plane, listening):
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if listening:
            port.listen()
        server = f"https://127.0.0.1:{port.getsockname()[1]}"
        outcome = status(control_plane.kubeconfig_for(server=server), "--request-timeout=200ms")
    assert_one_line(outcome, f"cannot read the cluster at {server}")


def store(plane, obj):
    path = f"/apis/{API_VERSION}/{obj['kind'].lower()}s"
    metadata = plane.request("POST", path, obj)["metadata"]
    plane.request("PUT", f"{path}/{metadata['name']}/status", obj | {"metadata": metadata})


def test_a_cluster_from_empty_to_lost(status):
    # The command reads a whole cluster, so it cannot share one with other tests.
    with ControlPlane() as plane:
        kubeconfig = plane.kubeconfig
        assert_one_line(status(kubeconfig), "install the CRDs")
        assert_one_line(status(kubeconfig, "--watch"), "install the CRDs")
        plane.install_crds(crd_for(ParamSet), crd_for(Network))
        assert status(kubeconfig) == (0, f"The cluster has no Networks and no {SET}s.\n", "")

        plane.request(
            "POST", "/api/v1/namespaces/default/serviceaccounts", {"metadata": {"name": "x"}}
        )
        stranger = plane.kubeconfig_for("system:serviceaccount:default:x")
        assert_one_line(status(stranger), "forbidden")
        assert_one_line(status(stranger, "-w"), "forbidden")

        store(plane, params())
        store(plane, network())
        code, out, _ = status(kubeconfig, "-o", "json")
        assert (code, json.loads(out)["paramSets"][0]["heldBy"]) == (0, ["a"])
        assert yaml.safe_load(status(kubeconfig, "-o", "yaml")[1]) == json.loads(out)

        with FaultRelay(plane) as relay:
            for path in ("/networks", "/gkenetworkparamsets", "/apis"):
                with relay.misroute(path=path):
                    assert_one_line(status(relay.kubeconfig), "cannot read the cluster")

        words = [sys.executable, "-m", "netctl", "status", f"--kubeconfig={kubeconfig}", "-w"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen(words, **pipes) as watch:
            try:
                assert watch.stdout.readline() == "Network a (L3)  ready\n"
                watch.stdout.close()
                assert (watch.wait(120), watch.stderr.read()) == (0, "")
            finally:
                watch.kill()
        with subprocess.Popen([*words, "-ojson"], **pipes) as watch:
            limit = threading.Timer(120, watch.kill)
            limit.start()
            try:
                assert json.loads(watch.stdout.readline()) == json.loads(out)
                merge = {"Content-Type": "application/merge-patch+json"}
                path = f"/apis/{API_VERSION}/gkenetworkparamsets/a"
                plane.request("PATCH", path, {"spec": {"vpc": "other"}}, headers=merge)
                later = json.loads(watch.stdout.readline())
                assert later["paramSets"][0]["reason"] == "StaleVerdict"
                assert status(kubeconfig)[0] == 1

                plane.stop_apiserver()
                assert "out of date, retrying" in watch.stderr.readline()
                watch.send_signal(signal.SIGINT)
                assert (watch.wait(), watch.stderr.read()) == (130, "")
            finally:
                limit.cancel()
                watch.kill()
