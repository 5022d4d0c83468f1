import asyncio
import json
import os
import sys
from datetime import UTC, datetime, timedelta

import pytest
from aiohttp import web

from netctl.client.auth.credentials import Credentials
from netctl.client.config import Config, ExecPlugin, load_config
from netctl.client.errors import CredentialError, Unauthorized, Unreachable
from netctl.testing import Authority, FakeClock
from tests.support import transports
from tests.support.transports import config_for, http_server, until, who_am_i

connect = transports.connect

V1 = "client.authentication.k8s.io/v1"


async def name(transport):
    return (await who_am_i(transport))["username"]


class Script:
    """A shell plugin that notes each run and prints what `answer` last gave it."""

    def __init__(self, folder):
        self.folder = folder

    def answer(self, version=V1, **status):
        reply = {"apiVersion": version, "kind": "ExecCredential", "status": status}
        (self.folder / "reply").write_text(json.dumps(reply))

    def plugin(self, body="cat reply", **fields):
        script = f'cd "$1"; echo "$KUBERNETES_EXEC_INFO" >> runs; {body}'
        fields = {"interactive_mode": "Never"} | fields
        return ExecPlugin("sh", args=("-c", script, "sh", str(self.folder)), **fields)

    @property
    def runs(self):
        path = self.folder / "runs"
        return [json.loads(run) for run in path.read_text().splitlines()] if path.exists() else []


@pytest.fixture
def script(tmp_path):
    return Script(tmp_path)


async def test_a_token_file_is_read_every_minute_and_the_last_good_token_kept(
    control_plane, connect, tmp_path
):
    clock, file = FakeClock(), tmp_path / "token"
    file.write_text(control_plane.token_for("replica-a") + "\n")
    transport = connect(config_for(control_plane, token_file=file), clock=clock)
    file.write_text(control_plane.token_for("replica-b"))
    clock.advance(59)
    assert await name(transport) == "replica-a"
    clock.advance(1)
    assert await name(transport) == "replica-b"
    for spoil in (lambda: file.write_text(""), file.unlink):
        spoil()
        clock.advance(60)
        assert await name(transport) == "replica-b"


async def test_a_401_reads_the_token_file_at_once(control_plane, connect, tmp_path):
    file = tmp_path / "token"
    file.write_text("stale")
    transport = connect(config_for(control_plane, token_file=file))
    file.write_text(control_plane.token_for("replica-a"))
    async with transport.stream("/api/v1/namespaces", params={"watch": "1"}) as lines:
        assert await anext(lines)


async def test_requests_share_one_refresh_after_a_401(control_plane, connect, script):
    script.answer(token="stale")
    (script.folder / "reply").rename(script.folder / "first")
    script.answer(token=control_plane.token_for("replica-a"))
    plugin = script.plugin("if [ -e first ]; then cat first; rm first; else cat reply; fi")
    transport = connect(config_for(control_plane, token=None, exec_plugin=plugin))
    assert await asyncio.gather(*(name(transport) for _ in range(20))) == ["replica-a"] * 20
    assert len(script.runs) == 2


async def test_a_second_401_is_raised(control_plane, relay, connect):
    transport = connect(config_for(control_plane, relay, token="wrong-token"))
    with pytest.raises(Unauthorized) as caught:
        await transport.request("GET", "/api", retry=False)
    assert [request.status for request in relay.requests] == [401, 401]
    assert "wrong-token" not in f"{caught.value} {caught.value!r}"


@pytest.mark.parametrize("version", [V1, f"{V1}beta1"])
async def test_a_plugin_gets_its_arguments_environment_and_cluster(
    control_plane, connect, script, version
):
    script.answer(version, token=control_plane.token_for("replica-a"))
    plugin = {
        "apiVersion": version,
        "command": "sh",
        "args": script.plugin('cat "$FILE"').args,
        "env": [{"name": "FILE", "value": "reply"}],
        "interactiveMode": "Never",
        "provideClusterInfo": True,
    }
    content = json.loads(control_plane.kubeconfig.read_text())
    content["users"][0]["user"] = {"exec": plugin}
    (script.folder / "config").write_text(json.dumps(content))
    assert await name(connect(load_config(script.folder / "config"))) == "replica-a"
    [info] = script.runs
    assert (info["apiVersion"], info["kind"]) == (version, "ExecCredential")
    assert info["spec"]["interactive"] is False
    assert info["spec"]["cluster"]["server"] == control_plane.url


@pytest.mark.parametrize("expires", [True, False])
async def test_a_plugins_certificate_is_kept_until_it_expires(
    control_plane, connect, script, expires
):
    def issue(user):
        pair = control_plane.authority.client(user)
        expiry = (datetime.now(UTC) + timedelta(hours=1)).isoformat()
        script.answer(
            clientCertificateData=pair.cert.decode(),
            clientKeyData=pair.key.decode(),
            expirationTimestamp=expiry if expires else None,
        )

    clock = FakeClock()
    config = config_for(control_plane, token=None, exec_plugin=script.plugin())
    transport = connect(config, clock=clock)
    issue("first")
    assert await name(transport) == "first"
    issue("second")
    clock.advance(3400)
    assert await name(transport) == "first"
    clock.advance(200)
    assert await name(transport) == ("second" if expires else "first")


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        pytest.param("echo log in >&2; exit 3", {}, "status 3: log in", id="fails"),
        pytest.param("(sleep 0.05; echo late >&2) >&- & exit 3", {}, "3: late", id="late-stderr"),
        pytest.param("echo s3cr3t", {}, "no valid ExecCredential", id="not-json"),
        pytest.param("cat reply", {}, "neither a token nor", id="nothing"),
        pytest.param("cat reply", {"version": "v0", "token": "s3cr3t"}, '"v0"', id="version"),
        pytest.param("cat reply", {"token": "s3cr3t\nx"}, "one line", id="two-lines"),
        pytest.param("cat reply", {"clientKeyData": "s3cr3t"}, "only one of", id="half-a-pair"),
        pytest.param(
            "cat reply",
            {"clientKeyData": "s3cr3t", "clientCertificateData": "x"},
            "PEM pair",
            id="bad-pair",
        ),
    ],
)
async def test_a_failing_plugin_fails_all_waiters_with_one_run(script, body, status, cause):
    script.answer(**status)
    credentials = Credentials(Config("https://a.example", exec_plugin=script.plugin(body)))
    errors = await asyncio.gather(*(credentials.get() for _ in range(5)), return_exceptions=True)
    assert len(script.runs) == 1
    for error in errors:
        assert isinstance(error, CredentialError)
        assert cause in str(error)
        assert "s3cr3t" not in str(error)


async def test_a_missing_plugin_shows_its_install_hint(tmp_path):
    plugin = ExecPlugin(str(tmp_path / "absent"), install_hint="Install it\nfrom the shop.")
    with pytest.raises(CredentialError, match=r"No such file.*Install it from the shop"):
        await Credentials(Config("https://a.example", exec_plugin=plugin)).get()


async def test_a_plugin_that_needs_a_terminal_is_not_run_without_one(script, monkeypatch):
    monkeypatch.setattr(os, "isatty", lambda _: False)
    config = Config("https://a.example", exec_plugin=script.plugin(interactive_mode="Always"))
    with pytest.raises(CredentialError, match="no terminal"):
        await Credentials(config).get()
    assert not script.runs


@pytest.mark.parametrize(("mode", "expected"), [("IfAvailable", True), ("Never", False)])
async def test_a_plugin_is_offered_the_terminal(script, monkeypatch, capsys, mode, expected):
    monkeypatch.setattr(os, "isatty", lambda _: True)
    script.answer(token="t")
    plugin = script.plugin("echo Password: >&2; cat reply", interactive_mode=mode)
    await Credentials(Config("https://a.example", exec_plugin=plugin)).get()
    assert script.runs[0]["spec"] == {"interactive": expected}
    assert "Password:" in capsys.readouterr().err  # a prompt may be a link to open elsewhere


async def test_a_token_in_the_kubeconfig_beats_the_plugin(script):
    config = Config("https://a.example", token="t", exec_plugin=script.plugin())
    assert (await Credentials(config).get()).headers == (("Authorization", "Bearer t"),)
    assert not script.runs


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("ending", ["timeout", "close"])
async def test_a_hanging_plugin_is_killed_with_its_children(script, ending):
    def child_is_dead():
        try:
            with open(f"/proc/{child}/stat") as stat:
                return stat.read().split()[2] == "Z"
        except (FileNotFoundError, ProcessLookupError):
            return True

    clock, pid_file = FakeClock(), script.folder / "pid"
    plugin = script.plugin("echo waiting >&2; sleep 100 & echo $! > pid; wait")
    credentials = Credentials(Config("https://a.example", exec_plugin=plugin), clock=clock)
    getting = asyncio.create_task(credentials.get())
    child = int(await until(lambda: clock.waits and pid_file.exists() and pid_file.read_text()))
    await asyncio.sleep(0.01)  # Lets the loop read the stderr that is already in the pipe.
    if ending == "timeout":
        assert clock.waits == [60]
        clock.advance(60)
    else:
        await credentials.close()
    cause = "killed after 60 s: waiting" if ending == "timeout" else "closed"
    with pytest.raises(CredentialError, match=cause):
        await getting
    await until(child_is_dead)


async def test_an_impatient_caller_does_not_kill_a_slow_plugin(script):
    script.answer(token="t")
    plugin = script.plugin("while [ ! -e go ]; do sleep 0.01; done; cat reply")
    credentials = Credentials(Config("https://a.example", exec_plugin=plugin))
    impatient = asyncio.create_task(credentials.get())
    await until(lambda: (script.folder / "runs").exists())
    impatient.cancel()
    (script.folder / "go").touch()
    assert (await credentials.get()).headers == (("Authorization", "Bearer t"),)
    assert len(script.runs) == 1


async def test_a_new_client_certificate_replaces_old_connections(control_plane, connect, tmp_path):
    clock, authority = FakeClock(), control_plane.authority
    cert, key = authority.client("first", ["system:masters"]).write(tmp_path)
    config = config_for(control_plane, token=None, certificate=cert, key=key)
    transport = connect(config, clock=clock)
    watch = {"watch": "1", "fieldSelector": "metadata.name=absent"}
    async with transport.stream("/api/v1/namespaces", params=watch, idle_timeout=9999) as lines:
        second = authority.client("second")
        cert.write_bytes(second.cert)
        clock.advance(300)
        assert await name(transport) == "first", "a half-replaced pair is not used"
        key.write_bytes(second.key)
        clock.advance(299)
        assert await name(transport) == "first"
        clock.advance(1)
        assert await name(transport) == "second"
        assert [batch async for batch in lines] == []


async def test_a_new_ca_file_is_picked_up(control_plane, connect, tmp_path):
    clock, ca = FakeClock(), tmp_path / "ca.crt"
    ca.write_bytes(Authority("another").cert)
    transport = connect(config_for(control_plane, ca=ca), clock=clock)
    with pytest.raises(Unreachable, match="certificate verify failed"):
        await name(transport)
    ca.write_bytes(control_plane.ca_file.read_bytes())
    clock.advance(300)
    assert await name(transport) == "admin"


async def test_the_servers_name_is_checked_as_configured(connect, tmp_path):
    async def hello(_):
        return web.Response(body=b"hello")

    authority = Authority()
    async with http_server(hello, authority.serving("api.example").write(tmp_path)) as port:

        def get(**fields):
            return connect(Config(f"https://127.0.0.1:{port}", **fields)).request("GET", "/")

        assert await get(ca=authority.cert, tls_server_name="api.example") == b"hello"
        assert await get(insecure_skip_tls_verify=True) == b"hello"
        with pytest.raises(Unreachable, match="mismatch"):
            await get(ca=authority.cert)
        with pytest.raises(Unreachable, match="certificate verify failed"):
            await get(tls_server_name="api.example")


async def test_impersonation_is_honoured(control_plane, connect, tmp_path):
    content = json.loads(control_plane.kubeconfig.read_text())
    content["users"][0]["user"] |= {
        "as": "guest",
        "as-uid": "7",
        "as-groups": ["a", "b"],
        "as-user-extra": {"example.com/scope": ["x", "y"]},
    }
    (tmp_path / "config").write_text(json.dumps(content))
    assert await who_am_i(connect(load_config(tmp_path / "config"))) == {
        "username": "guest",
        "uid": "7",
        "groups": ["a", "b", "system:authenticated"],
        "extra": {"example.com/scope": ["x", "y"]},
    }
