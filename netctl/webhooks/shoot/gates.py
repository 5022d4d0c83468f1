"""Rules for the ControlPlaneConfig: its feature gates must suit the Kubernetes version."""

import functools
import re
import tomllib
from importlib.resources import files

import msgspec

from netctl import DecodeError, quoted
from netctl.admission import MAX_ITEMS, Field
from netctl.webhooks.shoot.configs import ControlPlaneConfig, decode_config

_VERSION = re.compile(r"v?([0-9]{1,9})\.([0-9]{1,9})(?![0-9])")


class Gate(msgspec.Struct, forbid_unknown_fields=True):
    """A gate's life, in minor versions of Kubernetes 1. From `locked` on it must be `value`."""

    added: int | None = None
    removed: int | None = None
    locked: int | None = None
    value: bool = True


class GateTable(msgspec.Struct, forbid_unknown_fields=True):
    """Every gate up to the minor version `newest`."""

    newest: int
    gates: dict[str, Gate]


@functools.cache
def gate_table() -> GateTable:
    """Read the table that ships with netctl."""
    text = files(__package__).joinpath("gates.toml").read_text("utf-8")
    return msgspec.convert(tomllib.loads(text), GateTable)


def check(field: Field, spec: Field) -> None:
    """Check the config at `field`, if there is one."""
    if field.value is None:
        return
    try:
        # Lenient, because older Shoots still carry the retired key `zone`.
        config = decode_config(field.value, ControlPlaneConfig, strict=False)
    except DecodeError as error:
        field.invalid(f"cannot be decoded: {error}")
        return
    gates = config.cloud_controller_manager.feature_gates
    gates_field = field["cloudControllerManager"]["featureGates"]
    if len(gates) > MAX_ITEMS:
        gates_field.too_many(f"has more than {MAX_ITEMS} gates")
        return
    chosen = sorted((name, value) for name, value in gates.items() if value is not None)
    if not chosen:
        return
    text = spec["kubernetes"]["version"].string() or ""
    version = _VERSION.match(text)
    for name, value in chosen:
        place = gates_field[name]
        if version:
            _check_gate(place, name, value, (int(version[1]), int(version[2])))
        else:
            place.invalid(f"cannot be checked: spec.kubernetes.version is {quoted(text)}")


def _check_gate(field: Field, name: str, value: bool, version: tuple[int, int]) -> None:
    table = gate_table()
    gate = table.gates.get(name)
    if gate is None:
        if version > (1, table.newest):
            field.warn(f"not checked: netctl knows the gates of Kubernetes up to 1.{table.newest}")
        else:
            field.invalid("is not a Kubernetes feature gate")
    elif gate.added is not None and version < (1, gate.added):
        field.forbidden(f"needs Kubernetes 1.{gate.added} or later")
    elif gate.removed is not None and version >= (1, gate.removed):
        field.forbidden(f"was removed in Kubernetes 1.{gate.removed}")
    elif gate.locked is not None and version >= (1, gate.locked) and value != gate.value:
        field.forbidden(f"is locked to {str(gate.value).lower()} from Kubernetes 1.{gate.locked}")
