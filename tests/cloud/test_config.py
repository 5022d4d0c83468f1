from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from netctl.base.errors import ConfigError
from netctl.cloud import GceConfig, gcfg, load_gce_config
from netctl.cloud.config import SIZE_LIMIT


@pytest.fixture
def load(tmp_path):
    def write_and_load(content):
        path = tmp_path / "gce.conf"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load_gce_config(path)

    return write_and_load


VALUES = {
    "trimmed": ("  a  b \t", "a  b"),
    "empty": ("", ""),
    "comment-in-mid-value": ("a;b", "a"),
    "hash-comment": ("a # b", "a"),
    "quoted-comment": ('"a;b#c"', "a;b#c"),
    "partly-quoted": ('a" b "c', "a b c"),
    "quoted-blanks": ('" a "', " a "),
    "single-quotes-are-text": ("'a'", "'a'"),
    "escapes": (r'"\\\"\n\t"', '\\"\n\t'),
    "escaped-quote-outside": (r"{\"a\":1}", '{"a":1}'),
    "joined-lines": ("a\\\nb", "ab"),
    "equals-sign": ("a=b", "a=b"),
}


@pytest.mark.parametrize(("text", "value"), VALUES.values(), ids=VALUES)
def test_value(load, text, value):
    assert load(f"[global]\ntoken-body ={text}\n").token_body == value


FILES = {
    "empty": ("", {}),
    "any-case": ("[GLOBAL]\n  Project-ID=p", {"project_id": "p"}),
    "bom-and-crlf": ("\ufeff[global]\r\nproject-id = p\\\r\nq\r\n", {"project_id": "pq"}),
    "last-wins": ("[global]\nproject-id=BAD\nproject-id=b", {"project_id": "b"}),
    "others-ignored": ('[global]\nx=1\n[y]\nproject-id=a\n[global "z"]\nproject-id=b', {}),
    "lists-append": ("[global]\nnode-tags=a,b\nnode-tags=c", {"node_tags": ("a,b", "c")}),
    "list-emptied": ("[global]\nnode-tags=a\nnode-tags\nnode-tags=c", {"node_tags": ("c",)}),
    "booleans": ("[global]\nregional ; yes\nmultizone=OFF", {"regional": True}),
    "no-metadata-host-key": ("[global]\nmetadata-host=127.0.0.1:9", {}),
    "default-credentials": ("[global]\ntoken-url=nil", {"token_url": "nil"}),
    "domain-project": ("[global]\nproject-id=example.com:p", {"project_id": "example.com:p"}),
}


@pytest.mark.parametrize(("text", "fields"), FILES.values(), ids=FILES)
def test_file(load, text, fields):
    assert load(text) == GceConfig(**fields)


ERRORS = {
    "underscore": ("[global]\ntoken_body = SECRET", "line 2: expected"),
    "colon": ("[global]\n\ntoken-body: SECRET", "line 3: expected"),
    "no-section": ("token-body = SECRET", "line 1: a key comes before any section"),
    "open-section": ("[global\n", "line 1: expected"),
    "open-quote": ('[global]\ntoken-body = "SECRET\nx = "', "line 2: a quote is not closed"),
    "bad-escape": ('[global]\ntoken-body = "SECRET\\x"', "line 2: .* an escape other than"),
    "stray-backslash": ("[global]\ntoken-body = a\\\nSECRET\\n", "line 3: outside quotes"),
    "string-without-value": ("[global]\nx=a\\\nb\nproject-id", "line 4: project-id needs a value"),
    "boolean": ("[global]\nregional = maybe", "line 2: regional must be true or false"),
    "project": ("[global]\nproject-id = a/b", 'line 2: project-id "a/b" is not a project'),
    "zone": ("[global]\nlocal-zone = b", "line 2: local-zone"),
    "network": ("[global]\nnetwork-name = 'a'", "line 2: network-name"),
    "url": ("[global]\ntoken-url = SECRET", "line 2: token-url is not an http"),
    "utf-16": ("[global]\n".encode("utf-16"), "not UTF-8"),
    "too-large": (b";" * (SIZE_LIMIT + 1), "limit of 1 MiB"),
}


@pytest.mark.parametrize(("text", "message"), ERRORS.values(), ids=ERRORS)
def test_error_names_file_line_and_cause_but_no_secret(load, text, message):
    with pytest.raises(ConfigError, match=rf"gce\.conf.*{message}") as caught:
        load(text)
    assert "SECRET" not in str(caught.value)


def test_missing_file(tmp_path):
    with pytest.raises(ConfigError, match="absent: No such file"):
        load_gce_config(tmp_path / "absent")


def test_repr_hides_the_token_body():
    assert "SECRET" not in repr(GceConfig(token_body="SECRET"))


def test_file_at_the_limit_is_read(load):
    lines = (SIZE_LIMIT - 9) // 12
    assert len(load("[global]\n" + "node-tags=a\n" * lines).node_tags) == lines


@given(st.text())
def test_any_value_survives_quoting(value):
    escaped = value.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n")
    assert [e.value for e in gcfg.parse(f'[s]\nk = "{escaped}" ; c\n')] == [value]


@given(st.text(alphabet='[]a=";#\\\n _', max_size=30))
def test_any_text_is_parsed_or_refused(text):
    with suppress(gcfg.GcfgError):
        assert all(2 <= e.line <= text.count("\n") + 2 for e in gcfg.parse(f"[s]\n{text}"))
