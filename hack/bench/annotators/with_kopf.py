"""Annotates Nodes with kopf at its lightest: a filtered, stateless handler, no Events, no peers."""

from typing import Any

import kopf

KEY = "node.alpha.kubernetes.io/ttl"


@kopf.on.startup()
async def configure(settings: kopf.OperatorSettings, **_: Any) -> None:
    settings.posting.enabled = False
    settings.scanning.disabled = True


@kopf.on.event("", "v1", "nodes", annotations={KEY: kopf.ABSENT})
async def annotate(patch: kopf.Patch, **_: Any) -> None:
    patch.metadata.annotations[KEY] = "30"
