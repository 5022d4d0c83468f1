import json
from datetime import UTC, datetime, timedelta

import pytest

from netctl import Client, Config, ConfigError, Conflict, Ref, Resource, TooManyRequests, kind
from netctl.client.subresources import Replicas
from tests.support.kinds import ConfigMap, config_map

POD = kind("v1", "Pod")


class Deployment(Resource, api_version="apps/v1"):
    """Metadata only, which must not keep the server from answering with a Scale."""


def plain(api_version, name, namespace, **fields):
    metadata = {"name": "a", "namespace": namespace}
    return {"apiVersion": api_version, "kind": name, "metadata": metadata, **fields}


async def test_scale(client, namespace):
    template = {
        "metadata": {"labels": {"app": "a"}},
        "spec": {"containers": [{"name": "main", "image": "none"}]},
    }
    spec = {"selector": {"matchLabels": {"app": "a"}}, "template": template}
    first = await client.create(plain("apps/v1", "Deployment", namespace, spec=spec))
    ref, writes = Ref(Deployment, "a", namespace), []
    assert await client.view(on_write=writes.append).scale(ref, 0) == Replicas(0, 0, "app=a")
    stored = await client.get(Deployment, "a", namespace)
    assert [w.metadata.resource_version for w in writes] == [stored.metadata.resource_version]
    assert (await client.dry_run().scale(first, 5)).desired == 5
    assert (await client.get_scale(ref)).desired == 0
    await client.delete(first)
    await client.create(plain("apps/v1", "Deployment", namespace, spec=spec))
    with pytest.raises(Conflict):
        await client.scale(first, 7)


async def test_a_kind_without_the_subresource_is_named(client, namespace):
    with pytest.raises(ConfigError, match="ConfigMap has no subresource 'scale'"):
        await client.scale(Ref(ConfigMap, "a", namespace), 1)


async def test_a_token_signs_in_and_is_not_shown(client, control_plane, namespace):
    account = await client.create(plain("v1", "ServiceAccount", namespace))
    token = await client.create_token(account, expires_in=600)
    assert token.value not in repr(token)
    assert timedelta(minutes=5) < token.expires_at - datetime.now(UTC) <= timedelta(minutes=10)
    config = Config(control_plane.url, ca=control_plane.ca_file, token=token.value)
    async with Client(config) as other:
        path = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
        review = json.loads(await other.request("POST", path, body={}))
    assert review["status"]["userInfo"]["username"] == f"system:serviceaccount:{namespace}:a"


async def test_any_subresource(client, pod):
    debugger = {"spec": {"ephemeralContainers": [{"name": "debug", "image": "none"}]}}
    await client.subresource(pod, "ephemeralcontainers", "PATCH", debugger)
    read = await client.subresource(pod, "ephemeralcontainers")
    assert read["spec"]["ephemeralContainers"][0]["name"] == "debug"


async def test_a_raw_request(client):
    assert await client.request("GET", "/readyz/ping") == b"ok"
    with pytest.raises(ValueError, match="percent-encoded"):
        await client.request("GET", "/version HTTP/1.1\r\nX: y")
    with pytest.raises(ConfigError, match="no dry run"):
        await client.dry_run().request("POST", "/api/v1/namespaces", body={})


async def test_an_eviction_obeys_the_disruption_budget(client, pod, namespace):
    ready = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
    await client.patch(pod, {"status": ready}, status=True)
    spec = {"minAvailable": 1, "selector": {"matchLabels": {"app": "a"}}}
    budget = await client.create(plain("policy/v1", "PodDisruptionBudget", namespace, spec=spec))
    # First the budget is yet to be processed, which comes with Retry-After; then it is used up.
    for status in {}, {"observedGeneration": 1, "disruptionsAllowed": 0}:
        await client.patch(budget, {"status": status}, status=True)
        with pytest.raises(TooManyRequests, match="disruption budget"):
            await client.evict(pod)
    await client.delete(budget)
    namesake = pod | {"metadata": pod["metadata"] | {"uid": "other"}}
    assert not await client.evict(namesake)
    assert await client.dry_run().evict(pod)
    assert "deletionTimestamp" not in (await client.get(POD, "a", namespace))["metadata"]
    assert await client.evict(pod, grace_period=0)
    assert not await client.evict(pod)


async def test_a_grace_period(client, pod, namespace):
    stale = pod | {"metadata": pod["metadata"] | {"resourceVersion": "1"}}
    with pytest.raises(Conflict):
        await client.delete(stale, if_unchanged=True)
    await client.delete(pod, grace_period=7, if_unchanged=True)
    assert (await client.get(POD, "a", namespace))["metadata"]["deletionGracePeriodSeconds"] == 7


async def test_deleting_a_collection(client, namespace):
    class Names(Resource, api_version="v1", kind="ConfigMap"):
        pass

    for name, tier in ("a", "old"), ("b", "old"), ("c", "new"):
        await client.create(config_map(namespace, name, {"tier": tier}))
    with pytest.raises(ConfigError, match="everything=True"):
        await client.delete_collection(Names, namespace, labels={})
    assert await client.dry_run().delete_collection(Names, namespace, everything=True) == 3
    writes = []
    with client.reporting_writes(writes.append):
        assert await client.delete_collection(Names, namespace, labels="tier=old") == 2
    assert [(w.outcome, w.metadata.name) for w in writes] == [("deleted", "a"), ("deleted", "b")]
    assert [found.name for found in await client.list(Names, namespace)] == ["c"]
