"""`Quantity` parses, spells, compares and adds as the API server's own type does."""

import copy
import random
from decimal import Decimal

import pytest

import netctl
from netctl.api.quantity import Quantity


@pytest.mark.parametrize(
    ("given", "spelt"),
    [
        pytest.param("0.5", "500m", id="fraction"),
        pytest.param("1.5Gi", "1536Mi", id="binary-fraction"),
        pytest.param("0.5Ki", "512", id="small-binary"),
        pytest.param("-0.1n", "-1n", id="rounded-away-from-zero"),
        pytest.param("16Ei", "9223372036854775807", id="capped"),
        pytest.param("12e4", "120e3", id="exponent"),
        pytest.param("1000E", "1e21", id="beyond-the-last-suffix"),
        pytest.param("-0Gi", "0", id="zero"),
        pytest.param(2000, "2k", id="int"),
        pytest.param(1e-6, "1u", id="float"),
        pytest.param(Decimal("1.10"), "1100m", id="decimal"),
    ],
)
def test_spelling(given, spelt):
    assert str(Quantity(given)) == spelt


NOT_QUANTITIES = ["", "1K", "1GB", "1 Gi", "1mi", "1e1.5", "1,5", "\u0661", "0x10", "1_0"]


@pytest.mark.parametrize(
    "given", [*NOT_QUANTITIES, "1\n", "1e9999999", "9" * 101, True, float("inf")]
)
def test_what_is_no_quantity(given):
    with pytest.raises(ValueError, match="is not a quantity such as"):
        Quantity(given)


def test_arithmetic():
    sizes = [Quantity("1Gi"), Quantity("512Mi")]
    assert str(sum(sizes)) == str(sum(sizes, Quantity())) == "1536Mi"
    assert (str(3 * sizes[1]), str(Quantity("100m") * 1.1)) == ("1536Mi", "110m")
    assert (str(1 - Quantity("250m")), str(sizes[1] - sizes[0])) == ("750m", "-512Mi")
    assert Quantity("1G") < sizes[0] == copy.deepcopy(sizes[0]) == 2**30
    assert len({Quantity("1"), Quantity("1000m"), 1}) == 1
    small = Quantity("1500u")
    assert (small.value, small.milli_value, (-small).value, float(small)) == (1, 2, -1, 0.0015)
    with pytest.raises(TypeError):
        assert small < "1"


def random_text(rng):
    def digits():
        return "".join(rng.choices("0001245789", k=rng.choice([1, 1, 2, 3, 4, 7, 12])))

    number = rng.choice(["{}", "{}", "{}.{}", ".{}", "{}."]).format(digits(), digits())
    suffix = rng.choice(["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei", *"numkMGTPE", "e{}", "E{:+}"])
    return rng.choice(["", "", "+", "-"]) + number + suffix.format(rng.randint(-15, 15))


async def spelt_by_the_server(client, namespace, texts):
    """Have Go parse and print each text. Unlike a container's resources, these are not rounded."""
    volumes = [{"name": f"v{i}", "emptyDir": {"sizeLimit": text}} for i, text in enumerate(texts)]
    spec = {"containers": [{"name": "a", "image": "a"}], "volumes": volumes}
    metadata = {"generateName": "a", "namespace": namespace}
    obj = {"apiVersion": "v1", "kind": "PodTemplate", "metadata": metadata}
    stored = await client.create(obj | {"template": {"spec": spec}})
    return [volume["emptyDir"]["sizeLimit"] for volume in stored["template"]["spec"]["volumes"]]


async def test_the_server_parses_and_spells_alike(client, namespace):
    rng = random.Random(1)
    texts = [random_text(rng).lstrip("-") for _ in range(2000)]
    texts = [text for text in texts if Quantity(text) < 10**21]  # beyond that Go drops the suffix
    ours = [str(Quantity(text)) for text in texts]
    theirs = await spelt_by_the_server(client, namespace, texts)
    assert await spelt_by_the_server(client, namespace, ours) == ours
    for text, our, their in zip(texts, ours, theirs, strict=True):
        # Go keeps some spellings that are not canonical, such as +1 and 1.500.
        assert their in (our, text), text
    for text in NOT_QUANTITIES:
        with pytest.raises(netctl.ApiError, match="quantit"):
            await spelt_by_the_server(client, namespace, [text])


async def test_the_server_compares_and_adds_alike(control_plane, client, namespace):
    a, b = "quantity(self.a)", "quantity(self.b)"
    rules = [
        f"{a}.compareTo({b}) == self.order",
        f"{a}.add({b}).compareTo(quantity(self.sum)) == 0",
        f"{a}.sub({b}).compareTo(quantity(self.difference)) == 0",
    ]
    text = {"type": "string", "maxLength": 100}
    case = {
        "type": "object",
        "properties": dict.fromkeys(("a", "b", "sum", "difference"), text)
        | {"order": {"type": "integer"}},
        "x-kubernetes-validations": [{"rule": rule} for rule in rules],
    }
    cases = {"type": "array", "maxItems": 1000, "items": case}
    schema = {"openAPIV3Schema": {"type": "object", "properties": {"cases": cases}}}
    control_plane.install_crds(
        {
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": "sums.quantity.example.com"},
            "spec": {
                "group": "quantity.example.com",
                "scope": "Namespaced",
                "names": {"kind": "Sum", "plural": "sums"},
                "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
            },
        }
    )
    rng, rows = random.Random(2), []
    for _ in range(1000):
        first = random_text(rng)
        second = random_text(rng) if rng.random() < 0.9 else str(Quantity(first))
        x, y = Quantity(first), Quantity(second)
        results = {"sum": str(x + y), "difference": str(x - y), "order": (x > y) - (x < y)}
        rows.append({"a": first, "b": second} | results)
    metadata = {"generateName": "a", "namespace": namespace}
    obj = {"apiVersion": "quantity.example.com/v1", "kind": "Sum", "metadata": metadata}
    await client.create(obj | {"cases": rows})
    with pytest.raises(netctl.Invalid, match="failed rule"):
        await client.create(obj | {"cases": [rows[0] | {"order": 2}]})
