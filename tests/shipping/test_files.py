"""What can be told of the manifests and the guide without a cluster."""

import argparse
import re

import pytest

import netctl.cli.run
from hack import manifests
from netctl.runtime.addresses import split_address
from tests.shipping.pods import MANIFESTS, ROOT, build, only, pod_of

GUIDES = [ROOT / "docs" / name for name in ("operating.md", "command-line.md")]


def run_parser():
    parser = argparse.ArgumentParser()
    netctl.cli.run.add_flags(parser)
    return parser


def test_generated_files_have_not_drifted():
    texts = {path: path.read_text() for path in MANIFESTS.rglob("*.yaml")}
    stored = {path: text for path, text in texts.items() if text.startswith(manifests.HEADER)}
    assert stored == manifests.generate(), "run: python hack/manifests.py"


@pytest.mark.parametrize("folder", manifests.WORKLOADS)
def test_ports_and_probes_are_where_the_arguments_listen(folder):
    _, template, container = pod_of(build(folder))
    args = run_parser().parse_args(container["args"][1:])
    addresses = {
        "netctl-metrics": args.metrics_bind_address,
        "netctl-health": args.health_probe_bind_address,
    } | ({"netctl-webhook": args.webhook_bind_address} if args.webhooks else {})
    ports = {port["name"]: port["containerPort"] for port in container["ports"]}
    assert ports == {name: split_address(address)[1] for name, address in addresses.items()}
    for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
        target = container[probe]["httpGet"]
        assert target["port"] == "netctl-health"
        assert target.get("host") == split_address(args.health_probe_bind_address)[0]

    monitor = only(build("monitoring"), "PodMonitor")["spec"]
    assert monitor["selector"]["matchLabels"].items() <= template["metadata"]["labels"].items()
    assert monitor["podMetricsEndpoints"][0]["port"] == "netctl-metrics"


@pytest.mark.parametrize("folder", manifests.WORKLOADS)
def test_no_workload_replaces_a_clusters_own_crds(folder):
    assert "CustomResourceDefinition" not in {obj["kind"] for obj in build(folder)}


def test_the_sidecar_is_as_confined_as_the_deployment_and_clashes_with_nothing():
    (_, pod, sidecar), (_, _, alone) = pod_of(build("sidecar")), pod_of(build("controllers"))
    for field in ("image", "securityContext", "resources"):
        assert sidecar[field] == alone[field]
    neighbour, _ = pod["spec"]["containers"]
    assert neighbour["name"] == "cloud-controller-manager"
    assert not {port["containerPort"] for port in sidecar["ports"]} & set(range(10248, 10261))
    lease = run_parser().parse_args(sidecar["args"][1:]).leader_elect_resource_name
    assert lease != "cloud-controller-manager"


def test_the_webhooks_service_reaches_their_pods():
    objects = build("webhooks")
    (_, template, container), service = pod_of(objects), only(objects, "Service")["spec"]
    assert service["selector"].items() <= template["metadata"]["labels"].items()
    assert service["ports"][0]["targetPort"] in {p["containerPort"] for p in container["ports"]}


def test_the_guide_names_every_flag_reason_and_alert():
    flags = re.findall(r"--[a-z][-a-z]+", run_parser().format_help().partition("\n\n")[0])
    sources = [
        path.read_text()
        for name in ("gkenetworkparamset", "networksync")
        for path in (ROOT / "netctl" / "controllers" / name).glob("*.py")
    ]
    reasons = re.findall(r'(?:reason ?= ?|(?:False|True|None),\s+)"([A-Z]\w+)"', "".join(sources))
    flags = [flag.replace("--leader-elect-", "-") for flag in flags]  # as the guide shortens them
    alerts = re.findall(r"alert: (\w+)", (MANIFESTS / "monitoring" / "alerts.yaml").read_text())
    assert {"--workers", "GNPReady", "DeviceModeMissing", "NetctlDown"} < {
        *flags,
        *reasons,
        *alerts,
    }
    guide = "".join(page.read_text() for page in GUIDES)
    assert [
        word for word in (*flags, *reasons, *alerts) if not re.search(f"`{word}[` =]", guide)
    ] == []
