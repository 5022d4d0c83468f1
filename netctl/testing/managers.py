"""Runs managers in a test, as they would run in a cluster."""

import asyncio
import contextlib
import dataclasses
import itertools
from typing import Self

from netctl.api.codec import Json
from netctl.base.errors import ConfigError
from netctl.client.client import Client
from netctl.client.config import load_config
from netctl.runtime.manager import Manager
from netctl.runtime.manifests import crds_for, roles
from netctl.runtime.manifests.rbac import declared_grants, runtime_grants
from netctl.runtime.settings import Settings
from netctl.testing.controlplane.leftovers import Leftovers
from netctl.testing.controlplane.plane import ControlPlane
from netctl.testing.relay.server import FaultRelay
from netctl.testing.waiting import eventually

COLLECTOR = "garbage-collector-controller"

_NAMESPACE = "default"
_START_TIMEOUT = 60
_accounts = itertools.count(1)


class RunManager:
    """An async context manager. Leaving it stops the managers, and raises if any had crashed."""

    def __init__(self, control_plane: ControlPlane, leftovers: Leftovers | None = None) -> None:
        self._plane, self._leftovers = control_plane, leftovers or Leftovers()
        self._collector = contextlib.ExitStack()
        self._running: dict[Manager, asyncio.Task[None]] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        outcomes = await asyncio.gather(
            *map(self.stop, list(self._running)), return_exceptions=True
        )
        self._collector.close()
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
        garbage_collector: bool = False,
    ) -> Manager:
        """Install the manager's CRDs, start it, and wait until its controllers are at work.

        It has only the permissions that `manifests` would print, unless `rbac` is false. It
        connects `via` a fault relay if given one, and elects no leader unless given `settings`.
        With `garbage_collector`, owner references are honoured until the test ends.
        """
        settings = settings or Settings(leader_elect=False, shutdown_grace=1)
        if manager in self._running:
            raise ConfigError(f"the manager {manager.name!r} is already running")
        await self.install(manager)
        if wait and settings.kubeconfig is None:
            await self._require_kinds(manager)
        if garbage_collector:
            # It looks for new kinds only every 30 s, so it starts after the CRDs are there.
            self._collector.close()
            start = self._plane.start_controller_manager
            self._collector.enter_context(await asyncio.to_thread(start, COLLECTOR))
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

    async def install(self, manager: Manager) -> None:
        """Install the manager's CRDs, and remove the objects of its kinds that earlier tests left.

        Call it yourself to create objects before the manager starts.
        """
        kinds = dict.fromkeys(informer.kind for informer in manager.program.informers)
        await asyncio.to_thread(self._plane.install_crds, *crds_for(kinds))
        async with self._admin() as client:
            await self._leftovers.sweep(client, kinds)

    async def stop(self, manager: Manager) -> None:
        """Stop a manager before the test ends. It can then be run again."""
        manager.stop()
        await self._running.pop(manager)

    def _admin(self) -> Client:
        return Client(load_config(self._plane.kubeconfig))

    async def _require_kinds(self, manager: Manager) -> None:
        """Raise `KindNotServed` at once, where a deployed manager would wait for the CRD."""
        async with self._admin() as client:
            for informer in manager.program.informers:
                if not informer.optional:
                    await client.discovery.resolve(informer.kind)

    async def _account(self, manager: Manager, settings: Settings) -> str:
        """Make a ServiceAccount that no earlier test has granted anything."""
        program = manager.program
        account = {"name": f"{program.name}-{next(_accounts)}", "namespace": _NAMESPACE}
        scope = sorted(settings.namespaces or program.namespaces or ())
        lease = settings.lease_namespace or _NAMESPACE, settings.lease_name
        needed = declared_grants(program) | runtime_grants(program, *lease, scope=scope)
        user = f"system:serviceaccount:{_NAMESPACE}:{account['name']}"
        async with self._admin() as client:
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

    async def allowed() -> bool:
        return bool((await client.create(review))["status"]["allowed"])

    await eventually(allowed)
