"""What an edit comes to, as a pure function of the stored JSON."""

import copy
import json
import pickle
from datetime import UTC, datetime

import msgspec
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from kubernetes.client import V1ConfigMap, V1Pod
from msgspec.structs import replace

from netctl import ConfigError, Json, Model, Resource, Status, field, kind
from netctl.api.kinds import as_kind
from netctl.api.patch.edit import Edit, dump_object, mutation
from netctl.api.patch.merge import merge_patch
from netctl.api.patch.trimming import trim


class Item(Model):
    name: str = ""
    size: int = 0


class Spec(Model):
    on: bool = False
    text: str = ""
    mode: str = "fast"
    limits: dict[str, int] = field(default_factory=lambda: {"a": 1})
    words: list[str] = []
    free: Json = {}
    tags: dict[str, str] = {}
    items: list[Item] = []
    slots: dict[str, Item] = {}
    grid: list[list[Item]] = []
    main: Item = field(default_factory=Item)
    spare: Item | None = None


class ThingStatus(Status):
    count: int = 0
    phase: str = "Pending"


class Thing(Resource, api_version="example.com/v1"):
    spec: Spec = field(default_factory=Spec)
    status: ThingStatus | None = None


THINGS, DICTS = as_kind(Thing), kind("example.com/v1", "Thing")
A, B = {"name": "a", "hidden": 1}, {"name": "b", "hidden": 2}
SPOT, GPU = {"hidden": "spot"}, {"hidden": "gpu"}


def stored(metadata=None, **fields):
    metadata = {"name": "x", "resourceVersion": "1"} | (metadata or {})
    return msgspec.json.encode({"metadata": metadata, **fields})


def merged(target, patch):
    if not isinstance(patch, dict):
        return patch
    result = dict(target) if isinstance(target, dict) else {}
    for key, value in patch.items():
        result[key] = merged(result.get(key), value)
    return {key: value for key, value in result.items() if value is not None}


@pytest.fixture(params=["edit", "edit-after-another-change", "update"])
def patch_of(request):
    """Gives the merge patch of the spec that a change makes, by each way to begin an edit."""

    def patch_of(spec, change):
        raw = stored(spec=spec)
        thing = THINGS.decode(raw)
        if request.param == "edit-after-another-change":
            thing.metadata.labels["not"] = "part of the edit"
        edit = Edit(thing)
        exec(change, globals(), {"s": thing.spec, "thing": thing})
        patch = (Edit(thing, raw) if request.param == "update" else edit).patch_for(raw)
        assert not patch or edit.patch() not in ({}, []), "the shortcut missed a change"
        assert patch.keys() <= {"spec"}
        return patch.get("spec", {})

    return patch_of


VALUES = {
    "nothing": ({"text": "a"}, "s.items, s.main.name", {}),
    "assigned-false": ({}, "s.on = False", {"on": False}),
    "assigned-default": ({}, "s.mode = 'fast'", {"mode": "fast"}),
    "assigned-empty": ({}, "s.words = []", {"words": []}),
    "assigned-as-stored": ({"on": False, "words": []}, "s.on = False; s.words = []", {}),
    "deep-in-a-default": ({}, "s.main.size = 0", {"main": {"size": 0}}),
    "added-to-a-default": ({}, "s.limits['b'] = 2", {"limits": {"a": 1, "b": 2}}),
    "one-to-true": ({"free": {"a": 1}}, "s.free['a'] = True", {"free": {"a": True}}),
    "emptied-string": ({"text": "a"}, "s.text = ''", {"text": ""}),
    "emptied-list": ({"words": ["a"]}, "s.words.clear()", {"words": []}),
    "emptied-map": ({"tags": {"a": "b"}}, "s.tags.clear()", {"tags": {"a": None}}),
    "none-removes": ({"spare": A}, "s.spare = None", {"spare": None}),
    "empty-metadata": ({}, "thing.metadata.labels = dict(thing.metadata.labels)", {}),
    "new-part": ({}, "s.spare = Item(name='')", {"spare": {"name": ""}}),
    "part-for-part": (
        {"on": True, "hidden": 1},
        "thing.spec = Spec(text='')",
        {"on": None, "text": ""},
    ),
    "default-in-an-item": ({"items": [A]}, "s.items[0].size = 0", {"items": [A | {"size": 0}]}),
}
ITEMS = {
    "first-twin": ({"items": [SPOT, GPU]}, "del s.items[0]", {"items": [GPU]}),
    "second-twin": ({"items": [SPOT, GPU]}, "del s.items[1]", {"items": [SPOT]}),
    "swapped-twins": ({"items": [SPOT, GPU]}, "s.items.reverse()", {"items": [GPU, SPOT]}),
    "filtered": ({"items": [SPOT, GPU]}, "s.items = s.items[1:]", {"items": [GPU]}),
    "renamed": ({"items": [A]}, "s.items[0].name = 'z'", {"items": [A | {"name": "z"}]}),
    "only-item-replaced": (
        {"items": [A]},
        "s.items = [Item(name='z')]",
        {"items": [{"name": "z"}]},
    ),
    "nameless-item-replaced": (
        {"items": [SPOT]},
        "s.items[0] = Item(size=1)",
        {"items": [{"size": 1}]},
    ),
    "look-alike-added": (
        {"items": [SPOT, GPU]},
        "del s.items[0]; s.items.append(Item())",
        {"items": [GPU, {}]},
    ),
    "built-again-as-it-was": ({"items": [A, B]}, "s.items = [Item(name=n) for n in 'ab']", {}),
    "same-name-and-nothing-hidden": (
        {"items": [{"name": "a"}]},
        "s.items = [Item(name='a', size=1)]",
        {"items": [{"name": "a", "size": 1}]},
    ),
    "built-again-and-changed": (
        {"items": [A, B]},
        "s.items = [Item(name='b', size=1), Item(name='z'), Item(name='a')]",
        {"items": [B | {"size": 1}, {"name": "z"}, A]},
    ),
    "built-again-without-a-field": (
        {"items": [A | {"size": 1}]},
        "s.items = [Item(name='a')]",
        {"items": [A]},
    ),
    "replaced-by-a-changed-copy": (
        {"items": [A, B]},
        "s.items = [replace(item, size=1) for item in s.items]",
        {"items": [A | {"size": 1}, B | {"size": 1}]},
    ),
    "built-again-under-its-key": (
        {"slots": {"x": SPOT}},
        "s.slots = {'x': Item(size=1)}",
        {"slots": {"x": {"size": 1}}},
    ),
    "copied": (
        {"items": [A]},
        "s.items.append(copy.copy(s.items[0])); s.items[1].name = 'c'",
        {"items": [A, A | {"name": "c"}]},
    ),
    "deep-copy-put-back": (
        {"items": [SPOT, GPU]},
        "thing.spec = copy.deepcopy(s); del thing.spec.items[0]",
        {"items": [GPU]},
    ),
    "list-to-field": ({"items": [A]}, "s.spare = s.items.pop()", {"items": [], "spare": A}),
    "swapped-fields": (
        {"main": SPOT, "spare": GPU},
        "s.main, s.spare = s.spare, s.main",
        {"main": GPU, "spare": SPOT},
    ),
    "other-key": (
        {"slots": {"x": A}},
        "s.slots['y'] = s.slots.pop('x')",
        {"slots": {"x": None, "y": A}},
    ),
    "list-in-a-list": ({"grid": [[SPOT, GPU]]}, "del s.grid[0][0]", {"grid": [[GPU]]}),
}


@pytest.mark.parametrize(
    ("spec", "change", "expected"), (VALUES | ITEMS).values(), ids=VALUES | ITEMS
)
def test_a_patch_holds_what_was_meant(patch_of, spec, change, expected):
    assert patch_of(spec, change) == expected


@pytest.mark.parametrize(
    "change",
    [
        pytest.param("s.items[:1] = [Item(name='a', size=n) for n in (1, 2)]", id="two-namesakes"),
        pytest.param("s.items[0] = replace(s.items[0], name='z')", id="copy-of-unknown-origin"),
        pytest.param("s.slots['x'] = Item(name='z')", id="new-under-the-old-key"),
    ],
)
def test_an_item_that_may_be_new_or_changed_is_refused(patch_of, change):
    with pytest.raises(ConfigError, match=r"spec\.(items\[0\]|slots\.x) of Thing x .* in place"):
        patch_of({"items": [A, B], "slots": {"x": A}}, change)


@pytest.mark.parametrize(
    "clone",
    [replace, lambda thing: pickle.loads(pickle.dumps(thing))],
    ids=["replace", "pickle"],
)
def test_a_copy_that_remembers_nothing_is_matched_by_value_or_refused(clone):
    def without_first(*items):
        raw = stored(spec={"items": items})
        thing = clone(THINGS.decode(raw))
        del thing.spec.items[0]
        return Edit(thing, raw).patch_for(raw)

    assert without_first(A, B) == {"spec": {"items": [B]}}
    with pytest.raises(ConfigError, match="may or may not"):
        without_first(SPOT, GPU)


def test_a_condition_is_changed_in_place_with_no_read():
    ready = {"type": "Ready", "status": "True", "reason": "A", "severity": "Info"}
    thing = THINGS.decode(
        stored(status={"conditions": [ready | {"lastTransitionTime": "2020-01-01T00:00:00Z"}]})
    )
    edit = Edit(thing)
    thing.status.set_condition("Ready", True, reason="B")
    assert edit.patch() == [{"op": "replace", "path": "/status/conditions/0/reason", "value": "B"}]


def test_a_first_status_holds_only_what_was_assigned():
    thing = THINGS.decode(stored())
    edit = Edit(thing)
    THINGS.status_of(thing).count = 0
    assert edit.patch() == {"status": {"count": 0}}


def test_an_assignment_before_the_edit_is_no_part_of_it():
    thing = THINGS.decode(stored(spec={}))
    thing.spec.on = False
    assert Edit(thing).patch() == {}


def test_a_misspelt_attribute_is_an_error():
    with pytest.raises(AttributeError):
        Spec().txet = "a"


def test_a_model_that_was_read_is_sent_as_it_was_read():
    thing = THINGS.decode(stored(spec={"words": [], "on": False, "items": [A]}))
    thing.spec.text = "a"
    assert dump_object(thing)["spec"] == {
        "words": [],
        "on": False,
        "items": [{"name": "a"}],
        "text": "a",
    }


class ConfigMap(Resource, api_version="v1"):
    data: dict[str, str] | None = None


def part(obj, name):
    return obj[name] if isinstance(obj, dict) else getattr(obj, name)


@pytest.fixture(
    params=[ConfigMap, V1ConfigMap, kind("v1", "ConfigMap")], ids=["own", "package", "dict"]
)
def trimmed(request):
    """A ConfigMap from a cache that hides one key and the finalizers, and its stored JSON."""

    def transform(obj):
        del part(obj, "data")["large"]
        part(part(obj, "metadata"), "finalizers").clear()
        return obj

    form = as_kind(request.param)
    raw = stored({"finalizers": ["a/b"]}, data={"large": "1", "small": "2"})
    return form.unpack(trim(form, raw, transform)[1], "1"), raw


def shallow_copy(obj):
    return (
        replace(obj)
        if isinstance(obj, Model)
        else obj.copy()
        if isinstance(obj, dict)
        else obj.model_copy()
    )


@pytest.mark.parametrize("clone", [lambda obj: obj, copy.deepcopy, shallow_copy])
def test_an_update_of_a_trimmed_copy_loses_nothing_unseen(trimmed, clone):
    obj, raw = clone(trimmed[0]), trimmed[1]
    part(obj, "data").clear()
    assert Edit(obj, raw).patch_for(raw) == {"data": {"small": None}}


def test_a_transform_cannot_hide_finalizers(trimmed):
    assert part(part(trimmed[0], "metadata"), "finalizers") == ["a/b"]


def test_removing_what_was_partly_trimmed_is_refused(trimmed):
    obj, raw = trimmed
    edit = Edit(obj)
    obj.pop("data") if isinstance(obj, dict) else setattr(obj, "data", None)
    assert edit.patch() is None
    with pytest.raises(ConfigError, match="data of ConfigMap x was trimmed"):
        edit.patch_for(raw)


def test_a_failed_edit_leaves_a_copy_known_to_be_trimmed(trimmed):
    obj, raw = trimmed
    edit = Edit(obj)
    part(obj, "data")["new"] = "3"
    edit.undo()
    assert Edit(obj, raw).patch_for(raw) == {}


@pytest.mark.parametrize("kept", [slice(0), slice(1, None), slice(None, None, -1)])
def test_a_trimmed_list_cannot_be_written(kept):
    raw = stored(spec={"items": [A, B]})
    data = trim(DICTS, raw, lambda obj: obj | {"spec": {"items": obj["spec"]["items"][kept]}})[1]
    obj = DICTS.unpack(data, "1")
    assert yaml.safe_load(yaml.safe_dump(obj)) == json.loads(json.dumps(obj))
    obj["spec"]["items"].append({"name": "c"})
    with pytest.raises(ConfigError, match="would lose data"):
        Edit(obj, raw).patch_for(raw)


def test_a_trimmed_model_still_knows_which_defaults_are_stored():
    raw = stored(spec={"on": False})
    thing = THINGS.unpack(trim(THINGS, raw, lambda thing: thing)[1], "1")
    edit = Edit(thing)
    thing.spec.on, thing.spec.text = False, ""
    assert edit.patch() == {"spec": {"text": ""}}


@pytest.mark.parametrize("form", [V1Pod, kind("v1", "Pod")], ids=["package", "dict"])
def test_a_mutator_patches_only_what_it_changed(form):
    containers = [{"name": name, "fromTheFuture": 1} for name in "abc"]
    raw = stored({"creationTimestamp": None}, spec={"containers": containers})
    pod = as_kind(form).decode(raw)
    steps = mutation(as_kind(form), raw, pod)
    assert steps() == []
    del part(part(pod, "spec"), "containers")[0]
    assert steps() == [{"op": "remove", "path": "/spec/containers/0"}]


def test_a_dict_may_hold_times():
    obj = DICTS.decode(stored(spec={"at": "2020-01-01T00:00:00Z"}))
    edit = Edit(obj)
    obj["spec"] = dict.fromkeys(("at", "renewTime"), datetime(2020, 1, 1, tzinfo=UTC))
    assert edit.patch() == {"spec": {"renewTime": "2020-01-01T00:00:00.000000Z"}}


KEYS = st.sampled_from(["name", "a", "b"])
JSON = st.recursive(
    st.sampled_from([0, 1, True, False, "", "x"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner),
    max_leaves=8,
)


@given(st.dictionaries(KEYS, JSON), st.dictionaries(KEYS, JSON))
def test_a_patch_of_a_dict_leads_from_before_to_after(before, after):
    def spelled(value):  # to Python, True equals 1
        return json.dumps(value, sort_keys=True)

    raw = stored(spec=before)
    obj = DICTS.decode(raw)
    edit = Edit(obj)
    obj["spec"] = copy.deepcopy(after)
    for patch in merge_patch(before, after), edit.patch_for(raw).get("spec", {}):
        assert spelled(merged(before, patch)) == spelled(after)
        assert bool(patch) == (spelled(before) != spelled(after))


class Slim(Thing):
    pass


def test_a_trimmed_model_is_never_taken_for_a_whole_one():
    slim, raw = as_kind(Slim), stored(spec={"tags": {"a": "b"}})
    _, data = trim(slim, raw, lambda thing: thing.spec.tags.clear() or thing)
    thing = slim.unpack(data, "1")
    assert Edit(pickle.loads(pickle.dumps(thing)), raw).patch_for(raw) == {}
    with pytest.raises(ConfigError, match="made anew"):
        Edit(replace(thing, metadata=replace(thing.metadata)), raw).patch_for(raw)
    whole = replace(slim.decode(raw), spec=Spec(tags={}))
    assert Edit(whole, raw).patch_for(raw) == {"spec": {"tags": {"a": None}}}


def test_a_package_model_built_around_read_metadata_keeps_its_kind():
    raw = stored(apiVersion="v1", kind="ConfigMap")
    built = V1ConfigMap(metadata=as_kind(V1ConfigMap).decode(raw).metadata, data={"a": "b"})
    assert Edit(built, raw).patch_for(raw) == {"data": {"a": "b"}}


def test_a_trimmed_dict_is_recognised_after_a_trip_through_json():
    def transform(obj):
        return obj | {"spec": {"size": obj["spec"]["size"]}}

    whole = {"apiVersion": DICTS.api_version, "kind": DICTS.name, "metadata": {"name": "x"}}
    raw = msgspec.json.encode(whole | {"spec": {"size": 1, "hidden": 1, "also": 1}})
    unmarked = msgspec.json.decode(trim(DICTS, raw, transform)[1])
    unmarked["spec"]["size"] = 2
    with pytest.raises(ConfigError, match="use `modify`"):
        Edit(unmarked, raw).patch_for(raw)
    fetched = DICTS.decode(raw)
    del fetched["spec"]["hidden"]
    assert Edit(fetched, raw).patch_for(raw) == {"spec": {"hidden": None}}
