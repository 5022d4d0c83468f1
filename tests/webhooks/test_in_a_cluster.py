"""Both validators behind a real API server, with no more permissions than their manifests give."""

import asyncio
import json
import logging

import pytest

import netctl
from netctl import webhooks
from netctl.admission.registration import CRD
from netctl.api.kinds import as_kind
from netctl.cli.dev.validators import install_stand_ins
from netctl.runtime.manifests import rbac_for, to_yaml
from netctl.testing import eventually
from netctl.testing.controlplane.plane import KubectlFailed
from netctl.testing.webhooks import registered_webhooks, stand_in
from netctl.webhooks.shoot.credentials import CredentialsBinding
from tests.support import admission as samples
from tests.support.admission import calling, edited, running

ADDRESSES, SHOOTS = "/validate-ipam-cluster-x-k8s-io-v1beta2-ipaddress", "/webhooks/validate"


@pytest.fixture(scope="module")
def plane(control_plane):
    install_stand_ins(control_plane)
    return control_plane


@pytest.fixture
def manager():
    manager = netctl.Manager("validators")
    webhooks.setup(manager, ["ipaddress", "shoot"])
    return manager


@pytest.fixture
def apply(plane):
    async def apply(*objects):
        text = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
        await asyncio.to_thread(plane.kubectl, "apply", "--validate=false", "-f-", stdin=text)

    return apply


@pytest.fixture
async def registered(plane, manager, relay, namespace):
    """The validators, with caches that hear of nothing after their first list."""
    plane.kubectl("apply", "-f-", stdin=to_yaml(rbac_for(manager.program, namespace, None)))
    kubeconfig = relay.kubeconfig_for(f"system:serviceaccount:{namespace}:validators")
    relay.delay(3600, watches_only=True)
    with registered_webhooks(plane, manager, netctl.Settings(kubeconfig=kubeconfig)) as settings:
        async with running(manager, settings):
            yield


async def test_kubectl_prints_what_is_wrong_with_an_address(registered, apply, relay, namespace):
    await apply(samples.claim(namespace))
    for version in ("v1alpha1", "v1beta1", "v1beta2"):
        bad = {"spec.prefix": 33, "spec.poolRef.name": "lab"}
        with pytest.raises(KubectlFailed) as caught:
            await apply(edited(samples.address(namespace, version), bad))
        assert "spec.prefix: must be at most 32 for IPv4" in str(caught.value)
        assert 'be the pool of IPAddressClaim "printer"' in str(caught.value)

    good = samples.address(namespace)
    with relay.fail(500, path="/printer"), pytest.raises(KubectlFailed) as caught:
        await apply(good)
    assert 'spec.claimRef: cannot read IPAddressClaim "printer": injected' in str(caught.value)
    await apply(good)
    with pytest.raises(KubectlFailed, match="spec: cannot change"):
        await apply(edited(good, {"spec.address": "10.1.2.4"}))


async def test_kubectl_prints_what_is_wrong_with_a_shoot(
    registered, apply, relay, namespace, caplog
):
    caplog.set_level(logging.DEBUG, "netctl")
    good, flawed = samples.shoot(namespace), samples.secret(namespace, key_id="HUSH-HUSH")
    await apply(samples.secret_binding(namespace), flawed)
    with pytest.raises(KubectlFailed) as caught:
        await apply(edited(good, {"spec.networking.pods": "100.64.0.0/16"}))
    assert "which Alicloud reserves" in str(caught.value)
    assert "accessKeyID must have 16 to 128 bytes" in str(caught.value)
    for value in ("HUSH", samples.KEY_SECRET, *flawed["data"].values()):
        assert value not in str(caught.value) + caplog.text

    await apply(samples.secret(namespace))
    with (
        relay.fail(403, path="/secrets/"),
        pytest.raises(KubectlFailed, match="cannot read Secret"),
    ):
        await apply(good)
    await apply(good)
    with pytest.raises(KubectlFailed, match=r"spec\.networking\.nodes: cannot change"):
        await apply(edited(good, {"spec.networking.nodes": "10.8.0.0/17"}))
    reads = [(seen.method, seen.path) for seen in relay.requests if "/secrets" in seen.path]
    assert reads == [("GET", f"/api/v1/namespaces/{namespace}/secrets/key")] * 3


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        pytest.param("uninstalled", "FieldValueNotFound", id="a-missing-crd-has-no-objects"),
        pytest.param("unserved", "InternalError", id="another-version-may-have-it"),
        pytest.param("proxy", "InternalError", id="a-bare-404-proves-nothing"),
    ],
)
async def test_a_lookup_proves_absence(
    plane, manager, apply, relay, client, namespace, tmp_path, fault, reason
):
    await apply(samples.secret_binding(namespace), samples.secret(namespace))
    crd, kind = stand_in(CredentialsBinding, "v2"), as_kind(CredentialsBinding)

    async def is_gone():
        try:
            await client.discovery.refresh(kind)
        except netctl.KindNotServed:
            return await client.find(CRD, crd["metadata"]["name"]) is None

    if fault == "proxy":
        relay.fail(404, path="/security.gardener.cloud")
    else:
        await client.delete(crd)
        await eventually(is_gone)
    if fault == "unserved":
        plane.install_crds(crd)
    newer = {"spec.secretBindingName": None, "spec.credentialsBindingName": "account"}
    try:
        async with calling(manager, plane, tmp_path, relay.kubeconfig, synced=False) as caller:
            assert (await caller.ask(SHOOTS, samples.shoot(namespace)))["allowed"]
            response = await caller.ask(SHOOTS, edited(samples.shoot(namespace), newer))
    finally:
        await client.delete(crd)
        await eventually(is_gone)
        install_stand_ins(plane)
    assert response["status"]["details"]["causes"][0]["reason"] == reason


async def test_a_read_that_hangs_is_an_error_at_its_field(
    plane, manager, relay, tmp_path, monkeypatch
):
    monkeypatch.setattr("netctl.admission.responses._READS_SHARE", 0.02)
    relay.delay(3600)
    async with calling(manager, plane, tmp_path, relay.kubeconfig, synced=False) as caller:
        bad = edited(samples.address(), {"spec.gateway": "x"})
        status = (await caller.ask(ADDRESSES, bad))["status"]
        assert (await caller.ask(ADDRESSES, None, "DELETE", bad))["allowed"]
    assert (status["code"], status["reason"]) == (500, "InternalError")
    assert [(cause["field"], cause["reason"]) for cause in status["details"]["causes"]] == [
        ("spec.gateway", "FieldValueInvalid"),
        ("spec.claimRef", "InternalError"),
    ]


def test_secrets_need_no_verb_but_get(manager):
    assert {grant.verb for grant in manager.program.grants if grant.resource == "secrets"} == {
        "get"
    }


def test_an_unknown_name_is_explained():
    with pytest.raises(netctl.ConfigError, match='unknown webhook "shot": use ipaddress, shoot'):
        webhooks.setup(netctl.Manager("a"), ["shot"])
