"""`manifests`: CRDs as the real server enforces them, and RBAC to the verb."""

import json

import pytest
import yaml
from kubernetes.client import V1Node, V1Secret

import netctl
from netctl.runtime.manifests import crd_for, crds_for
from tests.authoring.kinds import API, ConfigMap, Theme, Widget, widget


def raw(namespace, spec):
    metadata = {"name": "one", "namespace": namespace}
    return {"apiVersion": API, "kind": "Widget", "metadata": metadata, "spec": spec}


def test_kubectl_reads_the_schema_that_was_meant(crds):
    assert json.loads(crds[0])["spec"]["versions"] == crd_for(Widget)["spec"]["versions"]


async def test_the_server_fills_in_defaults_and_keeps_free_form_fields(crds, client, namespace):
    free = {"extra": {"a": {"b": 1}}, "anything": [1, "a"], "port": "web", "blob": "aGk="}
    stored = await client.create(raw(namespace, free | {"window": {}}))
    defaults = {"size": 1, "colour": "red", "y": "y", "window": {"opens": 0, "closes": 24}}
    assert stored["spec"] == free | defaults
    assert (await client.get(Widget, "one", namespace)).spec.blob == b"hi"


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        pytest.param({"size": 0}, "greater than 0", id="bound"),
        pytest.param({"size": 4}, "cannot shrink", id="transition-rule"),
        pytest.param({"size": 13}, "unlucky", id="second-rule"),
        pytest.param({"window": {"opens": 9, "closes": 8}}, "closes early", id="rule-on-a-model"),
        pytest.param({"colour": "green"}, "Unsupported value", id="enum"),
        pytest.param({"port": True}, "integer,string", id="int-or-string"),
        pytest.param({"dueDates": {"a": ["tomorrow"]}}, "date-time", id="time"),
    ],
)
async def test_the_server_enforces_the_model(spec, cause, crds, client, namespace):
    obj = await client.create(widget(namespace, size=5))
    with pytest.raises(netctl.Invalid, match=cause):
        await client.patch(obj, {"spec": spec})


async def test_status_is_a_subresource_and_columns_show(crds, control_plane, client, namespace):
    obj = await client.create(raw(namespace, {"size": 7}) | {"status": {"seen": "too soon"}})
    assert "status" not in obj
    obj = await client.patch(obj, {"status": {"seen": "yes"}}, status=True)
    assert (obj["status"], obj["metadata"]["generation"]) == ({"seen": "yes"}, 1)
    head, row = control_plane.kubectl("get", "wdg", "-n", namespace).splitlines()
    assert (head.split(), row.split()[:2]) == (["NAME", "SIZE", "AGE"], ["one", "7"])


class Tree(netctl.Model):
    branches: "list[Tree]" = []


@pytest.mark.parametrize(
    ("name", "hint", "cause"),
    [
        pytest.param("spec", Tree, r"Odd.spec.branches\[\] contains itself", id="recursive"),
        pytest.param("spec", int | list[int], "Odd.spec is a union", id="union"),
        pytest.param("spec", tuple[int, str], "Odd.spec is a fixed tuple", id="tuple"),
        pytest.param("status", netctl.Status, "give Odd.status a default", id="required-status"),
    ],
)
def test_a_model_that_no_crd_can_express(name, hint, cause):
    body = {"__annotations__": {name: hint}}
    model = type(netctl.Resource)("Odd", (netctl.Resource,), body, api_version=API, crd=True)
    with pytest.raises(netctl.ConfigError, match=cause):
        crd_for(model)


def test_two_definitions_of_one_kind_are_refused():
    class Newer(netctl.Resource, api_version=f"{API}beta1", kind="Widget", crd=True):
        pass

    with pytest.raises(netctl.ConfigError, match="two models define the CRD of Widget"):
        crds_for([Widget, Newer])


@pytest.fixture
def printed(capsys):
    """Run `manifests`; return its objects, its rules as lines of text, and its remarks."""

    def run(manager, *words):
        with pytest.raises(SystemExit, match=r"^0$"):
            manager.main(["manifests", *words])
        output = capsys.readouterr()
        objects = list(yaml.safe_load_all(output.out))
        rules = {
            " ".join([place, *rule["resources"], *rule.get("resourceNames", ())])
            + f": {' '.join(rule['verbs'])}"
            for obj in objects
            for place in [obj["metadata"].get("namespace", "*")]
            for rule in obj.get("rules", ())
        }
        return objects, rules, output.err

    return run


def sites():
    manager = netctl.Manager("sites")
    widgets = manager.controller(Widget, owns=[ConfigMap], reads=[V1Node])
    widgets.allow(V1Secret, "get", names=["token"])

    @widgets.finalize("example.com/dns")
    async def finalize(obj, ctx): ...

    return manager


NAMESPACED = [
    "widgets: get list patch watch",
    "widgets/status: patch",
    "widgets/finalizers: update",
    "configmaps: create delete get list patch watch",
    "secrets token: get",
    "events: create patch",
]
ALWAYS = {"* nodes: list watch", "ops leases: create", "ops leases sites: get update"}


def test_rbac_is_what_was_declared(printed):
    objects, rules, _ = printed(sites(), "-n", "ops")
    assert rules == ALWAYS | {f"* {rule}" for rule in NAMESPACED}
    kinds = (
        "CustomResourceDefinition ServiceAccount ClusterRole ClusterRoleBinding Role RoleBinding"
    )
    assert [obj["kind"] for obj in objects] == kinds.split()
    account = {"kind": "ServiceAccount", "name": "sites", "namespace": "ops"}
    assert [obj["subjects"] for obj in objects if "subjects" in obj] == [[account]] * 2


def test_rbac_narrows_to_the_watched_namespaces(printed):
    _, rules, remarks = printed(sites(), "-n", "ops", "--watch-namespace=a,b")
    assert rules == ALWAYS | {f"{place} {rule}" for place in "ab" for rule in NAMESPACED}
    assert not remarks


def test_rbac_follows_an_informers_scope_and_the_lease_flags(printed):
    manager = netctl.Manager("sites")
    maps = manager.informer(ConfigMap, namespaces="a")
    manager.controller(maps).allow(maps, "patch")
    lease = ["--leader-elect-resource-name=lock", "--leader-elect-resource-namespace=locks"]
    assert printed(manager, *lease)[1] == {
        "a configmaps: get list patch watch",
        "a events: create patch",
        "locks leases: create",
        "locks leases lock: get update",
    }


def test_a_foreign_kind_is_narrowed_only_if_its_scope_is_declared(printed):
    class Known(netctl.Resource, api_version="other.example.com/v1", namespaced=True):
        pass

    class Partial(Widget):
        pass

    manager = netctl.Manager("sites", namespaces="a")
    for kind in Known, Partial, Theme, netctl.kind("other.example.com/v1", "Unknown"):
        manager.informer(kind)
    objects, rules, remarks = printed(manager)
    places = ["a knowns", "a widgets", "* themes", "* unknowns"]
    assert rules == {f"{place}: list watch" for place in places}
    assert [obj["spec"]["names"]["kind"] for obj in objects if "spec" in obj] == ["Theme"]
    [remark] = remarks.splitlines()
    assert "access to unknowns is cluster-wide" in remark
