"""The advice on a rule's cost is given when, and only when, the real server refuses the rule."""

from typing import Annotated, Literal

import pytest
from kubernetes.client import V1PodTemplateSpec

from netctl import Meta, rule
from netctl.runtime.manifests.crds import advice_for, crd_for
from tests.support.crds import model, refusal, resource


def upto(hint, length):
    return Annotated[hint, Meta(max_length=length)]


def ruled(hint, text):
    return Annotated[hint, rule(text)]


NAME = upto(str, 63)
UNIQUE = "self.all(a, self.exists_one(b, a == b))"
MATCH = "self.all(x, x.matches('^[a-z]+$'))"
RANGE = model(low=int, high=int)
HOSTS = model(main=str, others=list[str])

AFFORDABLE = {
    "transition": ruled(str, "self == oldSelf"),
    "one-match": ruled(str, "self.matches('^[a-z]+$')"),
    "one-pass-over-numbers": ruled(list[int], "self.all(x, x > 0)"),
    "one-pass-over-text": ruled(list[str], "self.all(x, x.startsWith('a'))"),
    "one-pass-over-models": ruled(list[RANGE], "self.all(x, x.low <= x.high)"),
    "size": ruled(list[str], "size(self) < 5 && self.size() > 0"),
    "each-item": list[ruled(RANGE, "self.low <= self.high")],
    "membership": ruled(HOSTS, "self.main in self.others"),
    "keys": dict[int, str],
    "choices": ruled(upto(list[Literal["a", "b"]], 500), UNIQUE),
    "bounded-pairs": ruled(upto(list[NAME], 100), UNIQUE),
    "bounded-matches": ruled(upto(list[NAME], 1000), MATCH),
    "quoted-loop": ruled(list[str], "self.all(x, x != 'self.all(y, self.all(z, z))')"),
    "containers": ruled(V1PodTemplateSpec, "self.spec.containers.all(c, has(c.image))"),
}
# Each with the fields that the advice names.
TOO_COSTLY = {
    "pairs": (ruled(list[int], UNIQUE), "give .spec a bound"),
    "matches": (ruled(list[str], MATCH), "give .spec, .spec[] a bound"),
    "long-text": (ruled(upto(list[str], 100), MATCH), "give .spec[] a bound"),
    "contains": (ruled(list[str], "self.all(x, x.contains('abc'))"), ".spec, .spec[]"),
    "map-values": (ruled(dict[str, str], "self.all(k, self[k].matches('^a+$'))"), ".spec[]"),
    "each-item": (list[ruled(NAME, "self.matches('^[a-z]+$')")], "give .spec a bound"),
    "loop-in-each-item": (list[ruled(list[int], "self.all(x, x > 0)")], ".spec, .spec[]"),
    "kept-items": (ruled(list[NAME], "oldSelf.all(x, x in self)"), "give .spec a bound"),
    "loose-bounds": (ruled(upto(list[NAME], 5000), UNIQUE), "lower the max_length"),
    "in-sum": (
        model(**{f"f{i}": ruled(list[int], "self.all(x, x > 0)") for i in range(15)}),
        "f14",
    ),
}


@pytest.mark.parametrize("hint", AFFORDABLE.values(), ids=AFFORDABLE)
def test_no_advice_on_a_rule_that_the_server_takes(control_plane, hint):
    kind = resource(spec=hint)
    assert refusal(control_plane, kind) == ""
    assert advice_for(crd_for(kind)) == []


@pytest.mark.parametrize(("hint", "fix"), TOO_COSTLY.values(), ids=TOO_COSTLY)
def test_advice_on_a_rule_that_the_server_refuses(control_plane, hint, fix):
    kind = resource(spec=hint)
    assert "exceeds budget" in refusal(control_plane, kind)
    [advice] = advice_for(crd_for(kind))
    assert fix in advice
