"""The framework over TLS, with the tests in the API server's place."""

import asyncio
import base64
import contextlib
import functools
import io
import json
import socket
import ssl
import sys
import time

import aiohttp
import pytest
from kubernetes.client.models.v1_pod import V1Pod

import netctl
from netctl.admission import Refused, Webhooks, wire
from netctl.admission.certificates import serving
from netctl.testing import Authority, eventually
from netctl.testing.webhooks import stand_in
from tests.support.admission import calling, edited, resource, review_of

PATH = "/validate-example-com-v1-site"
SITE = resource("example.com/v1", "Site", "home", spec={"size": 1})
MAPS = netctl.kind("v1", "ConfigMap")


class SiteSpec(netctl.Model):
    size: int = 0


class Site(netctl.Resource, api_version="example.com/v1"):
    spec: SiteSpec


@pytest.fixture
def manager():
    return netctl.Manager("sites")


@pytest.fixture
def webhooks(manager):
    return Webhooks(manager)


@pytest.fixture
def serve(manager, control_plane, tmp_path):
    return functools.partial(calling, manager, control_plane, tmp_path)


async def admit(obj, review):
    pass


async def test_all_errors_and_warnings_come_at_once(manager, webhooks, serve):
    @webhooks.validate(Site)
    async def check(site, review):
        review.warn("going away")
        if site.spec.size > 1:
            review.field("spec.size").invalid("is too large")
            review.field("spec", "ports", 2).required()

    async with serve() as caller:
        good = await caller.ask(PATH, SITE)
        bad = await caller.ask(PATH, edited(SITE, {"spec.size": 2}))
    assert good == {"uid": "r-1", "allowed": True, "warnings": ["going away"]}
    assert (bad["allowed"], bad["warnings"]) == (False, ["going away"])
    assert (bad["status"]["code"], bad["status"]["reason"]) == (422, "Invalid")
    assert bad["status"]["message"] == (
        'Site "home" is invalid: spec.size: is too large; spec.ports[2]: is required'
    )
    assert bad["status"]["details"]["causes"] == [
        {"field": "spec.size", "reason": "FieldValueInvalid", "message": "is too large"},
        {"field": "spec.ports[2]", "reason": "FieldValueRequired", "message": "is required"},
    ]
    value = functools.partial(manager.metrics.value, webhook=PATH)
    assert value("controller_runtime_webhook_requests_total", code="200") == 2
    assert value("controller_runtime_webhook_latency_seconds_count") == 2
    assert value("controller_runtime_webhook_requests_in_flight") == 0
    assert value("netctl_webhook_reviews_total", result="refused") == 1


async def test_each_operation_gets_its_objects(webhooks, serve):
    seen = []

    async def note(site, review):
        seen.append((review.operation, site.spec.size, review.old and review.old.spec.size))

    webhooks.validate(Site)(note)
    webhooks.validate(Site, operations=["DELETE"])(note)
    async with serve() as caller:
        await caller.ask(PATH, SITE)
        await caller.ask(PATH, edited(SITE, {"spec.size": 2}), "UPDATE", SITE)
        await caller.ask(f"{PATH}-delete", None, "DELETE", SITE)
        assert (await caller.ask(PATH, None, "DELETE", SITE))["allowed"]
    assert seen == [("CREATE", 1, None), ("UPDATE", 2, 1), ("DELETE", 1, None)]


async def test_a_hook_that_goes_wrong_never_admits(manager, webhooks, serve):
    async def raises(*_):
        raise KeyError("hush")

    async def times_out_inside(*_):
        raise TimeoutError

    async def exits(*_):
        sys.exit()

    async def is_cancelled(*_):
        raise asyncio.CancelledError

    async def hangs(*_):
        await asyncio.Future()

    async def swallows(*_):
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.Future()

    async def blocks(*_):
        time.sleep(0.95)  # noqa: ASYNC251

    async def returns(*_):
        return False

    async def undeclared(_, review):
        await review.cached(MAPS, "a")

    async def refuses(*_):
        raise Refused("not today")

    expected = {
        raises: (500, "the webhook raised KeyError; see its log"),
        times_out_inside: (500, "raised TimeoutError"),
        is_cancelled: (500, "raised CancelledError"),
        exits: (500, "raised SystemExit"),
        returns: (500, "a hook returns nothing"),
        undeclared: (500, "declare reads=[ConfigMap]"),
        refuses: (403, "not today"),
    }
    slow = [hangs, swallows, blocks]
    paths = {hook: f"/{i}" for i, hook in enumerate([*expected, *slow])}
    for hook, path in paths.items():
        webhooks.validate(Site, path=path)(hook)
    async with serve() as caller:
        for hook, (code, text) in expected.items():
            response = await caller.ask(paths[hook], SITE)
            assert (response["allowed"], response["status"]["code"]) == (False, code)
            assert text in response["status"]["message"]
        late = await asyncio.gather(*(caller.ask(f"{paths[h]}?timeout=1s", SITE) for h in slow))
    assert {r["status"]["message"] for r in late} == {"the webhook did not finish within 0.9 s"}
    assert manager.metrics.value("controller_runtime_webhook_panics_total") == 4


async def test_an_object_that_cannot_be_read_is_refused(webhooks, serve):
    webhooks.validate(Site)(admit)
    malformed = edited(SITE, {"spec.size": "big"})
    async with serve() as caller:
        for arguments, text in [
            ((None, "CREATE", SITE), "the object is missing"),
            ((SITE, "UPDATE"), "the old object is missing"),
            ((edited(SITE, {"kind": "Theme"}),), '"Theme"'),
            ((edited(SITE, {"apiVersion": "example.com/v2"}),), '"example.com/v2"'),
            ((malformed,), "spec.size"),
        ]:
            response = await caller.ask(PATH, *arguments)
            assert (response["allowed"], response["status"]["code"]) == (False, 400)
            assert text in response["status"]["message"]
        assert (await caller.ask(PATH, SITE, "UPDATE", malformed))["allowed"]


async def test_a_strict_hook_refuses_undeclared_fields(webhooks, serve):
    webhooks.validate(Site, strict=True)(admit)
    site = edited(SITE, {"spec.sise": 2, "metadata.managedFields": [], "status.ready": True})
    async with serve() as caller:
        response = await caller.ask(PATH, site)
    assert [cause["field"] for cause in response["status"]["details"]["causes"]] == ["spec.sise"]


async def test_bad_bodies_get_a_4xx_and_the_server_carries_on(webhooks, serve):
    webhooks.validate(Site)(admit)
    good = json.dumps(review_of(SITE) | {"apiVersion": "admission.k8s.io/v1beta1"}).encode()

    async def endless():
        for _ in range(9):
            yield b" " * (1 << 20)

    async with serve() as caller:
        for body, status in [
            (b"", 400),
            (b"null", 400),
            (good[:-1], 400),
            (good.replace(b"r-1", b"\xff"), 400),
            (good.replace(b"CREATE", b"PATCH"), 400),
            (good.replace(b"AdmissionReview", b"ConversionReview"), 400),
            (good.replace(b'"size": 1', b'"x": ' + b"[" * 300 + b"]" * 300), 400),
            (good.replace(b'"size": 1', b'"x": ' + b"[" * 1_000_000), 400),
            (io.BytesIO(good.ljust(wire.MAX_BYTES + 1)), 413),
            (endless(), 413),
        ]:
            async with caller.http.post(PATH, data=body) as reply:
                assert reply.status == status
        async with caller.http.get(PATH) as reply:
            assert reply.status == 405
        async with caller.http.post("/other", data=good) as reply:
            assert reply.status == 404
        async with caller.http.post(PATH, data=io.BytesIO(good.ljust(wire.MAX_BYTES))) as reply:
            answer = await reply.json()
    assert (answer["apiVersion"], answer["response"]["allowed"]) == (
        "admission.k8s.io/v1beta1",
        True,
    )


async def test_reads_reach_the_server_only_on_a_miss(
    webhooks, serve, control_plane, relay, namespace
):
    @webhooks.validate(Site, reads=[MAPS])
    async def check(site, review):
        if not await review.cached(MAPS, site.name):
            raise Refused("no such map")

    def create(name):
        path = f"/api/v1/namespaces/{namespace}/configmaps"
        control_plane.request("POST", path, {"metadata": {"name": name}})

    async def code(name):
        site = edited(SITE, {"metadata": {"name": name, "namespace": namespace}})
        return (await caller.ask(PATH, site)).get("status", {}).get("code")

    create("old")
    relay.delay(3600, watches_only=True)
    async with serve(relay.kubeconfig) as caller:
        create("new")
        names = ["old", "new", "absent", "", "../secrets/x"]
        assert [await code(name) for name in names] == [None, None, 403, 403, 403]
        gets = [r.path.rpartition("/")[2] for r in relay.requests if namespace in r.path]
        assert gets == ["new", "absent"]
        relay.fail(500, path="/configmaps/")
        assert await code("absent") == 500


async def test_certificates_are_renewed_and_a_broken_pair_is_not(
    manager, webhooks, serve, monkeypatch
):
    monkeypatch.setattr(serving, "POLL_SECONDS", 0.01)
    webhooks.validate(Site)(admit)
    authority = Authority()
    pair, trust = authority.serving(), ssl.create_default_context(cadata=authority.cert.decode())
    async with serve() as caller, asyncio.timeout(60):
        (caller.cert_dir / "tls.crt").write_bytes(pair.cert)
        while not manager.metrics.value("certwatcher_read_certificate_errors_total"):  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        assert (await caller.ask(PATH, SITE))["allowed"]
        (caller.cert_dir / "tls.key").write_bytes(pair.key)
        while True:
            try:
                async with caller.http.post(PATH, json=review_of(SITE), ssl=trust) as reply:
                    assert reply.status == 200
                    break
            except aiohttp.ClientConnectorCertificateError:
                await asyncio.sleep(0.01)


async def test_a_review_under_way_at_shutdown_is_answered(manager, webhooks, serve):
    @webhooks.validate(Site)
    async def check(site, review):
        manager.stop()
        await asyncio.sleep(0.1)
        assert await review.live(MAPS, "absent") is None

    async with serve() as caller:
        assert (await caller.ask(PATH, SITE))["allowed"]


async def test_a_start_that_cannot_work_names_the_cause(manager, webhooks, control_plane, tmp_path):
    async def fails(match, **settings):
        settings = netctl.Settings(kubeconfig=control_plane.kubeconfig, **settings)
        with pytest.raises(netctl.ConfigError, match=match):
            await manager.run(settings)

    with socket.create_server(("127.0.0.1", 0)) as taken:
        place = {"webhook_address": f"127.0.0.1:{taken.getsockname()[1]}"}
        await fails("--webhook-cert-dir", **place)
        await fails("tls.crt and tls.key: No such file", webhook_cert_dir=tmp_path, **place)
        control_plane.authority.serving().write(tmp_path)
        await fails("cannot serve webhooks on 127", webhook_cert_dir=tmp_path, **place)


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({"operations": "CREATE"}, "operations is a list"),
        ({"path": "check"}, "a path looks like"),
        ({"timeout": 31}, "from 1 to 30"),
        ({"strict": True}, "strict needs"),
        ({"failure_policy": "fail"}, "Fail or Ignore"),
        ({"object_selector": {"team": "net"}}, "matchLabels"),
        ({"reads": [netctl.kind("v1", "Secret")]}, "never cache Secrets"),
        ({"path": "/taken"}, "already a hook at /taken"),
    ],
)
def test_a_wrong_declaration_is_explained(webhooks, options, text):
    webhooks.validate(MAPS, path="/taken")(admit)
    with pytest.raises(netctl.ConfigError, match=text):
        webhooks.validate(MAPS, **options)(admit)


def test_a_plain_function_is_no_hook(webhooks):
    with pytest.raises(netctl.ConfigError, match="async def"):
        webhooks.validate(MAPS)(lambda obj, review: None)


async def test_removing_a_finalizer_is_not_refused_for_what_it_leaves_unchanged(webhooks, serve):
    async def too_small(site, review):
        review.field("spec.size").invalid("is too small")

    async def refuses(site, review):
        raise Refused("not any more")

    async def crashes(site, review):
        raise KeyError

    async def guards(site, review):
        await too_small(site, review)
        if site.metadata.finalizers != review.old.metadata.finalizers:
            review.field("metadata").forbidden("only the operator removes finalizers")

    async def fills(site, review):
        site.spec.size = 9

    async def cannot_read(site, review):
        raise netctl.admission.LookupFailed("the API server did not answer in time")

    for hook in (too_small, refuses, crashes, guards, cannot_read):
        webhooks.validate(Site, path=f"/{hook.__name__.replace('_', '-')}")(hook)
    webhooks.mutate(Site, path="/fills")(fills)
    alive = edited(SITE, {"metadata.finalizers": ["a/b", "c/d"]})
    dying = edited(alive, {"metadata.deletionTimestamp": "2026-01-31T12:00:00Z"})

    async def answer(path, old, changes=None):
        new = edited(old, {"metadata.finalizers": ["c/d"]} | (changes or {}))
        return await caller.ask(path, new, "UPDATE", old)

    async with serve() as caller:
        for path in ("/too-small", "/refuses", "/crashes", "/fills"):
            assert await answer(path, dying) == {"uid": "r-1", "allowed": True}
        assert (await answer("/refuses", edited(dying, {"spec.size": "unreadable"})))["allowed"]
        assert "patch" in await answer("/fills", alive)
        for arguments in [
            ("/guards", dying),
            ("/cannot-read", dying),
            ("/too-small", alive),
            ("/too-small", dying, {"spec.undeclared": 1}),
            ("/too-small", dying, {"metadata.labels": {"a": "b"}}),
            ("/too-small", dying, {"metadata.finalizers": ["e/f"]}),
        ]:
            assert not (await answer(*arguments))["allowed"], arguments


class Limits(netctl.Model):
    enabled: bool = False
    count: int = 0
    note: str = "none"
    tags: list[str] = netctl.field(default_factory=lambda: ["a"])
    untouched: int = 7


class Pod(netctl.Resource, api_version="v1"):
    pass


class Limited(netctl.Resource, api_version="example.com/v1"):
    spec: Limits


async def test_a_mutator_stores_what_it_assigns_and_nothing_else(webhooks, serve):
    @webhooks.mutate(Limited, path="/m")
    async def assign(obj, review):
        obj.spec.enabled, obj.spec.count, obj.spec.note, obj.spec.tags = False, 0, "", []

    idle = {"/model": Pod, "/package": V1Pod, "/dict": netctl.kind("v1", "Pod")}
    for path, kind in idle.items():
        webhooks.mutate(kind, path=path)(admit)
    containers = [{"name": "a", "args": None, "resources": {}}]
    pod = resource("v1", "Pod", "a", spec={"containers": containers, "hostname": None}, status={})
    pod["metadata"] |= {"creationTimestamp": None, "labels": {}}
    async with serve() as caller:
        response = await caller.ask("/m", resource("example.com/v1", "Limited", "a", spec={}))
        for path in idle:
            assert await caller.ask(path, pod) == {"uid": "r-1", "allowed": True}
    steps = json.loads(base64.b64decode(response["patch"]))
    assert {step["path"]: step["value"] for step in steps} == {
        "/spec/enabled": False,
        "/spec/count": 0,
        "/spec/note": "",
        "/spec/tags": [],
    }


async def test_a_wrong_plural_is_an_error_also_if_its_crd_comes_later(
    manager, webhooks, serve, control_plane, monkeypatch
):
    monkeypatch.setattr("netctl.admission.running.PLURAL_CHECK_SECONDS", 0.05)
    webhooks.validate(netctl.kind("plurals.example.com/v1", "Octopus"))(admit)
    async with serve():
        assert manager.program.readiness["webhooks"]() is None
        control_plane.install_crds(
            stand_in(netctl.kind("plurals.example.com/v1", "Octopus", "octopi"))
        )
        assert 'plural="octopi"' in await eventually(manager.program.readiness["webhooks"])
    with pytest.raises(netctl.ConfigError, match=r'registered for octopuses.*plural="octopi"'):
        async with serve():
            pass
