import asyncio

import pytest

from netctl import ConfigError, NotFound, Ref, kind
from netctl.client.waits import WaitTimeout, _holds
from netctl.testing import eventually
from tests.support.informers import relayed  # noqa: F401 - a fixture
from tests.support.kinds import ConfigMap, config_map


@pytest.mark.parametrize(
    ("status", "expected"),
    [
        pytest.param(None, False, id="no-status"),
        pytest.param({"conditions": [{"type": "Ready", "status": "True"}]}, True, id="true"),
        pytest.param({"conditions": [{"type": "Ready", "status": "False"}]}, False, id="false"),
        pytest.param({"conditions": [{"type": "Other", "status": "True"}]}, False, id="other"),
        pytest.param(
            {"conditions": [{"type": "Ready", "status": "True", "observedGeneration": 1}]},
            False,
            id="an-old-condition",
        ),
        pytest.param(
            {"observedGeneration": 1, "conditions": [{"type": "Ready", "status": "True"}]},
            False,
            id="an-old-status",
        ),
    ],
)
def test_a_condition_counts_only_for_the_present_generation(status, expected):
    assert _holds({"metadata": {"generation": 2}, "status": status}, "Ready") is expected


async def test_a_wait_outlasts_faults_and_sees_the_object_appear(relayed, relay, client, namespace):  # noqa: F811
    ref = Ref(ConfigMap, "a", namespace)
    waiting = asyncio.create_task(relayed.wait_for(ref, lambda found: found.data))
    await eventually(lambda: relay.open_watches)
    stored = await client.create(config_map(namespace, "a"))
    relay.fail(500, times=1)
    relay.drop()
    await client.patch(stored, {"data": {"size": "1"}})
    assert (await waiting).data == {"size": "1"}


async def test_a_deletion_ends_the_wait_though_a_namesake_comes(client, namespace):
    stored = await client.create(config_map(namespace, "a"))
    waiting = asyncio.create_task(client.wait_for(stored, lambda found: found.data))
    gone = asyncio.create_task(client.wait_until_gone(stored))
    await client.delete(stored)
    await client.create(config_map(namespace, "a", size="1"))
    await gone
    with pytest.raises(NotFound, match="has been deleted"):
        await waiting


async def test_a_404_is_not_taken_for_gone(relayed, relay, namespace):  # noqa: F811
    stored = await relayed.create(config_map(namespace, "a"))
    with relay.misroute(), pytest.raises(WaitTimeout, match=r"did not go away in 1 s"):
        await relayed.wait_until_gone(stored, timeout=1)


async def test_an_async_test_is_refused_and_not_taken_for_true(client):
    async def never(namespace):
        return False

    with pytest.raises(ConfigError, match="plain function"):
        await client.wait_for(Ref(kind("v1", "Namespace"), "default"), never)
