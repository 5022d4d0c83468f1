"""The controllers that `netctl run` can run: choosing them by name, and wiring them together.

Modules are imported only when their controller is chosen.
"""

from __future__ import annotations

import argparse
import importlib
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import netctl

if TYPE_CHECKING:
    from importlib.metadata import EntryPoints

    from netctl.controllers.host import Host

ENTRY_POINT_GROUP = "netctl.controllers"
DEFAULT = ("gkenetworkparamset", "networksync", "podranges")
BUILT_IN = (*DEFAULT, "managedcluster")


class _Plugin(NamedTuple):
    """Another package's controller: its entry point, and the `add_flags` of the same module."""

    setup: Callable[[Host], None]
    add_flags: Callable[[argparse.ArgumentParser], None] | None


def choose(choices: Sequence[str]) -> list[str]:
    """Return the names that `--controllers` chooses with `*`, `name` and `-name`."""
    for name in (choice.removeprefix("-") for choice in choices if choice != "*"):
        if name not in BUILT_IN and name not in _installed().names:
            known = ", ".join([*BUILT_IN, *sorted(_installed().names)])
            raise netctl.ConfigError(f"--controllers: {netctl.quoted(name)} is none of {known}")
    wanted = [name for name in choices if not name.startswith("-")]
    if "*" in wanted or (choices and not wanted):
        wanted = [*DEFAULT, *wanted]
    return [name for name in dict.fromkeys(wanted) if name != "*" and f"-{name}" not in choices]


def add_plugin_flags(parser: argparse.ArgumentParser, names: Iterable[str]) -> None:
    """Let each of these controllers that comes from another package add its flags."""
    for name in names:
        if name not in BUILT_IN and (add_flags := _load(name).add_flags):
            add_flags(parser)


def declare(host: Host) -> None:
    """Declare each controller in `host.enabled` on the host's manager."""
    if set(DEFAULT).intersection(host.enabled):
        _declare_network_controllers(host)
    if "managedcluster" in host.enabled:
        from netctl.controllers import managedcluster

        managedcluster.setup(host)
    for name in host.enabled:
        if name not in BUILT_IN:
            _load(name).setup(host)


def _declare_network_controllers(host: Host) -> None:
    from netctl.controllers import gkenetworkparamset, networksync, podranges

    default_spec = podranges.DefaultSpec(host) if "podranges" in host.enabled else None
    validator = None
    if "gkenetworkparamset" in host.enabled:
        validator = gkenetworkparamset.setup(host, default_spec)
    if "networksync" in host.enabled:
        networksync.setup(host)
    if default_spec:
        podranges.setup(host, default_spec, validator)


def _installed() -> EntryPoints:
    from importlib.metadata import entry_points

    return entry_points(group=ENTRY_POINT_GROUP)


def _load(name: str) -> _Plugin:
    entry_point = _installed()[name]
    try:
        module = importlib.import_module(entry_point.module)
        return _Plugin(entry_point.load(), getattr(module, "add_flags", None))
    except (ImportError, AttributeError) as error:
        raise netctl.ConfigError(f"cannot load the controller {name}: {error}") from error
