"""Patches, as pure functions."""

import copy
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from netctl.api.codec import dump, load
from netctl.api.patch.merge import carry_over, merge_patch, moves_objects, replaces_objects
from tests.support.kinds import GizmoSpec, Part

KEYS = st.sampled_from(["name", "a", "b"])
VALUES = st.recursive(
    st.sampled_from([2, 3, True, False, "", "x"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner),
    max_leaves=8,
)
OBJECTS = st.dictionaries(KEYS, VALUES)


def merged(target, patch):
    """Apply a JSON merge patch."""
    if not isinstance(patch, dict):
        return patch
    result = dict(target) if isinstance(target, dict) else {}
    for key, value in patch.items():
        result[key] = merged(result.get(key), value)
    return {key: value for key, value in result.items() if value is not None}


@given(OBJECTS, OBJECTS)
def test_a_patch_leads_from_before_to_after(before, after):
    untouched = copy.deepcopy((before, after))
    patch = merge_patch(before, after)
    assert merged(before, patch) == after == carry_over(before, before, after)
    assert bool(patch) == (before != after)
    assert (before, after) == untouched


def test_true_is_not_one():
    assert merge_patch({"a": 1}, {"a": True})["a"] is True
    assert carry_over({"a": 1}, {"a": 1}, {"a": True})["a"] is True


@pytest.mark.parametrize("seed", range(5))
def test_undeclared_fields_follow_their_part_through_any_edit(seed):
    chance = random.Random(seed)

    def some_part():
        return {"name": chance.choice("ab"), "size": chance.randrange(2), "hidden": chance.random()}

    def places(spec):
        return [*spec["parts"], *spec["spares"], *(spec["slots"][k] for k in sorted(spec["slots"]))]

    for _ in range(200):
        raw = {
            "parts": [some_part() for _ in range(3)],
            "spares": [some_part()],
            "slots": {"x": some_part(), "y": some_part()},
            "hidden": 1,
        }
        spec = load(raw, GizmoSpec)
        parts = places({name: getattr(spec, name) for name in ("parts", "spares", "slots")})
        hidden = {id(part): whole["hidden"] for part, whole in zip(parts, places(raw), strict=True)}
        before = dump(spec)
        for _ in range(chance.randint(1, 3)):
            match chance.randrange(6):
                case 0:
                    chance.shuffle(spec.parts)
                case 1:
                    chance.choice(parts).name = chance.choice("abc")
                case 2:
                    chance.choice(parts).size = chance.choice([None, 5])
                case 3 if spec.parts:
                    spec.parts.pop(chance.randrange(len(spec.parts)))
                case 4 if spec.parts:
                    spec.spares.insert(0, spec.parts.pop())
                case 5:
                    spec.slots[chance.choice("xyz")] = spec.slots.pop(min(spec.slots))
        after = dump(spec)
        if not (patch := merge_patch(before, after)):
            continue
        if replaces_objects(before, patch) or moves_objects(before, after):
            patch = merge_patch(raw, carry_over(raw, before, after))
        stored = {"parts": []} | merged(raw, patch)
        assert (load(stored, GizmoSpec), stored["hidden"]) == (spec, 1)
        left = places({name: getattr(spec, name) for name in ("parts", "spares", "slots")})
        assert [part["hidden"] for part in places(stored)] == [hidden[id(part)] for part in left]


def test_a_new_item_inherits_nothing_from_one_that_was_removed():
    raw = {"parts": [{"name": "a", "hidden": 1}, {"name": "b", "hidden": 2}]}
    spec = load(raw, GizmoSpec)
    before = dump(spec)
    spec.parts[0] = Part(name="c")
    assert carry_over(raw, before, dump(spec)) == {"parts": [{"name": "c"}, raw["parts"][1]]}
