import pytest


@pytest.fixture
async def pod(client, namespace):
    """A Pod on a Node that has the namespace's name."""
    spec = {"nodeName": namespace, "containers": [{"name": "main", "image": "none"}]}
    metadata = {"name": "a", "namespace": namespace, "labels": {"app": "a"}}
    return await client.create(
        {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}
    )
