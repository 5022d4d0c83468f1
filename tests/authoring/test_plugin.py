"""The pytest plugin, in projects other than this one."""

import pytest

import netctl
from netctl.testing import eventually
from tests.authoring.projects import run_pytest

NEW_PROJECT = """
import netctl
import pytest


class ConfigMap(netctl.Resource, api_version="v1"):
    pass


class Node(netctl.Resource, api_version="v1"):
    pass


manager, seen = netctl.Manager("new"), set()

for kind in ConfigMap, Node:

    @manager.controller(manager.informer(kind, labels="test")).finalize("example.com/hold")
    async def hold(obj, ctx):
        seen.add(obj.name)
        return netctl.Result(requeue_after=3600)


def labelled(kind, name, namespace=""):
    return kind(metadata=netctl.ObjectMeta(name=name, namespace=namespace, labels={"test": "1"}))


@pytest.fixture(scope="module")
def shared(control_plane):
    body = {"metadata": {"name": "shared", "labels": {"test": "1"}}}
    control_plane.request("POST", "/api/v1/namespaces/default/configmaps", body)


@pytest.fixture
async def running(shared, run_manager):
    yield await run_manager(manager)


@pytest.mark.parametrize("turn", range(2))
async def test_each_turn_starts_clean(turn, running, client, namespace):
    seen.clear()
    assert [obj.name for obj in await client.list(ConfigMap, labels="test")] == ["shared"]
    assert await client.list(Node) == []
    await client.apply(labelled(ConfigMap, "shared", "default"))
    await client.create(labelled(Node, "node"))
    await client.apply(labelled(ConfigMap, "applied", "default"))
    stuck = await client.create(labelled(ConfigMap, "stuck", namespace))
    await running.settled()
    await client.delete(stuck)
    await running.settled()
    assert seen == {"stuck"}


class TestInAClass:
    async def test_it_runs_too(self, netctl_client, client):
        assert netctl_client is client
"""

OTHER_PROJECT = """
import sys

import pytest


@pytest.fixture
def control_plane():
    return "their own"


def test_other_fixtures_win(client, control_plane):
    assert (client, control_plane) == ("another plugin's", "their own")


def test_nothing_is_loaded():
    assert not sys.modules.keys() & {"aiohttp", "msgspec", "netctl.testing.controlplane.plane"}


async def test_with_our_fixtures(run_manager, gce):
    pass
"""

OTHER_PLUGIN = """
import sys

import pytest

sys.modules.update(dict.fromkeys(["pytest_asyncio", "cryptography", "rattler"]))


@pytest.fixture
def client():
    return "another plugin's"
"""


def test_a_new_project_needs_no_configuration_and_its_tests_do_not_meet(tmp_path):
    status, output = run_pytest(tmp_path, {"test_new.py": NEW_PROJECT})
    assert status == 0, output
    assert " 3 passed in " in output


def test_a_project_without_the_dev_extra_is_left_alone(tmp_path):
    files = {"test_other.py": OTHER_PROJECT, "other_plugin.py": OTHER_PLUGIN}
    _, output = run_pytest(tmp_path, files, "-p", "no:asyncio", "-p", "other_plugin", "-Werror")
    assert " 2 passed, 1 error in " in output, output
    assert "needs pytest-asyncio: pip install 'netctl[dev]'" in output


async def test_eventually_names_the_check_that_never_came_true():
    def the_moon_is_blue():
        return False

    with pytest.raises(TimeoutError, match="the_moon_is_blue gave nothing true"):
        await eventually(the_moon_is_blue, timeout=0.01)


async def test_running_a_manager_twice_is_refused(run_manager):
    manager = await run_manager(netctl.Manager("twice"))
    with pytest.raises(netctl.ConfigError, match="already running"):
        await run_manager(manager)
