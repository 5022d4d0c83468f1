"""`netctl check`, from files to its report and exit status."""

import json
import os
import subprocess
import sys

import pytest
import yaml

from netctl.cli import main
from netctl.cli.dev import samples
from netctl.cloud import GkeCluster
from netctl.cloud.gce.provisioner import GceProvisioner
from netctl.controllers.kinds import API_VERSION, Network, ParamSet
from netctl.controllers.managedcluster.state import OWNER_KEY
from netctl.runtime.manifests import crd_for
from netctl.testing import RequestFailed
from tests.controllers.managedcluster import manifests
from tests.support import admission
from tests.support.admission import edited

SET = "GKENetworkParamSet"
PODS, RDMA = {"podIPv4Ranges": {"rangeNames": ["pods"]}}, {"deviceMode": "RDMA"}
SUBNET_PATH = "projects/demo-project/regions/us-central1/subnetworks/sub"


def params(name="a", **spec):
    spec = {"vpc": "vpc", "vpcSubnet": "sub"} | spec
    return {"apiVersion": API_VERSION, "kind": SET, "metadata": {"name": name}, "spec": spec}


def network(name="a", network_type="L3", **spec):
    reference = {"group": "networking.gke.io", "kind": SET, "name": name}
    spec = {"type": network_type, "parametersRef": reference} | spec
    return {"apiVersion": API_VERSION, "kind": "Network", "metadata": {"name": name}, "spec": spec}


@pytest.fixture
def run(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(content, *flags):
        text = content if isinstance(content, str) else yaml.safe_dump_all(content, sort_keys=False)
        (tmp_path / "in.yaml").write_text(text)
        with pytest.raises(SystemExit) as exit_:
            main(["check", "-f", "in.yaml", *flags])
        return exit_.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def check(run):
    def check(content, *flags):
        status, out, err = run(content, "-o", "json", *flags)
        report = json.loads(out)
        assert (status, err) == (int(bool(report["findings"])), "")
        return report

    return check


@pytest.fixture
def cloud(gce, tmp_path, monkeypatch):
    for name, value in gce.environ.items():
        monkeypatch.setenv(name, value)
    return "--cloud-config", str(gce.write_config(tmp_path / "gce.conf", "home", "home"))


def brief(notes):
    return [f"{note['name']} {note['field']} {note['reason']}".strip() for note in notes]


OLD = {"metadata.creationTimestamp": "2020-01-01T00:00:00Z"}
IN_USE = "spec.vpcSubnet DeviceModeSubnetAlreadyInUse"
RULES = {
    "the-samples": (samples.objects(), []),
    "neither-mode": ([params()], ["a spec.podIPv4Ranges SecondaryRangeAndDeviceModeUnspecified"]),
    "no-echo-in-its-network": ([params(vpc=None), network()], ["a spec.vpc GNPConfigInvalid"]),
    "wrong-type-of-network": ([network(), params(**RDMA)], ["a spec.type L3SecondaryMissing"]),
    "default-is-filled-in": ([params("default"), network("default")], []),
    "default-is-never-a-device": (
        [params("default", **RDMA), network("default", "Device")],
        ["default spec.type DeviceModeMissing"],
    ),
    "default-of-the-addon-manager": (
        [
            edited(
                params("default", vpc=None),
                {"metadata.labels": {"addonmanager.kubernetes.io/mode": "Reconcile"}},
            )
        ],
        ["default spec.vpc GNPConfigInvalid"],
    ),
    "two-devices": ([params("b", **RDMA), params("a", **RDMA)], [f"b {IN_USE}"]),
    "the-older-wins": ([edited(params("b", **RDMA), OLD), params(**RDMA)], [f"a {IN_USE}"]),
    "name-and-path": (
        [params(**PODS), params("b", vpcSubnet=SUBNET_PATH, **RDMA)],
        [f"b {IN_USE}"],
    ),
    "namesakes-in-two-regions": (
        [
            params("a", vpcSubnet=SUBNET_PATH, **RDMA),
            params("b", vpcSubnet=SUBNET_PATH.replace("central", "east"), **RDMA),
        ],
        [],
    ),
    "bad-address": (
        [edited(admission.address(), {"spec.address": "10.0.0.256"})],
        ["one spec.address FieldValueInvalid"],
    ),
    "pool-of-the-claim": (
        [edited(admission.address(), {"spec.poolRef.name": "other"}), admission.claim()],
        ["one spec.poolRef FieldValueInvalid"],
    ),
    "managed-cluster": (manifests.sample(), []),
    "managed-cluster-field": (
        manifests.sample(manifests.spec(manifests.POOL, machineTyp="x")),
        ["web spec.machineTyp UnsupportedField"],
    ),
    "pool-alone": (
        manifests.sample(manifests.spec(manifests.POOL, diskSizeGb="x"))[2:3],
        ["web spec.diskSizeGb InvalidSpec"],
    ),
}


@pytest.mark.parametrize(("objects", "expected"), RULES.values(), ids=RULES)
def test_rules(check, objects, expected):
    assert brief(check(objects)["findings"]) == expected


GOOD_SET, GOOD_NETWORK = params(**PODS), network()
MISTAKES = {
    "misspelt": (params(devicemode="RDMA"), "spec.devicemode", 'mean "deviceMode"?'),
    "misspelt-and-required": (params(podIPv4Ranges={"rangeName": ["a"]}), "", '"rangeNames"?'),
    "unlike-any": (network(routes=[{"to": "a", "xyz": 1}]), "spec.routes[0].xyz", "use to"),
    "outdented": (GOOD_SET | RDMA, "deviceMode", "indent it under spec"),
    "in-metadata": (edited(GOOD_SET, {"metadata.lables": {}}), "metadata.lables", '"labels"?'),
    "enum": (params(deviceMode="rdma"), "spec.deviceMode", 'mean "RDMA"?'),
    "number": (params(vpc=1.30, **PODS), "spec.vpc", "put it in quotes"),
    "label": (edited(GOOD_SET, {"metadata.labels": {"a.b/c": True}}), "", "a boolean"),
    "no-ranges": (params(podIPv4Ranges={"rangeNames": []}), "", "must not be empty"),
    "not-a-list": (params(podIPv4Ranges={"rangeNames": "a"}), "", "must be a list"),
    "bound": (network(l2NetworkConfig={"vlanID": 4095}), "", "at most 4094"),
    "required": (network(network_type=None), "spec.type", "is required"),
    "no-name": (GOOD_SET | {"metadata": {}}, "metadata.name", "is required"),
    "bad-name": (params("Storage_1", **PODS), "metadata.name", "lower-case"),
    "kind": (GOOD_SET | {"kind": "GkeNetworkParamset"}, "kind", f'mean "{SET}"?'),
    "group": (GOOD_NETWORK | {"apiVersion": "networking.k8s.io/v1"}, "apiVersion", API_VERSION),
}


@pytest.mark.parametrize(("obj", "field", "words"), MISTAKES.values(), ids=MISTAKES)
def test_one_mistake_is_one_finding(check, obj, field, words):
    [finding] = check([obj])["findings"]
    assert field in ("", finding["field"])
    assert words in finding["message"]


def test_the_api_server_agrees(check, control_plane):
    control_plane.install_crds(crd_for(ParamSet), crd_for(Network))

    def try_out(obj):
        plural = "networks" if obj["kind"] == "Network" else "gkenetworkparamsets"
        path = f"/apis/{API_VERSION}/{plural}?dryRun=All&fieldValidation=Strict"
        return control_plane.request("POST", path, obj)

    for obj, *_ in MISTAKES.values():
        with pytest.raises(RequestFailed) as refusal:
            try_out(obj)
        assert refusal.value.status in (400, 422)
    stored = [try_out(params("checked", **PODS)), try_out(network("checked"))]
    assert stored[0]["metadata"]["managedFields"]
    report = check([{"apiVersion": "v1", "kind": "List", "items": stored}])
    assert (report["checked"], report["findings"], report["warnings"]) == (2, [], [])


def test_any_value_in_any_field_gives_a_report(check):
    def paths(value, above=""):
        members = value.items() if isinstance(value, dict) else ()
        for key, item in members:
            yield above + key
            yield from paths(item, f"{above}{key}.")

    extra = {"metadata.labels.a": "b", "metadata.finalizers": [], "status.conditions": []} | OLD
    seeds = [edited(obj, extra) for obj in (GOOD_SET, GOOD_NETWORK)]
    seeds += [admission.address(), admission.shoot(), *manifests.sample()]
    objects = [
        edited(seed, {path: value})
        for seed in seeds
        for path in paths(seed)
        for value in (None, 1, "x", [None], {"x": None})
    ]
    assert check(json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))["findings"]


def test_the_text_report(run):
    text = f"""\
apiVersion: {API_VERSION}
kind: {SET}
metadata: {{name: a, annotations: {{since: 2024-01-02}}}}
spec:
  vpc: one
  vpc: two
  "\\e[2Jvpcsubnet": x
---
{json.dumps(network("b"))}
---
{{apiVersion: config.openshift.io/v1, kind: Network, spec: {{anything: 1}}}}
---
oops
"""
    assert run(text)[:2] == (
        1,
        f"""\
in.yaml:9: skipped: Network/b: spec.parametersRef.name: {SET} "b" is not among the objects given
in.yaml:6: warning: {SET}/a: spec.vpc: is also on line 5; the last one counts
in.yaml:7: error: {SET}/a: spec.\\x1b[2Jvpcsubnet: is not a known field; \
did you mean "vpcSubnet"? [FieldValueForbidden]
in.yaml:13: error: expected an object, with apiVersion and kind [Unreadable]
Checked 2 objects: 2 findings, 1 warning, 1 check skipped. Passed over 1 other object.
""",
    )


def test_warnings_are_not_failures(check):
    stray = edited(network("b"), {"spec.parametersRef.kind": "GKENetworkParamsSet"})
    report = check([GOOD_SET, GOOD_SET, params(**RDMA), stray])
    assert report["findings"] == []
    assert brief(report["warnings"]) == ["a metadata.name", "b spec.parametersRef.kind"]


@pytest.mark.parametrize("key", ["hunter2", 20202020202, ["hunter2"]])
def test_a_secret_is_judged_but_never_shown(run, check, key):
    def objects(key):
        values = {"accessKeyID": admission.KEY_ID, "accessKeySecret": key}
        secret = admission.resource("v1", "Secret", "key", stringData=values)
        return [admission.shoot(), admission.secret_binding(), secret]

    assert run(objects(admission.KEY_SECRET))[0] == 0
    assert [note["field"] for note in check(objects(key)[:2])["skipped"]] == [
        "spec.secretBindingName"
    ]
    status, out, err = run(objects(key))
    assert status == 1
    assert not any(value in out + err for value in ("hunter2", "20202020202", admission.KEY_ID))


def test_with_the_cloud(check, gce, cloud):
    gce.add_subnet("sub", "vpc", "10.1.0.0/24", {"pods": "10.2.0.0/16"})
    gce.add_subnet("home", "home", "10.0.0.0/24")
    gce.add_vpc("shop-vpc", autoCreateSubnetworks=True)
    objects = [
        params("a", **PODS),
        params("b", vpcSubnet=SUBNET_PATH, **RDMA),
        params("c", vpcSubnet="typo", **PODS),
        params("d", podIPv4Ranges={"rangeNames": ["typo"]}),
        params("e", vpc="home", vpcSubnet="home", **RDMA),
        *manifests.sample(),
    ]
    report = check(objects, *cloud)
    assert brief(report["findings"]) == [
        f"b {IN_USE}",
        "c spec.vpcSubnet SubnetNotFound",
        "d spec.podIPv4Ranges.rangeNames SecondaryRangeNotFound",
        "e spec.vpc DeviceModeCantUseDefaultVPC",
        "shop spec.network.autoCreateSubnetworks NetworkConflict",
    ]
    assert (report["skipped"], gce.writes) == ([], [])


def test_valid_sets_share_one_listing(check, gce, cloud):
    gce.add_subnet("sub", "vpc", "10.1.0.0/24", {"pods": "10.2.0.0/16"})
    assert check([params(f"s{i}", **PODS) for i in range(50)], *cloud)["findings"] == []
    assert len(gce.calls) == 2


@pytest.mark.parametrize(
    ("labels", "findings", "skipped"),
    [
        pytest.param({}, ["shop spec.clusterName GKEClusterNotOwned"], [], id="foreign"),
        pytest.param({OWNER_KEY: "mark"}, [], ["shop spec.network"], id="built-by-netctl"),
    ],
)
def test_a_cluster_that_exists(check, cloud, monkeypatch, labels, findings, skipped):
    async def get_cluster(self, cluster):
        return GkeCluster("RUNNING", labels=labels)

    monkeypatch.setattr(GceProvisioner, "get_cluster", get_cluster)
    report = check(manifests.sample(), *cloud)
    assert (brief(report["findings"]), brief(report["skipped"])) == (findings, skipped)


def test_a_hanging_cloud_is_a_skip(check, gce, cloud, monkeypatch):
    monkeypatch.setattr("netctl.cli.check.cloud._TIMEOUT", 0.05)
    gce.hang = True
    [note] = check(manifests.sample(), *cloud)["skipped"]
    assert "no answer within" in note["message"]


def test_a_failing_cloud_is_a_skip_and_the_other_rules_still_apply(check, gce, cloud):
    gce.fail_with = 403
    report = check([params("a", **RDMA), params("b", **RDMA), *manifests.sample()], *cloud)
    assert brief(report["findings"]) == [f"b {IN_USE}"]
    assert [note["name"] for note in report["skipped"]] == ["a", "b", "shop"]
    assert all("the cloud cannot be read" in note["message"] for note in report["skipped"])


@pytest.mark.parametrize("flag", ["-f", "--cloud-config"])
def test_a_missing_file_is_one_line(run, flag):
    status, out, err = run([GOOD_SET], flag, "absent")
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert "absent: No such file" in err


def test_a_closed_pipe_keeps_the_exit_status():
    read_end, write_end = os.pipe()
    os.close(read_end)
    with open(write_end, "wb") as closed:
        done = subprocess.run(
            [sys.executable, "-m", "netctl", "check", "-f", "-"],
            input=json.dumps(GOOD_SET).encode(),
            stdout=closed,
            env=os.environ | {"PYTHONUNBUFFERED": ""},
            stderr=subprocess.PIPE,
        )
    assert (done.returncode, done.stderr) == (0, b"")


def test_letters_that_the_locale_lacks_are_spelt_out():
    done = subprocess.run(
        [sys.executable, "-m", "netctl", "check", "-f", "-"],
        input=json.dumps(params("zoë", **PODS)).encode(),
        capture_output=True,
        env=os.environ | {"PYTHONIOENCODING": "ascii"},
    )
    assert (done.returncode, done.stderr) == (1, b"")
    assert rb"/zo\xeb: metadata.name" in done.stdout


@pytest.mark.parametrize("command", ["check", "status"])
def test_help_imports_nothing_heavy(command):
    words = [sys.executable, "-X", "importtime", "-m", "netctl", command, "--help"]
    lines = subprocess.run(words, capture_output=True, text=True, check=True).stderr.splitlines()
    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert "netctl.cli" in imported
    assert not imported & {"yaml", "rich", "aiohttp", "msgspec", "kubernetes", "asyncio"}


def test_checking_stops_once_there_are_too_many_errors(run, monkeypatch):
    monkeypatch.setattr("netctl.cli.check.report.MAX_ERRORS", 3)
    _, output, _ = run([network(f"n{number}", "L9") for number in range(10)])
    assert "checking stopped after 3 errors" in output
    assert "Checked 3 objects: 3 findings" in output
