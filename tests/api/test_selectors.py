import random

import pytest

from netctl import ApiError, ConfigError, Selector
from netctl.api.kinds import as_kind
from netctl.api.selectors import field_selector
from netctl.client.lists import snapshot
from tests.support.kinds import ConfigMap, config_map

LABELS = [{}, {"a": ""}, {"a": "1"}, {"a": "x", "in": "in"}, {"a": "10", "p.q/b": "x"}, {"in": "2"}]


def some_selector(chance):
    def value():
        return chance.choice(["1", "2", "x", "in", "", "010"])

    def term():
        key = chance.choice(["a", "a", "in", "p.q/b"])
        values = [part for _ in range(chance.randint(1, 3)) for part in (",", value())][1:]
        return chance.choice(
            [
                [key],
                ["!", key],
                [key, chance.choice(["=", "==", "!=", "<", ">"]), value()],
                [key, chance.choice([" in", " notin"]), "(", *values, ")"],
            ]
        )

    tokens = [token for _ in range(chance.randint(1, 2)) for token in (",", *term())][1:]
    if chance.random() < 0.4:
        at = chance.randrange(len(tokens))
        junk = chance.choice([*",()!=<-_/.é\f\xa0", "", "A/b", "x" * 64, "9" * 19, "notin"])
        tokens[at : at + chance.randint(0, 1)] = [junk]
    return "".join(token + chance.choice(["", "", "", " ", "\t"]) for token in tokens)


async def test_parsing_and_matching_equal_the_servers(client, namespace):
    for number, labels in enumerate(LABELS):
        await client.create(config_map(namespace, str(number), labels))

    async def ask(text):
        path, params = f"/api/v1/namespaces/{namespace}/configmaps", {"labelSelector": text}
        try:
            found, _ = await snapshot(client.transport, path, as_kind(ConfigMap), params)
        except ApiError:
            return None
        return [obj.metadata.labels for obj in found]

    chance, differences, valid = random.Random(0), [], 0
    for text in sorted({some_selector(chance) for _ in range(400)} | {"", " ", "\f", "a in (x,,)"}):
        try:
            selector = Selector.of(text)
        except ConfigError:
            ours = None
        else:
            ours, valid = list(filter(selector.matches, LABELS)), valid + 1
            assert Selector.of(str(selector)) == selector
            assert await ask(str(selector)) == ours, text
        # The server trips over `(x,,)`, though not `(x,)` or `(x,,,)`. We send it as `(,x)`.
        if (theirs := await ask(text)) != ours and ",,)" not in "".join(text.split()):
            differences.append((text, ours, theirs))
    assert differences == []
    assert 100 < valid < 350


@pytest.mark.parametrize("labels", [{"a": "x,b=y"}, {"a,b": "x"}, {"a": None}, {"a": 1}, {"": "x"}])
def test_a_mapping_cannot_smuggle_in_terms(labels):
    with pytest.raises(ConfigError, match="label"):
        Selector.of(labels)


async def test_a_field_selectors_values_stay_values(client, namespace):
    await client.create(config_map(namespace, "a"))
    assert field_selector({"b": "x\\,=", "a": "1"}) == r"a=1,b=x\\\,\="
    assert await client.list(ConfigMap, namespace, fields={"metadata.name": "a"})
    hostile = {"metadata.name": f"a,metadata.namespace={namespace}"}
    assert await client.list(ConfigMap, namespace, fields=hostile) == []
