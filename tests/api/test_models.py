import enum
import re
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from kubernetes.client import models
from msgspec.json import encode

from netctl import ConfigError, DecodeError, Meta, Model, ObjectMeta, Quantity, Resource, kind, meta
from netctl.api import builtin
from netctl.api.codec import dump, load, shallow
from netctl.api.kinds import as_kind
from netctl.api.patch.edit import Edit
from netctl.api.versions import at_least


class Colour(enum.StrEnum):
    RED = "red"


class Spec(Model):
    host_names: list[str]
    tags: dict[str, list[str]] = {}
    colour: Colour | None = None
    mode: Literal["on", "off"] = "on"
    count: Annotated[int, Meta(ge=0)] = 0
    surge: int | str = ""


class Thing(Resource, api_version="example.com/v1"):
    spec: Spec


def read(**spec):
    return as_kind(Thing).decode(encode({"metadata": {"labels": None}, "spec": spec}))


def test_reading_is_as_tolerant_as_go():
    thing = read(hostNames=None, tags={"a": None}, colour="teal", mode="auto", count=-1, new=1)
    assert thing.spec == Spec(host_names=[], tags={"a": []}, colour="teal", mode="auto", count=-1)
    things = as_kind(Thing)
    assert things.unpack(things.pack(thing, b""), "") == thing


def test_a_kubernetes_model_reads_nulls_new_values_and_new_fields():
    spec = {"containers": None, "restartPolicy": "Sometimes", "fromTheFuture": 1}
    pod = as_kind(models.V1Pod).decode(encode({"spec": spec}))
    assert (pod.spec.containers, pod.spec.restart_policy) == ([], "Sometimes")


@pytest.mark.parametrize(
    ("model", "value", "message"),
    [
        (
            Thing,
            {"spec": {"hostNames": ["a", {"s3cret": 1}]}},
            r"spec\.hostNames\[1\] is of type dict",
        ),
        (Thing, {"spec": {"count": "s3cret"}}, r"spec\.count is of type str"),
        (Thing, {}, "spec is missing"),
        (models.V1Pod, {"spec": {"containers": [], "priority": "s3cret"}}, r"spec\.priority"),
    ],
)
def test_a_misfit_names_the_field_and_not_its_value(model, value, message):
    with pytest.raises(DecodeError, match=message) as caught:
        as_kind(model).decode(encode(value))
    assert "s3cret" not in str(caught.value)


@pytest.mark.parametrize(
    ("spec", "sent"),
    [
        pytest.param(Spec(host_names=[]), {}, id="zero-defaults-are-left-to-the-server"),
        pytest.param(Spec(host_names=[], count=0), {"count": 0}, id="given-zero"),
        pytest.param(Spec(host_names=[], tags={}), {"tags": {}}, id="given-empty"),
        pytest.param(Spec(host_names=[], surge=0), {"surge": 0}, id="zero-is-not-empty"),
        pytest.param(Spec(host_names=[], colour=None), {}, id="none"),
        pytest.param(read(hostNames=[], count=0).spec, {"count": 0}, id="read-zero"),
    ],
)
def test_what_is_sent_of_a_part(spec, sent):
    assert dump(spec) == {"hostNames": [], "mode": "on"} | sent


@pytest.mark.parametrize(
    ("use", "advice"),
    [
        (lambda: as_kind(Resource), "names no API"),
        (lambda: as_kind(models.V1Container), "not a kind"),
        (lambda: as_kind("ConfigMap"), "not a kind"),
        (lambda: meta({"metadata": {}}), "apiVersion"),
    ],
)
def test_what_is_no_kind_is_refused_with_advice(use, advice):
    with pytest.raises(ConfigError, match=advice):
        use()


def test_the_built_in_table_equals_the_servers_discovery(control_plane):
    groups = control_plane.request("GET", "/apis")["groups"]
    crds = control_plane.request("GET", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions")
    custom = {crd["spec"]["group"] for crd in crds["items"]}
    built_in = [g for g in groups if g["name"] not in custom and not g["name"].endswith(".test")]
    checked = 0
    for version in ["v1", *(v["groupVersion"] for group in built_in for v in group["versions"])]:
        root = f"/apis/{version}" if "/" in version else "/api/v1"
        for served in control_plane.request("GET", root)["resources"]:
            if "/" in served["name"]:
                continue
            name = version.rpartition("/")[2].capitalize() + served["kind"]
            classes = [found for found in dir(models) if found.endswith(name)]
            assert (version, served["kind"]) in map(builtin.identify, classes)
            ours = kind(version, served["kind"])
            assert (ours.plural, ours.namespaced) == (served["name"], served["namespaced"]), name
            checked += 1
    assert checked > 60


@given(st.integers(0, 10**30), st.integers(0, 10**30), st.text("0", max_size=2))
def test_versions_are_ordered_as_integers_of_any_size(one, other, zeros):
    assert at_least(f"{zeros}{one}", str(other)) == (one >= other)


@pytest.mark.parametrize(
    ("version", "wanted", "expected"),
    [
        pytest.param("1" + "0" * 5000, "9" * 5000, True, id="too-long-for-int"),
        pytest.param("abc", "abc", True, id="equal-text"),
        pytest.param("b", "a", False, id="text-has-no-order"),
        pytest.param("9", "", False, id="empty"),
        pytest.param("²²", "1", False, id="not-ascii"),
    ],
)
def test_other_versions(version, wanted, expected):
    assert at_least(version, wanted) is expected


def test_every_model_of_the_package_has_the_kind_that_its_api_serves():
    """The package's API classes are read as text, since importing them all takes a long time."""
    served = set()
    for path in Path(models.__file__).parent.with_name("api").glob("*_api.py"):
        served |= set(re.findall(r"resource_path='/apis?/([^']*)'", path.read_text()))
    files = Path(models.__file__).parent.glob("*.py")
    texts = [text for text in map(Path.read_text, files) if '"metadata": "V1ObjectMeta"' in text]
    whole = [re.search(r"^class (\w+)", t, re.M)[1] for t in texts if '"api_version": "str"' in t]
    subresources = {"V1Eviction", "V1Scale", "AuthenticationV1TokenRequest"}
    for name in {name for name in whole if "Discovery" not in name} - subresources:
        found = kind(*builtin.identify(name))
        scope = "namespaces/{namespace}/" if found.namespaced else ""
        assert f"{found.api_version}/{scope}{found.plural}" in served, name
        assert (
            found.namespaced
            or f"{found.api_version}/namespaces/{{namespace}}/{found.plural}" not in served
        )
    assert len(whole) > 90
    assert all(map(builtin.identify, subresources))


@pytest.mark.parametrize(
    ("model", "value"),
    [
        pytest.param(models.V1Node, {"status": {"images": [{"sizeBytes": "1"}]}}, id="deep"),
        pytest.param(models.V1Node, {"spec": {"taints": [{"timeAdded": "soon"}]}}, id="time"),
        pytest.param(models.V1Secret, {"data": {"a": []}}, id="binary"),
        pytest.param(Thing, {"spec": []}, id="own-shape"),
    ],
)
def test_a_misfit_is_noticed_at_its_event(model, value):
    with pytest.raises(DecodeError):
        as_kind(model).read(encode(value))


def test_a_kubernetes_model_reads_what_it_calls_required_as_none():
    raw = encode({"metadata": {"name": "a"}, "eventTime": None, "reason": "Pulled"})
    events = as_kind(models.EventsV1Event)
    event = events.decode(raw)
    assert (event.event_time, event.reason, event.kind) == (None, "Pulled", "Event")
    assert events.read(raw)[0].name == meta(event).name == "a"


@pytest.mark.parametrize(
    ("model", "json", "path"),
    [
        (models.V1Secret, {"data": {"a": "YQ=="}}, lambda obj: obj.data["a"]),
        (
            models.V1CertificateSigningRequest,
            {"spec": {"request": "YQ==", "signerName": "a"}},
            lambda obj: obj.spec.request,
        ),
    ],
)
def test_binary_data_of_a_kubernetes_model_is_base64_text_both_ways(model, json, path):
    obj = as_kind(model).decode(encode(json))
    assert path(obj) == "YQ=="
    assert dump(obj).items() >= json.items()


def test_bytes_in_a_kubernetes_model_are_refused_without_being_shown():
    with pytest.raises(ConfigError, match=r"V1Secret\.data .* string_data") as caught:
        dump(models.V1Secret(data={"word": b"s3cret"}))
    assert "s3cret" not in str(caught.value)


class Mixed(Resource, api_version="example.com/v1"):
    size: Quantity = Quantity("1Gi")
    every: list[timedelta] = []
    vlans: set[int] = set()
    by_number: dict[int, bytes] = {}
    resources: models.V1ResourceRequirements | None = None


def test_a_model_holds_more_than_json_and_an_edit_keeps_its_spelling():
    resources = {"limits": {"cpu": 1}, "fromTheFuture": 1}
    raw = encode(
        {
            "size": "1024Mi",
            "every": ["90m", "PT1S"],
            "byNumber": {"1": "YQ=="},
            "resources": resources,
        }
    )
    mixed = as_kind(Mixed).decode(raw)
    assert (mixed.size, mixed.by_number) == (Quantity("1Gi"), {1: b"a"})
    assert mixed.resources.limits == {"cpu": "1"}
    edit = Edit(mixed)
    mixed.every.append(timedelta(seconds=1.5))
    mixed.vlans |= {16, 8}
    mixed.resources.limits["memory"] = Quantity("1.5Gi")
    assert edit.patch() == {
        "every": ["90m", "PT1S", "1.5s"],
        "vlans": [8, 16],
        "resources": {"limits": {"memory": "1536Mi"}},
    }


@given(st.timedeltas())
def test_a_duration_is_read_as_it_was_written(length):
    assert load(dump(length), timedelta) == length


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("0", 0), ("1h30m", 5400), ("-.5s", -0.5), ("+1.ms", 0.001), ("2\u00b5s", 2e-6)],
)
def test_durations_are_read_as_go_reads_them(text, seconds):
    assert load(text, timedelta).total_seconds() == seconds


@pytest.mark.parametrize("text", ["", "1", "1d", "1h 2m", "1h-2m", "9" * 30 + "h"])
def test_what_is_no_duration_is_a_misfit(text):
    with pytest.raises(DecodeError):
        load(text, timedelta)


@pytest.mark.parametrize("form", [Thing, models.V1ConfigMap, kind("v1", "ConfigMap")])
def test_metadata_reads_the_same_in_every_form(form):
    owner = {"apiVersion": "v1", "kind": "Pod", "name": "p", "uid": "1", "controller": True}
    metadata = {"name": "a", "labels": {"a": "b"}, "annotations": None, "generation": 2}
    metadata |= {"ownerReferences": [owner], "deletionTimestamp": "2020-01-01T00:00:00Z"}
    raw = encode({"metadata": metadata, "spec": {"hostNames": []}})
    assert (
        meta(as_kind(form).decode(raw)) == as_kind(form).read(raw)[0] == load(metadata, ObjectMeta)
    )


def test_a_dict_that_was_cut_off_for_its_depth_is_a_misfit():
    raw = b'{"metadata":{},"spec":' + b"[" * 300 + b"]" * 300 + b"}"
    with pytest.raises(DecodeError, match="too deeply"):
        kind("v1", "Pod").read(shallow(raw))


@pytest.mark.parametrize(
    ("value", "sent"),
    [
        pytest.param([True, 1, 1.5, None], [True, 1, 1.5, None], id="plain"),
        pytest.param(("a",), ["a"], id="tuple"),
        pytest.param({16, 8}, [8, 16], id="set"),
        pytest.param({1: b"a"}, {"1": "YQ=="}, id="number-key-and-bytes"),
        pytest.param(Quantity("0.5"), "500m", id="quantity"),
        pytest.param(timedelta(minutes=90), "1h30m0s", id="duration"),
        pytest.param(
            Spec(host_names=[], count=0), {"hostNames": [], "mode": "on", "count": 0}, id="own"
        ),
        pytest.param(models.V1EnvVar(name="a"), {"name": "a"}, id="package"),
    ],
)
def test_a_dict_is_dumped_as_a_copy_whatever_it_holds(value, sent):
    given = {"spec": {"field": value}}
    assert dump(given) == {"spec": {"field": sent}}
    assert dump(given)["spec"] is not given["spec"]


def test_empty_metadata_is_not_sent_even_if_it_was_given():
    given = ObjectMeta(name="a", namespace="", resource_version="", labels={}, finalizers=[])
    assert dump(given) == {"name": "a"}
