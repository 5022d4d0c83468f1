"""Our rules for names and labels are the API server's."""

import pytest

from netctl import is_dns_label, is_dns_subdomain, is_label_key, is_label_value
from netctl.testing.controlplane.plane import RequestFailed

TEXTS = [
    *["a", "0", "A", "a-b", "a_b", "a.b", "a..b", "a.-b", "-a", "a-", "a.", "é", "a b", "a\n"],
    *["a/b", "a.b/C_d", "/a", "a/", "a/b/c", "A/b", "a..b/c", "a-/b"],
    *["a" * length + tail for length in (63, 64, 253, 254) for tail in ("", "/b")],
]


@pytest.mark.parametrize(
    ("rule", "collection", "metadata"),
    [
        (is_dns_label, "namespaces", lambda text: {"name": text}),
        (is_dns_subdomain, "namespaces/default/configmaps", lambda text: {"name": text}),
        (is_label_key, "namespaces", lambda text: {"name": "unused", "labels": {text: "a"}}),
        (is_label_value, "namespaces", lambda text: {"name": "unused", "labels": {"a": text}}),
    ],
)
def test_a_rule_accepts_what_the_server_does(control_plane, rule, collection, metadata):
    def accepted(text):
        body = {"metadata": metadata(text)}
        try:
            control_plane.request("POST", f"/api/v1/{collection}?dryRun=All", body)
        except RequestFailed as error:
            return "already exists" in str(error)
        return True

    assert [text for text in ["", *TEXTS] if rule(text) != accepted(text)] == []
