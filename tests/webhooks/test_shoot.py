"""Each row: changes to a good Shoot, and exactly the errors that they cause."""
# ruff: noqa: E501

import pytest

from netctl import webhooks
from netctl.admission import MAX_ITEMS, KnownObjects
from tests.support.admission import (
    KEY_ID,
    KEY_SECRET,
    credentials_binding,
    edited,
    pool,
    secret,
    secret_binding,
    shoot,
)

IC, CP = "spec.provider.infrastructureConfig", "spec.provider.controlPlaneConfig"
VPC, Z, W = f"{IC}.networks.vpc", f"{IC}.networks.zones", "spec.provider.workers"
NODES, PODS, SERVICES = (f"spec.networking.{name}" for name in ("nodes", "pods", "services"))
GATES, VERSION = f"{CP}.cloudControllerManager.featureGates", "spec.kubernetes.version"
BINDING, NEWER_BINDING = "spec.secretBindingName", "spec.credentialsBindingName"
A, B, BLOCK_A, BLOCK_B = (f"{Z}[{i}].{k}" for k in ("workers", "ipv6CidrBlock") for i in (0, 1))
DISKS = f"{W}[0].dataVolumes"
DUAL, OWN_VPC = {f"{IC}.dualStack.enabled": True}, {VPC: {"id": "vpc-1"}}
IN_PLACE = {f"{W}[0].updateStrategy": "ManualInPlaceUpdate"}


def disk(name="data"):
    return {"name": name, "type": "", "size": "1Gi"}


def invalid(*fields):
    return [f"{field} Invalid" for field in fields]


# fmt: off
CREATIONS = {
    "good": ({}, []),
    "another-provider": ({"spec.provider.type": "aws", IC: None}, []),
    "workerless": ({W: [], IC: None, "spec.networking": 1}, []),
    "type-is-a-number": ({"spec.provider.type": 1}, invalid("spec.provider.type")),
    "workers-is-empty-text": ({W: ""}, invalid(W)),

    "no-config": ({IC: None}, [f"{IC} Required"]),
    "config-is-text": ({IC: "{}"}, [f"{IC} Forbidden"]),
    "config-of-another-kind": ({f"{IC}.kind": "ControlPlaneConfig"}, [f"{IC} Forbidden"]),
    "config-without-version": ({f"{IC}.apiVersion": None}, [f"{IC} Forbidden"]),
    "config-with-null-metadata": ({f"{IC}.metadata": None}, [f"{IC} Forbidden"]),
    "key-in-the-wrong-case": ({f"{Z}[1].Name": "b"}, [f"{IC} Forbidden"]),
    "block-is-true": ({BLOCK_A: True}, [f"{IC} Forbidden"]),
    "block-is-a-float": ({BLOCK_A: 1.0}, [f"{IC} Forbidden"]),
    "known-keys-may-be-null": ({f"{IC}.dualStack": None, f"{Z}[0].worker": None, f"{Z}[1]": None}, []),
    "too-many-zones": ({Z: [{}] * (MAX_ITEMS + 1)}, [f"{IC} TooMany"]),

    "no-zones": ({Z: None}, [f"{Z} Required", *invalid(f"{W}[0].zones[0]")]),
    "zone-without-a-range": ({A: ""}, []),
    "range-with-a-mask": ({A: "10.8.0.0/255.255.255.0"}, invalid(A)),
    "range-with-host-bits": ({A: "10.8.0.1/24"}, invalid(A)),
    "range-outside-nodes": ({A: "10.9.0.0/24"}, invalid(A)),
    "range-outside-nodes-and-vpc": ({A: "fd00::/64"}, invalid(A, A)),
    "range-is-all-of-nodes": ({A: "10.8.0.0/16", B: None}, []),
    "range-around-services": (OWN_VPC | {SERVICES: "10.8.1.128/25"}, invalid(B)),
    "ranges-inside-pods": (OWN_VPC | {PODS: "10.0.0.0/8"}, invalid(A, B)),
    "later-range-around-earlier": ({B: "10.8.0.0/20"}, invalid(B)),
    "both-spellings-overlap": ({f"{Z}[0].worker": "10.8.0.0/24"}, invalid(A)),
    "gateway-without-address": ({f"{Z}[0].natGateway": {"eipAllocationID": ""}}, invalid(f"{Z}[0].natGateway")),
    "no-vpc": ({VPC: None}, invalid(VPC)),
    "empty-id-counts": ({f"{VPC}.id": ""}, invalid(VPC)),
    "empty-cidr-counts": ({f"{VPC}.cidr": ""}, invalid(f"{VPC}.cidr")),
    "vpc-with-host-bits": ({f"{VPC}.cidr": "10.8.0.1/14"}, invalid(f"{VPC}.cidr")),
    "small-vpc": ({f"{VPC}.cidr": "10.8.0.0/24"}, invalid(NODES, B)),
    "large-vpc": ({f"{VPC}.cidr": "10.0.0.0/8"}, invalid(PODS, SERVICES)),
    "route-table-in-a-new-vpc": ({f"{VPC}.useCustomRouteTable": True}, []),
    "route-table-in-an-existing-vpc": (OWN_VPC | {f"{VPC}.useCustomRouteTable": True}, [f"{VPC}.gardenerManagedNATGateway Required"]),

    "blocks-ignored-without-dual-stack": ({BLOCK_A: -1, "spec.region": 1}, []),
    "dual-stack": (DUAL | {BLOCK_A: 255}, []),
    "dual-stack-region": (DUAL | {"spec.region": "ap-southeast-2"}, invalid("spec.region")),
    "blocks-out-of-range": (DUAL | {BLOCK_A: -1, BLOCK_B: 256}, invalid(BLOCK_A, BLOCK_B)),
    "block-meets-a-default": (DUAL | {BLOCK_A: 1}, invalid(BLOCK_B)),
    "block-in-an-existing-vpc": (DUAL | OWN_VPC | {BLOCK_A: 1}, [f"{BLOCK_B} Required"]),

    "control-plane-with-a-retired-key": ({f"{CP}.zone": "a"}, []),
    "control-plane-of-the-wrong-type": ({f"{CP}.csi.enableADController": "yes"}, invalid(CP)),
    "no-version-and-no-gates": ({VERSION: None, GATES: {"Nope": None}}, []),
    "no-version": ({VERSION: None, GATES: {"AllBeta": True}}, invalid(f"{GATES}.AllBeta")),
    "version-is-a-number": ({VERSION: 1.3, GATES: {"AllBeta": True}}, invalid(VERSION, f"{GATES}.AllBeta")),
    "too-many-gates": ({GATES: {f"G{i}": True for i in range(MAX_ITEMS + 1)}}, [f"{GATES} TooMany"]),
    "unknown-gate": ({VERSION: "1.36.9", GATES: {"Nope": False}}, invalid(f"{GATES}.Nope")),
    # Added in 1.28, locked to true in 1.32 and removed in 1.35.
    **{
        f"gate-{value}-on-{version}": (
            {VERSION: version, GATES: {"PodIndexLabel": value}},
            [] if allowed else [f"{GATES}.PodIndexLabel Forbidden"],
        )
        for version, value, allowed in [
            ("1.27.9", True, False), ("v1.28", True, True), ("1.31.0-rc.1", False, True),
            ("1.32.0", False, False), ("1.34.0", True, True), ("1.35.0", True, False),
            ("2.0.0", True, False), ("1.4.0", True, False),
        ]
    },

    "null-pool": ({W: [None]}, [f"{W}[0].volume Required", f"{W}[0].zones Required"]),
    "empty-volume": ({f"{W}[0].volume": {"size": ""}}, [f"{W}[0].volume.type Required", f"{W}[0].volume.size Required"]),
    "volume-is-text": ({f"{W}[0].volume": "big"}, invalid(f"{W}[0].volume")),
    "unknown-zones": ({f"{W}[0].zones": ["b", "A", 1]}, invalid(f"{W}[0].zones[1]", f"{W}[0].zones[2]")),
    "64-disks-of-64-letters": ({DISKS: [disk("d" * 64)] * 64}, []),
    "65-disks": ({DISKS: [disk()] * 65}, [f"{DISKS} TooMany"]),
    "65-letters": ({DISKS: [disk("d" * 65)]}, [f"{DISKS}[0].name TooLong"]),
    "disk-names": ({DISKS: [disk(name) for name in ("d", "data\n", "9" * 65, "a.-_:9")]}, invalid(*(f"{DISKS}[{i}].name" for i in range(3)))),
    "disk-without-type": ({DISKS: [{"name": "data", "size": "1Gi"}]}, [f"{DISKS}[0].type Required"]),

    "no-networking": ({"spec.networking": None}, [f"{NODES} Required"]),
    "empty-nodes": ({NODES: ""}, invalid(NODES)),
    "host-bits-are-fine": ({PODS: "10.64.0.1/12"}, []),
    "beside-the-reserved-range": ({PODS: "100.128.0.0/10", SERVICES: "100.63.255.0/24"}, []),
    "in-and-around-the-reserved-range": ({PODS: "100.0.0.0/8", SERVICES: "100.127.255.0/24"}, invalid(PODS, SERVICES)),

    "no-binding": ({BINDING: ""}, [f"{BINDING} Required"]),
    "unknown-binding": ({BINDING: "other", NEWER_BINDING: "account"}, [f"{BINDING} NotFound"]),
    "illegal-binding": ({BINDING: "a/b"}, [f"{BINDING} NotFound"]),
    "newer-binding": ({BINDING: "", NEWER_BINDING: "account"}, []),
    "unknown-newer-binding": ({BINDING: None, NEWER_BINDING: "other"}, [f"{NEWER_BINDING} NotFound"]),
    "binding-is-a-list": ({BINDING: []}, invalid(BINDING)),
}

# The old Shoot, the changes to that, and the errors.
UPDATES = {
    "creation-rules-are-over": ({BINDING: None, PODS: "100.64.0.0/16"}, {}, []),
    "general-rules-are-not": ({A: "x"}, {}, invalid(A)),
    "old-has-an-unknown-key": ({VPC: {"id": "vpc-1", "speed": 1}}, OWN_VPC, []),
    "old-has-no-config": ({IC: None}, {IC: shoot()["spec"]["provider"]["infrastructureConfig"]}, [f"{IC} Required"]),
    "old-is-undecodable": ({BLOCK_A: "1"}, {BLOCK_A: 1}, [f"{IC} Forbidden"]),
    "old-control-plane-is-unread": ({CP: 1}, {CP: None}, []),
    "vpc-id": (OWN_VPC, {f"{VPC}.id": "vpc-2"}, invalid(VPC)),
    "vpc-cidr": ({}, {f"{VPC}.cidr": "10.8.0.0/13"}, invalid(VPC)),
    "gateway-absent-to-false": ({}, {f"{VPC}.gardenerManagedNATGateway": False}, invalid(VPC)),
    "route-table-absent-to-false": ({}, {f"{VPC}.useCustomRouteTable": False}, []),
    "route-table": ({}, {f"{VPC}.useCustomRouteTable": True}, [f"{VPC}.useCustomRouteTable Forbidden"]),
    "dual-stack-on": ({}, DUAL, []),
    "dual-stack-off": (DUAL, {f"{IC}.dualStack": None}, [f"{IC}.dualStack Forbidden"]),
    "fewer-zones": ({BLOCK_A: 1}, {Z: [{"name": "a"}]}, [f"{Z} Forbidden"]),
    "more-zones": ({Z: [{"name": "a"}]}, {Z: [{"name": "a", "natGateway": {"eipAllocationID": "e"}}, {}]}, []),
    "zone-renamed": ({}, {f"{Z}[1].name": "c"}, invalid(f"{Z}[1]")),
    "zone-range-dropped": ({}, {B: None}, invalid(f"{Z}[1]")),
    "to-the-newer-spelling": ({A: None, f"{Z}[0].worker": "10.8.0.0/24"}, {A: "10.8.0.0/24", f"{Z}[0].worker": None}, []),
    "to-the-older-spelling": ({}, {A: None, f"{Z}[0].worker": "10.8.0.0/24"}, invalid(f"{Z}[0]")),
    "block-changed-and-dropped": ({BLOCK_A: 0, BLOCK_B: 0}, {BLOCK_A: 7, BLOCK_B: None}, invalid(BLOCK_B)),
    "pools-move-and-grow": ({W: [pool("x"), pool("y", "b"), pool("z")]}, {W: [pool("n"), pool("y", "ba"), pool("x")]}, []),
    "pool-zone-put-first": ({}, {W: [pool("n"), pool(zones="ba")]}, invalid(f"{W}[1].zones")),
    "rolling-pool-changes": (IN_PLACE, {f"{W}[0].updateStrategy": None, DISKS: [disk()]}, []),
    "in-place-pool-changes": ({f"{W}[0].providerConfig": {"a": 1}}, IN_PLACE | {f"{W}[0].providerConfig": {"a": True}, DISKS: [disk()]}, invalid(f"{W}[0].providerConfig", DISKS)),
    "in-place-empty-is-absent": (IN_PLACE, {DISKS: []}, []),
    "ranges-dropped-or-respelled": ({}, {NODES: None, PODS: "10.64.0.1/12"}, invalid(NODES, PODS)),
    "ranges-mended-or-first-set": ({PODS: "x", SERVICES: None}, {PODS: "10.64.0.0/12", SERVICES: "x"}, []),
    "old-has-no-networking": ({"spec.networking": None}, {"spec.networking": {"nodes": "10.8.0.0/16"}}, []),
}
# fmt: on


async def checked(new, old=None, given=None):
    given = given or [secret(), secret_binding(), credentials_binding()]
    found = await webhooks.check(new, KnownObjects(given, complete=True), old)
    return [f"{e.field} {e.reason.removeprefix('FieldValue')}" for e in found.errors], found


@pytest.mark.parametrize(("changes", "expected"), CREATIONS.values(), ids=CREATIONS)
async def test_creation(changes, expected):
    assert (await checked(edited(shoot(), changes)))[0] == expected


@pytest.mark.parametrize(("before", "changes", "expected"), UPDATES.values(), ids=UPDATES)
async def test_update(before, changes, expected):
    old = edited(shoot(), before)
    assert (await checked(edited(old, changes), old))[0] == expected


async def test_a_gate_newer_than_the_table_gets_a_warning():
    errors, found = await checked(edited(shoot(), {VERSION: "1.37.0", GATES: {"Nope": True}}))
    assert errors == []
    assert [warning.partition(":")[0] for warning in found.warnings] == [f"{GATES}.Nope"]


async def test_a_decoding_error_names_the_key_and_the_side_but_no_value():
    new = edited(shoot(), {f"{VPC}.token": "hush", f"{CP}.csi": "hush"})
    _, found = await checked(new, edited(shoot(), {BLOCK_B: "hush"}))
    new_config, control_plane, old_config = (error.message for error in found.errors)
    assert new_config == 'cannot be decoded: unknown key "networks.vpc.token"'
    assert control_plane.startswith("cannot be decoded: csi ")
    assert old_config.startswith("cannot be decoded in the old Shoot: networks.zones[1].ipv6Cidr")
    assert "hush" not in repr(found.errors)


@pytest.mark.parametrize(
    ("key_id", "key_secret", "faulty"),
    [
        pytest.param("a._=" * 32, " \xff\n" + "x" * 26 + " ", [], id="at-the-limits"),
        pytest.param(KEY_ID[:-1], KEY_SECRET[:-1], ["ID", "Secret"], id="short"),
        pytest.param("K" * 129, "\r" + KEY_SECRET, ["ID", "Secret"], id="long-and-leading-break"),
        pytest.param(KEY_ID + "\n", KEY_SECRET + "\n", ["ID", "Secret"], id="trailing-breaks"),
        pytest.param("\xe9t\xe9", KEY_SECRET, ["ID", "ID"], id="short-and-not-text"),
        pytest.param(None, None, ["ID", "Secret"], id="missing"),
    ],
)
async def test_access_keys(key_id, key_secret, faulty):
    given = secret(key_id=key_id, key_secret=key_secret)
    errors, found = await checked(shoot(), given=[given, secret_binding()])
    assert errors == invalid(BINDING) * len(faulty)
    for error, key in zip(found.errors, faulty, strict=True):
        assert error.message.startswith(f'in Secret "default/key", accessKey{key} ')
    for value in (KEY_ID, KEY_SECRET, *given["data"].values()):
        assert value[:8] not in repr(found.errors)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        pytest.param({"credentialsRef.namespace": "vault"}, None, id="another-namespace"),
        pytest.param({}, "NotFound", id="its-own-namespace"),
        pytest.param({"credentialsRef.kind": "WorkloadIdentity"}, "NotSupported", id="identity"),
        pytest.param({"credentialsRef.apiVersion": "x/v1"}, "NotSupported", id="another-group"),
        pytest.param({"credentialsRef": "key"}, "InternalError", id="unreadable"),
    ],
)
async def test_following_a_binding(changes, reason):
    new = edited(shoot(), {BINDING: None, NEWER_BINDING: "account"})
    errors, _ = await checked(new, given=[secret("vault"), edited(credentials_binding(), changes)])
    assert errors == ([f"{NEWER_BINDING} {reason}"] if reason else [])


async def test_among_files_a_secret_may_be_absent_or_in_plain_text():
    found = await webhooks.check(shoot(), KnownObjects([secret_binding()]))
    assert found.errors == []
    assert found.skipped == [f'{BINDING}: Secret "key" is not among the objects given']
    plain = edited(secret(key_id="short"), {"stringData.accessKeyID": KEY_ID})
    found = await webhooks.check(shoot(), KnownObjects([secret_binding(), plain]))
    assert (found.errors, found.skipped) == ([], [])
