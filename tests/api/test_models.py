import enum
from typing import Annotated, Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from kubernetes.client import models
from msgspec.json import encode

from netctl import ConfigError, DecodeError, Meta, Model, Resource, kind, meta
from netctl.api import builtin
from netctl.api.codec import dump
from netctl.api.kinds import as_kind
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
        (Thing, {"spec": {"hostNames": ["a", {"s3cret": 1}]}}, r"spec\.hostNames\[1\] is a dict"),
        (Thing, {"spec": {"count": "s3cret"}}, r"spec\.count is a str"),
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
