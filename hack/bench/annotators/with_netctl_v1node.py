"""Annotates Nodes through the `kubernetes` package's model, and reconciles on every change."""

from kubernetes.client import V1Node

import netctl

KEY = "node.alpha.kubernetes.io/ttl"

manager = netctl.Manager("annotator")
nodes = manager.controller(V1Node, workers=8)


@nodes.reconcile
async def annotate(node: V1Node, ctx: netctl.Context) -> None:
    if node.metadata and KEY not in (node.metadata.annotations or {}):
        await ctx.client.patch(node, {"metadata": {"annotations": {KEY: "30"}}})


manager.main()
