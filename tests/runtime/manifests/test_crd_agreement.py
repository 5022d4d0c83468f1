"""The real server admits exactly what a model can read, over random types and values."""

import enum
import json
import random
import re
import string
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Annotated, Any, Literal, NamedTuple
from uuid import UUID

import pytest
from kubernetes.client import V1ResourceRequirements, V1Toleration

from netctl import DecodeError, Meta, Quantity
from netctl.api.codec import dump
from netctl.api.kinds import as_kind
from netctl.runtime.manifests.crds import crd_for
from netctl.testing import RequestFailed
from tests.support.crds import API, model, plain, resource


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


class Type(NamedTuple):
    """A type, with JSON values that it takes and values that it does not."""

    hint: Any
    good: list
    bad: list


ID = "123e4567-e89b-12d3-a456-426614174000"
NOON = "2026-01-31T12:00:00"
PORT = Annotated[int, Meta(ge=1, le=65535)]
HASHABLE = [
    Type(bool, [True, False], [0, "true"]),
    Type(int, [0, -1, 2**63 - 1], [1.5, "1", True]),
    Type(Annotated[int, Meta(gt=0, lt=10, multiple_of=3)], [3, 9], [0, 4, 12]),
    Type(Annotated[float, Meta(ge=0.5)], [0.5, 2], [0.25, "1"]),
    Type(str, ["", "é"], [1, {}]),
    Type(Annotated[str, Meta(min_length=1, max_length=2, pattern="^é")], ["é", "éé"], ["", "a"]),
    Type(Colour, ["red", "blue"], ["RED", 1]),
    Type(Literal[1, 2], [1, 2], [3, "1"]),
    Type(Literal["auto", 1, 2], ["auto", 2], ["1", 3, True]),
    Type(Literal["a.b", "c"] | int, ["a.b", 5], ["axb", "cc"]),
    Type(PORT | str, [1, "web", ""], [0, 70000, 1.5]),
    Type(PORT | Annotated[str, Meta(max_length=3)], [65535, "web"], [0, "long"]),
    Type(bytes, ["aGk=", "+/+/"], ["aGk", "a b=", "-_-_"]),
    Type(UUID, [ID], [ID[:-1], ID.replace("-", "", 1)]),
    Type(date, ["2024-02-29", "0001-01-01"], ["2026-02-29", "0000-01-01", "2026-1-1"]),
    Type(time, ["23:59:59", "00:00:00.5Z"], ["24:00:00", "noon"]),
    Type(
        datetime,
        [f"{NOON}Z", f"{NOON}.123456789+05:30", "0001-01-01T00:00:00Z"],
        [NOON, f"{NOON}+99:99", f"{NOON}x5Z", f"{NOON}Zt", "0000-01-01T00:00:00Z"],
    ),
    Type(
        timedelta,
        ["1h30m", "1.5s", "-2ms", "0", ".5m", "+3us", "4\u00b5s", "99999h"],
        ["3 days", "1d", "PT90S", "90", 90, "", "99999999999h"],
    ),
    Type(Decimal, ["1.10", "-1e3"], ["one", ""]),
    Type(Quantity, ["500m", "1.5Gi", 2, "1e3"], ["1GB", "1e1.5", "", 0.5]),
]
OTHERS = [
    Type(int | float, [1, 1.5], ["1"]),
    Type(Any, [1, {"a": [None]}, ""], []),
    Type(dict[str, Any], [{}, {"a": {"b": 1}}], [[], "a"]),
    Type(list[int | None], [[1, None]], [["a"]]),
    Type(set[int | None], [[1]], [[None]]),
    Type(V1Toleration, [{}, {"key": "a", "tolerationSeconds": 5}], [{"key": 1}]),
    Type(
        V1ResourceRequirements,
        [{"limits": {"cpu": 1, "memory": "1Gi"}}, {"claims": [{"name": "a"}]}],
        [{"limits": {"cpu": "lots"}}, {"claims": [{}]}],
    ),
]
# These take rules, whose cost the server cannot bound inside a list or a map of any size.
WITH_RULES = [
    Type(Literal[1, 2] | str, [1, "any"], [3]),
    Type(dict[int, str], [{"1": "a", "-20": "b"}], [{"one": "a"}, {"01": "a"}]),
    Type(dict[PORT, str], [{"1": "a", "65535": "b"}], [{"0": "a"}, {"65536": "a"}, {"one": "a"}]),
    Type(dict[Annotated[str, Meta(max_length=2)], str], [{"\u00e9\u00e9": "a"}], [{"abc": "a"}]),
]


def wrapped(inner, rng):
    def around(hint, wrap, good=(), bad=()):
        return Type(hint, [*map(wrap, inner.good), *good], [*map(wrap, inner.bad), *bad])

    hint, first = inner.hint, inner.good[0]
    choices = [
        around(list[hint], lambda v: [v, first], [[]], [{}]),
        around(Annotated[tuple[hint, ...], Meta(max_length=1)], lambda v: [v], [], [[first] * 2]),
        around(dict[str, hint], lambda v: {"a.b/c": v}, [{}], [[]]),
        around(dict[Colour, hint], lambda v: {"red": v}, [{}]),
        around(model(x=hint), lambda v: {"x": v}, [], [] if hint is Any else [{}]),
        around(model(x=(hint | None, None)), lambda v: {"x": v}, [{}, {"x": None}]),
    ]
    if inner in HASHABLE:
        choices += [around(set[hint], lambda v: [v], [[]], [[first, first]])] * 2
    return rng.choice(choices)


def slipped(value, rng):
    """The same value, with a character of each string changed, added or removed."""
    if isinstance(value, str):
        at, new = (
            rng.randint(0, len(value)),
            rng.choice(["", *string.digits * 2, *" .+-:=eTZshm\n"]),
        )
        return value[:at] + new + value[at + rng.randint(0, 1) :]
    if isinstance(value, list):
        return [slipped(item, rng) for item in value]
    if isinstance(value, dict):
        return {key: slipped(item, rng) for key, item in value.items()}
    return value


@pytest.fixture(scope="module")
def kind(control_plane):
    """One kind with a field for each of many types, so that one request tries them all."""
    rng = random.Random(1)
    types = [*HASHABLE, *OTHERS]
    once = [wrapped(inner, rng) for inner in types * 3]
    types += [*WITH_RULES, *once, *(wrapped(inner, rng) for inner in rng.sample(once, 30))]
    by_field = {f"f{number}": of for number, of in enumerate(types)}
    made = resource(**{name: (of.hint | None, None) for name, of in by_field.items()})
    control_plane.install_crds(crd_for(made))
    return made, by_field


@pytest.fixture
def admitted(kind, control_plane, namespace):
    """Return those of some fields that the server takes, as it would store them."""
    path = f"/apis/{API}/namespaces/{namespace}/{as_kind(kind[0]).plural}?dryRun=All"

    def offer(values):
        while True:
            try:
                stored = control_plane.request("POST", path, plain(kind[0], namespace, **values))
            except RequestFailed as error:
                refused = set(re.findall(r"\bf\d+\b", str(error))) & values.keys()
                if not refused:
                    raise
                values = {name: value for name, value in values.items() if name not in refused}
            else:
                return {name: stored[name] for name in values}

    return offer


def read(kind, values):
    return as_kind(kind).decode(json.dumps(values).encode())


def rounds(by_field, which):
    for index in range(max(len(getattr(of, which)) for of in by_field.values())):
        values = {name: getattr(of, which) for name, of in by_field.items()}
        yield {name: pool[index] for name, pool in values.items() if index < len(pool)}


def described(by_field, values, names):
    return [(by_field[name].hint, values[name]) for name in names]


def test_what_fits_the_model_is_admitted_read_and_written_back(kind, admitted):
    made, by_field = kind
    for values in rounds(by_field, "good"):
        stored = admitted(values)
        assert described(by_field, values, values.keys() - stored.keys()) == []
        obj = read(made, stored)
        written = dump(obj)
        written = {name: written[name] for name in written.keys() & by_field.keys()}
        again = admitted(written)
        assert described(by_field, written, written.keys() - again.keys()) == []
        assert read(made, again) == obj


def test_what_does_not_fit_the_model_is_refused(kind, admitted):
    for values in rounds(kind[1], "bad"):
        assert described(kind[1], values, admitted(values)) == []


def test_whatever_is_admitted_can_be_read(kind, admitted):
    made, by_field = kind
    rng, count = random.Random(2), 0
    for _ in range(40):
        values = {name: slipped(rng.choice(of.good), rng) for name, of in by_field.items()}
        stored = admitted(values)
        count += sum(stored[name] not in by_field[name].good for name in stored)
        for name, value in stored.items():
            try:
                read(made, {name: value})
            except DecodeError:
                pytest.fail(f"{by_field[name].hint} cannot read {value!r}")
    assert count > 500
