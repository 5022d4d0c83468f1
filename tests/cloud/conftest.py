import pytest
import tenacity

from netctl.cloud import Gce
from tests.support.discovery import checked_emulator


@pytest.fixture(autouse=True)
def _no_wait_between_attempts(monkeypatch):
    monkeypatch.setattr(tenacity, "wait_random_exponential", lambda **_: tenacity.wait_none())


@pytest.fixture
def gce():
    with checked_emulator() as emulator:
        yield emulator


@pytest.fixture
async def connect(gce):
    """Make clients of the emulator, with any changes to its configuration."""
    clients = []

    def make(**changes):
        clients.append(Gce(gce.config("main", "nodes", **changes)))
        return clients[-1]

    yield make
    for client in clients:
        await client.close()
