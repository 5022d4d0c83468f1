import pytest

from netctl import webhooks
from netctl.admission import KnownObjects
from tests.support.admission import address, claim, edited

GROUP = "spec.poolRef.apiGroup"
UNCLAIMED = {"spec.claimRef.name": "nobody"}
CREATIONS = {
    "good": ({}, []),
    "no-prefix-or-gateway": ({"spec.prefix": None, "spec.gateway": ""}, []),
    "ipv4-32": ({"spec.prefix": 32}, []),
    "ipv4-33": ({"spec.prefix": 33}, ["spec.prefix"]),
    "ipv6-128": ({"spec.address": "::ffff:10.1.2.3", "spec.prefix": 128}, []),
    "ipv6-129": ({"spec.address": "fd00::1", "spec.prefix": 129}, ["spec.prefix"]),
    "negative": ({"spec.prefix": -1}, ["spec.prefix"]),
    "no-limit-without-an-address": ({"spec.address": None, "spec.prefix": 999}, ["spec.address"]),
    "address-is-a-number": ({"spec.address": 167772161}, ["spec.address"]),
    "prefix-is-true": ({"spec.prefix": True}, ["spec.prefix"]),
    "gateway-of-another-family": ({"spec.gateway": "fd00::1"}, []),
    "bad-gateway": ({"spec.gateway": "router"}, ["spec.gateway"]),
    "empty-group": ({GROUP: "", **UNCLAIMED}, []),
    "no-group": ({GROUP: None, **UNCLAIMED}, [GROUP]),
    "no-group-with-a-claim": ({GROUP: None}, [GROUP, "spec.poolRef"]),
    "another-group": ({GROUP: ""}, ["spec.poolRef"]),
    "another-kind": ({"spec.poolRef.kind": "pool"}, ["spec.poolRef"]),
    "another-pool": ({"spec.poolRef.name": "lab"}, ["spec.poolRef"]),
    "claim-elsewhere": ({"spec.poolRef.name": "lab", "metadata.namespace": "other"}, []),
    "spec-is-a-list": ({"spec": []}, ["spec"]),
    "no-spec": ({"spec": None}, ["spec.address", GROUP]),
}
UPDATES = {
    "labels": ({}, {"metadata.labels": {"a": "b"}}, True),
    "unread-field": ({}, {"spec.note": "x"}, True),
    "still-invalid": ({"spec.prefix": 99}, {}, True),
    "still-of-the-wrong-type": ({"spec.prefix": "16"}, {}, True),
    "absent-is-empty": (
        {"spec.gateway": None, "spec.prefix": None},
        {"spec.gateway": "", "spec.prefix": 0},
        True,
    ),
    "absent-group-is-not-empty": ({GROUP: None}, {GROUP: ""}, False),
    "respelled": ({"spec.address": "fd00::a"}, {"spec.address": "fd00::A"}, False),
    "prefix": ({}, {"spec.prefix": 17}, False),
    **{
        key: ({}, {f"spec.{key}": "other"}, False)
        for key in ("gateway", "claimRef.name", "poolRef.apiGroup", "poolRef.kind", "poolRef.name")
    },
}


@pytest.mark.parametrize(("changes", "fields"), CREATIONS.values(), ids=CREATIONS)
async def test_creation(changes, fields):
    found = await webhooks.check(edited(address(), changes), KnownObjects([claim()], complete=True))
    assert [error[:2] for error in found.errors] == [(f, "FieldValueInvalid") for f in fields]


@pytest.mark.parametrize(("before", "changes", "allowed"), UPDATES.values(), ids=UPDATES)
async def test_update(before, changes, allowed):
    old = edited(address(), before)
    found = await webhooks.check(edited(old, changes), KnownObjects([]), old)
    assert [e[:2] for e in found.errors] == ([] if allowed else [("spec", "FieldValueForbidden")])
    assert found.skipped == []


async def test_a_claim_without_a_group_matches_nothing():
    lookup = KnownObjects([edited(claim(), {GROUP: None})])
    found = await webhooks.check(edited(address(), {GROUP: ""}), lookup)
    assert [error.field for error in found.errors] == ["spec.poolRef"]


async def test_an_unreadable_claim_is_no_pass():
    found = await webhooks.check(address(), KnownObjects([edited(claim(), {"spec.poolRef": 1})]))
    assert [error[:2] for error in found.errors] == [("spec.claimRef", "InternalError")]


@pytest.mark.parametrize(
    ("name", "asked"),
    [("a.b-c", True), ("", False), ("Big", False), ("a\n", False), ("a" * 254, False)],
)
async def test_a_claim_is_sought_only_by_a_legal_name(name, asked):
    found = await webhooks.check(edited(address(), {"spec.claimRef.name": name}), KnownObjects([]))
    skipped = f'spec.claimRef: IPAddressClaim "{name}" is not among the objects given'
    assert (found.errors, found.skipped) == ([], [skipped] if asked else [])


async def test_kubernetes_own_ipaddress_is_another_kind():
    builtin = edited(address(), {"apiVersion": "networking.k8s.io/v1"})
    assert await webhooks.check(builtin, KnownObjects([])) is None
