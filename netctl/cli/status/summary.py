"""From a cluster's sets and Networks to what an operator needs to know of each. No I/O."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Literal, NamedTuple, TypeVar

from netctl import Condition, DecodeError, Json, Model, Resource, quoted
from netctl.api.codec import load
from netctl.controllers.gkenetworkparamset import rules as set_rules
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
    """A Network. `param_set` names its set, which may not exist."""

    type: str = ""
    param_set: str | None = None


class SetEntry(Entry):
    """A set. `held_by` are the Networks that its deletion waits for, or would."""

    vpc: str = ""
    subnet: str = ""
    device_mode: str = ""
    network_attachment: str = ""
    ranges: list[str] = []
    cidrs: list[str] = []
    held_by: list[str] = []


class Summary(Model):
    """All of a cluster's Networks and sets, by name."""

    ready: bool
    networks: list[NetworkEntry]
    param_sets: list[SetEntry]


class _Standing(NamedTuple):
    state: State
    reason: str = ""
    message: str = ""


def summarise(set_objects: Iterable[Json], network_objects: Iterable[Json]) -> Summary:
    """Sum up. Only a verdict on the present spec counts, so a stopped controller shows."""
    sets, bad_sets = _decode(set_objects, ParamSet)
    networks, bad_networks = _decode(network_objects, Network)
    referrers: dict[str | None, list[Network]] = defaultdict(list)
    for network in networks.values():
        referrers[network.set_name].append(network)

    set_entries = [_set_entry(params, referrers[name]) for name, params in sets.items()]
    set_entries += (SetEntry(name=name, **why._asdict()) for name, why in bad_sets.items())
    network_entries = [
        NetworkEntry(
            name=name,
            type=network.spec.type if network.spec else "",
            param_set=network.set_name,
            **_network_standing(network, sets, bad_sets)._asdict(),
        )
        for name, network in networks.items()
    ]
    network_entries += (NetworkEntry(name=n, **why._asdict()) for n, why in bad_networks.items())
    return Summary(
        ready=all(entry.state in FINE for entry in (*set_entries, *network_entries)),
        networks=sorted(network_entries, key=lambda entry: entry.name),
        param_sets=sorted(set_entries, key=lambda entry: entry.name),
    )


def _decode(objects: Iterable[Json], model: type[R]) -> tuple[dict[str, R], dict[str, _Standing]]:
    found, unreadable = {}, {}
    for obj in objects:
        name = obj["metadata"]["name"]
        try:
            found[name] = load(obj, model)
        except DecodeError as error:
            unreadable[name] = _Standing("NotReady", "Unreadable", f"{error}. Correct that field.")
    return found, unreadable


def _set_entry(params: ParamSet, referrers: list[Network]) -> SetEntry:
    spec, held_by = params.spec, set_rules.bound_networks(params, referrers)
    return SetEntry(
        name=params.name,
        vpc=spec.vpc,
        subnet=spec.vpc_subnet,
        device_mode=spec.device_mode or "",
        network_attachment=spec.network_attachment,
        ranges=spec.range_names,
        cidrs=params.status.cidrs,
        held_by=held_by,
        **_set_standing(params, held_by)._asdict(),
    )


def _set_standing(params: ParamSet, held_by: list[str]) -> _Standing:
    if params.metadata.deletion_timestamp:
        if not held_by or set_rules.FINALIZER not in params.metadata.finalizers:
            return _awaiting_finalizers(params)
        noun, them = ("Network", "it") if len(held_by) == 1 else ("Networks", "them")
        message = (
            f"Held by {noun} {_named(held_by)}. Delete {them}, or point {them} at another set."
        )
        return _Standing("Terminating", "InUse", message)
    if params.verdict is None:
        waiting = _unjudged(params.status.condition(READY), "gkenetworkparamset")
        if is_managed(params):
            advice = " podranges must fill this set in first, and says in an Event if it cannot."
            return waiting._replace(message=waiting.message + advice)
        return waiting
    stored, own = _stored(params.verdict), set_rules.judge_spec(params.spec)
    # Another controller's message for the same reason may lack the fix.
    if own and not own.ok and own.reason == stored.reason:
        return stored._replace(message=own.message)
    return stored


def _network_standing(
    network: Network, sets: dict[str, ParamSet], bad_sets: dict[str, _Standing]
) -> _Standing:
    name = network.set_name
    if network.metadata.deletion_timestamp:
        return _awaiting_finalizers(network)
    if name is None:
        return _Standing("Unmanaged", "", "It refers to no GKENetworkParamSet.")
    if name in sets:
        due = network_rules.judge(network, sets[name])
    else:
        due = None if name in bad_sets else network_rules.missing(name)
    if due is None:
        message = f"It waits for a verdict on GKENetworkParamSet {quoted(name)}."
        return _Standing("Pending", "WaitingForSet", message)
    if not due.ok:
        state: State = "Pending" if due is network_rules.PULSE else "NotReady"
        return _Standing(state, due.reason, due.message)
    stored = network.status.condition(PARAMS_READY)
    current = (None, 0, network.metadata.generation)
    if stored is None or stored.status != "True" or stored.observed_generation not in current:
        return _unjudged(stored, "networksync")
    # GKE's own network controller has the last word, in a condition that netctl never writes.
    overall = network.status.condition(READY)
    return _stored(overall if overall and overall.status != "True" else stored)


def _stored(condition: Condition) -> _Standing:
    if condition.status == "True":
        return _Standing("Ready", condition.reason)
    state: State = "NotReady" if condition.status == "False" else "Pending"
    return _Standing(state, condition.reason, condition.message or "")


def _unjudged(stored: Condition | None, controller: str) -> _Standing:
    advice = f"If this lasts, check that netctl is running with the {controller} controller."
    if stored is None:
        return _Standing("Pending", "NoVerdict", f"It has not been judged yet. {advice}")
    return _Standing("Pending", "StaleVerdict", f"Its verdict predates a change. {advice}")


def _awaiting_finalizers(obj: Resource) -> _Standing:
    message = (
        f"Its deletion waits for the finalizers {_named(obj.metadata.finalizers)}. "
        "If this lasts, check that the controllers that own them are running."
    )
    return _Standing("Terminating", "Finalizing", message)


def _named(names: list[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(map(quoted, names[:_MOST_NAMED])) + (f" and {more} more" if more > 0 else "")
