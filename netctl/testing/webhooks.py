"""Register a manager's webhooks with a test control plane."""

import base64
import contextlib
import dataclasses
import secrets
import shutil
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

from netctl.api.codec import Json
from netctl.api.kinds import Kind, KindLike, as_kind, kind
from netctl.runtime.addresses import split_address
from netctl.runtime.manager import Manager
from netctl.runtime.manifests import crds_of
from netctl.runtime.settings import Settings
from netctl.testing.controlplane import crds
from netctl.testing.controlplane.plane import ControlPlane, RequestFailed
from netctl.testing.controlplane.process import LOOPBACK, free_port, wait_until

#: Marks the CRDs that the test kit installed for a manager, and so may replace.
FIELD_MANAGER = "netctl-run-manager"

_CANARY_LABEL = "netctl-canary"


@contextlib.contextmanager
def registered_webhooks(
    plane: ControlPlane, manager: Manager, settings: Settings
) -> Iterator[Settings]:
    """Have the API server call the manager's webhooks, from when this returns until the block ends.

    Run the manager inside the block with the settings that it yields. They have a new certificate
    and, unless `settings` chose a port on 127.0.0.1, a free one there. The configurations are the
    manager's own manifests, with URLs in place of the Service. Its CRDs that are installed are
    converted there too. A manager without webhooks gets its settings back unchanged.
    """
    if not manager.program.servers:
        yield settings
        return
    objects = [obj for server in manager.program.servers for obj in server.manifests("netctl")]
    with serving_on_loopback(plane, settings) as settings:
        route_conversions(plane, manager, settings.webhook_address)
        with registered(plane, objects, settings.webhook_address):
            yield settings


@contextlib.contextmanager
def serving_on_loopback(plane: ControlPlane, settings: Settings) -> Iterator[Settings]:
    """Yield settings with a webhook port on 127.0.0.1, and a certificate from the plane's CA."""
    host, port = split_address(settings.webhook_address)
    address = f"{LOOPBACK}:{port if host == LOOPBACK and port else free_port()}"
    folder = plane.folder / f"webhooks-{secrets.token_hex(4)}"
    folder.mkdir(0o700)
    try:
        plane.authority.serving().write(folder)
        yield dataclasses.replace(settings, webhook_address=address, webhook_cert_dir=folder)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextlib.contextmanager
def registered(plane: ControlPlane, objects: Iterable[Json], address: str) -> Iterator[None]:
    """Register the webhook configurations among `objects` at `address`, for a block."""
    with contextlib.ExitStack() as stack:
        for obj in objects:
            if "webhooks" in obj:
                stack.enter_context(_registered(plane, obj, address))
        yield


def routed(plane: ControlPlane, crd: Json, address: str) -> Json:
    """Return a CRD with its conversion webhook, if it has one, at `address`."""
    conversion = crd["spec"].get("conversion", {})
    if "webhook" not in conversion:
        return crd
    webhook = _at(plane, conversion["webhook"], address)
    return crd | {"spec": crd["spec"] | {"conversion": conversion | {"webhook": webhook}}}


def route_conversions(plane: ControlPlane, manager: Manager, address: str) -> None:
    """Send the manager's kinds to `address` for conversion, if their installed CRDs ask for any."""
    for crd in crds_of(manager.program, "netctl"):
        if "conversion" in crd["spec"] and "webhook" in installed_conversion(plane, crd):
            conversion = routed(plane, crd, address)["spec"]["conversion"]
            conversion["webhook"]["clientConfig"]["service"] = None
            path = f"{crds.PATH}/{crd['metadata']['name']}?fieldManager={FIELD_MANAGER}"
            media = {"Content-Type": "application/merge-patch+json"}
            plane.request("PATCH", path, {"spec": {"conversion": conversion}}, headers=media)


def installed_conversion(plane: ControlPlane, crd: Json) -> Json:
    """Return `spec.conversion` of the CRD as it is installed; empty if it is not."""
    return next((found["spec"]["conversion"] for found in _installed(plane, crd)), {})


def readable_unconverted(plane: ControlPlane, crd: Json) -> Iterator[Kind[Json]]:
    """Yield the installed CRD's kind in the one version that all objects are stored in, if any."""
    for found in _installed(plane, crd):
        version, *others = found["status"]["storedVersions"]
        if not others:
            yield kind(f"{found['spec']['group']}/{version}", found["spec"]["names"]["kind"])


def _installed(plane: ControlPlane, crd: Json) -> list[Json]:
    query = f"fieldSelector=metadata.name%3D{crd['metadata']['name']}"
    return list(plane.request("GET", f"{crds.PATH}?{query}")["items"])


def stand_in(model: KindLike[Any], *versions: str) -> Json:
    """Return a CRD for a namespaced kind that accepts any fields, by default in its own version."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    kind = as_kind(model)
    served = versions or (kind.version,)
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{kind.plural}.{kind.group}"},
        "spec": {
            "group": kind.group,
            "scope": "Namespaced",
            "names": {"kind": kind.name, "plural": kind.plural},
            "versions": [
                {"name": name, "served": True, "storage": name == served[-1], "schema": schema}
                for name in served
            ],
        },
    }


@contextlib.contextmanager
def _registered(plane: ControlPlane, configuration: Json, address: str) -> Iterator[None]:
    # The API server takes up a configuration a moment after storing it, and does not say when. So
    # each gets one more entry, which refuses a certain dry run for as long as it is in force.
    name = f"{configuration['metadata']['name'][:50]}-{secrets.token_hex(4)}"
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["podtemplates"]}
    canary: Json = {
        "name": f"{name}.canary.netctl",
        "admissionReviewVersions": ["v1"],
        "clientConfig": {"service": {"path": "/canary"}},
        "rules": [rule | {"operations": ["CREATE"]}],
        "objectSelector": {"matchLabels": {_CANARY_LABEL: name}},
        "sideEffects": "None",
        "timeoutSeconds": 1,
    }
    entries = [_at(plane, entry, address) for entry in (canary, *configuration["webhooks"])]
    collection = f"/apis/{configuration['apiVersion']}/{configuration['kind'].lower()}s"
    in_force = partial(_canary_refuses, plane, name)
    plane.request("POST", collection, {"metadata": {"name": name}, "webhooks": entries})
    try:
        wait_until(in_force, "the API server to call the webhooks")
        yield
    finally:
        # With the API server gone there is nothing to undo.
        with contextlib.suppress(ConnectionError):
            plane.request("DELETE", f"{collection}/{name}")
            wait_until(lambda: not in_force(), "the API server to forget the webhooks")


def _at(plane: ControlPlane, entry: Json, address: str) -> Json:
    """Return a webhook's entry with a URL at `address` in place of its Service."""
    url = f"https://{address}{entry['clientConfig']['service']['path']}"
    bundle = base64.b64encode(plane.authority.cert).decode()
    return entry | {"clientConfig": {"url": url, "caBundle": bundle}}


def _canary_refuses(plane: ControlPlane, name: str) -> bool:
    probe = {
        "metadata": {"name": "canary", "labels": {_CANARY_LABEL: name}},
        "template": {"spec": {"containers": [{"name": "canary", "image": "canary"}]}},
    }
    try:
        plane.request("POST", "/api/v1/namespaces/default/podtemplates?dryRun=All", probe)
    except RequestFailed as error:
        return name in str(error)
    return False
