"""Annotates each Node with its region and zone, on a cache that holds nothing but metadata.

python annotator.py manifests | kubectl apply -f -
python annotator.py
"""

import netctl

PLACE = "example.com/place"
TOPOLOGY = ("topology.kubernetes.io/region", "topology.kubernetes.io/zone")


class Node(netctl.Resource, api_version="v1"):
    """With no field declared, the server sends no spec and no status."""


manager = netctl.Manager("annotator")
nodes = manager.controller(
    Node,
    # Kubelets report all day long. Only these changes are worth a reconcile.
    when=lambda change: netctl.labels_changed(change) or netctl.annotations_changed(change),
    workers=8,
)
nodes.allow(Node, "patch")


@nodes.reconcile
async def annotate(node: Node, ctx: netctl.Context) -> None:
    parts = [node.metadata.labels.get(label, "") for label in TOPOLOGY]
    async with ctx.client.edit(node):  # sends what differs, or nothing
        if all(parts):
            node.metadata.annotations[PLACE] = "/".join(parts)
        else:
            node.metadata.annotations.pop(PLACE, None)


if __name__ == "__main__":
    manager.main()
