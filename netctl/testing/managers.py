"""Runs managers in a test, as they would run in a cluster."""

import asyncio
import contextlib
import dataclasses
import itertools
import warnings
from collections.abc import Callable, Mapping
from typing import Any, Self

import pytest

from netctl.api.codec import Json
from netctl.base.errors import ConfigError
from netctl.client.client import Client
from netctl.client.config import load_config
from netctl.runtime.manager import Manager
from netctl.runtime.manifests import crds_of, rbac_for
from netctl.runtime.settings import Settings
from netctl.testing.controlplane.crds import written_by_others
from netctl.testing.controlplane.errors import RequestFailed
from netctl.testing.controlplane.leftovers import Leftovers
from netctl.testing.controlplane.plane import ControlPlane
from netctl.testing.controlplane.rbac import install_rbac
from netctl.testing.relay.server import FaultRelay
from netctl.testing.webhooks import (
    FIELD_MANAGER,
    installed_conversion,
    readable_unconverted,
    registered_webhooks,
    route_conversions,
)

COLLECTOR = "garbage-collector-controller"

_NAMESPACE = "default"
_START_TIMEOUT = 60
_KEPT = (
    "a test installed the CRD {name}, which differs from the manager's model, and it was kept: "
    "pass replace_crds=True to replace it, or replace_crds=False to keep it without this warning"
)
#: What `pytest.fail()`, `skip()` and `xfail()` raise. In a reconciler, they end the test.
_OUTCOMES = (pytest.fail.Exception, pytest.skip.Exception)
_accounts = itertools.count(1)


class RunManager:
    """An async context manager. Leaving it stops the managers, and raises if any had crashed."""

    def __init__(
        self,
        control_plane: ControlPlane,
        leftovers: Leftovers | None = None,
        on_outcome: Callable[[], object] = lambda: None,
    ) -> None:
        self._on_outcome = on_outcome
        self._taken: BaseException | None = None
        self._plane, self._leftovers = control_plane, leftovers or Leftovers()
        self._collector = contextlib.ExitStack()
        self._running: dict[Manager, asyncio.Task[None]] = {}
        self._webhooks: dict[Manager, contextlib.ExitStack] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        outcomes = await asyncio.gather(
            *map(self.stop, list(self._running)), return_exceptions=True
        )
        self._collector.close()
        for registration in self._webhooks.values():  # of managers that failed to start
            registration.close()
        for error in outcomes:
            if error and error is not self._taken:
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
        replace_crds: bool | None = None,
    ) -> Manager:
        """Install the manager's CRDs, start it, and wait until its controllers are at work.

        It has only the permissions that `manifests` would print, unless `rbac` is false. It
        connects `via` a fault relay if given one, and elects no leader unless given `settings`.
        The API server calls its webhooks, unless `settings` bring a certificate of their own.
        With `garbage_collector`, owner references are honoured until the test ends. For
        `replace_crds`, see `install`.
        """
        settings = settings or Settings(leader_elect=False, shutdown_grace=1)
        if manager in self._running:
            raise ConfigError(f"the manager {manager.name!r} is already running")
        await self.install(manager, replace_crds=replace_crds)
        if manager.program.servers:
            settings = await asyncio.to_thread(self._connect_webhooks, manager, settings)
        if wait and settings.kubeconfig is None:
            await self._require_kinds(manager)
        if garbage_collector:
            # It looks for new kinds only every 30 s, so it starts after the CRDs are there.
            self._collector.close()
            start = self._plane.start_controller_manager
            self._collector.enter_context(await asyncio.to_thread(start, COLLECTOR))
        if settings.kubeconfig is None:
            user = "controller"
            if rbac:
                user = await asyncio.to_thread(self._account, manager, settings)
            kubeconfig = (via or self._plane).kubeconfig_for(user)
            settings = dataclasses.replace(settings, kubeconfig=kubeconfig)
        manager.program.fatal_errors = _OUTCOMES
        running = self._running[manager] = asyncio.create_task(manager.run(settings))
        running.add_done_callback(lambda _: self._announce_outcome(manager))
        await asyncio.sleep(0)
        if wait:
            try:
                await manager.started(_START_TIMEOUT)
            except RuntimeError:
                await asyncio.wait([running])
                await self.stop(manager)  # raises what ended it
                raise
        return manager

    async def install(self, manager: Manager, *, replace_crds: bool | None = None) -> None:
        """Install the manager's CRDs, and remove the objects of its kinds that earlier tests left.

        Call it yourself to create objects before the manager starts. A CRD that a test installed
        itself is kept, with a warning if it differs, unless `replace_crds` says what to do.
        """
        program, crds = manager.program, crds_of(manager.program, _NAMESPACE)
        kinds = dict.fromkeys(informer.kind for informer in program.informers)
        plain = [kind for kind in kinds if (kind.group, kind.name) not in program.converted]
        async with self._admin() as client:
            # Nothing converts until the manager runs, so these are swept as they are stored.
            for crd in crds:
                if "conversion" in crd["spec"]:
                    await self._leftovers.sweep(client, readable_unconverted(self._plane, crd))
            await asyncio.to_thread(self._install_crds, crds, replace_crds)
            await self._leftovers.sweep(client, plain)

    async def stop(self, manager: Manager) -> None:
        """Stop a manager before the test ends. It can then be run again."""
        manager.stop()
        try:
            await self._running.pop(manager)
        finally:
            if registration := self._webhooks.pop(manager, None):
                await asyncio.to_thread(registration.close)

    def take_outcome(self) -> BaseException | None:
        """Return what `pytest.fail()` or its like raised in a manager. Exit will not raise it."""
        self._taken = next(filter(None, map(self._outcome_of, self._running)), None)
        return self._taken

    def _announce_outcome(self, manager: Manager) -> None:
        # Not at once: a test in `settled()` is about to get the outcome, and may expect it.
        loop = asyncio.get_running_loop()
        loop.call_later(1, lambda: self._outcome_of(manager) and self._on_outcome())

    def _outcome_of(self, manager: Manager) -> BaseException | None:
        error = manager.failure if manager in self._running else None
        return error if isinstance(error, _OUTCOMES) else None

    def _connect_webhooks(self, manager: Manager, settings: Settings) -> Settings:
        if settings.webhook_self_signed:
            return settings
        if settings.webhook_cert_dir:
            route_conversions(self._plane, manager, settings.webhook_address)
            return settings
        stack = self._webhooks.setdefault(manager, contextlib.ExitStack())
        return stack.enter_context(registered_webhooks(self._plane, manager, settings))

    def _admin(self) -> Client:
        return Client(load_config(self._plane.kubeconfig))

    async def _require_kinds(self, manager: Manager) -> None:
        """Raise `KindNotServed` at once, where a deployed manager would wait for the CRD."""
        async with self._admin() as client:
            for informer in manager.program.informers:
                if not informer.optional:
                    await client.discovery.resolve(informer.kind)

    def _account(self, manager: Manager, settings: Settings) -> str:
        """Make a ServiceAccount that no earlier test has granted anything."""
        objects = rbac_for(
            manager.program,
            _NAMESPACE,
            settings.namespaces,
            lease_name=settings.lease_name,
            lease_namespace=settings.lease_namespace,
            sharded=settings.sharded,
            name=f"{manager.name}-{next(_accounts)}",
        )
        return install_rbac(self._plane, objects)

    def _install_crds(self, crds: list[Json], replace: bool | None) -> None:
        plane, ours = self._plane, []
        for crd in crds:
            name = crd["metadata"]["name"]
            if "conversion" in crd["spec"]:
                # Where conversions are sent in a test is no difference between two CRDs.
                conversion = installed_conversion(plane, crd)
                if "url" in conversion.get("webhook", {}).get("clientConfig", {}):
                    crd["spec"]["conversion"] = conversion
            theirs = written_by_others(plane.request, name, FIELD_MANAGER)
            if replace or theirs is None:
                ours.append(crd)
            elif replace is None and not _is_same(plane, crd, theirs):
                warnings.warn(_KEPT.format(name=name), stacklevel=1)
        plane.install_crds(*ours, field_manager=FIELD_MANAGER)


def _is_same(plane: ControlPlane, ours: Json, theirs: Mapping[str, Any]) -> bool:
    """Compare by a dry run, since the server fills in defaults."""
    try:
        applied = plane.apply(ours, field_manager=FIELD_MANAGER, dry_run=True)
    except RequestFailed:  # such as for a stored version that ours lacks
        return False
    return bool(applied["spec"] == theirs["spec"])
