"""Connects a declared controller to one run of its manager."""

import asyncio
import contextlib
import dataclasses
import functools
import threading
from collections.abc import Iterator
from typing import Any

from netctl.api.model import Key
from netctl.client.client import Client
from netctl.runtime.controller.declaration import Controller
from netctl.runtime.controller.services import Services
from netctl.runtime.controller.workers import Workers
from netctl.runtime.program import Program
from netctl.runtime.settings import Settings
from netctl.runtime.sharding.sharder import Sharder


@contextlib.contextmanager
def running_controller(
    controller: Controller[Any],
    program: Program,
    settings: Settings,
    client: Client,
    services: Services,
    sharder: Sharder | None,
) -> Iterator[Workers]:
    """Make a controller's workers, and have its `enqueue` reach them for the length of a block."""
    name, limits = controller.name, controller.limits
    kinds = [(found.informer.kind.group, found.informer.kind.name) for found in program.controllers]
    has_rival = kinds.count((controller.informer.kind.group, controller.informer.kind.name)) > 1
    alone, shared = (
        client.for_controller(name, alone=alone, caches=controller.informers, has_rival=has_rival)
        for alone in (True, False)
    )
    own_client = alone if len(program.controllers) == 1 else shared
    workers = Workers(
        controller,
        dataclasses.replace(limits, workers=settings.workers or limits.workers),
        own_client.view(field_validation=controller.field_validation),
        {alone.field_manager, shared.field_manager},  # an earlier version may have been the other
        services,
        sharder.share(name, controller.shard_by) if sharder and controller.sharded else None,
    )
    if sharder and not controller.sharded:
        sharder.on_leader(name, workers.enqueue)
    loop, thread = asyncio.get_running_loop(), threading.get_ident()
    route = functools.partial(_route, workers, sharder)

    def wake(key: Key | None, after: float) -> None:
        if threading.get_ident() == thread:
            route(key, after)
        else:
            loop.call_soon_threadsafe(route, key, after)

    controller.queue, controller.wake = workers.queue, wake
    try:
        yield workers
    finally:
        controller.queue = controller.wake = None


def _route(workers: Workers, sharder: Sharder | None, key: Key | None, after: float) -> None:
    """Wake a key, or with None all keys, on whichever replica holds it."""
    if share := workers.share:
        if key is None or not share.holds(key):
            share.forward(key, after)
        if key is None or share.holds(key):
            workers.enqueue(key, after)
    elif sharder and not sharder.leading:
        sharder.forward(workers.name, key, after)
    else:
        workers.enqueue(key, after)
