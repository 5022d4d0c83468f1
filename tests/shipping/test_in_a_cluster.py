"""The manifests on a real API server, and netctl with their arguments and their rights alone."""

import base64
import json
import re

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

import netctl
from hack.manifests import WORKLOADS
from netctl.cli.dev import samples, standins
from netctl.cli.dev.validators import install_stand_ins
from netctl.controllers.podranges.rules import POD_RANGE_LABEL
from netctl.testing import ControlPlane, RequestFailed
from netctl.testing.controlplane.process import LOOPBACK, free_port, wait_until
from netctl.testing.webhooks import stand_in
from tests.shipping import pods
from tests.shipping.pods import MANIFESTS, account_of, build, only, pod_of, start_pod
from tests.support import admission

PARAM_SETS = "/apis/networking.gke.io/v1/gkenetworkparamsets"
NETWORKS = "/apis/networking.gke.io/v1/networks"
# Their stand-ins take any fields, so nothing here checks the specs of these.
FOREIGN = [
    *(netctl.kind("cert-manager.io/v1", name) for name in ("Issuer", "Certificate")),
    *(netctl.kind("monitoring.coreos.com/v1", name) for name in ("PodMonitor", "PrometheusRule")),
]


@pytest.fixture(scope="module")
def plane():
    """These tests own the cluster-scoped kinds, so they cannot share a server."""
    strict = "--enable-admission-plugins=OwnerReferencesPermissionEnforcement"
    with ControlPlane(audit=True, flags=[strict]) as plane:
        plane.install_crds(*build("crds"), *map(stand_in, FOREIGN), *standins.standin_crds())
        install_stand_ins(plane)
        yield plane


@pytest.fixture
def gce_conf(gce, tmp_path):
    for subnet in samples.SUBNETS:
        gce.add_subnet(*subnet)
    path = gce.write_config(tmp_path / "gce.conf", samples.CLUSTER_VPC, samples.CLUSTER_SUBNET)
    return path.read_text()


def apply(plane, objects, *flags):
    text = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
    return plane.kubectl("apply", "--server-side", "-f-", *flags, stdin=text)


def refusal(plane, method, path, body=None):
    try:
        plane.request(method, path, body)
    except RequestFailed as error:
        return str(error)
    return ""


def path_of(obj):
    prefix = "/apis" if "/" in obj["apiVersion"] else "/api"
    plural = netctl.kind(obj["apiVersion"], obj["kind"]).plural
    space = obj["metadata"].get("namespace")
    return f"{prefix}/{obj['apiVersion']}{f'/namespaces/{space}' if space else ''}/{plural}"


def wait_for(plane, path, condition, reason):
    """Wait for a condition to have a reason, or the status True."""

    def reached():
        found = plane.request("GET", path).get("status", {}).get("conditions", ())
        return any(
            c["type"] == condition and reason in (c.get("reason"), c["status"]) for c in found
        )

    wait_until(reached, f"{reason} on {path}")


def wait_gone(plane, path):
    wait_until(lambda: " 404 " in refusal(plane, "GET", path), f"the end of {path}")


def requests_of(plane, objects):
    """Return the verbs and resources that the pods' account used, if none was forbidden."""
    records = plane.requests(account_of(objects))
    refused = [r for r in records if r.get("responseStatus", {}).get("code") in (401, 403)]
    assert [(r["verb"], r["requestURI"]) for r in refused] == []
    return {(r["verb"], r["objectRef"]["resource"]) for r in records if "objectRef" in r}


@pytest.mark.parametrize(
    "folder",
    sorted({path.parent.name for path in MANIFESTS.glob("*/kustomization.yaml")} - {"base"}),
)
def test_the_api_server_accepts(plane, folder):
    objects = build(folder)
    if spaces := [obj for obj in objects if obj["kind"] == "Namespace"]:
        apply(plane, spaces)
    flags = "--dry-run=server", "--validate=strict", "--warnings-as-errors", "--force-conflicts"
    assert len(apply(plane, objects, *flags).splitlines()) == len(objects)


@pytest.mark.parametrize("folder", sorted(WORKLOADS.keys() - {"sidecar"}))
def test_pods_meet_the_restricted_level(plane, folder):
    objects = build(folder)
    apply(plane, [only(objects, "Namespace")])
    namespace, template, container = pod_of(objects)
    assert container["securityContext"]["readOnlyRootFilesystem"]
    pod = {"metadata": {"name": "one"}, "spec": template["spec"]}
    path = f"/api/v1/namespaces/{namespace}/pods?dryRun=All"
    assert refusal(plane, "POST", path, pod) == ""
    del container["securityContext"]["capabilities"]
    assert 'PodSecurity "restricted' in refusal(plane, "POST", path, pod)


def assert_the_guides_commands_find_the_typo(plane, sandbox, gce):
    status, said = sandbox.run("status", f"--kubeconfig={sandbox.folder / 'kubeconfig'}")
    assert (status, "SubnetNotFound" in said, "10.9.0.0/16" in said) == (1, True, True)
    dump = plane.kubectl("get", "gkenetworkparamsets,networks", "-oyaml")
    (sandbox.folder / "all.yaml").write_text(dump)
    args = "check", "-f=all.yaml", "--cloud-config=etc/netctl/gce.conf"
    status, said = sandbox.run(*args, environ=gce.environ)
    assert (status, '"typo" does not exist' in said) == (1, True)


@pytest.mark.parametrize("folder", ["controllers", "sidecar"])
def test_the_life_cycle_of_networks(plane, sandbox, gce, gce_conf, folder):
    objects = build(folder)
    apply(plane, objects)
    sources = {
        "netctl": {"cluster-cidr": "10.4.0.0/14", "gce.conf": gce_conf},
        "/etc/kubernetes/cloud.config": gce_conf,
    }
    lease = f"/apis/coordination.k8s.io/v1/namespaces/{pod_of(objects)[0]}/leases/netctl"
    given = [
        o for o in samples.objects() if o["metadata"]["name"] in ("default", "rdma-0", "web-0")
    ]
    first = start_pod(sandbox, plane, objects, sources, gce.environ)
    for obj in given:
        plane.request("POST", path_of(obj), obj)
    for name in ("default", "rdma-0"):
        wait_for(plane, f"{NETWORKS}/{name}", "ParamsReady", "GNPParamsReady")

    plane.request(
        "PATCH", "/api/v1/nodes/web-0", {"metadata": {"labels": {POD_RANGE_LABEL: "gpu-pods"}}}
    )
    wait_until(lambda: "10.9.0.0/16" in str(plane.request("GET", f"{NETWORKS}/default")), "a range")
    plane.request("PATCH", f"{PARAM_SETS}/rdma-0", {"spec": {"vpcSubnet": "typo"}})
    wait_for(plane, f"{NETWORKS}/rdma-0", "ParamsReady", "GNPParamsNotReady")

    if folder == "controllers":
        assert_the_guides_commands_find_the_typo(plane, sandbox, gce)

    second = start_pod(sandbox, plane, objects, sources, gce.environ)
    assert first.stop() == 0
    plane.request("PATCH", f"{PARAM_SETS}/rdma-0", {"spec": {"vpcSubnet": "rdma-0"}})
    wait_for(plane, f"{NETWORKS}/rdma-0", "ParamsReady", "GNPParamsReady")

    assert plane.request("DELETE", f"{PARAM_SETS}/rdma-0")["metadata"]["finalizers"]
    plane.request("PATCH", f"{NETWORKS}/rdma-0", {"spec": {"parametersRef": {"name": "absent"}}})
    wait_for(plane, f"{NETWORKS}/rdma-0", "ParamsReady", "GNPDeleted")
    wait_gone(plane, f"{PARAM_SETS}/rdma-0")
    for path in (
        f"{PARAM_SETS}/default",
        f"{NETWORKS}/default",
        f"{NETWORKS}/rdma-0",
        "/api/v1/nodes/web-0",
    ):
        plane.request("DELETE", path)
    wait_gone(plane, f"{PARAM_SETS}/default")

    assert second.stop() == 0
    assert not plane.request("GET", lease)["spec"].get("holderIdentity")
    used = {("update", "leases"), ("create", "events"), ("get", "gkenetworkparamsets")}
    assert used < requests_of(plane, objects)


def test_the_life_cycle_of_a_managed_cluster(plane, sandbox, gce, gce_conf):
    objects, before = build("managedcluster"), gce.snapshot()
    apply(plane, objects)
    server = start_pod(sandbox, plane, objects, {"netctl": {"gce.conf": gce_conf}}, gce.environ)
    paths = []
    for obj in yaml.safe_load_all(standins.SAMPLE.read_text()):
        plane.request("POST", path_of(obj), obj)
        paths.append(f"{path_of(obj)}/{obj['metadata']['name']}")
    for path in paths:
        if "gcpmanaged" in path:
            wait_for(plane, path, "Ready", "True")
    assert gce.snapshot("clusters")
    for path in paths:
        plane.request("DELETE", path)
    for path in paths:
        wait_gone(plane, path)
    assert gce.snapshot() == before
    assert server.stop() == 0
    assert {("create", "secrets"), ("delete", "secrets")} < requests_of(plane, objects)


def test_the_life_cycle_of_the_webhooks(plane, sandbox):
    objects, port = build("webhooks"), free_port()
    # With no network or cert-manager here, the Service leads to loopback and our CA issues.
    service, registration = (
        only(objects, "Service"),
        only(objects, "ValidatingWebhookConfiguration"),
    )
    service["spec"] = {"type": "ExternalName", "externalName": LOOPBACK}
    for hook in registration["webhooks"]:
        hook["clientConfig"]["caBundle"] = base64.b64encode(plane.authority.cert).decode()
        hook["clientConfig"]["service"]["port"] = port
    [wanted] = [
        obj["spec"]
        for obj in objects
        if obj["kind"] == "Certificate"
        and "{namespace}/{name}".format(**obj["metadata"])
        == registration["metadata"]["annotations"]["cert-manager.io/inject-ca-from"]
    ]
    pair = plane.authority.serving(*wanted["dnsNames"])
    sources = {wanted["secretName"]: {"tls.crt": pair.cert.decode(), "tls.key": pair.key.decode()}}
    apply(plane, objects)
    server = start_pod(sandbox, plane, objects, sources, webhook_port=port)

    def create(obj, query=""):
        return refusal(plane, "POST", path_of(obj) + query, obj)

    bad = admission.edited(admission.address(), {"spec.prefix": 33})
    wait_until(lambda: "spec.prefix" in create(bad, "?dryRun=All"), "the webhooks to be called")
    newer = {"spec.secretBindingName": None, "spec.credentialsBindingName": "account"}
    shoots = (
        admission.shoot(),
        admission.edited(admission.shoot(), newer | {"metadata.name": "two"}),
    )
    assert all("BindingName" in create(shoot) for shoot in shoots)
    gates = {"spec.provider.controlPlaneConfig.cloudControllerManager.featureGates.Nope": True}
    assert "Nope" in create(admission.edited(admission.shoot(), gates))
    bindings = admission.secret_binding(), admission.credentials_binding()
    for obj in (admission.address(), admission.claim(), admission.secret(), *bindings, *shoots):
        assert create(obj) == ""
    address = f"{path_of(bad)}/one"
    assert "cannot change" in refusal(plane, "PATCH", address, {"spec": {"prefix": 17}})
    plane.request("DELETE", address)

    assert server.stop() == 0
    read = {"ipaddressclaims", "secretbindings", "credentialsbindings", "secrets"}
    assert {("get", resource) for resource in read} < requests_of(plane, objects)


def test_alerts_use_metrics_and_labels_that_a_scrape_has(plane, sandbox, gce, gce_conf):
    (sandbox.folder / "gce.conf").write_text(gce_conf)
    args = ["run", "--cloud-config=gce.conf", "--cluster-cidr=10.4.0.0/14"]
    args.append(f"--kubeconfig={sandbox.kubeconfig(plane, 'controller')}")
    server = pods.Server(sandbox, args, gce.environ).wait_for("/readyz")
    # Prometheus itself adds `up`, and these labels.
    added = {"job": "netctl", "namespace": "a", "pod": "b"}
    scraped = {"up": [added]}
    for family in text_string_to_metric_families(server.get("/metrics")):
        for sample in family.samples:
            scraped.setdefault(sample.name, []).append(sample.labels | added)
    assert server.stop() == 0

    [group] = only(build("monitoring"), "PrometheusRule")["spec"]["groups"]
    for rule in group["rules"]:
        selectors = re.findall(r"(\w+)\{(.*?)\}", rule["expr"])
        assert selectors, rule["alert"]
        grouped = re.findall(r"(?:by|without) \((.*?)\)", rule["expr"])
        shown = re.findall(r"\$labels\.(\w+)", str(rule["annotations"]))
        for metric, matchers in selectors:
            assert {*re.findall(r"\w+", " ".join(grouped)), *shown} <= scraped[metric][0].keys()
            for label, values in re.findall(r'(\w+)=~?"(.*?)"', matchers):
                assert set(values.split("|")) <= {series[label] for series in scraped[metric]}
