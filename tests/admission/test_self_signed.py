"""A certificate that the program makes, shares and rotates itself."""

import asyncio
import base64
import contextlib
import dataclasses
import ssl
from datetime import UTC, datetime, timedelta

import aiohttp
import pytest

import netctl
from netctl.admission.certificates import rotation, selfsigned
from netctl.admission.certificates.rotation import Pair, next_contents, read_pair
from netctl.admission.registration import CRD, SECRET
from netctl.runtime.manifests import crd_for, manifests
from netctl.testing import eventually
from netctl.testing.controlplane.process import free_port
from netctl.testing.controlplane.rbac import install_rbac
from tests.support.admission import resource, running
from tests.support.versions import GROUP, declare

HOST, BORN = "a-webhook.b.svc", datetime(2030, 1, 1, tzinfo=UTC)
CONFIGURATION = netctl.kind("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration")


def step(data, day=0, *, settled=False, serving=None):
    now = BORN + timedelta(days=day)
    return next_contents(
        data, HOST, now, settled=settled, serving=serving, issue=lambda: Pair.issue([HOST], now)
    )


def trusts(bundle_of, pair_of):
    return read_pair(pair_of | {"ca.crt": bundle_of["ca.crt"]}, "tls", HOST, BORN) is not None


def test_neighbouring_steps_of_a_rotation_trust_each_other():
    first = step({})
    assert step(first, 244, settled=True) == first
    announced = step(first, 246)
    assert step(announced, 246) == announced
    switched = step(announced, 246, settled=True)
    assert step(switched, 246) == switched
    last = step(switched, 246, settled=True)
    for before, after in [(first, announced), (announced, switched), (switched, last)]:
        assert trusts(before, after)
        assert trusts(after, before)
    assert (last["tls.crt"], sorted(last)) == (announced["next.crt"], sorted(first))
    assert not trusts(last, first)


@pytest.mark.parametrize(
    ("damage", "day"),
    [
        pytest.param({}, 366, id="expired"),
        pytest.param({"tls.crt": b"garbage"}, 0, id="not-pem"),
        pytest.param({"tls.key": Pair.issue([HOST], BORN).key}, 0, id="another-key"),
        pytest.param({"ca.crt": Pair.issue([HOST], BORN).ca}, 0, id="another-ca"),
    ],
)
def test_what_cannot_be_served_is_replaced_at_once(damage, day):
    broken, now = step({}) | damage, BORN + timedelta(days=day)
    assert read_pair(broken, "tls", HOST, now) is None
    assert read_pair(step(broken, day), "tls", HOST, now)


def test_an_emptied_secret_is_rotated_away_from_what_is_being_served():
    first = step({})
    refilled = step({}, serving=read_pair(first, "tls", HOST, BORN))
    assert refilled["tls.crt"] == first["tls.crt"] != refilled["next.crt"]


def replica():
    manager, Proxy, *_ = declare("Signed")

    @manager.program.servers[0].validate(Proxy)
    async def check(proxy, review):
        review.warn("seen")

    return manager


@contextlib.asynccontextmanager
async def balancer(ports, ready=None):
    """Stand for the Service: hand each connection to the next replica, if `ready` allows."""

    async def pipe(reader, writer):
        with contextlib.suppress(ConnectionError), contextlib.closing(writer):
            while data := await reader.read(1 << 16):
                writer.write(data)

    async def connect(reader, writer):
        if ready and not await ready():
            writer.close()
            return
        ports.append(ports.pop(0))
        their_reader, their_writer = await asyncio.open_connection("127.0.0.1", ports[0])
        await asyncio.gather(pipe(reader, their_writer), pipe(their_reader, writer))

    with contextlib.closing(await asyncio.start_server(connect, "127.0.0.1", 0)) as server:
        yield server.sockets[0].getsockname()[1]


def route(port, crd, configuration):
    for entry in (crd["spec"]["conversion"]["webhook"], *configuration["webhooks"]):
        path = entry["clientConfig"].pop("service")["path"]
        entry["clientConfig"]["url"] = f"https://127.0.0.1:{port}{path}"


async def test_replicas_agree_and_rotate_with_no_failed_request(
    control_plane, client, namespace, monkeypatch
):
    objects = manifests(replica().program, namespace, self_signed=True)
    by_kind = {obj["kind"]: obj for obj in objects}
    for rule in (rule for obj in objects for rule in obj.get("rules", ())):
        assert rule["resourceNames"]
    crd, configuration = by_kind[CRD.name], by_kind[CONFIGURATION.name]
    user = install_rbac(control_plane, [obj for obj in objects if obj not in (crd, configuration)])
    config = netctl.load_config(control_plane.kubeconfig_for(user))
    config = dataclasses.replace(config, namespace=namespace)
    ports = [free_port(), free_port()]

    async def secret():
        found = await client.find(SECRET, "proxies-webhook-self-signed", namespace)
        return found and found.get("data")

    async def write():
        obj = resource(f"{GROUP}/v1beta1", "Signed", "a", namespace, spec={"host": "one"})
        await client.dry_run().create(obj)
        # The API server keeps its connections open, so also see what a new one would meet.
        entry = (await client.get(CONFIGURATION, "proxies"))["webhooks"][0]
        trust = ssl.create_default_context(
            cadata=base64.b64decode(entry["clientConfig"]["caBundle"]).decode()
        )
        for own in ports:
            host = f"proxies-webhook.{namespace}.svc"
            _, writer = await asyncio.open_connection(
                "127.0.0.1", own, ssl=trust, server_hostname=host
            )
            writer.close()

    async def accepted():
        with contextlib.suppress(netctl.ApiError):
            return await write() is None

    async def rotate_under_load():
        first = await secret()
        async with asyncio.timeout(120):
            while (
                (now := await secret())["tls.crt"] == first["tls.crt"]
                or len(now) > 3
                or (base64.b64decode(now["ca.crt"]).count(b"BEGIN") > 1)
            ):
                if "next.crt" in now:
                    monkeypatch.setattr(rotation, "RENEW_BEFORE", timedelta(days=120))
                await write()
        await write()
        return now

    async with contextlib.AsyncExitStack() as stack:
        port = await stack.enter_async_context(balancer(list(ports)))
        route(port, crd, configuration)
        control_plane.install_crds(crd)
        await client.apply(configuration)
        stack.push_async_callback(client.delete, configuration)
        monkeypatch.setattr(selfsigned, "SETTLE_SECONDS", 2)
        settings = [
            netctl.Settings(
                kubeconfig=config, webhook_address=f"127.0.0.1:{own}", webhook_self_signed=True
            )
            for own in ports
        ]
        await asyncio.gather(*(stack.enter_async_context(running(replica(), s)) for s in settings))
        await eventually(accepted)
        assert sorted(await secret()) == ["ca.crt", "tls.crt", "tls.key"]

        monkeypatch.setattr(rotation, "RENEW_BEFORE", timedelta(days=400))
        last = await rotate_under_load()

        async def bundle():
            found = await client.get(CONFIGURATION, "proxies")
            return found["webhooks"][0]["clientConfig"].get("caBundle") == last["ca.crt"]

        await client.patch(configuration, {"webhooks": configuration["webhooks"]})
        await eventually(bundle)
        await eventually(accepted)
        await client.delete(by_kind["Secret"])
        assert (await eventually(secret))["tls.crt"] == last["tls.crt"]
        await write()


async def test_a_first_start_needs_nothing_that_only_a_ready_replica_gives(
    control_plane, client, namespace
):
    """Its cache needs its conversion, and its certificate its own hooks on Secrets and CRDs."""
    manager, Proxy, Beta, _ = declare("Fresh")
    control_plane.install_crds(crd_for(Beta))
    await client.create(resource(f"{GROUP}/v1beta1", "Fresh", "a", namespace, spec={"host": "one"}))
    seen, port, health = [], free_port(), f"127.0.0.1:{free_port()}"

    @manager.controller(Proxy).reconcile
    async def note(proxy, ctx):
        seen.extend(proxy.spec.hosts)

    for guarded in (SECRET, CRD):

        @manager.program.servers[0].validate(guarded)
        async def check(obj, review):
            review.warn("seen")

    async def ready():
        with contextlib.suppress(aiohttp.ClientError):
            async with aiohttp.request("GET", f"http://{health}/readyz") as reply:
                return reply.ok

    async def refused():
        try:
            await client.dry_run().create(resource("v1", "Secret", "other", namespace))
        except netctl.ApiError as error:
            return error.code == 500

    by_kind = {obj["kind"]: obj for obj in manifests(manager.program, namespace, self_signed=True)}
    crd, configuration = by_kind[CRD.name], by_kind[CONFIGURATION.name]
    settings = netctl.Settings(
        kubeconfig=dataclasses.replace(
            netctl.load_config(control_plane.kubeconfig), namespace=namespace
        ),
        health_address=health,
        webhook_address=f"127.0.0.1:{port}",
        webhook_self_signed=True,
    )
    async with contextlib.AsyncExitStack() as stack:
        route(await stack.enter_async_context(balancer([port], ready)), crd, configuration)
        await client.apply(crd)
        await client.apply(configuration)
        stack.push_async_callback(client.delete, configuration)
        await eventually(refused)
        await stack.enter_async_context(running(manager, settings, synced=False))
        await eventually(lambda: seen, timeout=90)
        assert seen == ["one"]
        await client.delete(crd)


async def test_missing_permissions_are_named(control_plane, namespace):
    user = install_rbac(control_plane, [resource("v1", "ServiceAccount", "nobody", namespace)])
    kubeconfig = control_plane.kubeconfig_for(user)
    with pytest.raises(netctl.ConfigError, match="manifests --image"):
        await replica().run(netctl.Settings(kubeconfig=kubeconfig, webhook_self_signed=True))
