"""The pytest plugin. It loads with every pytest run, so each fixture imports what it needs.

It needs no configuration, and touches only the tests that ask for one of its fixtures.
"""

from __future__ import annotations

import inspect
from collections.abc import AsyncIterator, Generator, Iterator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from netctl import Client
    from netctl.testing import ControlPlane, FaultRelay, GceEmulator, RunManager, Workloads
    from netctl.testing.controlplane.leftovers import Leftovers
    from netctl.testing.controlplane.process import Process

_NO_ASYNCIO = "an async test with netctl's fixtures needs pytest-asyncio: pip install 'netctl[dev]'"
_RUN_MANAGER = pytest.StashKey["RunManager"]()


@pytest.hookimpl(trylast=True)
def pytest_configure(config: pytest.Config) -> None:
    """Offer `client`, unless another plugin has a fixture of that name, as pytest-django does."""
    plugins = config.pluginmanager.list_name_plugin()
    others = [plugin for name, plugin in plugins if not name.endswith("conftest.py")]
    if not any(callable(getattr(plugin, "client", None)) for plugin in others):
        config.pluginmanager.register(_ShortNames(), "netctl-short-names")


@pytest.hookimpl(wrapper=True, trylast=True)
def pytest_pycollect_makeitem(collector: pytest.Collector) -> Generator[None, Any, Any]:
    """Mark the async tests that use our fixtures, before pytest-asyncio looks for its mark."""
    made = yield
    if collector.config.pluginmanager.has_plugin("asyncio"):
        for item in made if isinstance(made, list) else [made]:
            ours = isinstance(item, pytest.Function) and _uses_netctl(item.fixturenames)
            if (
                ours
                and inspect.iscoroutinefunction(item.obj)
                and not item.get_closest_marker("asyncio")
            ):
                item.add_marker("asyncio")
    return made


def pytest_runtest_setup(item: pytest.Item) -> None:
    """Say what to install, before a control plane is started for a test that cannot run."""
    ours = isinstance(item, pytest.Function) and _uses_netctl(item.fixturenames)
    is_async = ours and inspect.iscoroutinefunction(getattr(item, "obj", None))
    if is_async and not item.config.pluginmanager.has_plugin("asyncio"):
        pytest.fail(_NO_ASYNCIO, pytrace=False)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    """Let `pytest.fail()` in a reconciler decide the test, whatever the test itself made of it."""
    try:
        return (yield)
    finally:
        run = item.stash.get(_RUN_MANAGER, None)
        if run and (outcome := run.take_outcome()):
            raise outcome from None


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_fixture_setup(
    fixturedef: pytest.FixtureDef[Any], request: pytest.FixtureRequest
) -> Generator[None, object, object]:
    """Hand such a test's async fixtures to pytest-asyncio, whose strict mode would ignore them."""
    function: Any = fixturedef.func
    is_async = inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function)
    ours = is_async and _uses_netctl(request.fixturenames)
    if (
        ours
        and request.config.pluginmanager.has_plugin("asyncio")
        and not hasattr(function, "_loop_scope")
    ):
        import pytest_asyncio

        pytest_asyncio.fixture(function)  # marks the function itself
    return (yield)


def _uses_netctl(fixtures: list[str]) -> bool:
    """Say whether a test has one of our fixtures, and no other plugin to run its event loop."""
    return "_netctl" in fixtures and "anyio_backend" not in fixtures


@pytest.fixture(scope="session")
def _netctl() -> None:
    """Every fixture here depends on this one, which tells ours from a project's namesakes."""


@pytest.fixture(scope="session")
def _netctl_leftovers() -> Leftovers:
    from netctl.testing.controlplane.leftovers import Leftovers

    return Leftovers()


@pytest.fixture(scope="session")
def control_plane(_netctl: None) -> Iterator[ControlPlane]:
    """A real etcd and kube-apiserver with an audit log, shared by all tests."""
    from netctl.testing import ControlPlane

    with ControlPlane(audit=True) as plane:
        yield plane


@pytest.fixture
def relay(control_plane: ControlPlane) -> Iterator[FaultRelay]:
    """A fault relay in front of the control plane."""
    from netctl.testing import FaultRelay

    with FaultRelay(control_plane) as relay:
        yield relay


@pytest.fixture
def gce(_netctl: None) -> Iterator[GceEmulator]:
    """An empty Google Cloud emulator."""
    from netctl.testing import GceEmulator

    with GceEmulator() as emulator:
        yield emulator


@pytest.fixture
def namespace(control_plane: ControlPlane, _netctl_leftovers: Leftovers) -> Iterator[str]:
    """The name of a new namespace. No later test's manager meets what is left in it."""
    body = {"metadata": {"generateName": "test-"}}
    name = control_plane.request("POST", "/api/v1/namespaces", body)["metadata"]["name"]
    yield name
    _netctl_leftovers.namespaces.add(name)


@pytest.fixture
def garbage_collector(control_plane: ControlPlane) -> Iterator[Process]:
    """Kubernetes' own garbage collector, for one test.

    It notices a new CRD only every 30 s, so for a manager's own kinds use
    `run_manager(manager, garbage_collector=True)` instead.
    """
    from netctl.testing.managers import COLLECTOR

    with control_plane.start_controller_manager(COLLECTOR) as process:
        yield process


@pytest.fixture
def workloads(control_plane: ControlPlane) -> Iterator[Workloads]:
    """Deployments, StatefulSets and Jobs come up, and namespaces finish deleting, for one test."""
    from netctl.testing import Workloads

    with Workloads(control_plane) as running:
        yield running


@pytest.fixture
async def netctl_client(
    control_plane: ControlPlane, _netctl_leftovers: Leftovers
) -> AsyncIterator[Client]:
    """A client that may do anything. No later test's manager meets what it has created."""
    from netctl import load_config
    from netctl.testing.controlplane.leftovers import NotingClient

    async with NotingClient(load_config(control_plane.kubeconfig), field_manager="test") as client:
        yield client
    _netctl_leftovers.uids |= client.created


class _ShortNames:
    @pytest.fixture
    def client(self, netctl_client: Client) -> Client:
        """Short for `netctl_client`."""
        return netctl_client


@pytest.fixture
async def run_manager(
    control_plane: ControlPlane, _netctl_leftovers: Leftovers, request: pytest.FixtureRequest
) -> AsyncIterator[RunManager]:
    """`await run_manager(manager)` runs it, under its own RBAC, until the test ends."""
    import asyncio

    from netctl.testing import RunManager

    def cancel_test() -> None:
        code = inspect.unwrap(request.function).__code__
        for task in asyncio.all_tasks():
            if getattr(task.get_coro(), "cr_code", None) is code:
                task.cancel()

    async with RunManager(control_plane, _netctl_leftovers, cancel_test) as run:
        request.node.stash[_RUN_MANAGER] = run
        yield run
