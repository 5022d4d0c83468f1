"""Annotates Nodes through a metadata-only model, and reconciles on every change."""

import netctl

KEY = "node.alpha.kubernetes.io/ttl"


class Node(netctl.Resource, api_version="v1"):
    pass


manager = netctl.Manager("annotator")
nodes = manager.controller(Node, workers=8)


@nodes.reconcile
async def annotate(node: Node, ctx: netctl.Context) -> None:
    if KEY not in node.metadata.annotations:
        await ctx.client.patch(node, {"metadata": {"annotations": {KEY: "30"}}})


manager.main()
