"""Conversion with no server: what survives a trip through another version, edited or not."""

import random

import pytest

import netctl
from netctl.admission.conversion.bounds import out_of_bounds
from netctl.admission.conversion.partial import without_defaults
from netctl.admission.conversion.steps import ANNOTATION, ConversionFailed
from netctl.testing import check_round_trips
from tests.support.admission import edited, resource
from tests.support.versions import GROUP, Spec, declare

V1, BETA, ALPHA = (f"{GROUP}/{version}" for version in ("v1", "v1beta1", "v1alpha1"))
MANAGER, Proxy, Beta, _ = declare()
[KIND] = MANAGER.program.servers[0].registration("default").versioned
WEB, ADMIN = {"name": "web", "number": 443}, {"name": "admin", "number": 81}
PORTS = [WEB | {"tls": True}, ADMIN | {"tls": False}]


def proxy(**spec):
    spec = {"hosts": ["one", "two"], "replicas": 1, "ports": PORTS} | spec
    return resource(V1, "Proxy", "a", spec=spec, status={"seen": 0})


def ports(obj):
    return [(port["name"], port["number"], port.get("tls", False)) for port in obj["spec"]["ports"]]


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        pytest.param([ADMIN, WEB], [("admin", 81, False), ("web", 443, True)], id="moved"),
        pytest.param([ADMIN], [("admin", 81, False)], id="removed"),
        pytest.param([WEB | {"number": 1}], [("web", 1, True)], id="edited"),
        pytest.param(
            [WEB | {"name": "new"}, ADMIN],
            [("new", 443, False), ("admin", 81, False)],
            id="a-new-item-inherits-nothing",
        ),
    ],
)
def test_list_items_keep_their_own_fields(written, expected):
    old = edited(KIND.convert(proxy(), BETA), {"spec.ports": written})
    assert ports(KIND.convert(old, V1)) == expected


def test_metadata_is_out_of_the_functions_reach():
    obj = proxy(notes="n")
    obj["metadata"] |= {"labels": {"a": "b"}, "annotations": {"c": "d"}, "managedFields": [{}]}
    old = KIND.convert(obj, BETA)
    assert list(old["metadata"]["annotations"]) == ["c", f"{ANNOTATION}v1"]
    assert KIND.convert(old, V1)["metadata"] == obj["metadata"]


def test_an_object_that_fits_both_versions_gets_no_annotation():
    assert "annotations" not in KIND.convert(proxy(hosts=["one"], ports=[]), BETA)["metadata"]


def test_a_field_of_a_newer_model_survives():
    assert KIND.convert(KIND.convert(proxy(later=[1]), ALPHA), V1)["spec"]["later"] == [1]


@pytest.mark.parametrize(
    "text",
    [
        pytest.param("{", id="not-json"),
        pytest.param("zlib:AAAA", id="not-deflated"),
        pytest.param('{"original":{"spec":{"notes":3}},"returned":{}}', id="wrong-type"),
        pytest.param('{"original":{"spec":{"replicas":9}},"returned":{"spec":{"replicas":1}}}'),
        pytest.param('{"original":{"metadata":{"name":"b"}},"returned":{}}', id="metadata"),
    ],
)
def test_a_made_up_annotation_changes_nothing_that_the_writer_sees(text):
    old = resource(BETA, "Proxy", "a", spec={"host": "one", "copies": 1})
    forged = old | {"metadata": old["metadata"] | {"annotations": {f"{ANNOTATION}v1": text}}}
    assert KIND.convert(forged, V1) == KIND.convert(old, V1)


def test_the_annotation_is_no_way_past_the_stored_versions_bounds():
    old = KIND.convert(proxy(weight=100), BETA)
    assert KIND.convert(old, V1)["spec"]["weight"] == 100
    annotations, key = old["metadata"]["annotations"], f"{ANNOTATION}v1"
    annotations[key] = annotations[key].replace("100", "101")
    with pytest.raises(ConversionFailed, match=f'"spec.weight" is invalid, so write it as {V1}'):
        KIND.convert(old, V1)


KEYED = {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"]}


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        pytest.param({"enum": ["a"]}, "a", "b", id="enum"),
        pytest.param({"pattern": "^a$"}, "a", "a\n", id="final-newline"),
        pytest.param({"pattern": r"^\d$"}, "1", "\u0661", id="ascii-digits"),
        pytest.param({"minimum": 0, "exclusiveMinimum": True}, 0.5, 0, id="exclusive"),
        pytest.param({"multipleOf": 4}, 8, 6, id="multiple"),
        pytest.param({"items": {"maxLength": 1}}, ["a", None], ["a", "bc"], id="item"),
        pytest.param({"additionalProperties": {"maxItems": 0}}, {"a": []}, {"a": [1]}, id="map"),
        pytest.param(KEYED, [WEB, ADMIN], [WEB, WEB | {"number": 1}], id="repeated-key"),
    ],
)
def test_bounds(schema, good, bad):
    assert not list(out_of_bounds(good, schema))
    assert list(out_of_bounds(bad, schema))


def test_a_large_field_is_compressed_and_one_past_the_limit_refuses_writes():
    large = proxy(notes="ab" * 300_000)
    assert KIND.convert(KIND.convert(large, BETA), V1)["spec"]["notes"] == large["spec"]["notes"]
    old = KIND.convert(proxy(notes=random.Random(1).randbytes(300_000).hex()), BETA)
    assert old["spec"]["host"] == "one"
    with pytest.raises(ConversionFailed, match=f"write it as {V1}"):
        KIND.convert(old, V1)


def test_what_is_missing_stays_missing_and_the_rest_is_converted():
    old = resource(BETA, "Proxy", "a", spec={"copies": 2})
    stored = KIND.convert(old, V1)
    assert stored == resource(V1, "Proxy", "a", spec={"replicas": 2})
    assert KIND.convert(stored, BETA) == old


def test_a_null_is_no_default():
    schema = {"properties": {"size": {"default": 1}}}
    assert without_defaults({"size": 1, "any": {"a": None}}, schema) == {"any": {"a": None}}


def test_an_object_that_does_not_fit_comes_back_whole():
    old = resource(BETA, "Proxy", "a", spec={"host": 3, "copies": 2})
    stored = KIND.convert(old, V1)
    assert "spec" not in stored
    assert KIND.convert(stored, BETA)["spec"] == old["spec"]


class Zones(netctl.Resource, api_version=f"{GROUP}/v2", crd=True):
    zones: list[str] = []
    note: str = ""


class Zone(netctl.Resource, api_version=f"{GROUP}/v1", kind="Zones"):
    zone: str = ""


def zones(to_stored=lambda old: Zones(zones=[old.zone] if old.zone else [])):
    manager = netctl.Manager("zones")
    netctl.Webhooks(manager).convert(
        Zone, Zones, to_stored=to_stored, from_stored=lambda new: Zone(zone="".join(new.zones[:1]))
    )
    return manager


def test_a_kept_value_never_overrules_an_edit():
    [kind] = zones().program.servers[0].registration("default").versioned
    old = kind.convert(resource(f"{GROUP}/v2", "Zones", "a", zones=["a", "b"], note="n"), V1)
    stored = kind.convert(old | {"zone": ""}, f"{GROUP}/v2")
    assert (stored.get("zones", []), stored["note"]) == ([], "n")


def test_a_function_need_not_take_a_stand_in_if_there_is_nothing_to_convert(monkeypatch):
    monkeypatch.setattr("netctl.admission.conversion.partial._STRINGS", {"": ["boom"] * 2})
    assert "spec" not in KIND.convert(resource(BETA, "Proxy", "a"), V1)
    with pytest.raises(KeyError):
        KIND.convert(resource(BETA, "Proxy", "a", spec={"copies": 2}), V1)


def test_the_check_passes_sound_functions():
    check_round_trips(MANAGER, lossy=["spec.legacy"], examples=25)


@pytest.mark.parametrize(
    ("to_stored", "error", "text"),
    [
        pytest.param(lambda old: Zones(), AssertionError, "back changes zone:", id="forgotten"),
        pytest.param(lambda old: Zones(zones=[old.zone[0]]), IndexError, "index", id="raises"),
        pytest.param(lambda old: old, ConversionFailed, "returned Zone, not Zones", id="type"),
    ],
)
def test_the_check_finds_faulty_functions(to_stored, error, text):
    with pytest.raises(error, match=text):
        check_round_trips(zones(to_stored))


def test_the_check_finds_a_result_out_of_bounds():
    manager = netctl.Manager("proxies")
    netctl.Webhooks(manager).convert(
        Beta,
        Proxy,
        to_stored=lambda old: Proxy(spec=Spec(hosts=[])),
        from_stored=lambda new: Beta(),
    )
    with pytest.raises(AssertionError, match=r"invalid at spec\.hosts"):
        check_round_trips(manager)


@pytest.mark.parametrize(
    ("version", "stored", "text"),
    [
        pytest.param(Zones, Zone, "with crd=True", id="swapped"),
        pytest.param(Zone, Proxy, 'with kind="Proxy"', id="another-kind"),
        pytest.param(Zones, Zones, "a version of its own", id="same-version"),
        pytest.param(netctl.kind(V1, "Zones"), Zones, "netctl.Resource class", id="dicts"),
    ],
)
def test_a_wrong_declaration_is_explained(version, stored, text):
    webhooks = netctl.Webhooks(netctl.Manager("wrong"))
    with pytest.raises(netctl.ConfigError, match=text):
        webhooks.convert(version, stored, to_stored=str, from_stored=str)
