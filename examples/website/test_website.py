import asyncio
import signal
import subprocess
import sys

import pytest
import website
from kubernetes.client import V1ConfigMap, V1Deployment, V1Service
from website import DIRECTORY, Website, WebsiteSpec, manager

import netctl
from netctl.testing import ControlPlane, RunManager, eventually


def blog(namespace: str) -> Website:
    metadata = netctl.ObjectMeta(name="blog", namespace=namespace)
    return Website(metadata=metadata, spec=WebsiteSpec(domain="blog.example", html="Hello"))


async def readiness(client: netctl.Client, namespace: str) -> str | None:
    status = (await client.get(Website, "blog", namespace)).status
    ready = status.condition("Ready") if status else None
    return ready.reason if ready else None


async def listed(client: netctl.Client, namespace: str) -> str | None:
    directory = await client.get(V1ConfigMap, DIRECTORY.name, DIRECTORY.namespace)
    return (directory.data or {}).get(f"{namespace}.blog")


async def test_a_site_is_ready_while_its_deployment_is(
    run_manager: RunManager, client: netctl.Client, namespace: str
) -> None:
    await run_manager(manager)
    site = await client.create(blog(namespace))
    await manager.settled()
    assert await readiness(client, namespace) == "RollingOut"

    # No Pods run here, so the test plays the Deployment's controller.
    counts = dict.fromkeys(("replicas", "updatedReplicas", "readyReplicas", "availableReplicas"), 1)
    deployment = netctl.Ref(V1Deployment, "blog", namespace)
    await client.patch(deployment, {"status": counts | {"observedGeneration": 1}}, status=True)
    await manager.settled()
    assert await readiness(client, namespace) == "Serving"

    await client.patch(site, {"spec": {"html": "Goodbye"}})
    await manager.settled()
    assert await readiness(client, namespace) == "RollingOut"


async def test_a_deleted_page_comes_back(
    run_manager: RunManager, client: netctl.Client, namespace: str
) -> None:
    await run_manager(manager, netctl.Settings(namespaces=(namespace,), leader_elect=False))
    await client.create(blog(namespace))
    await manager.settled()
    assert await client.delete(netctl.Ref(V1ConfigMap, "blog", namespace))
    await manager.settled()
    assert (await client.get(V1ConfigMap, "blog", namespace)).data == {"index.html": "Hello"}


async def test_a_private_site_loses_its_service(
    run_manager: RunManager, client: netctl.Client, namespace: str
) -> None:
    await run_manager(manager)
    site = await client.create(blog(namespace))
    await manager.settled()
    assert await client.find(V1Service, "blog", namespace)
    await client.patch(site, {"spec": {"public": False}})
    await manager.settled()
    assert not await client.find(V1Service, "blog", namespace)


async def test_the_server_refuses_a_new_domain(
    run_manager: RunManager, client: netctl.Client, namespace: str
) -> None:
    await run_manager.install(manager)
    site = await client.create(blog(namespace))
    with pytest.raises(netctl.Invalid, match="a domain cannot change"):
        await client.patch(site, {"spec": {"domain": "other.example"}})


async def test_deletion_unlists_the_site_and_collects_what_it_owns(
    run_manager: RunManager, client: netctl.Client, namespace: str
) -> None:
    await run_manager(manager, garbage_collector=True)
    site = await client.create(blog(namespace))
    await manager.settled()
    assert await listed(client, namespace) == "blog.example"
    assert await client.find(V1Deployment, "blog", namespace)

    await client.delete(site)
    await manager.settled()
    assert await listed(client, namespace) is None

    async def collected() -> bool:
        return not any([await client.list(kind, namespace) for kind in (V1Deployment, V1ConfigMap)])

    await eventually(collected)


async def test_the_program_runs_under_the_rbac_that_it_prints(
    control_plane: ControlPlane, run_manager: RunManager, client: netctl.Client, namespace: str
) -> None:
    await run_manager.install(manager)  # clears away the other tests' Websites
    program = [sys.executable, website.__file__]
    printing = [*program, "manifests", "--namespace", namespace]
    manifests = await asyncio.to_thread(subprocess.check_output, printing, text=True)
    control_plane.kubectl("apply", "--server-side", "--force-conflicts", "-f-", stdin=manifests)
    account = f"system:serviceaccount:{namespace}:websites"
    process = await asyncio.create_subprocess_exec(
        *program,
        f"--kubeconfig={control_plane.kubeconfig_for(account)}",
        f"--leader-elect-resource-namespace={namespace}",
        "--metrics-bind-address=0",
        "--health-probe-bind-address=0",
    )
    try:
        site = await client.create(blog(namespace))
        assert await eventually(lambda: readiness(client, namespace)) == "RollingOut"
        await client.delete(site)
        events = netctl.kind("events.k8s.io/v1", "Event")
        [event] = await eventually(lambda: client.list(events, namespace))
        assert event["reason"] == "Unlisted"
    finally:
        process.send_signal(signal.SIGTERM)
        exit_status = await process.wait()
    assert exit_status == 0
    assert await client.find(Website, "blog", namespace) is None
    answers = [record["responseStatus"]["code"] for record in control_plane.requests(account)]
    assert answers
    assert 403 not in answers
