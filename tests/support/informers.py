"""Running informers in tests, and reading what they did."""

import asyncio
import logging
from contextlib import AsyncExitStack

import pytest

from netctl import Client, Informer, InformerSettings, Registry, load_config
from netctl.base.clock import REAL_CLOCK
from tests.support.kinds import ConfigMap, crd
from tests.support.transports import until

QUICK = {"backoff": 0.01, "backoff_cap": 0.05, "shortest_watch": 1e-6, "discovery_retry": 0.05}


class Followed:
    """An informer behind the relay, with a client of its own and a record of its changes."""

    def __init__(self, relay, client, kind, clock, settings, options):
        self.relay, self.client, self.metrics = relay, client, Registry()
        settings = InformerSettings(**(QUICK if clock is REAL_CLOCK else {}) | settings)
        self.informer = Informer(
            kind, settings=settings, metrics=self.metrics, clock=clock, **options
        )
        self.lister, self.changes = self.informer.lister, []
        self.subscription = self.informer.subscribe(self.changes.append)
        self.task = asyncio.create_task(self.informer.run(client))

    @property
    def heard(self):
        return [f"{change.type} {change.key.name}" for change in self.changes]

    @property
    def names(self):
        return [key.name for key in self.lister.keys()]  # noqa: SIM118 - not a dict

    @property
    def lists(self):
        return [request.query for request in self.relay.requests if is_list(request)]

    @property
    def watches(self):
        return [request.query for request in self.relay.requests if request.watch]

    async def hears(self, *expected):
        """Wait for as many changes as are expected, compare them, and take them off the record."""
        await until(lambda: len(self.changes) >= len(expected))
        assert self.heard == list(expected)
        taken, self.changes[:] = self.changes[:], []
        return taken

    async def watching(self, count=1):
        await until(lambda: len(self.watches) >= count and self.relay.open_watches)

    def expire(self):
        """Break the open watch, and have the next one refused as too old."""
        self.relay.fail(410, watch=True, times=1)
        self.relay.drop()

    def metric(self, name):
        samples = (sample for metric in self.metrics.collect() for sample in metric.samples)
        return sum(s.value for s in samples if s.name == f"netctl_informer_{name}")

    async def stop(self):
        self.task.cancel()
        await asyncio.wait([self.task])
        assert self.task.cancelled(), self.task.exception()


def is_list(request):
    return request.method == "GET" and "limit" in request.query


def warnings(caplog):
    return [record.getMessage() for record in caplog.records if record.levelno >= logging.WARNING]


@pytest.fixture(scope="session")
def gizmos(control_plane):
    control_plane.install_crds(crd())


@pytest.fixture
async def relayed(relay):
    """A client that goes through the relay."""
    async with Client(load_config(relay.kubeconfig), field_manager="test") as client:
        yield client


@pytest.fixture
async def follow(relay, namespace):
    """`await follow(kind)` starts an informer, by default on the test's namespace."""
    async with AsyncExitStack() as stack:

        async def start(
            kind=ConfigMap, *, sync=True, user="admin", clock=REAL_CLOCK, settings=None, **options
        ):
            client = await stack.enter_async_context(
                Client(load_config(relay.kubeconfig_for(user)))
            )
            options.setdefault("namespaces", namespace)
            followed = Followed(relay, client, kind, clock, settings or {}, options)
            stack.push_async_callback(followed.stop)
            if sync:
                await until(lambda: followed.informer.synced and not followed.informer.backlog)
                await followed.watching()
            return followed

        yield start
