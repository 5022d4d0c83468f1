"""Sample objects for the validators, and a way to put reviews to a running manager."""

import asyncio
import base64
import contextlib
import copy
import ssl

import aiohttp

import netctl
from netctl.testing.controlplane.process import free_port

POOL = {"apiGroup": "ipam.example.com", "kind": "Pool", "name": "office"}
KEY_ID, KEY_SECRET = "TESTKEYID0123456", "not-a-real-secret-0123456789ab"
PROVIDER = "alicloud.provider.extensions.gardener.cloud/v1alpha1"


def resource(api_version, kind, name, namespace="default", **rest):
    metadata = {"name": name, "namespace": namespace}
    return copy.deepcopy({"apiVersion": api_version, "kind": kind, "metadata": metadata, **rest})


def address(namespace="default", version="v1beta2"):
    spec = {"address": "10.1.2.3", "prefix": 16, "gateway": "10.1.0.1"}
    spec |= {"claimRef": {"name": "printer"}, "poolRef": POOL}
    return resource(f"ipam.cluster.x-k8s.io/{version}", "IPAddress", "one", namespace, spec=spec)


def claim(namespace="default"):
    api_version = "ipam.cluster.x-k8s.io/v1beta1"
    return resource(api_version, "IPAddressClaim", "printer", namespace, spec={"poolRef": POOL})


def pool(name="main", zones=("a",)):
    return {"name": name, "volume": {"type": "ssd", "size": "20Gi"}, "zones": list(zones)}


def shoot(namespace="default"):
    zones = [{"name": "a", "workers": "10.8.0.0/24"}, {"name": "b", "workers": "10.8.1.0/24"}]
    provider = {
        "type": "alicloud",
        "infrastructureConfig": {
            "apiVersion": PROVIDER,
            "kind": "InfrastructureConfig",
            "networks": {"vpc": {"cidr": "10.8.0.0/14"}, "zones": zones},
        },
        "controlPlaneConfig": {"apiVersion": PROVIDER, "kind": "ControlPlaneConfig"},
        "workers": [pool()],
    }
    spec = {
        "region": "cn-shanghai",
        "secretBindingName": "account",
        "kubernetes": {"version": "1.32.4"},
        "networking": {"nodes": "10.8.0.0/16", "pods": "10.64.0.0/12", "services": "10.96.0.0/20"},
        "provider": provider,
    }
    return resource("core.gardener.cloud/v1beta1", "Shoot", "one", namespace, spec=spec)


def secret(namespace="default", key_id=KEY_ID, key_secret=KEY_SECRET):
    values = {"accessKeyID": key_id, "accessKeySecret": key_secret}
    data = {
        key: base64.b64encode(value.encode("latin-1")).decode()
        for key, value in values.items()
        if value is not None
    }
    return resource("v1", "Secret", "key", namespace, data=data)


def secret_binding(namespace="default"):
    api_version = "core.gardener.cloud/v1beta1"
    return resource(api_version, "SecretBinding", "account", namespace, secretRef={"name": "key"})


def credentials_binding(namespace="default"):
    target = {"apiVersion": "v1", "kind": "Secret", "name": "key"}
    api_version = "security.gardener.cloud/v1alpha1"
    return resource(api_version, "CredentialsBinding", "account", namespace, credentialsRef=target)


def edited(obj, changes):
    """Copy an object and set values in it by path, such as `spec.ports[0].name`."""
    result = copy.deepcopy(obj)
    for path, value in changes.items():
        steps = path.replace("[", ".").replace("]", "").split(".")
        *parents, last = (int(step) if step.isdigit() else step for step in steps)
        place = result
        for step in parents:
            place = place[step] if isinstance(step, int) else place.setdefault(step, {})
        place[last] = copy.deepcopy(value)
    return result


def review_of(obj, operation="CREATE", old=None):
    metadata = (obj or old)["metadata"]
    request = {"uid": "r-1", "operation": operation, "object": obj, "oldObject": old}
    request |= {"name": metadata["name"], "namespace": metadata.get("namespace")}
    return {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}


@contextlib.asynccontextmanager
async def running(manager, settings, *, synced=True):
    task = asyncio.create_task(manager.run(settings))
    try:
        await asyncio.sleep(0)
        async with asyncio.timeout(60):
            while not await _listening(settings.webhook_address):
                if task.done():
                    await task
            for informer in manager.program.informers if synced else ():
                await informer.wait_synced()
        yield
    finally:
        manager.stop()
        await task


async def _listening(address):
    try:
        _, writer = await asyncio.open_connection(*address.split(":"))
    except OSError:
        await asyncio.sleep(0.005)
        return False
    writer.close()
    return True


class Caller:
    """Stands where the API server would."""

    def __init__(self, http, cert_dir):
        self.http, self.cert_dir = http, cert_dir

    async def ask(self, path, obj, operation="CREATE", old=None):
        async with self.http.post(path, json=review_of(obj, operation, old)) as reply:
            assert reply.status == 200, await reply.text()
            return (await reply.json())["response"]


@contextlib.asynccontextmanager
async def calling(manager, plane, cert_dir, kubeconfig=None, *, synced=True):
    """Run a manager whose webhooks are not registered, and yield a `Caller`."""
    plane.authority.serving().write(cert_dir)
    settings = netctl.Settings(
        kubeconfig=kubeconfig or plane.kubeconfig,
        webhook_address=f"127.0.0.1:{free_port()}",
        webhook_cert_dir=cert_dir,
    )
    connector = aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=plane.ca_file))
    async with (
        running(manager, settings, synced=synced),
        aiohttp.ClientSession(f"https://{settings.webhook_address}", connector=connector) as http,
    ):
        yield Caller(http, cert_dir)
