import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from netctl import Selector
from netctl.cache.results import Snapshot, matcher

KEYS = st.sampled_from(["a", "a.b", "axb", "example.com/a"])
VALUES = st.sampled_from(["", "1", "1.0", "1x0"])
LABELS = st.dictionaries(KEYS, VALUES)
TERMS = st.builds(
    str.format,
    st.sampled_from(["{0}={1}", "{0}!={1}", "{0} in ({1},{2})", "{0}", "!{0}"]),
    KEYS,
    VALUES,
    VALUES,
)


@given(st.lists(TERMS, max_size=3), LABELS, LABELS, st.sampled_from([None, 2]))
def test_the_shortcut_never_changes_what_matches(terms, labels, annotations, indent):
    selector = Selector.of(",".join(terms))
    obj = {"metadata": {"annotations": annotations, "labels": labels}}
    data = json.dumps(obj, indent=indent).replace("/", "\\/").encode()
    assert bool(matcher(selector)(data)) == selector.matches(labels)


def test_a_snapshot_builds_each_object_once_and_only_if_used():
    built = []
    found = Snapshot([1, 2, 3], lambda entry: built.append(entry) or [entry])
    assert (len(found), found[-1], built) == (3, [3], [3])
    assert found[2] is found[-1]
    assert (found[:2], found, repr(found)) == ([[1], [2]], [[1], [2], [3]], "[[1], [2], [3]]")
    assert built == [3, 1, 2]
    with pytest.raises(IndexError):
        found[3]
