"""The pytest plugin. It loads with every pytest run, so each fixture imports what it needs."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from netctl import Client
    from netctl.testing import ControlPlane, FaultRelay, GceEmulator, RunManager
    from netctl.testing.process import Process


@pytest.fixture(scope="session")
def control_plane() -> Iterator[ControlPlane]:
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
def gce() -> Iterator[GceEmulator]:
    """An empty Google Cloud emulator."""
    from netctl.testing import GceEmulator

    with GceEmulator() as emulator:
        yield emulator


@pytest.fixture
def namespace(control_plane: ControlPlane) -> str:
    """The name of a new namespace. It and its contents stay until the control plane stops."""
    body = {"metadata": {"generateName": "test-"}}
    return str(control_plane.request("POST", "/api/v1/namespaces", body)["metadata"]["name"])


@pytest.fixture
def garbage_collector(control_plane: ControlPlane) -> Iterator[Process]:
    """Kubernetes' own garbage collector, for one test.

    It notices a new CRD only every 30 s, so install CRDs in a fixture that comes before this one.
    """
    with control_plane.start_controller_manager("garbage-collector-controller") as process:
        yield process


@pytest.fixture
async def client(control_plane: ControlPlane) -> AsyncIterator[Client]:
    """A client that may do anything."""
    from netctl import Client, load_config

    async with Client(load_config(control_plane.kubeconfig), field_manager="test") as client:
        yield client


@pytest.fixture
async def run_manager(control_plane: ControlPlane) -> AsyncIterator[RunManager]:
    """`await run_manager(manager)` runs it, under its own RBAC, until the test ends."""
    from netctl.testing import RunManager

    async with RunManager(control_plane) as run:
        yield run
