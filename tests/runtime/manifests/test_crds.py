"""What a model says about its CRD, as the real server and kubectl take it."""

import contextlib
import json
import re
import uuid
from datetime import date
from typing import Annotated, Literal

import pytest
from kubernetes.client import V1PodTemplateSpec, V1ResourceRequirements, models

import netctl
from netctl import ConfigError, Crd, Meta, field, rule
from netctl.api.crd import Scale, keyed_by
from netctl.documents import to_yaml
from netctl.runtime.manifests.crds import advice_for, crd_for
from tests.support.crds import model, plain, refusal, resource


def properties(kind):
    return crd_for(kind)["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]


class User(netctl.Model):
    name: str
    realm: str = ""
    admin: bool | None = None


class FleetSpec(netctl.Model):
    replicas: int = 1
    tier: Literal["gold", "tin"] = "tin"
    users: Annotated[list[User], keyed_by("name", "realm")] = []
    template: V1PodTemplateSpec | None = None


class FleetStatus(netctl.Status):
    replicas: int = 0
    selector: str = ""


Fleet = resource(
    Crd(
        categories=["shipping"],
        selectable_fields=[".spec.tier"],
        scale=Scale(selector=".status.selector"),
    ),
    spec=(FleetSpec, field(default_factory=FleetSpec)),
    status=(FleetStatus, field(default_factory=FleetStatus)),
)
FLEETS = crd_for(Fleet)["metadata"]["name"]


@pytest.fixture(scope="module")
def fleets(control_plane):
    control_plane.kubectl("apply", "-f-", stdin=to_yaml([crd_for(Fleet)]))
    control_plane.install_crds(crd_for(Fleet))


async def test_scale_categories_and_selectable_fields(fleets, control_plane, client, namespace):
    def kubectl(*words):
        return control_plane.kubectl("-n", namespace, *words)

    await client.create(plain(Fleet, namespace, "a"))
    gold = await client.create(plain(Fleet, namespace, "b", spec={"tier": "gold"}))
    await client.patch(gold, {"status": {"replicas": 2, "selector": "app=b"}}, status=True)
    kubectl("scale", FLEETS, "b", "--replicas=5")
    scale = json.loads(kubectl("get", FLEETS, "b", "--subresource=scale", "-ojson"))
    assert (scale["spec"], scale["status"]) == (
        {"replicas": 5},
        {"replicas": 2, "selector": "app=b"},
    )
    assert kubectl("get", "shipping", "-oname").count("\n") == 2
    assert kubectl("get", FLEETS, "--field-selector=spec.tier=tin", "-oname").endswith("/a\n")


async def test_two_managers_share_a_keyed_list(fleets, control_plane, client, namespace):
    for name in ("ann", "bob"):
        obj = plain(Fleet, namespace, spec={"users": [{"name": name}]})
        words = ("apply", "--server-side", f"--field-manager={name}", "-f-", "-ojson")
        stored = json.loads(control_plane.kubectl(*words, stdin=json.dumps(obj)))
    assert [user["name"] for user in stored["spec"]["users"]] == ["ann", "bob"]
    with pytest.raises(netctl.Invalid, match="Duplicate value"):
        await client.patch(stored, {"spec": {"users": [{"name": "ann"}, {"name": "ann"}]}})


def template(**container):
    containers = [{"name": "db", "image": "db"} | container]
    return {"metadata": {"labels": {"app": "db"}}, "spec": {"containers": containers}}


async def test_a_pod_template_is_stored_as_go_would_store_it(fleets, client, namespace):
    given = {
        "resources": {"limits": {"cpu": 1, "memory": "2Gi"}},
        "livenessProbe": {"httpGet": {"port": "web"}},
        "readinessProbe": {"tcpSocket": {"port": 80}},
    }
    spec = {"template": template(**given, ports=[{"containerPort": 80}])}
    stored = await client.create(plain(Fleet, namespace, spec=spec))
    ports = [{"containerPort": 80, "protocol": "TCP"}]
    assert stored["spec"]["template"] == template(**given, ports=ports)


@pytest.mark.parametrize(
    ("container", "cause"),
    [
        pytest.param({"resources": {"limits": {"memory": "2GB"}}}, "should match", id="quantity"),
        pytest.param({"env": [{"name": "A"}, {"name": "A"}]}, "Duplicate value", id="list-key"),
        pytest.param({"ports": [{"name": "web"}]}, "containerPort: Required", id="required"),
    ],
)
async def test_a_pod_template_is_checked(container, cause, fleets, client, namespace):
    with pytest.raises(netctl.Invalid, match=cause):
        await client.create(plain(Fleet, namespace, spec={"template": template(**container)}))


def test_every_model_of_the_package_has_a_schema_that_the_server_takes(control_plane):
    every = {name: getattr(models, name) for name in models.__all__}
    # Those that another one holds are covered by it. Two families contain themselves.
    held = "".join(str(f.annotation) for m in every.values() for f in m.model_fields.values())
    outermost = [m for name, m in every.items() if f".{name}" + "]" not in held]
    outermost = [m for m in outermost if not re.search("CustomResource|Workload", m.__name__)]
    assert len(outermost) > 100
    for start in range(0, len(outermost), 50):
        fields = {f"f{i}": m for i, m in enumerate(outermost[start : start + 50])}
        assert refusal(control_plane, resource(**fields)) == ""


def test_descriptions_of_builtin_fields_are_kept_while_there_is_room():
    small = properties(resource(spec=V1ResourceRequirements))["spec"]["properties"]
    assert small["limits"]["description"].startswith("Limits describes")
    assert "description" not in json.dumps(properties(Fleet)["spec"]["properties"]["template"])
    assert advice_for(crd_for(Fleet)) == []


@pytest.mark.parametrize(
    ("kilobytes", "advice", "applies"),
    [
        pytest.param(255, "", True, id="fits"),
        pytest.param(256, "use `kubectl apply --server-side`", False, id="too-large-to-apply"),
        pytest.param(1600, "etcd stores 1536 KiB", False, id="too-large-to-store"),
    ],
)
def test_advice_on_size(control_plane, kilobytes, advice, applies):
    crd = crd_for(resource(spec=Annotated[str, Meta(description="a" * (kilobytes << 10))]))
    assert [advice in text for text in advice_for(crd)] == [True] * bool(advice)
    applied = ""
    with contextlib.suppress(Exception):
        applied = control_plane.kubectl("apply", "--dry-run=server", "-f-", stdin=json.dumps(crd))
    assert ("created" in applied) is applies


LIMITS = model(most=(int, 3))


@pytest.mark.parametrize(
    ("hint", "default", "reader", "stated"),
    [
        pytest.param(list[int], field(default_factory=lambda: [80]), "", [80], id="built"),
        pytest.param(str, field(default_factory=lambda: uuid.uuid4().hex), "", None, id="random"),
        pytest.param(date, field(default_factory=date.today), "", None, id="today"),
        pytest.param(bool, False, "", False, id="false"),
        pytest.param(list[int], [], "", None, id="empty"),
        pytest.param(list[int], [], "size(self.x) < 9", [], id="list-that-a-rule-reads"),
        pytest.param(str, "", "self.x != 'a'", "", id="text-that-a-rule-reads"),
        pytest.param(dict[str, int], {}, "!('a' in self.x)", {}, id="map-that-a-rule-reads"),
        pytest.param(str, "", "!has(self.x) || self.x != ''", None, id="rule-asks-if-it-is-there"),
        pytest.param(Annotated[str, Meta(min_length=1)], "", "self.x != 'a'", None, id="invalid"),
        pytest.param(Annotated[str, rule("self == oldSelf")], "", "", "", id="cannot-change"),
        pytest.param(
            Annotated[str, rule("self != '' && self == oldSelf")], "", "", None, id="also-a-bound"
        ),
        pytest.param(LIMITS, field(default_factory=LIMITS), "", {"most": 3}, id="model"),
        pytest.param(
            Annotated[LIMITS, rule("self == oldSelf")],
            field(default_factory=LIMITS),
            "",
            {"most": 3},
            id="model-that-cannot-change",
        ),
        pytest.param(
            User, field(default_factory=lambda: User(name="a")), "", {"name": "a"}, id="built-model"
        ),
        pytest.param(
            Annotated[LIMITS, rule("self.most > 3")],
            field(default_factory=LIMITS),
            "",
            None,
            id="model-whose-rule-refuses-its-defaults",
        ),
    ],
)
def test_which_defaults_are_stated(control_plane, hint, default, reader, stated):
    kind = resource(spec=Annotated[model(x=(hint, default)), rule(reader or "true")])
    assert properties(kind)["spec"]["properties"]["x"].get("default") == stated
    assert refusal(control_plane, kind) == ""


@pytest.mark.parametrize(
    ("crd", "hint", "cause"),
    [
        pytest.param(True, Annotated[list[User], keyed_by("nme")], "have name, realm", id="key"),
        pytest.param(True, Annotated[list[User], keyed_by("admin")], "required or", id="optional"),
        pytest.param(True, Annotated[list[str], keyed_by("a")], "list of models", id="no-models"),
        pytest.param(True, Annotated[str, Meta(pattern="a(?!b)")], "cannot match", id="pattern"),
        pytest.param(True, Literal[True, "a"], "several types", id="choices"),
        pytest.param(True, complex, "is a complex", id="class"),
        pytest.param(True, models.V1JSONSchemaProps, "contains itself", id="recursive"),
        pytest.param(Crd(scale=Scale()), User, "in place of replicas there are name", id="scale"),
        pytest.param(Crd(scale=Scale(".spec.name")), User, "of type integer", id="scale-type"),
        pytest.param(Crd(selectable_fields=["spec.name"]), User, "must begin", id="no-dot"),
        pytest.param(Crd(selectable_fields=[".spec"]), User, "must be of type", id="not-a-value"),
    ],
)
def test_mistakes(crd, hint, cause):
    with pytest.raises(ConfigError, match=cause):
        crd_for(resource(crd, spec=hint))
