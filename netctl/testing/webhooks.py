"""Register a manager's webhooks with a test control plane."""

import base64
import contextlib
import dataclasses
import secrets
from collections.abc import Iterator
from functools import partial
from typing import Any

from netctl.api.codec import Json
from netctl.api.kinds import KindLike, as_kind
from netctl.runtime.addresses import split_address
from netctl.runtime.manager import Manager
from netctl.runtime.settings import Settings
from netctl.testing.controlplane.plane import ControlPlane, RequestFailed
from netctl.testing.controlplane.process import LOOPBACK, free_port, wait_until
from netctl.webhooks import ipaddress, shoot
from netctl.webhooks.shoot.credentials import CredentialsBinding, SecretBinding

_CANARY_LABEL = "netctl-canary"


@contextlib.contextmanager
def registered_webhooks(
    plane: ControlPlane, manager: Manager, settings: Settings
) -> Iterator[Settings]:
    """Have the API server call the manager's webhooks, from when this returns until the block ends.

    Run the manager inside the block with the settings that it yields. They have a new certificate
    and, unless `settings` chose a port on 127.0.0.1, a free one there. The configurations are the
    manager's own manifests, with URLs in place of the Service. A manager without webhooks gets its
    settings back unchanged.
    """
    objects = [obj for server in manager.program.servers for obj in server.manifests("netctl")]
    configurations = [obj for obj in objects if "webhooks" in obj]
    if not configurations:
        yield settings
        return
    host, port = split_address(settings.webhook_address)
    address = f"{LOOPBACK}:{port if host == LOOPBACK and port else free_port()}"
    folder = plane.folder / f"webhooks-{secrets.token_hex(4)}"
    folder.mkdir(0o700)
    plane.authority.serving().write(folder)
    with contextlib.ExitStack() as stack:
        for configuration in configurations:
            stack.enter_context(_registered(plane, configuration, address))
        yield dataclasses.replace(settings, webhook_address=address, webhook_cert_dir=folder)


def install_stand_ins(plane: ControlPlane) -> None:
    """Install CRDs, without schemas, for the kinds that netctl's own validators judge and read."""
    ipam = [kind.version for kind in ipaddress.KINDS]
    plane.install_crds(
        stand_in(ipaddress.KINDS[0], *ipam),
        stand_in(ipaddress.IPAddressClaim, *ipam),
        stand_in(shoot.SHOOT),
        stand_in(SecretBinding),
        stand_in(CredentialsBinding),
    )


def stand_in(kind: KindLike[Any], *versions: str) -> Json:
    """Return a CRD for a namespaced kind that accepts any fields, by default in its own version."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    kind = as_kind(kind)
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
    trust = {"caBundle": base64.b64encode(plane.authority.cert).decode()}
    entries = [
        entry | {"clientConfig": trust | {"url": f"https://{address}{path}"}}
        for entry in (canary, *configuration["webhooks"])
        for path in [entry["clientConfig"]["service"]["path"]]
    ]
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
