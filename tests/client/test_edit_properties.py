"""Random edits, through every form and verb, store what the same edits make of the whole JSON."""

import copy
import random
from typing import Any

import msgspec
import pytest
from kubernetes.client import V1Deployment

from netctl import ConfigError, Model, Resource, field, kind
from netctl.api.codec import load
from netctl.api.codec.hints import package_fields, without_none
from netctl.api.kinds import as_kind
from netctl.api.patch.edit import mutation
from netctl.api.patch.trimming import trim
from tests.support.informers import gizmos  # noqa: F401 - a fixture

GIZMO, DEPLOYMENT = kind("core.netctl.test/v1", "Gizmo"), kind("apps/v1", "Deployment")
FORMS = ["model", "dict", "trimmed-model", "trimmed-dict"]
FORMS += ["pod-model", "pod-package", "pod-trimmed-package"]
ROUNDS = 60
VERBS = ["edit", "update", "modify", "mutate"]

# A schema is a dict of fields, [item] for a list, (value,) for a map, or a set of values to choose
# from. There are few values, so that items often look alike.
TEXT, NUMBER, FLAG = {"", "a", "<b>"}, {0, 2}, {False, True}
LEAF = {"name": TEXT, "size": NUMBER}
PART = LEAF | {"on": FLAG, "words": [TEXT], "leaves": [LEAF], "tags": (TEXT,)}
BODY = PART | {"main": PART, "other": PART, "parts": [PART], "spares": [PART], "slots": (PART,)}
# The server drops the empty values of a built-in kind and rejects many others, so these have none.
TOLERATION = {"key": {"a", "b"}, "value": {"x", "y"}, "effect": {"NoSchedule", "NoExecute"}}
ALIAS = {"ip": {"10.0.0.1", "10.0.0.2"}, "hostnames": [{"a", "b"}]}
POD = {"hostname": {"a", "b"}, "nodeSelector": ({"a", "b"},)}
POD |= {"tolerations": [TOLERATION], "hostAliases": [ALIAS]}
REQUIRED = {"key", "ip"}


def generate(chance, schema):
    if isinstance(schema, set):
        return chance.choice(sorted(schema))
    if isinstance(schema, list):
        return [generate(chance, schema[0]) for _ in range(chance.randrange(4))]
    if isinstance(schema, tuple):
        return {key: generate(chance, schema[0]) for key in "xy" if chance.random() < 0.6}
    chosen = [key for key in schema if key in REQUIRED or chance.random() < 0.7]
    return {key: generate(chance, schema[key]) for key in chosen}


class Picker:
    """Chooses which fields are seen, and makes a model of them. Equal parts share one model."""

    def __init__(self, chance, share):
        self.chance, self.share, self.made = chance, share, {}

    def pick(self, schema):
        if isinstance(schema, set):
            return schema, type(min(schema))
        if isinstance(schema, list | tuple):
            seen, hint = self.pick(schema[0])
            return ([seen], list[hint]) if type(schema) is list else ((seen,), dict[str, hint])
        if id(schema) not in self.made:
            keys = [key for key in schema if key in REQUIRED or self.chance.random() < self.share]
            picked = {key: self.pick(schema[key]) for key in keys or list(schema)[:1]}
            fields = {key: self.declare(*found) for key, found in picked.items()}
            self.made[id(schema)] = {k: seen for k, (seen, _) in picked.items()}, model(fields)
        return self.made[id(schema)]

    def declare(self, schema, hint):
        if isinstance(schema, dict) or self.chance.random() < 0.4:
            return hint | None, None
        return hint, field(default_factory=hint)


def model(fields, base=Model, **options):
    namespace = {key: default for key, (_, default) in fields.items()}
    namespace["__annotations__"] = {key: hint for key, (hint, _) in fields.items()}
    return type(Model)("Random", (base,), namespace, **options)


def only(value, schema):
    """Drop what a schema does not have, as a transform would."""
    if isinstance(schema, dict):
        return {key: only(item, schema[key]) for key, item in value.items() if key in schema}
    if isinstance(schema, list):
        return [only(item, schema[0]) for item in value]
    return {k: only(v, schema[0]) for k, v in value.items()} if type(schema) is tuple else value


def attribute(part, key):
    if isinstance(part, Model):
        return key
    return next(f.name for f in package_fields(type(part)) if f.wire_name == key)


def get(part, key):
    return part.get(key) if isinstance(part, dict) else getattr(part, attribute(part, key))


def put(part, key, value):
    if not isinstance(part, dict):
        setattr(part, attribute(part, key), value)
    elif value is None:
        part.pop(key, None)
    else:
        part[key] = value


def hint_of(part, key):
    if isinstance(part, dict):
        return Any
    fields = msgspec.structs.fields(part) if isinstance(part, Model) else package_fields(type(part))
    return without_none(next(f.type for f in fields if f.name == attribute(part, key)))


def build(value, hint):
    """Make a new value as an author would, with the constructors."""
    hint = without_none(hint)
    if isinstance(hint, type) and issubclass(hint, Model):
        hints = {info.name: info.type for info in msgspec.structs.fields(hint)}
        return hint(**{key: build(item, hints[key]) for key, item in value.items()})
    if item_hint := getattr(hint, "__args__", [None])[-1]:
        if isinstance(value, list):
            return [build(item, item_hint) for item in value]
        return {key: build(item, item_hint) for key, item in value.items()}
    return load(copy.deepcopy(value), hint)


class Editor:
    """Makes each random change twice: to a part in some form, and to its whole JSON.

    It avoids what an author cannot tell from no change: putting back what looks like a part that
    was removed, and, without `swaps_twins`, reordering items that look alike.
    """

    def __init__(self, chance, swaps_twins):
        self.chance, self.swaps_twins, self.removed = chance, swaps_twins, []

    def edit(self, part, json, schema):
        chance = self.chance
        key = chance.choice(sorted(schema))
        inner, ours, theirs = schema[key], get(part, key), json.get(key)
        hint = hint_of(part, key)
        if key not in REQUIRED and isinstance(inner, set | dict) and chance.random() < 0.2:
            self.removed.append(key)
            put(part, key, None), put(json, key, None)
        elif isinstance(inner, set) or theirs is None:
            if key not in self.removed:
                value = generate(chance, inner)
                put(part, key, build(value, hint)), put(json, key, value)
        elif isinstance(inner, dict):
            self.edit(ours, theirs, inner)
        elif key == "parts" and theirs and "spares" in schema and json.get("spares"):
            self.removed.append(only(theirs[-1], inner[0]))
            get(part, "spares").insert(0, ours.pop()), json["spares"].insert(0, theirs.pop())
        else:
            self.edit_items(ours, theirs, inner[0], getattr(hint, "__args__", [Any])[-1])

    def edit_items(self, ours, theirs, schema, hint):
        chance, is_list = self.chance, isinstance(theirs, list)
        places = list(range(len(theirs)) if is_list else sorted(theirs))
        place = chance.choice(places) if places else None
        shown = [only(theirs[place], schema) for place in places]
        action = chance.choice(["add", "remove", "move", "clear", "inside", "inside", "inside"])
        if action == "add" or place is None:
            value, key = generate(chance, schema), f"k{chance.random()}"
            if not is_list:
                ours[key], theirs[key] = build(value, hint), value
            elif not any(alike(value, other) for other in self.removed):
                ours.insert(place or 0, build(value, hint)), theirs.insert(place or 0, value)
            return
        self.removed += shown
        if action == "inside" and isinstance(schema, dict):
            self.edit(ours[place], theirs[place], schema)
        elif self.swaps_twins or action != "move" or all(shown.count(one) == 1 for one in shown):
            for items in ours, theirs:
                if action == "clear":
                    items.clear()
                elif action != "move":
                    del items[place]
                elif is_list:
                    items.append(items.pop(place))
                else:
                    items[f"moved-{place}"] = items.pop(place)


def alike(one, other):
    """Say whether two items can look the same through a model, which fills in empty defaults."""
    if not (isinstance(one, dict) and isinstance(other, dict)):
        return False
    return all((one.get(key) or None) == (other.get(key) or None) for key in one | other)


def without_empties(value):
    if isinstance(value, dict):
        return {k: without_empties(v) for k, v in value.items() if v not in ([], {})}
    return list(map(without_empties, value)) if isinstance(value, list) else value


def dig(part, path):
    for key in path:
        part = get(part, key)
    return part


class Trial:
    """One random object, seen in one form."""

    def __init__(self, seed, form, verb, namespace):
        self.chance = chance = random.Random(f"{seed}/{form}")
        self.built_in, self.trimmed = form.startswith("pod"), "trimmed" in form
        self.whole_kind = DEPLOYMENT if self.built_in else GIZMO
        schema = POD if self.built_in else BODY
        partial = "model" in form or self.trimmed
        self.seen, hint = Picker(chance, 0.6 if partial else 1).pick(schema)
        if form == "trimmed-model":
            hint = Picker(chance, 1).pick(schema)[1]
        # Only `update` of a trimmed dict or `kubernetes` model cannot follow items by identity.
        # It sees only values, which say what happened only if that was a single change.
        by_value = verb == "update" and self.trimmed and "model" not in form
        self.editor, self.changes = (
            Editor(chance, not by_value),
            1 if by_value else chance.randint(1, 4),
        )
        body = generate(chance, schema)
        self.path = (
            ["spec", "template", "spec"] if self.built_in else [chance.choice(["spec", "status"])]
        )
        self.status = self.path == ["status"]
        metadata = {"name": f"o{seed}", "namespace": namespace}
        self.json = {"apiVersion": self.whole_kind.api_version, "kind": self.whole_kind.name}
        self.json |= {"metadata": metadata, self.path[0]: body}
        if self.built_in:
            labels, pod = {"a": "a"}, body | {"containers": [{"name": "a", "image": "a"}]}
            template = {"metadata": {"labels": labels}, "spec": pod}
            self.json["spec"] = {"selector": {"matchLabels": labels}, "template": template}
        for key in reversed(self.path[1:]):
            hint = model({key: (hint | None, None)})
        fields = {self.path[0]: (hint | None, None)}
        names = {"api_version": self.whole_kind.api_version, "kind": self.whole_kind.name}
        self.kind = self.whole_kind
        if "model" in form or "package" in form:
            self.kind = as_kind(
                model(fields, Resource, **names) if "model" in form else V1Deployment
            )

    def read(self, raw):
        """Decode the object as a cache would."""
        if not self.trimmed:
            meta, obj = self.kind.read(raw)
            return self.kind.unpack(self.kind.pack(obj, raw), meta.resource_version)

        def transform(obj):
            holder = dig(obj, self.path[:-1])
            json = only(dig(msgspec.json.decode(raw), self.path), self.seen)
            put(holder, self.path[-1], build(json, hint_of(holder, self.path[-1])))
            return obj

        meta, data = trim(self.kind, raw, transform)
        return self.kind.unpack(data, meta.resource_version)

    def change(self, obj, expected):
        for _ in range(self.changes):
            self.editor.edit(dig(obj, self.path), dig(expected, self.path), self.seen)

    async def run(self, client, verb):
        """Create the object and edit it. Return what it should then be."""
        first = await client.create(self.json)
        if self.status:
            first = await client.patch(first, {"status": self.json["status"]}, status=True)
        raw, expected = msgspec.json.encode(first), copy.deepcopy(first)
        obj = self.read(raw)
        if verb == "mutate":
            obj = self.kind.decode(raw)
            steps = mutation(self.kind, raw, obj)
            self.change(obj, expected)
            await client.patch(first, steps(), status=self.status)
        elif verb == "modify":
            await client.modify(obj, lambda new: self.change(new, expected), status=self.status)
        elif verb == "edit":
            async with client.edit(obj, status=self.status):
                self.change(obj, expected)
        else:
            self.change(obj, expected)
            await client.update(obj, status=self.status)
        return expected


@pytest.mark.usefixtures("gizmos")
@pytest.mark.parametrize("form", FORMS)
async def test_what_is_stored_is_the_same_edit_on_the_whole_json(client, namespace, form):
    refused = 0
    for seed in range(ROUNDS):
        verb = VERBS[seed % len(VERBS)]
        trial = Trial(seed, form, verb, namespace)
        try:
            expected = await trial.run(client, verb)
        except ConfigError:
            refused, expected = refused + 1, None
        stored = await client.get(trial.whole_kind, f"o{seed}", namespace)
        found = dig(stored, trial.path)
        meant = dig(expected or trial.json, trial.path)
        if trial.built_in:
            found, meant = (without_empties(only(side, POD)) for side in (found, meant))
        assert found == meant, f"seed {seed}, {verb}"
    assert refused <= (ROUNDS // 4 if "trimmed" in form else ROUNDS // 20)
