import copy
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from netctl.admission import wire
from netctl.api.patch.jsonpatch import json_patch
from netctl.api.validation.fields import comparable

TEXT = st.text('[]{},"\\/~01a', max_size=4)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(0, 2) | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=8,
)


def body(obj):
    head = '{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": '
    return (head + f'{{"uid": "1", "operation": "CREATE", "object": {obj}}}}}').encode()


def depth(value):
    if not isinstance(value, dict | list):
        return 0
    return 1 + max(map(depth, value.values() if isinstance(value, dict) else value), default=0)


@given(VALUES)
def test_the_depth_limit_is_exact_whatever_the_strings_hold(value):
    def nested(levels):
        return body("[" * levels + json.dumps(value) + "]" * levels)

    room = wire.MAX_DEPTH - 2 - depth(value)
    wire.parse(nested(room))
    with pytest.raises(wire.NotAReview, match="nested"):
        wire.parse(nested(room + 1))


def test_values_are_limited_but_commas_in_text_are_not():
    wire.parse(body(json.dumps("[{," * wire.MAX_VALUES)))
    with pytest.raises(wire.NotAReview, match="values"):
        wire.parse(body("[" + "0," * wire.MAX_VALUES + "0]"))


def applied(value, steps):
    holder = {"": copy.deepcopy(value)}
    for step in steps:
        keys = [key.replace("~1", "/").replace("~0", "~") for key in step["path"].split("/")]
        place = holder
        for key in keys[:-1]:
            place = place[int(key) if isinstance(place, list) else key]
        key = int(keys[-1]) if isinstance(place, list) else keys[-1]
        if step["op"] != "add":
            del place[key]
        if step["op"] != "remove":
            (place.insert if isinstance(place, list) else place.__setitem__)(key, step["value"])
    return holder[""]


@given(VALUES, VALUES)
def test_a_patch_leads_from_one_value_to_the_other(before, after):
    result = applied(before, json_patch(before, after))
    assert result == after
    assert comparable(result) == comparable(after)
    assert list(json_patch(before, before)) == []
