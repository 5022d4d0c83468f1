"""Sums up a cluster's GKENetworkParamSets and Networks for `netctl status`. No I/O."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Literal, NamedTuple, TypeVar

from netctl import Condition, DecodeError, Json, Model, Resource, quoted
from netctl.api.codec import load
from netctl.controllers.gkenetworkparamset import rules as param_set_rules
from netctl.controllers.kinds import PARAMS_READY, READY, Network, ParamSet
from netctl.controllers.networksync import rules as network_rules
from netctl.controllers.podranges.rules import is_managed

R = TypeVar("R", bound=Resource)

State = Literal["Ready", "NotReady", "Pending", "Terminating", "Unmanaged"]
FINE: tuple[State, ...] = ("Ready", "Unmanaged")

_MOST_NAMED = 10


class Entry(Model, omit_defaults=False):
    """One object. Unless all is well with it, `message` gives the cause and the fix."""

    name: str
    state: State
    reason: str = ""
    message: str = ""


class NetworkEntry(Entry):
    """A Network. `param_set` names its GKENetworkParamSet, which may not exist."""

    type: str = ""
    param_set: str | None = None


class ParamSetEntry(Entry):
    """A GKENetworkParamSet. `held_by` are the Networks that its deletion waits for, or would."""

    vpc: str = ""
    subnet: str = ""
    device_mode: str = ""
    network_attachment: str = ""
    ranges: list[str] = []
    cidrs: list[str] = []
    held_by: list[str] = []


class Summary(Model):
    """All of a cluster's Networks and GKENetworkParamSets, by name."""

    ready: bool
    networks: list[NetworkEntry]
    param_sets: list[ParamSetEntry]


class _Explained(NamedTuple):
    state: State
    reason: str = ""
    message: str = ""


def summarise(network_objects: Iterable[Json], param_set_objects: Iterable[Json]) -> Summary:
    """Sum up. Only a condition on the present spec counts, so a stopped controller shows."""
    param_sets, bad_param_sets = _decode(param_set_objects, ParamSet)
    networks, bad_networks = _decode(network_objects, Network)
    referrers: dict[str | None, list[Network]] = defaultdict(list)
    for network in networks.values():
        referrers[network.param_set_name].append(network)

    param_set_entries = [
        _param_set_entry(param_set, referrers[name]) for name, param_set in param_sets.items()
    ]
    param_set_entries += (
        ParamSetEntry(name=name, **why._asdict()) for name, why in bad_param_sets.items()
    )
    network_entries = [
        NetworkEntry(
            name=name,
            type=network.spec.type if network.spec else "",
            param_set=network.param_set_name,
            **_network_state(network, param_sets, bad_param_sets)._asdict(),
        )
        for name, network in networks.items()
    ]
    network_entries += (NetworkEntry(name=n, **why._asdict()) for n, why in bad_networks.items())
    return Summary(
        ready=all(entry.state in FINE for entry in (*param_set_entries, *network_entries)),
        networks=sorted(network_entries, key=lambda entry: entry.name),
        param_sets=sorted(param_set_entries, key=lambda entry: entry.name),
    )


def _decode(objects: Iterable[Json], model: type[R]) -> tuple[dict[str, R], dict[str, _Explained]]:
    found, unreadable = {}, {}
    for obj in objects:
        name = obj["metadata"]["name"]
        try:
            found[name] = load(obj, model)
        except DecodeError as error:
            unreadable[name] = _Explained("NotReady", "Unreadable", f"{error}. Correct that field.")
    return found, unreadable


def _param_set_entry(param_set: ParamSet, referrers: list[Network]) -> ParamSetEntry:
    spec, held_by = param_set.spec, param_set_rules.bound_networks(param_set, referrers)
    return ParamSetEntry(
        name=param_set.name,
        vpc=spec.vpc,
        subnet=spec.vpc_subnet,
        device_mode=spec.device_mode or "",
        network_attachment=spec.network_attachment,
        ranges=spec.range_names,
        cidrs=param_set.status.cidrs,
        held_by=held_by,
        **_param_set_state(param_set, held_by)._asdict(),
    )


def _param_set_state(param_set: ParamSet, held_by: list[str]) -> _Explained:
    if param_set.metadata.deletion_timestamp:
        if not held_by or param_set_rules.FINALIZER not in param_set.metadata.finalizers:
            return _awaiting_finalizers(param_set)
        noun, them = ("Network", "it") if len(held_by) == 1 else ("Networks", "them")
        message = f"Held by {noun} {_named(held_by)}. Delete {them}, or point {them} elsewhere."
        return _Explained("Terminating", "InUse", message)
    if param_set.current_ready is None:
        waiting = _not_reconciled(param_set.status.condition(READY), "gkenetworkparamset")
        if is_managed(param_set):
            advice = " podranges must fill in its spec first, and says in an Event if it cannot."
            return waiting._replace(message=waiting.message + advice)
        return waiting
    stored, own = _stored(param_set.current_ready), param_set_rules.check_spec(param_set.spec)
    # Another controller's message for the same reason may lack the fix.
    if own and own.reason == stored.reason:
        return stored._replace(message=own.message)
    return stored


def _network_state(
    network: Network, param_sets: dict[str, ParamSet], bad_param_sets: dict[str, _Explained]
) -> _Explained:
    name = network.param_set_name
    if network.metadata.deletion_timestamp:
        return _awaiting_finalizers(network)
    if name is None:
        return _Explained("Unmanaged", "", "It refers to no GKENetworkParamSet.")
    if name in param_sets:
        due = network_rules.params_ready(network, param_sets[name])
    else:
        due = None if name in bad_param_sets else network_rules.missing(name)
    if due is None:
        message = f"It waits for GKENetworkParamSet {quoted(name)} to be validated."
        return _Explained("Pending", "WaitingForSet", message)
    if due.status != "True":
        state: State = "Pending" if due is network_rules.PULSE else "NotReady"
        return _Explained(state, due.reason, due.message or "")
    stored = network.status.condition(PARAMS_READY)
    current = (None, 0, network.metadata.generation)
    if stored is None or stored.status != "True" or stored.observed_generation not in current:
        return _not_reconciled(stored, "networksync")
    # GKE's own network controller has the last word, in a condition that netctl never writes.
    overall = network.status.condition(READY)
    return _stored(overall if overall and overall.status != "True" else stored)


def _stored(condition: Condition) -> _Explained:
    if condition.status == "True":
        return _Explained("Ready", condition.reason)
    state: State = "NotReady" if condition.status == "False" else "Pending"
    return _Explained(state, condition.reason, condition.message or "")


def _not_reconciled(stored: Condition | None, controller: str) -> _Explained:
    advice = f"If this lasts, check that netctl is running with the {controller} controller."
    if stored is None:
        return _Explained("Pending", "NoVerdict", f"It has no condition yet. {advice}")
    return _Explained("Pending", "StaleVerdict", f"Its condition predates a change. {advice}")


def _awaiting_finalizers(obj: Resource) -> _Explained:
    message = (
        f"Its deletion waits for the finalizers {_named(obj.metadata.finalizers)}. "
        "If this lasts, check that the controllers that own them are running."
    )
    return _Explained("Terminating", "Finalizing", message)


def _named(names: list[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(map(quoted, names[:_MOST_NAMED])) + (f" and {more} more" if more > 0 else "")
