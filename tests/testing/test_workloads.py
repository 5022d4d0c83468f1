import pytest

import netctl
from netctl.testing import ControlPlane, Workloads, eventually
from netctl.testing.workloads.pods import NOTICE, status_of

POD, NAMESPACE = netctl.kind("v1", "Pod"), netctl.kind("v1", "Namespace")


class Owner(netctl.Resource, api_version="workloads.example.com/v1", crd=True):
    pass


# A control plane of their own: these controllers would act on whatever other tests have left.
@pytest.fixture(scope="module")
def control_plane(_netctl):
    with ControlPlane() as plane:
        yield plane


@pytest.fixture(scope="module")
def workloads(control_plane):
    with Workloads(control_plane) as running:
        yield running


def workload(kind, name, namespace, **spec):
    pod = {"containers": [{"name": "main", "image": name}], "terminationGracePeriodSeconds": 1}
    template = {"metadata": {"labels": {"app": name}}, "spec": pod}
    if kind == "Job":
        pod["restartPolicy"] = "Never"
    else:
        spec["selector"] = {"matchLabels": {"app": name}}
    return {
        "apiVersion": "batch/v1" if kind == "Job" else "apps/v1",
        "kind": kind,
        "metadata": {"name": name, "namespace": namespace},
        "spec": spec | {"template": template},
    }


async def reaches(client, obj, **wanted):
    kind, meta = netctl.kind(obj["apiVersion"], obj["kind"]), netctl.meta(obj)

    async def status_matches():
        status = (await client.get(kind, meta.name, meta.namespace))["status"]
        return {key: status.get(key, 0) for key in wanted} == wanted

    await eventually(status_matches)


async def test_workloads_come_up_and_their_namespace_goes(workloads, client, namespace):
    storage = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    claims = [{"metadata": {"name": "data"}, "spec": storage | {"storageClassName": "fast"}}]
    web, db, job, agent = [
        await client.create(obj)
        for obj in (
            workload("Deployment", "web", namespace, replicas=3),
            workload("StatefulSet", "db", namespace, replicas=2, volumeClaimTemplates=claims),
            workload("Job", "job", namespace, completions=2),
            workload("DaemonSet", "agent", namespace),
        )
    ]
    await reaches(client, web, availableReplicas=3)
    await reaches(client, db, readyReplicas=2)
    await reaches(client, job, succeeded=2)
    await reaches(client, agent, numberReady=3)
    pods = await client.list(POD, namespace)
    assert {pod["status"]["message"] for pod in pods} == {NOTICE}
    assert len({pod["status"]["podIP"] for pod in pods}) == 10

    await client.delete(netctl.Ref(NAMESPACE, namespace))

    async def all_is_gone():
        volumes = await client.list(netctl.kind("v1", "PersistentVolume"))
        return not volumes and not await client.find(NAMESPACE, namespace)

    await eventually(all_is_gone)


async def test_pods_crash_stay_unready_and_fail_on_request(workloads, client, namespace):
    workloads.fail(image="job")
    job = await client.create(workload("Job", "job", namespace, backoffLimit=0))
    with workloads.unready(labels={"app": "db"}):
        db = await client.create(workload("StatefulSet", "db", namespace, replicas=2))
        await reaches(client, db, replicas=1, readyReplicas=0)
        await reaches(client, await client.get(POD, "db-0", namespace), phase="Running")
    await reaches(client, db, readyReplicas=2)
    await reaches(client, job, failed=1)

    workloads.crash("db-1", namespace)
    await reaches(client, db, readyReplicas=1)
    [container] = (await client.get(POD, "db-1", namespace))["status"]["containerStatuses"]
    assert container["state"]["waiting"]["reason"] == "CrashLoopBackOff"
    workloads.heal()
    await reaches(client, db, readyReplicas=2)

    annotation = {"metadata": {"annotations": {"netctl.io/stand-in": "unready"}}}
    await client.patch(netctl.Ref(POD, "db-0", namespace), annotation)
    await reaches(client, db, readyReplicas=1)


async def test_a_new_kind_is_collected_at_once(workloads, run_manager, client, namespace):
    manager = netctl.Manager("owners")
    manager.informer(Owner)
    await run_manager.install(manager)
    owner = await client.create(Owner(metadata=netctl.ObjectMeta(name="a", namespace=namespace)))
    await reaches(
        client,
        await client.create(workload("Deployment", "web", namespace), owner=owner),
        readyReplicas=1,
    )
    await client.delete(owner)

    async def no_pods():
        return not await client.list(POD, namespace)

    await eventually(no_pods, 20)


def pod(policy, *, deleting=False, **spec):
    metadata = {"deletionTimestamp": "then"} if deleting else {}
    spec |= {"restartPolicy": policy, "containers": [{"name": "main", "image": "main"}]}
    return {"metadata": metadata, "spec": spec, "status": {"phase": "Pending"}}


@pytest.mark.parametrize(
    ("given", "behaviour", "phase", "ready", "state"),
    [
        pytest.param(pod("Always"), "run", "Running", "True", "running", id="server"),
        pytest.param(pod("OnFailure"), "run", "Succeeded", "False", "terminated", id="job"),
        pytest.param(pod("Never"), "unready", "Running", "False", "running", id="job-held"),
        pytest.param(pod("OnFailure"), "crash", "Running", "False", "waiting", id="restarted"),
        pytest.param(pod("Never"), "crash", "Failed", "False", "terminated", id="not-restarted"),
        pytest.param(pod("Always"), "fail", "Failed", "False", "terminated", id="failed"),
        pytest.param(
            pod("Never", deleting=True), "run", "Failed", "False", "terminated", id="job-deleted"
        ),
        pytest.param(
            pod("Always", readinessGates=[{"conditionType": "example.com/lb"}]),
            *("run", "Running", "False", "running"),
            id="gated",
        ),
    ],
)
def test_what_the_kubelet_reports(given, behaviour, phase, ready, state):
    status = status_of(given, behaviour, "192.0.2.1", "now")
    conditions = {found["type"]: found["status"] for found in status["conditions"]}
    [container] = status["containerStatuses"]
    assert (status["phase"], conditions["Ready"], *container["state"]) == (phase, ready, state)
    if phase == "Running":
        assert status_of(given | {"status": status}, behaviour, "192.0.2.1", "later") == status
