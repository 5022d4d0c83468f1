"""The framework as a real API server calls it."""

import asyncio
import json

import pytest
from kubernetes.client.models.v1_pod import V1Pod

import netctl
from netctl.admission import Refused, Webhooks
from netctl.runtime.manifests import manifests, to_yaml
from netctl.testing import RequestFailed
from netctl.testing.webhooks import registered_webhooks
from tests.support.admission import resource, running

MAPS = netctl.kind("v1", "ConfigMap")


class Container(netctl.Model):
    name: str
    image: str = ""


class PodSpec(netctl.Model):
    containers: list[Container]


class Pod(netctl.Resource, api_version="v1"):
    spec: PodSpec


async def edit_model(pod, review):
    pod.metadata.labels["example.com/seen"] = "yes"
    pod.spec.containers.reverse()
    pod.spec.containers[0].image = "mirror/db"
    pod.spec.containers.insert(0, Container(name="proxy", image="proxy"))


async def edit_package_model(pod, review):
    pod.metadata.labels = {"example.com/seen": "yes"}
    web, db = pod.spec.containers
    db.image = "mirror/db"
    pod.spec.containers = [type(db)(name="proxy", image="proxy"), db, web]


async def edit_dict(pod, review):
    pod["metadata"]["labels"] = {"example.com/seen": "yes"}
    web, db = pod["spec"]["containers"]
    db["image"] = "mirror/db"
    pod["spec"]["containers"] = [{"name": "proxy", "image": "proxy"}, db, web]


@pytest.mark.parametrize(
    ("kind", "edit"),
    [(Pod, edit_model), (V1Pod, edit_package_model), (netctl.kind("v1", "Pod"), edit_dict)],
    ids=["own-model", "kubernetes-model", "dict"],
)
async def test_a_mutator_changes_what_it_edits_and_no_more(control_plane, namespace, kind, edit):
    manager = netctl.Manager("pods")
    Webhooks(manager).mutate(kind, operations=["CREATE"])(edit)
    containers = [{"name": name, "image": name, "args": [f"--{name}"]} for name in ("web", "db")]
    pod = {"metadata": {"name": "a"}, "spec": {"hostname": "kept", "containers": containers}}
    settings = netctl.Settings(kubeconfig=control_plane.kubeconfig)
    path = f"/api/v1/namespaces/{namespace}/pods?dryRun=All"
    with registered_webhooks(control_plane, manager, settings) as settings:
        async with running(manager, settings):
            stored = await asyncio.to_thread(control_plane.request, "POST", path, pod)
    assert stored["metadata"]["labels"] == {"example.com/seen": "yes"}
    assert stored["spec"]["hostname"] == "kept"
    assert [(c["name"], c["image"], c.get("args")) for c in stored["spec"]["containers"]] == [
        ("proxy", "proxy", None),
        ("db", "mirror/db", ["--db"]),
        ("web", "web", ["--web"]),
    ]


async def test_a_deletion_is_refused_only_while_registered(control_plane, namespace):
    manager = netctl.Manager("guard")
    chosen = {"matchLabels": {"kubernetes.io/metadata.name": namespace}}

    @Webhooks(manager).validate(MAPS, operations=["DELETE"], namespace_selector=chosen)
    async def guard(obj, review):
        raise Refused(f"{review.user.username} keeps {obj['data']['a']}, dry={review.dry_run}")

    path = f"/api/v1/namespaces/{namespace}/configmaps"
    control_plane.request("POST", path, {"metadata": {"name": "a"}, "data": {"a": "this"}})
    settings = netctl.Settings(kubeconfig=control_plane.kubeconfig)
    with registered_webhooks(control_plane, manager, settings) as settings:
        async with running(manager, settings):
            with pytest.raises(RequestFailed, match=r"403 .*admin keeps this, dry=True"):
                await asyncio.to_thread(control_plane.request, "DELETE", f"{path}/a?dryRun=All")
        with pytest.raises(RequestFailed, match="failed calling webhook"):
            control_plane.request("DELETE", f"{path}/a")
    control_plane.request("DELETE", f"{path}/a")


def test_the_api_server_accepts_the_manifests(control_plane, namespace):
    manager = netctl.Manager("pods")
    webhooks = Webhooks(manager)
    webhooks.mutate(Pod, reads=[MAPS])(edit_model)
    webhooks.validate(netctl.kind("example.com/*", "Long" * 15))(edit_dict)
    text = to_yaml(manifests(manager.program, namespace))
    printed = control_plane.kubectl(
        "create", "--dry-run=server", "-ojsonpath={@}{'\\n'}", "-f-", stdin=text
    )
    made = {obj["kind"]: obj for obj in map(json.loads, printed.splitlines())}
    [entry] = made["MutatingWebhookConfiguration"]["webhooks"]
    service = entry["clientConfig"]["service"]
    assert (service["name"], service["path"]) == (
        made["Service"]["metadata"]["name"],
        "/mutate--v1-pod",
    )
    assert (entry["failurePolicy"], entry["sideEffects"]) == ("Fail", "None")
    assert entry["namespaceSelector"]["matchExpressions"][0]["values"] == ["kube-system", namespace]
    assert "ValidatingWebhookConfiguration" in made


def test_a_kind_that_has_only_a_hook_gets_its_crd():
    class Rule(netctl.Resource, api_version="example.com/v1", crd=True):
        text: str

    manager = netctl.Manager("rules")
    Webhooks(manager).validate(Rule)(edit_dict)
    assert manifests(manager.program, "default")[0]["metadata"]["name"] == "rules.example.com"


async def test_deleting_a_collection_names_each_object(run_manager, client, namespace):
    manager = netctl.Manager("guard")

    @Webhooks(manager).validate(MAPS, operations=["DELETE"])
    async def guard(obj, review):
        if review.name == "precious":
            raise Refused("it stays")

    await run_manager(manager)
    await client.create(resource("v1", "ConfigMap", "precious", namespace))
    with pytest.raises(netctl.Forbidden, match="it stays"):
        await client.transport.request("DELETE", f"/api/v1/namespaces/{namespace}/configmaps")
