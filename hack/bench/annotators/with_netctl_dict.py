"""Annotates Nodes as plain dicts, and reconciles on every change."""

import netctl

KEY = "node.alpha.kubernetes.io/ttl"

manager = netctl.Manager("annotator")
nodes = manager.controller(netctl.kind("v1", "Node"), workers=8)


@nodes.reconcile
async def annotate(node: netctl.Json, ctx: netctl.Context) -> None:
    if KEY not in node["metadata"].get("annotations", {}):
        await ctx.client.patch(node, {"metadata": {"annotations": {KEY: "30"}}})


manager.main()
