"""Real components for tests: a control plane, a fault relay and a GCE emulator, all on loopback.

Names load on first use, because pytest imports this package in every project that installs netctl.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from netctl.testing.clock import FakeClock
    from netctl.testing.controlplane.errors import RequestFailed
    from netctl.testing.controlplane.pki import Authority
    from netctl.testing.controlplane.plane import ControlPlane
    from netctl.testing.gce import GceEmulator
    from netctl.testing.managers import RunManager
    from netctl.testing.relay.server import FaultRelay
    from netctl.testing.roundtrips import check_round_trips
    from netctl.testing.waiting import eventually
    from netctl.testing.webhooks import registered_webhooks
    from netctl.testing.workloads import Workloads

__all__ = [
    "Authority",
    "ControlPlane",
    "FakeClock",
    "FaultRelay",
    "GceEmulator",
    "RequestFailed",
    "RunManager",
    "Workloads",
    "check_round_trips",
    "eventually",
    "registered_webhooks",
]

_MODULES = {
    "Authority": "controlplane.pki",
    "ControlPlane": "controlplane.plane",
    "FakeClock": "clock",
    "FaultRelay": "relay.server",
    "GceEmulator": "gce",
    "RequestFailed": "controlplane.errors",
    "RunManager": "managers",
    "Workloads": "workloads",
    "check_round_trips": "roundtrips",
    "eventually": "waiting",
    "registered_webhooks": "webhooks",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
