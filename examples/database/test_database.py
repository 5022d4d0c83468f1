"""These run Kubernetes' real controllers and a stand-in kubelet, which starts no container."""

import base64
from datetime import UTC, datetime

import pytest
from database import BUDGET, LABEL, Pod, manager, next_to_restart
from database_api import AlphaDatabase, AlphaSpec, Database, DatabaseSpec
from kubernetes.client import V1Pod, V1ResourceRequirements, V1Secret

import netctl
from netctl import Client, ObjectMeta, Quantity
from netctl.testing import ControlPlane, RunManager, Workloads, check_round_trips, eventually

NEW_IMAGE = {"spec": {"image": "valkey/valkey:8.1"}}


async def reaches(client: Client, db: Database, reason: str) -> Database:
    def has_reason(found: Database) -> bool:
        ready = found.status.condition("Ready") if found.status else None
        current = ready and ready.observed_generation == found.metadata.generation
        return bool(ready and current and ready.reason == reason)

    return await client.wait_for(db, has_reason, timeout=120)


async def pod_ids(client: Client, db: Database) -> dict[str, str]:
    found = await client.list(Pod, db.namespace, labels={LABEL: db.name})
    return {pod.name: pod.metadata.uid for pod in found}


async def password(client: Client, db: Database) -> bytes:
    secret = await client.get(V1Secret, db.name, db.namespace)
    return base64.b64decode((secret.data or {})["password"])


@pytest.fixture
async def db(
    workloads: Workloads, run_manager: RunManager, client: Client, namespace: str
) -> Database:
    await run_manager(manager)
    metadata = ObjectMeta(name="shop", namespace=namespace)
    made = await client.create(Database(metadata=metadata, spec=DatabaseSpec(replicas=3)))
    return await reaches(client, made, "Serving")


async def test_pods_restart_one_at_a_time_with_the_primary_last(
    client: Client, db: Database
) -> None:
    first_password = await password(client, db)
    since = (await client.patch(db, NEW_IMAGE)).metadata.resource_version
    ready = dict.fromkeys(["shop-0", "shop-1", "shop-2"], True)
    restarted = []
    async for event in client.watch(Pod, db.namespace, since=since):
        ready[event.object.name] = event.type != "DELETED" and event.object.ready
        assert sum(ready.values()) >= 2
        if event.type == "ADDED":
            restarted.append(event.object.name)
        if len(restarted) == 3:
            break
    assert restarted == ["shop-2", "shop-1", "shop-0"]
    await reaches(client, db, "Serving")
    assert await password(client, db) == first_password


async def test_a_bad_image_takes_one_pod_down_and_can_be_taken_back(
    workloads: Workloads, client: Client, db: Database
) -> None:
    before = await pod_ids(client, db)
    with workloads.crash(image="broken"):
        await client.patch(db, {"spec": {"image": "broken"}})
        last = netctl.Ref(V1Pod, "shop-2", db.namespace)

        async def runs_the_bad_image() -> bool:
            pod = await client.find(last.kind, last.name, last.namespace)
            return bool(pod and pod.spec and pod.spec.containers[0].image == "broken")

        await eventually(runs_the_bad_image, timeout=60)
        await client.patch(db, {"spec": {"image": db.spec.image}})
        await reaches(client, db, "Serving")
    after = await pod_ids(client, db)
    assert [name for name in before if before[name] != after[name]] == ["shop-2"]


async def test_a_restart_waits_while_the_budget_forbids_it(client: Client, db: Database) -> None:
    before = await pod_ids(client, db)
    # This is how the budget records an eviction that someone else, such as a drain, has begun.
    pending = {"disruptedPods": {"shop-0": datetime.now(UTC)}, "disruptionsAllowed": 0}
    budget = netctl.Ref(BUDGET, db.name, db.namespace)
    await client.wait_for(budget, lambda found: found["status"]["disruptionsAllowed"] == 1)
    await client.patch(budget, {"status": pending}, status=True)
    await client.patch(db, NEW_IMAGE)
    await reaches(client, db, "EvictionBlocked")
    assert await pod_ids(client, db) == before

    await client.patch(budget, {"status": {"disruptedPods": None}}, status=True)
    await reaches(client, db, "Serving")


async def test_a_deleted_password_is_replaced_in_every_pod(client: Client, db: Database) -> None:
    first_password, before = await password(client, db), await pod_ids(client, db)
    await client.delete(netctl.Ref(V1Secret, db.name, db.namespace))

    async def all_replaced() -> bool:
        now = await pod_ids(client, db)
        return len(now) == 3 and set(now.values()).isdisjoint(before.values())

    await eventually(all_replaced, timeout=120)
    assert await password(client, db) != first_password


async def test_kubectl_scales_it(control_plane: ControlPlane, client: Client, db: Database) -> None:
    control_plane.kubectl("scale", "db/shop", "--replicas=2", "-n", db.namespace)
    await reaches(client, db, "Serving")
    assert sorted(await pod_ids(client, db)) == ["shop-0", "shop-1"]


async def test_a_client_of_the_old_version_loses_nothing(
    run_manager: RunManager, client: Client, namespace: str
) -> None:
    await run_manager(manager)
    resources = V1ResourceRequirements(limits={"memory": "1Gi"})
    spec = DatabaseSpec(storage=Quantity("1500Mi"), resources=resources)
    db = await client.create(
        Database(metadata=ObjectMeta(name="a", namespace=namespace), spec=spec)
    )

    def add_a_replica(old: AlphaDatabase) -> None:
        assert old.spec == AlphaSpec(storage_gib=2)
        old.spec.read_replicas = 1

    await client.modify(netctl.Ref(AlphaDatabase, db.name, namespace), add_a_replica)
    spec.replicas = 2
    assert (await client.get(Database, db.name, namespace)).spec == spec


def test_every_object_survives_conversion() -> None:
    check_round_trips(manager)


def pod(name: str, *, ready: bool = True) -> Pod:
    made = Pod(metadata=ObjectMeta(name=name))
    made.status.set_condition("Ready", ready, reason="Test")
    return made


@pytest.mark.parametrize(
    ("outdated", "current", "expected"),
    [
        pytest.param([pod("a-0"), pod("a-1")], [], "a-1", id="the-primary-is-last"),
        pytest.param([pod("a-0", ready=False), pod("a-1")], [], "a-0", id="one-that-is-down-first"),
        pytest.param([pod("a-0")], [pod("a-1", ready=False)], None, id="another-is-starting"),
        pytest.param([pod("a-0")], [], None, id="another-is-missing"),
        pytest.param([], [pod("a-0"), pod("a-1")], None, id="all-are-current"),
    ],
)
def test_which_pod_restarts_next(
    outdated: list[Pod], current: list[Pod], expected: str | None
) -> None:
    chosen = next_to_restart(outdated, outdated + current, replicas=2)
    assert (chosen and chosen.name) == expected
