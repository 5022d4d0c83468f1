"""No JSON value, in any field that a rule reads, makes a rule raise."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from netctl import webhooks
from netctl.admission import KnownObjects
from tests.support import admission as samples
from tests.support.admission import edited

IC = "spec.provider.infrastructureConfig"
FULL_SHOOT = edited(
    samples.shoot(),
    {
        f"{IC}.dualStack.enabled": True,
        f"{IC}.networks.vpc.id": None,
        f"{IC}.networks.vpc.useCustomRouteTable": True,
        f"{IC}.networks.vpc.gardenerManagedNATGateway": True,
        f"{IC}.networks.zones[0].worker": "10.8.9.0/24",
        f"{IC}.networks.zones[0].ipv6CidrBlock": 9,
        f"{IC}.networks.zones[0].natGateway.eipAllocationID": "eip-1",
        "spec.provider.controlPlaneConfig.cloudControllerManager.featureGates.AllBeta": True,
        "spec.provider.controlPlaneConfig.csi.enableADController": True,
        "spec.provider.workers[0].dataVolumes": [{"name": "data", "type": "ssd", "size": "1Gi"}],
        "spec.provider.workers[0].providerConfig": {},
        "spec.provider.workers[0].updateStrategy": "AutoInPlaceUpdate",
    },
)
NEWER = {"spec.secretBindingName": None, "spec.credentialsBindingName": "account"}
# The object under review, then those that it refers to.
WORLDS = {
    "ipaddress": [samples.address(), samples.claim()],
    "shoot": [FULL_SHOOT, samples.secret_binding(), samples.secret() | {"stringData": {"a": "b"}}],
    "newer-binding": [edited(FULL_SHOOT, NEWER), samples.credentials_binding(), samples.secret()],
}
ODD = [None, True, 0, -1, 10**40, 1.5, "", "x", "\n\x00é", "::/0", [], [None], [[]], {}, {"": {}}]
JSON = st.recursive(
    st.sampled_from(ODD) | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=5,
)


def paths(value, path=""):
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield f"{path}{key}"
            yield from paths(item, f"{path}{key}.")


def places(world):
    return [path for path in paths(world) if path not in ("0.kind", "0.apiVersion") and "." in path]


async def check_every_way(world, changed):
    lookup = KnownObjects(changed[1:], complete=True)
    good, odd = world[0], changed[0]
    for new, old in ((odd, None), (odd, good), (good, odd), (odd, odd)):
        found = await webhooks.check(new, lookup, old)
        assert all(error.field and str(error).isprintable() for error in found.errors)


@pytest.mark.parametrize("world", WORLDS.values(), ids=WORLDS)
async def test_each_type_in_each_field(world):
    found = await webhooks.check(world[0], KnownObjects(world[1:]))
    assert (found.errors, found.skipped) == ([], [])
    for path in places(world):
        for value in ODD:
            await check_every_way(world, edited(world, {path: value}))


@pytest.mark.parametrize("name", WORLDS)
@settings(max_examples=150)
@given(data=st.data())
async def test_any_values_in_several_fields(name, data):
    world = WORLDS[name]
    changes = data.draw(
        st.dictionaries(st.sampled_from(places(world)), JSON, min_size=1, max_size=4)
    )
    # A part is changed before what holds it.
    await check_every_way(world, edited(world, dict(sorted(changes.items(), reverse=True))))
