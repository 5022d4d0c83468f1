"""Rules for the worker pools."""

import re
from collections.abc import Container
from typing import NamedTuple

from netctl import quoted
from netctl.admission import Field, Reason, comparable

_MAX_DATA_VOLUMES = 64
_MAX_VOLUME_NAME = 64
_VOLUME_NAME = re.compile(r"[a-zA-Z][a-zA-Z0-9.\-_:]+")
_IN_PLACE_STRATEGIES = ("AutoInPlaceUpdate", "ManualInPlaceUpdate")
_FIXED_IN_PLACE = ("providerConfig", "dataVolumes")


class _OldPool(NamedTuple):
    zones: list[str]
    fixed_in_place: dict[str, object]


def check(pools: Field, zone_names: Container[str] | None) -> None:
    """Check each pool. `zone_names` is None if the InfrastructureConfig could not be read."""
    for pool in pools:
        volume = pool["volume"]
        if volume.absent:
            volume.required()
        else:
            _check_volume(volume)
        _check_data_volumes(pool["dataVolumes"])
        zones = pool["zones"]
        if not zones.items() and zones.empty:
            zones.required("needs at least one zone")
        for zone in zones:
            name = zone.string() or ""
            if zone_names is not None and name not in zone_names and not zone.broken:
                zone.invalid(f"{quoted(name)} is not in infrastructureConfig.networks.zones")


def check_change(pools: Field, before: Field) -> None:
    """Compare each pool with the old one of its name. Pools may come, go and move."""
    old_pools: dict[str, _OldPool] = {}
    for pool in before:
        fixed = {key: _setting(pool[key]) for key in _FIXED_IN_PLACE}
        old_pools.setdefault(pool["name"].string() or "", _OldPool(_zones(pool), fixed))
    for pool in pools:
        name = pool["name"]
        old = old_pools.get(name.string() or "")
        if old is None or name.broken:
            continue
        if _zones(pool)[: len(old.zones)] != old.zones:
            pool["zones"].invalid("zones can only be added, at the end")
        strategy = pool["updateStrategy"].string()
        if strategy in _IN_PLACE_STRATEGIES:
            for key, setting in old.fixed_in_place.items():
                if _setting(pool[key]) != setting:
                    pool[key].invalid(f"cannot change while updateStrategy is {strategy}")


def _check_volume(volume: Field) -> None:
    kind, size = volume["type"], volume["size"]
    if kind.string() is None and kind.absent:
        kind.required()
    if not size.string() and size.empty:
        size.required()


def _check_data_volumes(volumes: Field) -> None:
    if len(volumes.items() or ()) > _MAX_DATA_VOLUMES:
        volumes.too_many(f"has more than {_MAX_DATA_VOLUMES} volumes")
    for volume in volumes:
        field = volume["name"]
        name = field.string() or ""
        if _VOLUME_NAME.fullmatch(name):
            if len(name) > _MAX_VOLUME_NAME:
                field.error(Reason.TOO_LONG, f"is longer than {_MAX_VOLUME_NAME} characters")
        elif not field.broken:
            field.invalid(f"{quoted(name)} does not match {_VOLUME_NAME.pattern}")
        _check_volume(volume)


def _zones(pool: Field) -> list[str]:
    return [zone.string() or "" for zone in pool["zones"]]


def _setting(field: Field) -> object:
    return None if field.value == [] else comparable(field.value)
