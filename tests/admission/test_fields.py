import datetime

import pytest

import netctl
from netctl.admission import MAX_ITEMS, Field, Findings, Reason, comparable, decode
from netctl.api.validation.fields import MAX_FINDINGS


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
