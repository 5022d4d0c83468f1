"""The stored record and the conditions."""

import hashlib
from datetime import UTC, datetime

import pytest

from netctl.controllers.managedcluster.reconcile.conditions import Condition, for_gke_status, merge
from netctl.controllers.managedcluster.state import UnreadableState, read_state
from tests.controllers.managedcluster.manifests import CP

# As netctl 0.1 writes it. Clusters in the field hold this, so it must stay readable.
VERSION_1 = (
    '{"version":1,"owner":"team/shop","salt":"first-uid","capiCluster":"shop",'
    '"controlPlane":"cp","pools":{"web":"front"},"accepted":{"MachinePool/web":{"replicas":3}},'
    '"resources":[{"kind":"subnet","project":"p","name":"nodes","location":"r"}],'
    '"cluster":{"target":{"kind":"cluster","project":"p","name":"c","location":"r"},'
    '"network":{"kind":"network","project":"p","name":"n"},'
    '"subnet":"nodes","rule":"x","podRange":"pods","built":true},'
    '"pending":{"action":"delete","target":{"kind":"network","project":"p","name":"n"},'
    '"requestId":"id","sentAt":1.5,"operation":"op"},'
    '"setback":{"action":"delete","target":{"kind":"network","project":"p","name":"n"},'
    '"kind":"in-use","message":"m","count":2,"retryAt":9.5}}'
)


def state(text, name="shop"):
    annotations = {"netctl.io/state": text}
    metadata = {"name": name, "namespace": "team", "uid": "new-uid", "annotations": annotations}
    return read_state({"metadata": metadata})


def test_version_1_opens_whole():
    version_2 = VERSION_1.replace('"version":1', '"version":2')
    assert state(VERSION_1).encode() == state(version_2).encode() == version_2


def test_mark_survives_a_restore():
    mark = hashlib.sha256(b"team/shop/first-uid").hexdigest()[:32]
    assert state(VERSION_1).marked("Mine.") == f"Mine. netctl-owner={mark}"


def test_renamed_copy_inherits_nothing():
    copy = state(VERSION_1, name="copy")
    assert (copy.resources, copy.cluster, copy.salt) == ([], None, "new-uid")
    assert not copy.is_marked(state(VERSION_1).marked(""))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"version":3}', "upgrade"),
        ("", "restore"),
        ('{"version":1}', "restore"),
        ("[]", "restore"),
    ],
)
def test_unreadable_record(text, cause):
    with pytest.raises(UnreadableState, match=cause):
        state(text)


def test_transition_time_moves_only_with_the_status():
    days = [datetime(2030, 1, day, tzinfo=UTC) for day in (1, 2, 3)]
    first = merge([{"type": "Theirs"}], [Condition("Ready", False, "A")], days[0])
    second = merge(first, [Condition("Ready", False, "B", "x" * 20_000, "Error")], days[1])
    assert second[1]["lastTransitionTime"] == "2030-01-01T00:00:00Z"
    assert (second[1]["severity"], len(second[1]["message"])) == ("Error", 10240)
    assert merge(second, [Condition("Ready", True)], days[2]) == [
        {"type": "Theirs"},
        {"type": "Ready", "status": "True", "lastTransitionTime": "2030-01-03T00:00:00Z"},
    ]


@pytest.mark.parametrize(
    ("status", "ready", "others"),
    [
        ("PROVISIONING", "Creating", {"Creating": True}),
        ("RUNNING", True, {"Creating": "Created", "Updating": "Updated"}),
        ("RECONCILING", True, {"Creating": "Created", "Updating": True}),
        ("DEGRADED", "Error", {}),
        ("SOMETHING_NEW", "Error", {}),
        ("STOPPING", "Deleting", {"Deleting": True}),
        ("GONE", "Deleting", {"Deleting": "Deleted"}),
    ],
)
def test_cloud_status(status, ready, others):
    found = {
        v.type.replace("GKEControlPlane", "X"): v.status or v.reason.removeprefix("GKEControlPlane")
        for v in for_gke_status(CP, status, "")
    }
    assert found == {"Ready": ready, "XReady": ready} | {f"X{k}": v for k, v in others.items()}
