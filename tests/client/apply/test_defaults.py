"""After a start, what the server fills in or leaves out costs no request, and hides no change."""

import pytest

from netctl import kind
from netctl.client.apply import defaults
from tests.client.apply.test_skipping import essence

RBAC = "rbac.authorization.k8s.io"
PROBE = {"tcpSocket": {"port": 80}}
PROBES = {"livenessProbe": PROBE, "readinessProbe": PROBE, "startupProbe": PROBE}
BY_NAME = {"fieldRef": {"fieldPath": "metadata.name"}}
CONTAINER = {
    "name": "full",
    "image": "i",
    "env": [
        {"name": "A"},
        {"name": "B", "valueFrom": BY_NAME},
        {"name": "C", "valueFrom": {"resourceFieldRef": {"resource": "limits.cpu"}}},
    ],
    "resources": {"claims": [{"name": "gpu"}]},
    "volumeMounts": [{"name": "claim", "mountPath": "/claim"}],
    **PROBES,
}
SOURCES = [
    {"serviceAccountToken": {"path": "token"}},
    {"downwardAPI": {"items": [{"path": "name", **BY_NAME}]}},
]
POD = {
    "containers": [CONTAINER, {"name": "bare", "image": "i"}],
    "initContainers": [{"name": "first", "image": "i"}],
    "tolerations": [{"operator": "Exists"}],
    "resourceClaims": [{"name": "gpu", "resourceClaimName": "gpu"}],
    "volumes": [
        {"name": "claim", "persistentVolumeClaim": {"claimName": "a"}},
        {"name": "projected", "projected": {"sources": SOURCES}},
    ],
}
BARE_POD = {"containers": [{"name": "bare", "image": "i"}]}
SIZE = {"storage": "1Gi"}
CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": SIZE, "limits": SIZE}}
SUBJECTS = [{"kind": of, "name": "a"} for of in ("ServiceAccount", "User", "Group")]


def workload(pod, **spec):
    template = {"metadata": {"labels": {"app": "a"}}, "spec": pod}
    return {"spec": {"selector": {"matchLabels": {"app": "a"}}, "template": template, **spec}}


BODIES = {
    ("apps/v1", "Deployment"): workload(POD),
    ("apps/v1", "DaemonSet"): workload(BARE_POD),
    ("apps/v1", "StatefulSet"): workload(
        BARE_POD, volumeClaimTemplates=[{"metadata": {"name": "data"}, "spec": CLAIM}]
    ),
    ("v1", "ConfigMap"): {"immutable": False},
    ("v1", "Secret"): {"type": "Opaque"},
    ("v1", "Service"): {"spec": {"clusterIP": "None", "ports": [{"port": 80}]}},
    (f"{RBAC}/v1", "RoleBinding"): {"roleRef": {"kind": "Role", "name": "a"}, "subjects": SUBJECTS},
    ("networking.k8s.io/v1", "NetworkPolicy"): {
        "spec": {"ingress": [{"ports": [{"port": 80}]}], "egress": [{"ports": [{"port": 53}]}]}
    },
    ("discovery.k8s.io/v1", "EndpointSlice"): {
        "addressType": "IPv4",
        "endpoints": [{"addresses": ["10.0.0.1"]}],
        "ports": [{"port": 80}],
    },
}
NAMES = [name for _, name in BODIES]


def filled(value, table, name, above="", *, null=False, used=None):
    """Return a body with every value of a table that has a place in it."""
    if isinstance(value, list):
        return [filled(item, table, name, above, null=null, used=used) for item in value]
    if not isinstance(value, dict):
        return value
    place = f"{above}.{name}" if f"{above}.{name}" in table else name
    added = {k: None if null else v for k, v in table.get(place, {}).items() if k not in value}
    if used is not None:
        used.update((place, field) for field in added)
    return added | {k: filled(v, table, k, name, null=null, used=used) for k, v in value.items()}


def whole(identity, namespace):
    head = {"apiVersion": identity[0], "kind": identity[1]}
    return head | {"metadata": {"name": "a", "namespace": namespace}} | BODIES[identity]


@pytest.mark.parametrize(
    "table", [defaults.IMPLIED, defaults.UNSTORED], ids=["implied", "unstored"]
)
def test_the_bodies_reach_every_entry(table):
    used = set()
    for identity in BODIES:
        filled(whole(identity, "n"), table, identity[1], used=used)
    assert used == {(place, field) for place, fields in table.items() for field in fields}


@pytest.mark.parametrize("identity", BODIES, ids=NAMES)
async def test_ways_to_apply_the_same_thing(controller, sent, client, namespace, identity):
    plain, name = whole(identity, namespace), identity[1]
    spelt_out = filled(plain, defaults.IMPLIED, name)
    nulls, zeros = (filled(plain, defaults.UNSTORED, name, null=null) for null in (True, False))
    ours, informer = await controller(kind(*identity))
    for before, after in (plain, plain), (plain, spelt_out), (spelt_out, plain), (nulls, zeros):
        stored = await ours.apply(before)
        ours, informer = await controller(informer.kind)
        sent()
        assert await ours.apply(after) == stored
        assert sent() == []
        assert essence(await client.view(field_manager="netctl").apply(after)) == essence(stored)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        pytest.param(
            {"automountServiceAccountToken": None},
            {"automountServiceAccountToken": False},
            id="null-is-not-false",
        ),
        pytest.param(
            {"securityContext": {"runAsUser": None}},
            {"securityContext": {"runAsUser": 0}},
            id="null-is-not-0",
        ),
        pytest.param(
            {"tolerations": [{"key": "a", "value": "b"}]},
            {"tolerations": [{"key": "a"}]},
            id="dropped-from-a-whole-value",
        ),
        pytest.param({"hostNetwork": True}, {"hostNetwork": False}, id="turned-off"),
        pytest.param({"imagePullSecrets": [{"name": "a"}]}, {"imagePullSecrets": []}, id="emptied"),
    ],
)
async def test_what_only_looks_the_same_is_sent(controller, sent, client, namespace, before, after):
    head = whole(("apps/v1", "Deployment"), namespace)
    await client.view(field_manager="netctl").apply(head | workload(BARE_POD | before))
    ours, _ = await controller(kind("apps/v1", "Deployment"))
    sent()
    await ours.apply(head | workload(BARE_POD | after))
    assert sent() == ["PATCH"]
