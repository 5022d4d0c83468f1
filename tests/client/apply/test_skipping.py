"""An apply that would change nothing sends nothing, and any other is sent."""

import copy
import random

import pytest
from kubernetes.client import V1Deployment

from netctl import Model, ObjectMeta, Ref, Resource, kind, meta
from netctl.client.apply.managed_fields import owned_values, same
from tests.support.kinds import ConfigMap, config_map, gizmo
from tests.support.transports import until

DEPLOYMENT, CONFIG_MAP = kind("apps/v1", "Deployment"), kind("v1", "ConfigMap")
GIZMO = kind("core.netctl.test/v1", "Gizmo")


class Port(Model):
    container_port: int


class Container(Model):
    name: str
    image: str
    ports: list[Port] = []
    stdin: bool = False


class PodSpec(Model):
    containers: list[Container]


class Template(Model):
    metadata: ObjectMeta
    spec: PodSpec


class DeploymentSpec(Model):
    selector: dict[str, dict[str, str]]
    template: Template
    min_ready_seconds: int = 0


class Deployment(Resource, api_version="apps/v1"):
    spec: DeploymentSpec


class Names(Resource, api_version="v1", kind="ConfigMap"):
    pass


def deployment(namespace, image="one", pod=None, **container):
    container = {"name": "app", "image": image, "ports": [{"containerPort": 80}], **container}
    pod = {"containers": [container], **(pod or {})}
    template = {"metadata": {"labels": {"app": "a"}}, "spec": pod}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": "a", "namespace": namespace},
        "spec": {"selector": {"matchLabels": {"app": "a"}}, "template": template},
    }


def in_form(form, body):
    if form is Deployment:
        template = body["spec"]["template"]
        image = template["spec"]["containers"][0]["image"]
        container = Container(name="app", image=image, ports=[Port(container_port=80)])
        pod = Template(
            metadata=ObjectMeta(**template["metadata"]), spec=PodSpec(containers=[container])
        )
        spec = DeploymentSpec(selector=body["spec"]["selector"], template=pod)
        return Deployment(metadata=ObjectMeta(**body["metadata"]), spec=spec)
    return V1Deployment.model_validate(body) if form is V1Deployment else body


FORMS = {"dict": DEPLOYMENT, "package": V1Deployment, "model": Deployment}


@pytest.mark.parametrize("cached", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
async def test_only_changes_are_sent(controller, sent, client, namespace, form, cached):
    owner = await client.create(config_map(namespace, "owner"))
    ours, informer = await controller(cached)

    async def apply(image):
        await informer.refresh()
        sent()
        answer = await ours.apply(in_form(form, deployment(namespace, image)), owner=owner)
        assert answer == await client.get(form, "a", namespace)
        return sent()

    assert await apply("one") == ["PATCH"]
    assert await apply("one") == []
    await client.patch(Ref(DEPLOYMENT, "a", namespace), {"status": {"replicas": 1}}, status=True)
    assert await apply("one") == []
    assert await apply("two") == ["PATCH"]
    ours, informer = await controller(cached)
    assert await apply("two") == []
    ours, informer = await controller(cached)
    assert await apply("one") == ["PATCH"]


async def test_a_rewritten_value_is_sent_once(controller, sent, client, namespace):
    wanted = deployment(namespace, resources={"limits": {"cpu": "0.5"}})
    for replicas in 1, 2:
        ours, informer = await controller(DEPLOYMENT)
        sent()
        made = await ours.apply(wanted)
        await client.patch(made, {"status": {"replicas": replicas}}, status=True)
        await informer.refresh()
        assert (await ours.apply(wanted))["status"] == {"replicas": replicas}
        assert sent() == ["PATCH"]


@pytest.mark.parametrize(
    "options",
    [{"kind": Names}, {"kind": CONFIG_MAP, "transform": lambda obj: obj | {"data": {}}}],
    ids=["metadata-only", "trimmed"],
)
async def test_a_partial_cache_proves_only_that_nothing_has_changed(
    controller, sent, client, namespace, options
):
    ours, informer = await controller(**options)
    sent()
    made = await ours.apply(config_map(namespace, "a", text="mine"))
    await informer.catch_up()
    assert await ours.apply(config_map(namespace, "a", text="mine")) == made
    assert sent() == ["PATCH"]
    await client.patch(made, {"data": {"text": "theirs"}})
    await informer.refresh()
    assert (await ours.apply(config_map(namespace, "a", text="mine"))).data == {"text": "mine"}


@pytest.mark.parametrize("verb", ["apply", "patch", "delete"])
async def test_an_own_write_that_the_cache_lacks_is_not_overlooked(
    controller, relay, client, namespace, verb
):
    ours, informer = await controller(ConfigMap)
    made = await ours.apply(config_map(namespace, "a", text="one"))
    await informer.catch_up()
    relay.delay(600, watches_only=True)
    await {
        "apply": lambda: ours.apply(config_map(namespace, "a", text="two")),
        "patch": lambda: ours.patch(made, {"data": {"text": "two"}}),
        "delete": lambda: ours.delete(made),
    }[verb]()
    await ours.apply(config_map(namespace, "a", text="one"))
    assert (await client.get(ConfigMap, "a", namespace)).data == {"text": "one"}


@pytest.mark.usefixtures("gizmos")
@pytest.mark.parametrize("fetched", [False, True], ids=["built", "fetched"])
async def test_a_status_is_sent_once(controller, sent, client, namespace, fetched):
    await client.create(wanted := gizmo(namespace, "a", size=1))
    ours, informer = await controller(GIZMO)
    for expected in ["PATCH"], [], []:
        await informer.catch_up()
        sent()
        whole = informer.lister.get("a", namespace) if fetched else wanted
        await ours.apply(whole | {"status": {"ready": True}}, status=True)
        assert sent() == expected
        if not expected:
            ours, informer = await controller(GIZMO)


async def test_a_dry_run_is_neither_skipped_nor_remembered(controller, client, namespace):
    ours, informer = await controller(ConfigMap)
    await ours.apply(config_map(namespace, "a", text="one"))
    await informer.catch_up()
    await ours.dry_run().apply(config_map(namespace, "a", text="two"))
    await ours.apply(config_map(namespace, "a", text="two"))
    assert (await client.get(ConfigMap, "a", namespace)).data == {"text": "two"}


async def test_a_failing_cache_proves_nothing(controller, relay, client, namespace):
    ours, informer = await controller(ConfigMap)
    made = await ours.apply(config_map(namespace, "a", text="one"))
    await informer.catch_up()
    relay.fail(500, watch=True)
    relay.end_watches()
    await until(lambda: informer.trouble)
    await client.delete(made)
    await ours.apply(config_map(namespace, "a", text="one"))
    assert await client.find(ConfigMap, "a", namespace)


def random_deployment(chance, namespace):
    def some(*choices):
        return chance.sample(choices, chance.randint(0, len(choices)))

    env = [{"name": name, "value": chance.choice(["", "1"])} for name in some("A", "B", "C")]
    ports = some({"containerPort": 80}, {"containerPort": 53, "protocol": "UDP"})
    container = dict(
        some(("env", env), ("args", some("x", "y")), ("stdin", chance.random() < 0.5))
        + some(("resources", {"limits": {"cpu": chance.choice(["0.5", "500m", "1"])}}))
    )
    token = chance.choice([None, False, True])
    pod = dict(some(("automountServiceAccountToken", token), ("nodeSelector", {"a": "b"})))
    body = deployment(namespace, pod=pod, ports=ports, **container)
    body["metadata"] |= dict(some(("labels", {"x": "y"}), ("finalizers", some("a.b/c", "a.b/d"))))
    return body


def random_gizmo(chance, namespace):
    values = [0, False, "", 1, True, 1.5, [], [1, 2], [2, 1], {"x": 1}, {"x": 1, "y": 2}]
    return gizmo(namespace, "a", **{key: chance.choice(values) for key in chance.sample("ab", 1)})


def tamper(chance, stored):
    """Change an object as someone else might."""
    if stored["kind"] == "Gizmo":
        stored["spec"][chance.choice("abc")] = chance.choice([0, False, [2, 1], {"y": 2}])
        return
    container = stored["spec"]["template"]["spec"]["containers"][0]
    chance.choice(
        [
            lambda: container.get("env", []).reverse(),
            lambda: container.setdefault("args", []).append("z"),
            lambda: container.pop("ports", None),
            lambda: container.update(image="theirs"),
            lambda: stored["metadata"].update(annotations={"n": str(chance.random())}),
            lambda: stored["metadata"].update(managedFields=[{}]),
        ]
    )()


def essence(obj):
    """Return an object without what differs between a dry run and a real one."""
    obj = copy.deepcopy(obj)
    for name in "resourceVersion", "uid", "creationTimestamp":
        obj["metadata"].pop(name, None)
    entries = obj["metadata"].pop("managedFields", [])
    return obj, {entry["manager"]: entry["fieldsV1"] for entry in entries}


@pytest.mark.usefixtures("gizmos")
@pytest.mark.parametrize(
    ("form", "generate"),
    [(DEPLOYMENT, random_deployment), (GIZMO, random_gizmo)],
    ids=["go", "crd"],
)
async def test_the_outcome_is_always_that_of_a_real_apply(
    controller, sent, client, namespace, form, generate
):
    chance, skipped = random.Random(1), 0
    ours, informer = await controller(form)
    wanted, oracle = generate(chance, namespace), client.view(field_manager="netctl").dry_run()
    await ours.apply(wanted)
    for _ in range(120):
        roll = chance.random()
        if roll < 0.3:
            wanted = generate(chance, namespace)
        elif roll < 0.55:
            stored = await client.get(form, "a", namespace)
            tamper(chance, stored)
            whole = [{"op": "replace", "path": f"/{k}", "value": stored[k]} for k in PARTS]
            await client.view(field_manager="stranger").patch(stored, whole)
        await informer.refresh()
        if chance.random() < 0.4:
            informer.cached(await ours.discovery.resolve(form), meta(wanted)).applied.clear()
        expected = await oracle.apply(wanted)
        sent()
        answer = await ours.apply(wanted)
        skipped += not sent()
        assert answer == await client.get(form, "a", namespace)
        assert essence(answer) == essence(expected)
    assert skipped > 30
    await client.patch(answer, {"metadata": {"finalizers": None}})


PARTS = ("metadata", "spec")


@pytest.mark.parametrize(
    ("wanted", "stored", "expected"),
    [
        pytest.param([{"n": "a"}], [{"n": "x"}, {"n": "a", "default": 1}], True, id="others-parts"),
        pytest.param([{"n": "a"}, {"n": "b"}], [{"n": "a"}], False, id="item-added"),
        pytest.param([{"n": "a"}], [{"n": "a"}, {"n": "b"}], False, id="item-dropped"),
        pytest.param([{"n": "a"}, {"n": "b"}], [{"n": "b"}, {"n": "a"}], False, id="reordered"),
        pytest.param([{"n": "a", "default": 1}], [{"n": "a", "default": 1}], False, id="not-owned"),
    ],
)
def test_a_keyed_list_is_compared_by_what_is_owned(wanted, stored, expected):
    fields = {f'k:{{"n":"{name}"}}': {".": {}, "f:n": {}} for name in "ab"}
    assert same(wanted, owned_values(stored, fields)) is expected
