"""The validators that ship with netctl. They use only the library's public API.

Each module has `setup(webhooks)`, the `KINDS` that it validates, and `check`, its rules, which need
no cluster.
"""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from netctl import ConfigError, Json, quoted
from netctl.admission import Findings, Lookup, Webhooks
from netctl.webhooks import ipaddress, shoot

if TYPE_CHECKING:
    from netctl import Manager

VALIDATORS = {"ipaddress": ipaddress, "shoot": shoot}


def setup(manager: "Manager", names: Iterable[str]) -> None:
    """Have a manager serve the named validators. With no names, it serves nothing."""
    chosen = dict.fromkeys(names)
    if unknown := [name for name in chosen if name not in VALIDATORS]:
        raise ConfigError(f"unknown webhook {quoted(unknown[0])}: use {', '.join(VALIDATORS)}")
    if chosen:
        webhooks = Webhooks(manager)
        for name in chosen:
            VALIDATORS[name].setup(webhooks)


async def check(obj: Json, lookup: Lookup, old: Json | None = None) -> Findings | None:
    """Check the creation of an object, or its change from `old`. None if no validator takes it."""
    identity = obj.get("apiVersion"), obj.get("kind")
    for validator in VALIDATORS.values():
        if any(identity == (kind.api_version, kind.name) for kind in validator.KINDS):
            findings = Findings()
            await validator.check(obj, old, lookup, findings)
            return findings
    return None
