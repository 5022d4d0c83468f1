"""Runs managers in a test, as they would run in a cluster."""

import asyncio
import dataclasses
import itertools
from typing import Self

from netctl.api.codec import Json
from netctl.client.client import Client
from netctl.client.config import load_config
from netctl.runtime.manager import Manager
from netctl.runtime.manifests import crd_for, roles
from netctl.runtime.manifests.rbac import declared_grants, runtime_grants
from netctl.runtime.settings import Settings
from netctl.testing.controlplane import ControlPlane
from netctl.testing.relay import FaultRelay

_NAMESPACE = "default"
_START_TIMEOUT = 60
_accounts = itertools.count(1)


class RunManager:
    """An async context manager. Leaving it stops the managers, and raises if any had crashed."""

    def __init__(self, control_plane: ControlPlane) -> None:
        self._plane = control_plane
        self._running: dict[Manager, asyncio.Task[None]] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        outcomes = await asyncio.gather(
            *map(self.stop, list(self._running)), return_exceptions=True
        )
        for error in filter(None, outcomes):
            raise error

    async def __call__(
        self,
        manager: Manager,
        settings: Settings | None = None,
        *,
        rbac: bool = True,
        via: FaultRelay | None = None,
        wait: bool = True,
    ) -> Manager:
        """Install the manager's CRDs, start it, and wait until its controllers are at work.

        It has only the permissions that `manifests` would print, unless `rbac` is false. It
        connects `via` a fault relay if given one, and elects no leader unless `settings` say so.
        """
        settings = settings or Settings(leader_elect=False, shutdown_grace=1)
        kinds = dict.fromkeys(found.kind for found in manager.program.informers if found.kind.crd)
        await asyncio.to_thread(self._plane.install_crds, *map(crd_for, kinds))
        if settings.kubeconfig is None:
            user = await self._account(manager, settings) if rbac else "controller"
            kubeconfig = (via or self._plane).kubeconfig_for(user)
            settings = dataclasses.replace(settings, kubeconfig=kubeconfig)
        running = self._running[manager] = asyncio.create_task(manager.run(settings))
        await asyncio.sleep(0)
        if wait:
            try:
                await manager.started(_START_TIMEOUT)
            except RuntimeError:
                await asyncio.wait([running])
                await self.stop(manager)  # raises what ended it
                raise
        return manager

    async def stop(self, manager: Manager) -> None:
        """Stop a manager before the test ends. It can then be run again."""
        manager.stop()
        await self._running.pop(manager)

    async def _account(self, manager: Manager, settings: Settings) -> str:
        """Make a ServiceAccount that no earlier test has granted anything."""
        program = manager.program
        account = {"name": f"{program.name}-{next(_accounts)}", "namespace": _NAMESPACE}
        scope = sorted(settings.namespaces or program.namespaces or ())
        lease = settings.lease_namespace or _NAMESPACE, settings.lease_name
        needed = declared_grants(program) | runtime_grants(program, *lease, scope=scope)
        user = f"system:serviceaccount:{_NAMESPACE}:{account['name']}"
        async with Client(load_config(self._plane.kubeconfig)) as client:
            await client.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": account})
            for obj in roles(account["name"], needed, account, scope):
                await client.create(obj)
                if obj["kind"].endswith("Role"):
                    role = obj
                else:
                    await _until_allowed(client, user, role)
        return user


async def _until_allowed(client: Client, user: str, role: Json) -> None:
    """Wait for the server's authorizer, which learns of a binding a moment after it is stored."""
    rule = role["rules"][0]
    resource, _, subresource = rule["resources"][0].partition("/")
    attributes = {
        "group": rule["apiGroups"][0],
        "resource": resource,
        "subresource": subresource,
        "verb": rule["verbs"][0],
        "name": rule.get("resourceNames", [""])[0],
        "namespace": role["metadata"].get("namespace", ""),
    }
    review: Json = {"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview"}
    review["spec"] = {"user": user, "resourceAttributes": attributes}
    async with asyncio.timeout(_START_TIMEOUT):
        while not (await client.create(review))["status"]["allowed"]:  # noqa: ASYNC110
            await asyncio.sleep(0.005)
