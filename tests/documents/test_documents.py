"""Files as people save them give the same objects, and bad ones a line and a cause."""

import io
import json
import sys

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from netctl import ConfigError, documents
from netctl.documents import Unreadable, builder, read_documents, read_objects, read_values, to_yaml

HEAD = "apiVersion: example.com/v1\nkind: Thing\nmetadata: {name: a}\n"
THING = {"apiVersion": "example.com/v1", "kind": "Thing", "metadata": {"name": "a"}}
JSON = json.dumps(THING)


@pytest.fixture
def saved(tmp_path):
    def save(content, name="file.yaml"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return str(path)

    return save


def listed(kind, items):
    return json.dumps({"apiVersion": "example.com/v1", "kind": kind, "items": items})


TWO_THINGS = {
    "documents": f"{HEAD}---\n{HEAD}",
    "empty-documents": f"---\n# none\n---\n{HEAD}...\n---\n\n--- # more\n{HEAD}---\n",
    "crlf": f"{HEAD}---\n{HEAD}".replace("\n", "\r\n"),
    "joined-with-marks": f"\ufeff{HEAD}---\n\ufeff{HEAD}",
    "utf-16": f"{HEAD}---\n{HEAD}".encode("utf-16"),
    "json-stream": f"\ufeff{JSON}\r\n{JSON}",
    "json-with-tabs": json.dumps(json.loads(listed("List", [THING, THING])), indent="\t"),
    "json-documents": f"{JSON}\n---\n{JSON}",
    "flow-style": "{apiVersion: example.com/v1, kind: Thing, metadata: {name: a}}\n---\n" + HEAD,
    "nested-lists": listed("List", [THING, json.loads(listed("List", [THING]))]),
    "typed-list": listed("ThingList", [THING, {"metadata": {"name": "a"}}]),
    "empty-lists": listed("List", None) + listed("List", []) + JSON + JSON,
}


@pytest.mark.parametrize("content", TWO_THINGS.values(), ids=TWO_THINGS)
def test_forms_of_one_file(saved, content):
    assert read_objects([saved(content)]) == [THING, THING]


VALUES = """
y Y yEs n off ~ NULL 2024-01-02 2024-01-02T03:04:05Z 1.30 1.0 010 089 0o17 0x1F 0b11 -0b11 1_000 1e3
1e400 12:30 .5 +1 1. _1 ._5 = << 10.0.0.1 99999999999999999999999 0xFFFFFFFFFFFFFFFFFF '1.30' "no"
""".split()  # noqa: SIM905
VALUES += ["", "!!str 1", "!!int '3'", "!!binary aGk=", "!own 1", "! 1", "|\n  1", "!!set {a}"]
VALUES += ["{a: 1, a: 2}", "{a: {b: 1}, a: {c: 1}}", "{1: a, on: b, 1.50: c}", "{'<<': {a: 1}}"]
VALUES += ["{a: 1, <<: {a: 2}}", "{<<: {a: 2}, a: 1}", "{<<: [{a: 1}, {a: 2, b: 3}]}"]
VALUES += ["[&x {a: 1, b: 1}, {<<: *x, b: 2}, *x, &x 5, *x]"]


def test_values_are_read_as_kubectl_reads_them(saved, control_plane):
    path = saved(HEAD + "values:\n" + "".join(f"- {value}\n" for value in VALUES))
    theirs = json.loads(control_plane.kubectl("label", "--local", "-f", path, "a=b", "-ojson"))
    [ours] = read_objects([path])
    for text, got, wanted in zip(VALUES, ours["values"], theirs["values"], strict=True):
        assert (got, type(got)) == (wanted, type(wanted)), text


def bomb(levels, seed="x"):
    rows = (f"a{i + 1}: &a{i + 1} [{f'*a{i},' * 10}]\n" for i in range(levels))
    return f"a0: &a0 {seed}\n" + "".join(rows)


FAULTS = {
    "tab": (f"{HEAD}spec:\n\tkey: hunter2", 5, "spaces, not tabs"),
    "no-break-space": (HEAD.replace(": ", ":\xa0", 1), 1, "no-break space"),
    "fence": (f"```yaml\n{HEAD}```", 1, "Markdown fence"),
    "json-comment": ('{\n// hunter2\n"a": 1}', 2, "comment"),
    "commented-json": ('// hunter2\n{\n"a": 1}', 1, "comment"),
    "open-quote": (f'{HEAD}key: "hunter2\n\n', 6, "begins on line 4"),
    "colon": (f"{HEAD}key: hunter2: x", 4, "quote a value"),
    "star": (f"{HEAD}key: *hunter2", 4, "no finished anchor"),
    "cycle": (f"{HEAD}key: &a [*a]", 4, "no finished anchor"),
    "anchor-of-another-document": (f"{HEAD}a: &a 1\n---\nb: *a", 6, "no finished anchor"),
    "escape": (f'{HEAD}key: "hunter2\\q"', 4, "unknown escape"),
    "control-character": (f"{HEAD}key: hunter2\x1b", 4, "control characters"),
    "latin-1": (f"{HEAD}key: hunter2\xe9".encode("latin-1"), 4, "save it as UTF-8"),
    "binary": (f"{HEAD}key: !!binary hunter2", 4, "not base64"),
    "infinity": (f"{HEAD}key: .inf", 4, "in quotes"),
    "template": (f"{HEAD}key: {{{{ hunter2 }}}}", 4, "template"),
    "merge-of-text": (f"{HEAD}<<: hunter2", 4, "takes a mapping"),
    "json-cut-short": ('{\n"key": "hunter2', 2, "not valid JSON"),
    "no-separator": (HEAD + HEAD, 5, "put a --- line"),
    "text": ("hunter2", 1, "expected an object"),
    "array": (f"[{JSON}]", 1, "kind: List"),
    "no-kind": ("\napiVersion: v1\nkind: [hunter2]", 2, "needs text for kind"),
    "deep-yaml": ("a: " + "[" * 1_000_000, 1, "limit of 100 levels"),
    "deep-blocks": ("- " * 1_000_000, 1, "limit of 100 levels"),
    "deep-json": ('{"a":' * 900_000, 1, "limit of 100 levels"),
    "deep-by-alias": (f"a: &a {'[' * 60}{']' * 60}\nb: {'[' * 60}*a{']' * 60}", 2, "100 levels"),
    "many-aliases": (bomb(30), 7, "aliases expand"),
    "long-aliases": (bomb(2, "x" * 100_000), 3, "aliases expand"),
}


@pytest.mark.parametrize(("content", "line", "cause"), FAULTS.values(), ids=FAULTS)
def test_a_fault_has_a_line_and_a_cause_but_no_value(saved, content, line, cause):
    path = saved(content)
    with pytest.raises(ConfigError, match=cause) as caught:
        read_objects([path])
    assert str(caught.value).startswith(f"{path}:{line}: ")
    assert "hunter2" not in str(caught.value)


def test_the_limits_themselves_are_allowed(saved, monkeypatch):
    deepest = b"[" * builder.MAX_DEPTH + b"]" * builder.MAX_DEPTH
    assert read_values(deepest) == [json.loads(deepest)]
    monkeypatch.setattr(documents, "MAX_BYTES", len(HEAD))
    assert read_objects([saved(HEAD)]) == [THING]
    with pytest.raises(ConfigError, match="larger than the limit"):
        read_objects([saved(HEAD + "\n")])


DENSE = {
    "json-lists": "[" + "[]," * 1000 + "[]]",
    "json-nested": "[" + "[[[[[0]]]]]," * 200 + "0]",
    "json-stream": "{}" * 1001,
    "flow-mappings": "a: [" + "{}," * 1000 + "]",
    "block-nulls": "-\n" * 1000,
    "documents": "---\n" * 1001,
    "merges": "{<<: " * 20 + str(dict.fromkeys(range(100), 0)) + "}" * 20,
    "aliases": "a: &a [" + "0," * 100 + "]\nb: [" + "*a," * 10 + "]",
}


@pytest.mark.parametrize("text", DENSE.values(), ids=DENSE)
def test_a_file_of_little_but_punctuation_is_refused(monkeypatch, text):
    monkeypatch.setattr(builder, "MAX_VALUES", 1000)
    with pytest.raises(Unreadable, match="more than the limit"):
        read_values(text.encode())


def test_a_large_file_may_hold_more_values_and_commas_in_text_are_none(monkeypatch):
    monkeypatch.setattr(builder, "MAX_VALUES", 1000)
    for value in ([THING] * 2000, ["," * 5000]):
        assert read_values(json.dumps(value).encode()) == [value]


def test_a_file_of_faults_is_given_up(saved):
    _, faults = read_documents([saved("--- text\n" * 1000)])
    assert len(faults) == documents.MAX_FAULTS + 1
    assert faults[-1][1:] == (101, "not read from here on, after 100 faults")


def test_an_alias_is_a_copy():
    [value] = read_values(b"a: &a {list: [1]}\nb: *a\nc: {<<: *a}")
    value["a"]["list"].clear()
    assert value["b"] == value["c"] == {"list": [1]}


def test_what_is_written_is_read_back_by_us_and_by_kubectl(saved, control_plane):
    shared = {"text": "two\nlines é"}
    obj = THING | {"values": [*VALUES, shared, shared, 1, 1.5, True]}
    path = saved(to_yaml([obj]))
    theirs = json.loads(control_plane.kubectl("label", "--local", "-f", path, "a=b", "-ojson"))
    assert theirs["values"] == obj["values"]
    assert read_objects([path]) == [obj]


def test_a_folder_is_read_in_order_once_and_without_its_other_files(saved, tmp_path):
    wanted = [saved(HEAD, "a.YML"), saved(JSON, "b.json"), saved(HEAD, "sub/c.yaml")]
    saved("replicas: 2", "values.yaml")
    saved("- {op: remove, path: /a}", "patch.yaml")
    for ignored in ("notes.txt", ".git/x.yaml", ".#a.yaml"):
        saved("{", ignored)
    misspelt = saved(HEAD.replace("kind", "knd"), "sub/d.yaml")
    found, faults = read_documents([str(tmp_path), wanted[0]])
    assert [document.file for document in found] == wanted
    assert [fault.file for fault in faults] == [misspelt]


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(HEAD.encode("utf-8-sig"))))
    [document], _ = read_documents(["-", "-"])
    assert (document.file, document.obj) == ("<stdin>", THING)


def test_nothing_to_read_is_an_error(saved, tmp_path):
    with pytest.raises(ConfigError, match="no objects in"):
        read_objects([saved("# nothing\n---\n")])
    with pytest.raises(ConfigError, match="absent: No such file"):
        read_objects([str(tmp_path / "absent")])


@pytest.mark.parametrize("form", [yaml.safe_dump, lambda obj: json.dumps(obj, indent=1)])
def test_lines(saved, form):
    text = form(THING | {"spec": {"a.b/c": "dotted", "list": ["first", {"to": "second"}]}})
    [document], _ = read_documents([saved(text)])
    for path, word in {
        "spec.a.b/c": "dotted",
        'spec["a.b/c"]': "dotted",
        "spec.list[0]": "first",
        "spec.list[1].to": "second",
        "spec.list[7].to": "list",
        "spec.absent.deeper": "spec",
    }.items():
        assert word in text.splitlines()[document.line_of(path) - 1], path


json_values = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=10,
)


@settings(max_examples=60)
@given(json_values, st.booleans())
def test_json_comes_back_as_it_was(value, escaped):
    assert read_values(json.dumps([value], ensure_ascii=escaped).encode()) == [[value]]


PIECES = [*"{}[]:,-?&*!|>'\"\\#%\n\t a1", "<<", ": ", "---\n", "&a ", "*a", "!!int ", "!%ff "]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_any_text_gives_json_values_or_a_line(text):
    try:
        values = read_values(text.encode())
    except Unreadable as error:
        assert 1 <= error.line <= text.count("\n") + 2  # noqa: PT017
    else:
        assert json.loads(json.dumps(values)) == values
