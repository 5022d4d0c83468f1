"""The Shop operator with kopf at its lightest: stateless handlers, no Events, no peers.

kopf has no client and no notion of an owned kind. The children are applied with aiohttp, and
indexed so that one that is already right is not sent again.
"""

import json
import os
import ssl
from typing import Any

import aiohttp
import kopf
import shop

PATHS = {"ConfigMap": "/api/v1", "Service": "/api/v1", "Deployment": "/apis/apps/v1"}


@kopf.on.startup()
async def configure(settings: kopf.OperatorSettings, memo: kopf.Memo, **_: Any) -> None:
    settings.posting.enabled = False
    settings.scanning.disabled = True
    tls = ssl.create_default_context(cafile=os.environ["API_CA"])
    memo.session = aiohttp.ClientSession(
        os.environ["API_URL"],
        connector=aiohttp.TCPConnector(ssl=tls, limit=8),
        headers={"Authorization": f"Bearer {os.environ['API_TOKEN']}"},
        timeout=aiohttp.ClientTimeout(total=None),
    )


async def patch(memo: kopf.Memo, path: str, body: object, media: str) -> Any:
    headers = {"Content-Type": f"application/{media}"}
    async with memo.session.patch(path, data=json.dumps(body), headers=headers) as reply:
        reply.raise_for_status()
        return await reply.json()


def holds(stored: Any, wanted: Any) -> bool:
    if isinstance(wanted, dict) and isinstance(stored, dict):
        return all(holds(stored.get(key), value) for key, value in wanted.items())
    if isinstance(wanted, list) and isinstance(stored, list):
        return len(stored) == len(wanted) and all(map(holds, stored, wanted))
    return bool(stored == wanted)


async def keep(parent: Any, kinds: Any, memo: kopf.Memo, known: kopf.Index) -> None:
    name, spec = parent["metadata"]["name"], parent["spec"]
    for child in shop.children(name, spec["image"], spec["replicas"], spec["prices"]):
        if (kind := child["kind"]) not in kinds:
            continue
        stored = next(iter(known.get((kind, name), ())), None)
        if not holds(stored, child):
            kopf.append_owner_reference(child, parent)
            path = f"{PATHS[kind]}/namespaces/default/{kind.lower()}s/{name}"
            query = "?fieldManager=shops&force=true"
            stored = await patch(memo, path + query, child, "apply-patch+yaml")
        if kind == "Deployment":
            ready = stored["status"].get("readyReplicas", 0)
            status = {"observedGeneration": parent["metadata"]["generation"], "ready": ready}
            if parent.get("status") != status and (len(kinds) > 1 or "status" in parent or ready):
                path = f"/apis/{shop.GROUP}/v1/namespaces/default/shops/{name}/status"
                await patch(memo, path, {"status": status}, "merge-patch+json")


@kopf.index(shop.GROUP, "v1", "shops")
@kopf.index("", "v1", "configmaps", labels={"shop": kopf.PRESENT})
@kopf.index("", "v1", "services", labels={"shop": kopf.PRESENT})
@kopf.index("apps", "v1", "deployments", labels={"shop": kopf.PRESENT})
async def known(resource: kopf.Resource, name: str, body: kopf.Body, **_: Any) -> Any:
    return {(resource.kind, name): dict(body)}


@kopf.on.event(shop.GROUP, "v1", "shops")
async def shop_changed(body: kopf.Body, memo: kopf.Memo, known: kopf.Index, **_: Any) -> None:
    await keep(body, PATHS, memo, known)


@kopf.on.event("", "v1", "configmaps", labels={"shop": kopf.PRESENT})
@kopf.on.event("", "v1", "services", labels={"shop": kopf.PRESENT})
@kopf.on.event("apps", "v1", "deployments", labels={"shop": kopf.PRESENT})
async def child_changed(
    resource: kopf.Resource, name: str, memo: kopf.Memo, known: kopf.Index, **_: Any
) -> None:
    for parent in list(known.get(("Shop", name), ())):
        await keep(parent, [resource.kind], memo, known)
