"""The operator's side of the sandbox: say what the program needs, then run where it is told to.

Each side sends one line of JSON over a socket. Keep imports few: a restart waits for them.
"""

import argparse
import dataclasses
import os
import signal
import site
import socket
import sys
import sysconfig
import threading
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec

from netctl.api.codec import Json
from netctl.cache.informer import Informer
from netctl.runtime.command import flags, process
from netctl.runtime.manager import Manager
from netctl.runtime.manifests import manifests

#: Holds the descriptor of the child's end of the socket.
SOCKET_VARIABLE = "NETCTL_DEV_SOCKET"
#: Tells the sidecar where the emulator's gce.conf is.
CLOUD_CONFIG_VARIABLE = "NETCTL_DEV_CLOUD_CONFIG"
NAMESPACE = "default"

# A restart does not wait for a slow reconcile.
_GRACE = 0.3


class Needs(msgspec.Struct, frozen=True):
    """What the child declares. A kind is its API version and name."""

    manifests: list[Json]
    reconciled: list[tuple[str, str]]
    watched: list[tuple[str, str]]
    #: The watched kinds without which the manager does not start.
    required: list[tuple[str, str]]
    #: The folders of the modules that are loaded, and belong to no installed package.
    source_folders: list[str]


class Placement(msgspec.Struct, frozen=True):
    """The sandbox's answer, once it has installed the manifests."""

    kubeconfig: str
    status_address: str
    webhook_address: str
    webhook_cert_dir: str


def is_child() -> bool:
    """Say whether a sandbox started this process."""
    return SOCKET_VARIABLE in os.environ


def serve(manager: Manager, args: argparse.Namespace, *, verbosity: int = 0) -> int:
    """Run the manager in the parent's sandbox. `verbosity` applies if `-v` is not given."""
    link = socket.socket(fileno=int(os.environ.pop(SOCKET_VARIABLE)))
    link.set_inheritable(False)
    manager.args, settings, program = args, flags.settings_from(args), manager.program
    needs = Needs(
        manifests=manifests(
            program,
            NAMESPACE,
            settings.namespaces,
            lease_name=settings.lease_name,
            lease_namespace=settings.lease_namespace,
            sharded=settings.sharded,
        ),
        reconciled=_kinds(controller.informer for controller in program.controllers),
        watched=_kinds(program.informers),
        required=_kinds(informer for informer in program.informers if not informer.optional),
        source_folders=_source_folders(),
    )
    link.sendall(msgspec.json.encode(needs) + b"\n")
    with link.makefile("rb") as answers:
        if not (answer := answers.readline()):
            return 1
    placement = msgspec.json.decode(answer, type=Placement)
    threading.Thread(target=_end_with_parent, args=(link,), daemon=True).start()
    # So that a client or a kubectl of the program's own making cannot reach the user's cluster.
    os.environ["KUBECONFIG"] = placement.kubeconfig
    settings = dataclasses.replace(
        settings,
        kubeconfig=placement.kubeconfig,
        status_address=placement.status_address,
        webhook_address=placement.webhook_address,
        webhook_cert_dir=Path(placement.webhook_cert_dir),
        webhook_self_signed=False,
        # A Lease that a killed run still holds would hold up the next one.
        leader_elect=settings.sharded,
        shutdown_grace=_GRACE,
    )
    return process.serve(
        lambda: manager.run(settings), manager.stop, grace=_GRACE, verbosity=args.v or verbosity
    )


def _kinds(informers: Iterable[Informer[Any]]) -> list[tuple[str, str]]:
    return list(dict.fromkeys((found.kind.api_version, found.kind.name) for found in informers))


def _source_folders() -> list[str]:
    installed = (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())
    files = (getattr(module, "__dict__", {}).get("__file__") for module in [*sys.modules.values()])
    own = (file for file in files if file and not file.startswith(installed))
    return sorted({os.path.dirname(os.path.realpath(file)) for file in own})


def _end_with_parent(link: socket.socket) -> None:
    link.recv(1)  # returns when the parent's end closes, however the parent dies
    os.killpg(os.getpid(), signal.SIGKILL)  # it leads a group, with whatever it has started
