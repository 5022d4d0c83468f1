from collections.abc import AsyncIterator

import pytest
from annotator import PLACE, TOPOLOGY, manager
from kubernetes.client import V1Node, V1NodeSpec, V1ObjectMeta

import netctl
from netctl.testing import RunManager

REGION, ZONE = TOPOLOGY
NAME = "annotated-node"


@pytest.fixture
async def node(run_manager: RunManager, client: netctl.Client) -> AsyncIterator[V1Node]:
    await run_manager(manager)
    metadata = V1ObjectMeta(name=NAME, labels={REGION: "europe", ZONE: "west"})
    await client.create(V1Node(metadata=metadata, spec=V1NodeSpec(unschedulable=True)))
    await manager.settled()
    stored = await client.get(V1Node, NAME)
    yield stored
    await client.delete(stored)


async def test_a_node_is_annotated_and_keeps_the_rest(node: V1Node) -> None:
    assert netctl.meta(node).annotations == {PLACE: "europe/west"}
    assert node.spec
    assert node.spec.unschedulable


async def test_the_annotation_goes_with_the_label(node: V1Node, client: netctl.Client) -> None:
    await client.patch(node, {"metadata": {"labels": {ZONE: None}}})
    await manager.settled()
    assert netctl.meta(await client.get(V1Node, NAME)).annotations == {}


async def test_a_kubelets_report_causes_no_reconcile(node: V1Node, client: netctl.Client) -> None:
    def reconciles() -> float | None:
        name = "controller_runtime_reconcile_total"
        return manager.metrics.value(name, controller="node", result="success")

    before = reconciles()
    assert before
    await client.patch(node, {"status": {"capacity": {"cpu": "4"}}}, status=True)
    await manager.settled()
    assert reconciles() == before
