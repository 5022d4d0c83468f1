import base64
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from netctl.client import errors
from netctl.client.errors import error_from_status
from tests.support import transports
from tests.support.transports import config_for

connect = transports.connect

SECRET = "s3cr3t-value"
ENCODED = base64.b64encode(SECRET.encode()).decode()


@pytest.mark.parametrize(
    ("status", "expected"),
    [
        ({"code": 400, "reason": "BadRequest"}, errors.ApiError),
        ({"code": 410, "reason": "Expired"}, errors.Gone),
        ({"code": 410, "reason": "Gone"}, errors.Gone),
        ({"code": 429, "reason": "TooManyRequests"}, errors.TooManyRequests),
        ({"code": 500, "reason": "ServerTimeout"}, errors.ServerTimeout),
        ({"code": 504, "reason": "Timeout"}, errors.ServerTimeout),
        ({"code": 504, "message": "Too large resource version: 9"}, errors.ResourceVersionTooLarge),
        (
            {"code": 504, "details": {"causes": [{"reason": "ResourceVersionTooLarge"}]}},
            errors.ResourceVersionTooLarge,
        ),
    ],
)
def test_a_watch_error_event_takes_its_type_from_the_status(status, expected):
    error = error_from_status(0, json.dumps(status).encode())
    assert (type(error), error.code) == (expected, status["code"])


def test_a_proxys_page_gives_a_typed_error_and_is_not_shown():
    error = error_from_status(403, f"<html>Authorization: Bearer {SECRET}</html>".encode())
    assert isinstance(error, errors.Forbidden)
    assert str(error) == "Forbidden, with no Kubernetes Status (403)"


def test_a_message_is_shown_on_one_bounded_line():
    status = {"message": "a\n\x1b[2J" + "b" * 100_000, "details": {"retryAfterSeconds": 3}}
    error = error_from_status(500, json.dumps(status).encode())
    assert str(error).isprintable()
    assert len(str(error)) < 5000
    assert (error.message, error.retry_after) == (status["message"], 3)


@given(st.binary() | st.text().map(lambda text: json.dumps({"details": text}).encode()))
def test_any_body_gives_an_error(body):
    assert errors.is_bare_404(error_from_status(404, body))


@pytest.mark.parametrize(
    ("message", "details", "proof"),
    [
        pytest.param('pods "a" not found', {"kind": "pods", "name": "a"}, True, id="the-object"),
        pytest.param("not found", {"kind": "pods", "name": "b"}, False, id="another-name"),
        pytest.param("not found", {"kind": "namespaces", "name": "a"}, False, id="its-namespace"),
        pytest.param("not found", {}, False, id="no-object"),
        pytest.param(
            'admission webhook "w" denied the request: pods "a" not found',
            {"kind": "pods", "name": "a"},
            False,
            id="a-webhook",
        ),
        pytest.param(
            "the server could not find the requested resource (get pods a)",
            {"kind": "pods", "name": "a"},
            False,
            id="a-server-behind",
        ),
    ],
)
def test_only_the_servers_own_word_on_the_object_proves_absence(message, details, proof):
    status = {"reason": "NotFound", "message": message, "details": details}
    error = error_from_status(404, json.dumps(status).encode())
    assert (isinstance(error, errors.NotFound) and error.is_about("pods", "a")) is proof


async def test_the_servers_errors_can_be_told_apart(control_plane, connect, namespace):
    transport = connect(config_for(control_plane))
    path = f"/api/v1/namespaces/{namespace}/configmaps"

    def send(method, suffix="", **metadata):
        return transport.request(
            method, path + suffix, body=json.dumps({"metadata": metadata}).encode()
        )

    with pytest.raises(errors.NotFound, match='"a" not found'):
        await send("PUT", "/a", name="a")
    await send("POST", name="a")
    with pytest.raises(errors.AlreadyExists) as exists:
        await send("POST", name="a")
    with pytest.raises(errors.Conflict) as conflict:
        await send("PUT", "/a", name="a", resourceVersion="1")
    assert (exists.value.code, conflict.value.code, conflict.value.reason) == (409, 409, "Conflict")
    with pytest.raises(errors.Invalid) as invalid:
        await send("POST", name="Not Valid")
    assert [cause.field for cause in invalid.value.causes] == ["metadata.name"]

    guest = connect(config_for(control_plane, headers=(("Impersonate-User", "guest"),)))
    with pytest.raises(errors.Forbidden, match=r'cannot list resource "configmaps".*grant that'):
        await guest.request("GET", path)


@pytest.mark.parametrize(
    ("media", "patch"),
    [
        pytest.param("merge-patch+json", {"data": {"b": "not base64"}}, id="merge"),
        pytest.param("strategic-merge-patch+json", {"stringData": [SECRET]}, id="strategic"),
        pytest.param(
            "json-patch+json", [{"op": "add", "path": "/type", "value": 1}], id="json-patch"
        ),
        pytest.param(
            "apply-patch+yaml",
            {"apiVersion": "v1", "kind": "Secret", "stringData": {"a": [SECRET]}},
            id="apply",
        ),
    ],
)
async def test_a_rejected_write_never_shows_secret_data(
    control_plane, connect, namespace, media, patch
):
    path = f"/api/v1/namespaces/{namespace}/secrets"
    control_plane.request("POST", path, {"metadata": {"name": "s"}, "data": {"a": ENCODED}})
    with pytest.raises(errors.ApiError, match="withheld") as caught:
        await connect(config_for(control_plane)).request(
            "PATCH",
            f"{path}/s",
            params={"fieldManager": "test"},
            body=json.dumps(patch).encode(),
            content_type=f"application/{media}",
        )
    shown = f"{caught.value} {caught.value!r} {vars(caught.value)}"
    assert SECRET not in shown
    assert ENCODED not in shown


async def test_a_secrets_harmless_errors_are_kept(control_plane, connect, namespace):
    transport, path = connect(config_for(control_plane)), f"/api/v1/namespaces/{namespace}/secrets"
    body = json.dumps({"metadata": {"name": "s"}, "type": "kubernetes.io/tls"}).encode()
    with pytest.raises(errors.Invalid, match=r"data\[tls.crt\]: Required value"):
        await transport.request("POST", path, body=body)
    with pytest.raises(errors.NotFound, match='"s" not found'):
        await transport.request("DELETE", f"{path}/s")


def test_an_admission_rules_words_about_a_secret_are_withheld():
    status = {"message": f'admission webhook "w" denied the request: {SECRET} is weak'}
    assert SECRET not in repr(error_from_status(403, json.dumps(status).encode(), secret=True))


def test_a_webhooks_own_strictness_keeps_its_words():
    message = 'admission webhook "w" denied the request: strict decoding error: unknown field "a"'
    assert error_from_status(400, json.dumps({"message": message}).encode()).message == message
