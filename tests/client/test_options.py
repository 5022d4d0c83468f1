"""Options that hold for every writing verb: field validation and dry runs."""

import pytest

from netctl import Invalid, Ref, kind
from tests.support.kinds import ConfigMap, config_map

SECRET = kind("v1", "Secret")


def secret(namespace, **fields):
    metadata = {"name": "a", "namespace": namespace}
    return {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, **fields}


@pytest.mark.parametrize("verb", ["create", "apply", "patch"])
async def test_an_unknown_field_is_named_and_no_value_is(client, namespace, verb):
    fields = {"stringData": {"key": "hunter2" * 1000}, "imutable": True}
    if verb == "patch":
        writing = client.patch(await client.create(secret(namespace)), fields)
    else:
        writing = getattr(client, verb)(secret(namespace, **fields))
    with pytest.raises(Invalid, match='unknown field "imutable"') as caught:
        await writing
    assert [cause.field for cause in caught.value.causes] == ["imutable"]
    assert "hunter2" not in caught.value.message


async def test_a_lenient_client_lets_the_server_drop_it(client, namespace):
    stored = await client.view(field_validation="Warn").create(secret(namespace, imutable=True))
    assert "imutable" not in stored


async def test_a_dry_run_answers_but_stores_and_reports_nothing(client, namespace):
    stored = await client.create(config_map(namespace, "a", size="1"))
    writes = []
    dry = client.view(on_write=writes.append).dry_run()
    with client.reporting_writes(writes.append):
        assert (await dry.create(config_map(namespace, "b"))).metadata.uid
        assert (await dry.apply(config_map(namespace, "a", size="2"))).data == {"size": "2"}
        assert (await dry.patch(stored, {"data": {"size": "3"}})).data == {"size": "3"}
        changed = await dry.modify(Ref(ConfigMap, "a", namespace), lambda obj: obj.data.clear())
        assert changed.data == {}
        assert await dry.delete(stored)
    assert writes == []
    assert await client.list(ConfigMap, namespace) == [stored]
