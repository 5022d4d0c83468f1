import datetime
from typing import Annotated, Any, Literal

import pytest

import netctl
from netctl.admission import MAX_ITEMS, Field, Findings, Reason, check_fields, comparable, decode
from netctl.api.validation.findings import MAX_FINDINGS


def test_a_path_names_keys_and_positions():
    field = Field({"spec": {"ports": [{"name": "web"}]}}, Findings())["spec"]["ports"][0]["name"]
    assert (field.path, field.string()) == ("spec.ports[0].name", "web")


@pytest.mark.parametrize("root", [None, {}, {"a": None}, {"a": []}, {"a": [None]}])
def test_below_what_is_absent_all_is_absent(root):
    field = Field(root, Findings())["a"][0]["b"]
    assert (field.string(), field.absent, field.empty) == (None, True, True)
    assert field.findings.errors == []


@pytest.mark.parametrize(
    ("value", "found"),
    [
        (True, "a boolean"),
        (1.0, "a decimal number"),
        ("1", "a string"),
        (datetime.date(2020, 1, 1), "a date"),
    ],
)
def test_only_an_integer_is_an_integer(value, found):
    field = Field({"n": value}, Findings())["n"]
    assert field.integer() is None
    assert list(map(str, field.findings.errors)) == [f"n: must be an integer, not {found}"]


def test_one_wrong_type_is_one_error_and_hides_what_is_below():
    root = Field({"spec": []}, Findings())
    assert not root["spec"]["a"].absent
    assert not root["spec"]["b"]["c"].empty
    assert [error[:2] for error in root.findings.errors] == [("spec", Reason.INVALID)]


def test_errors_are_bounded_and_safe_to_print():
    root = Field([0] * 5000, Findings())
    visited = [item["x" * 5000].path for item in root]
    assert len(visited) == len(root.findings.errors) == MAX_FINDINGS
    root = Field(None, Findings())
    root["\x1b[2J" + "x" * 5000].invalid("two\nlines")
    assert str(root.findings.errors[0]).isprintable()
    assert len(str(root.findings.errors[0])) < 1100


@pytest.mark.parametrize(("size", "errors"), [(MAX_ITEMS, 0), (MAX_ITEMS + 1, 1)])
def test_an_overlong_list_is_refused_unread(size, errors):
    root = Field([0] * size, Findings())
    assert len(list(root)) == (0 if errors else size)
    assert len(root.findings.errors) == errors


def test_values_compare_as_json():
    assert comparable({"a": [{"b": None}], "n": 1}) == comparable({"n": 1.0, "a": [{}]})
    assert comparable([True]) != comparable([1])


class Port(netctl.Model):
    port_number: int = 0


class Settings(netctl.Model):
    ports: list[Port] = []
    by_name: dict[str, Port] | None = None
    anything: dict = {}


@pytest.mark.parametrize(
    ("value", "key"),
    [
        pytest.param({"extra": None}, "extra", id="null"),
        pytest.param({"ports": [{}, {"portnumber": 1}]}, r"ports\[1\].portnumber", id="in-a-list"),
        pytest.param({"byName": {"web": {"x": "hush"}}}, "byName.web.x", id="in-a-map"),
    ],
)
def test_only_strict_decoding_minds_an_unknown_key(value, key):
    assert isinstance(decode(value, Settings), Settings)
    with pytest.raises(netctl.DecodeError, match=f'^unknown key "{key}"$'):
        decode(value, Settings, strict=True)


def test_strict_decoding_takes_nulls_and_free_form_parts():
    value = {"ports": None, "anything": {"a": {"b": 1}}}
    assert decode(value, Settings, strict=True) == Settings(anything={"a": {"b": 1}})


def test_dotted_paths_and_keys_that_hold_dots():
    field = Field({"metadata": {"labels": {"a.b/c": "x"}}}).at("metadata.labels").entry("a.b/c")
    assert (field.path, field.string()) == ('metadata.labels["a.b/c"]', "x")


class Listener(netctl.Model):
    host_name: str
    port: Annotated[int, netctl.Meta(ge=1)] | None = None
    protocol: Literal["TCP", "UDP"] = "TCP"
    settings: Settings | None = None


def even(field):
    if (field.integer() or 0) % 2:
        field.error("Odd", "must be even")


TABLE = {"listeners": [Listener], "count": even, "labels": dict[str, str], "free": Any}


@pytest.mark.parametrize(
    ("listener", "error"),
    [
        pytest.param({}, ".hostName: is required", id="missing"),
        pytest.param(None, ": must not be empty", id="null-item"),
        pytest.param([], ": must be an object, not a list", id="wrong-type"),
        pytest.param({"hostName": "a", "port": 0}, ".port: must be at least 1", id="bound"),
        pytest.param(
            {"hostname": "a"},
            '.hostname: is not a known field; did you mean "hostName"?',
            id="misspelt-is-not-also-missing",
        ),
        pytest.param(
            {"hostName": "a", "ports": []},
            ".ports: is not a known field; did you mean to indent it under settings?",
            id="misplaced",
        ),
        pytest.param(
            {"hostName": "a", "protocol": "tcp"},
            '.protocol: "tcp" is none of TCP, UDP; did you mean "TCP"?',
            id="choice",
        ),
    ],
)
def test_one_mistake_against_a_model_is_one_error(listener, error):
    root = Field({"listeners": [listener]})
    check_fields(root, TABLE)
    assert list(map(str, root.findings)) == [f"listeners[0]{error}"]


def test_a_table_takes_functions_and_its_own_report_of_unknown_keys():
    root = Field({"count": 3, "labels": {"a": []}, "free": {"x": 1}, "other": 1})
    check_fields(root, TABLE, unknown=lambda field: field.warn("is ignored"))
    assert [(f.field, f.reason, f.level) for f in root.findings] == [
        ("count", "Odd", "error"),
        ("labels.a", Reason.INVALID, "error"),
        ("other", "", "warning"),
    ]
