"""Annotates Nodes with cloudcoil, with its Events off. It has no change filter or partial model."""

from cloudcoil.application import Application
from cloudcoil.models.kubernetes.core.v1 import Node

KEY = "node.alpha.kubernetes.io/ttl"

app = Application("annotator")
nodes = app.controller(Node, workers=8, events=False, sync_timeout=600, resync_period=36000)


@nodes.reconcile()
async def annotate(node: Node) -> Node | None:
    if KEY in (node.metadata.annotations or {}):
        return None
    node.metadata.annotations = {**(node.metadata.annotations or {}), KEY: "30"}
    return node


app.main()
