import base64
import json
import os
import subprocess
import sys
import traceback

import pytest
import yaml

from netctl.base.errors import ConfigError
from netctl.client import config as config_module
from netctl.client.config import Config, ExecPlugin, load_config
from netctl.client.http.proxy import proxy_for
from netctl.testing import Authority

AUTHORITY = Authority()
PAIR = AUTHORITY.client("someone")
SECRET = "s3cr3t-value"
EXEC = {"apiVersion": "client.authentication.k8s.io/v1", "command": "plugin"}


def b64(data):
    return base64.b64encode(data).decode()


def kubeconfig(server="https://a.example", name="a", cluster=None, user=None, **context):
    return {
        "current-context": name,
        "clusters": [{"name": name, "cluster": {"server": server, **(cluster or {})}}],
        "users": [{"name": name, "user": {"token": SECRET} if user is None else user}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name, **context}}],
    }


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else yaml.safe_dump(content).encode())
    return path


@pytest.fixture(autouse=True)
def _bare_environment(monkeypatch, tmp_path):
    for name in list(os.environ):
        if name.startswith(("KUBE", "POD_")) or name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(config_module, "SERVICE_ACCOUNT", tmp_path / "account")


@pytest.fixture
def pod(monkeypatch, tmp_path):
    write(tmp_path / "account/token", b"pod-token")
    write(tmp_path / "account/ca.crt", AUTHORITY.cert)
    write(tmp_path / "account/namespace", b"team\n")
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "pod.example")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", "443")
    return tmp_path / "account"


def test_sources_are_tried_in_order(pod, monkeypatch, tmp_path):
    home = write(tmp_path / ".kube/config", kubeconfig("https://home.example"))
    listed = write(tmp_path / "listed", kubeconfig("https://listed.example"))
    explicit = write(tmp_path / "with:colon", kubeconfig("https://explicit.example"))
    monkeypatch.setenv("KUBECONFIG", str(listed))
    assert load_config(explicit).server == "https://explicit.example"
    assert load_config().server == "https://listed.example"
    monkeypatch.delenv("KUBECONFIG")
    assert load_config() == Config(
        "https://pod.example:443", "team", ca=pod / "ca.crt", token_file=pod / "token"
    )
    assert load_config(context="a").server == "https://home.example"
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST")
    assert load_config().server == "https://home.example"
    home.unlink()
    with pytest.raises(ConfigError, match="found no cluster"):
        load_config()


def test_a_named_source_that_is_missing_never_falls_back(pod, monkeypatch, tmp_path):
    with pytest.raises(ConfigError, match=r"cannot read the kubeconfig .*No such file"):
        load_config(tmp_path / "typo")
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "typo"))
    with pytest.raises(ConfigError, match="KUBECONFIG names no file"):
        load_config()


def test_a_pod_without_a_token_says_so_unless_it_has_a_kubeconfig(pod, tmp_path):
    (pod / "token").unlink()
    with pytest.raises(ConfigError, match="cannot read the token file"):
        load_config()
    write(tmp_path / ".kube/config", kubeconfig())
    assert load_config().server == "https://a.example"


def test_an_ipv6_service_host_is_bracketed(pod, monkeypatch):
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "::1")
    assert load_config().server == "https://[::1]:443"


def test_a_pod_never_imports_what_only_files_and_models_need(pod):
    script = (
        "import pathlib, sys; from netctl.client import config, client\n"
        "config.SERVICE_ACCOUNT = pathlib.Path(sys.argv[1]); config.load_config()\n"
        "assert not {'kubernetes', 'yaml', 'aiohttp'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, pod], check=True)


def test_the_first_definition_wins_and_paths_follow_their_own_file(monkeypatch, tmp_path):
    first = kubeconfig("https://first.example", cluster={"certificate-authority": "ca.crt"})
    del first["users"]
    user = {"tokenFile": "token", "exec": EXEC | {"command": "bin/plugin", "env": None}}
    second = kubeconfig("https://second.example", user=user) | {"current-context": "b"}
    second["contexts"].append({"name": "b", "context": {"cluster": "a", "namespace": "other"}})
    paths = [
        tmp_path / "missing",
        write(tmp_path / "empty", b""),
        write(tmp_path / "unset", {"current-context": "", "users": None}),
        write(tmp_path / "one/config", first),
        write(tmp_path / "two/config", second),
    ]
    ca, token = write(tmp_path / "one/ca.crt", AUTHORITY.cert), write(tmp_path / "two/token", b"t")
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, paths)))
    plugin = ExecPlugin(str(tmp_path / "two/bin/plugin"))
    assert load_config() == Config(
        "https://first.example", ca=ca, token_file=token, exec_plugin=plugin
    )
    assert load_config(context="b") == Config("https://first.example", "other", ca=ca)


@pytest.mark.parametrize("dump", [yaml.safe_dump, lambda c: json.dumps(c, indent=1)])
def test_files_saved_on_windows_load_alike(tmp_path, dump):
    def windows(text):
        return b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n")

    user = {"client-certificate": "crt", "client-key": "key", "tokenFile": "token"}
    content = kubeconfig(cluster={"certificate-authority": "ca"}, user=user)
    files = {"ca": AUTHORITY.cert, "crt": PAIR.cert, "key": PAIR.key, "token": b"t\n"}
    for name, data in files.items():
        write(tmp_path / name, windows(data))
    saved = write(tmp_path / "saved", windows(dump(content).encode()))
    assert load_config(saved) == load_config(write(tmp_path / "clean", content))


def test_a_kubeconfig_that_powershell_redirected_loads_alike(tmp_path):
    saved = write(tmp_path / "saved", yaml.safe_dump(kubeconfig()).encode("utf-16"))
    assert load_config(saved) == load_config(write(tmp_path / "clean", kubeconfig()))


def with_pair(cert, key):
    return kubeconfig(user={"client-certificate-data": b64(cert), "client-key-data": b64(key)})


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        pytest.param(b"", "sets no current-context", id="empty"),
        pytest.param(f"token: [{SECRET}\nb: }}".encode(), "line 2: not valid YAML", id="bad-yaml"),
        pytest.param(SECRET.encode(), "must be a mapping", id="a-token-file"),
        pytest.param(f"é: {SECRET}".encode("latin-1"), "not UTF-8", id="latin-1"),
        pytest.param(
            {"users": [{"name": "a"}, {"x": SECRET}]}, "lists of named", id="nameless-users"
        ),
        pytest.param(kubeconfig() | {"current-context": "z"}, 'no context named "z"', id="context"),
        pytest.param(kubeconfig() | {"users": []}, 'no user named "a"', id="no-user"),
        pytest.param(kubeconfig(None), "missing required field `server`", id="no-server"),
        pytest.param(kubeconfig("ftp://a"), "must be an http", id="scheme"),
        pytest.param(kubeconfig("https://a:port"), "must be an http", id="port"),
        pytest.param(kubeconfig(f"https://u:{SECRET}@a"), "password", id="password-in-url"),
        pytest.param(kubeconfig(user={"token": [SECRET]}), r"`\$.token`", id="wrong-type"),
        pytest.param(kubeconfig(user={"token": f"{SECRET}\nx"}), "one line", id="two-line-token"),
        pytest.param(kubeconfig(user={"tokenFile": "no"}), "read the token file", id="token-file"),
        pytest.param(kubeconfig(user={"as": "a\nb"}), "control character", id="impersonation"),
        pytest.param(
            kubeconfig(cluster={"certificate-authority": "no"}),
            "cannot read the certificate authority",
            id="missing-ca",
        ),
        pytest.param(
            kubeconfig(cluster={"certificate-authority": os.devnull}), "is empty", id="empty-ca"
        ),
        pytest.param(
            kubeconfig(cluster={"certificate-authority-data": b64(SECRET.encode())}),
            "not a PEM certificate",
            id="bad-ca",
        ),
        pytest.param(
            kubeconfig(cluster={"certificate-authority": "ca", "insecure-skip-tls-verify": True}),
            "not both",
            id="ca-and-insecure",
        ),
        pytest.param(kubeconfig(user={"client-key-data": SECRET}), "not base64", id="bad-base64"),
        pytest.param(with_pair(PAIR.cert, b""), "given together", id="no-key"),
        pytest.param(with_pair(PAIR.cert, AUTHORITY.client("b").key), "matching", id="wrong-key"),
        pytest.param(
            kubeconfig(cluster={"proxy-url": f"socks5://u:{SECRET}@p"}), "SOCKS", id="socks"
        ),
        pytest.param(
            kubeconfig(user={"auth-provider": {"name": "oidc", "config": {"id-token": SECRET}}}),
            "use an exec plugin",
            id="auth-provider",
        ),
        pytest.param(
            kubeconfig(user={"exec": EXEC | {"apiVersion": "v1alpha1"}}),
            "apiVersion",
            id="old-plugin",
        ),
    ],
)
def test_a_broken_kubeconfig_gets_one_line_without_its_contents(tmp_path, content, cause):
    with pytest.raises(ConfigError, match=cause) as caught:
        load_config(write(tmp_path / "config", content))
    assert "\n" not in str(caught.value)
    assert SECRET not in "".join(traceback.format_exception(caught.value))


def test_a_key_is_left_in_no_file(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    path = write(tmp_path / "config", with_pair(PAIR.cert, PAIR.key))
    assert load_config(path).key == PAIR.key
    assert list(tmp_path.iterdir()) == [path]


def test_no_secret_is_in_a_repr():
    plugin = ExecPlugin("plugin", args=(SECRET,), env={"A": SECRET})
    config = Config(
        "https://a.example",
        proxy_url=f"http://u:{SECRET}@p",
        token=SECRET,
        certificate=b"c",
        key=SECRET.encode(),
        exec_plugin=plugin,
        headers=(("Authorization", SECRET),),
    )
    assert SECRET not in repr(config)


@pytest.mark.parametrize(
    ("server", "token"),
    [("http://a.example", None), ("http://127.0.0.1:8001", SECRET), ("a.example:6443", SECRET)],
)
def test_credentials_never_cross_a_network_in_the_clear(tmp_path, server, token):
    assert load_config(write(tmp_path / "config", kubeconfig(server))).token == token


def test_cluster_info_for_a_plugin_holds_the_ca_and_its_own_extension(tmp_path):
    write(tmp_path / "ca", AUTHORITY.cert)
    extensions = [
        {"name": "other", "extension": 1},
        {"name": "client.authentication.k8s.io/exec", "extension": {"audience": "x"}},
    ]
    content = kubeconfig(
        cluster={"certificate-authority": "ca", "tls-server-name": "s", "extensions": extensions},
        user={"exec": EXEC | {"provideClusterInfo": True}},
    )
    assert load_config(write(tmp_path / "config", content)).exec_plugin.cluster == {
        "server": "https://a.example",
        "tls-server-name": "s",
        "certificate-authority-data": b64(AUTHORITY.cert),
        "config": {"audience": "x"},
    }


@pytest.mark.parametrize(
    ("server", "no_proxy", "proxied"),
    [
        pytest.param("api.corp.example", "", True, id="no-exemption"),
        pytest.param("api.corp.example", "*", False, id="everything"),
        pytest.param("api.corp.example", "x, API.corp.example", False, id="host"),
        pytest.param("api.corp.example", "corp.example", False, id="parent"),
        pytest.param("api.corp.example", ".corp.example", False, id="suffix"),
        pytest.param("api.corp.example", "*.corp.example", False, id="wildcard"),
        pytest.param("corp.example", ".corp.example", True, id="suffix-is-not-the-host"),
        pytest.param("notcorp.example", "corp.example", True, id="part-of-a-label"),
        pytest.param("corp.example", "corp.example:443", False, id="port"),
        pytest.param("corp.example:6443", "corp.example:443", True, id="other-port"),
        pytest.param("192.0.2.1", "192.0.2.0/24", False, id="cidr"),
        pytest.param("192.0.2.129", "192.0.2.0/25", True, id="outside-cidr"),
        pytest.param("[2001:db8::1]", "192.0.2.0/24,2001:db8::/32", False, id="ipv6-cidr"),
        pytest.param("[2001:db8::1]", "[2001:db8:0::1]:443", False, id="ipv6-with-port"),
        pytest.param("localhost", "", False, id="localhost"),
        pytest.param("127.0.0.2", "", False, id="loopback"),
        pytest.param("[::1]", "", False, id="ipv6-loopback"),
    ],
)
def test_no_proxy(server, no_proxy, proxied):
    environ = {"https_proxy": "proxy:3128", "NO_PROXY": no_proxy}
    expected = "http://proxy:3128" if proxied else None
    assert proxy_for(Config(f"https://{server}"), environ) == expected


def test_proxy_url_beats_the_environment_which_goes_by_scheme():
    environ = {"HTTPS_PROXY": "http://secure", "HTTP_PROXY": "http://plain"}
    assert proxy_for(Config("http://a.example"), environ) == "http://plain"
    own = Config("https://localhost", proxy_url="http://own")
    assert proxy_for(own, environ | {"NO_PROXY": "*"}) == "http://own"


def test_pod_namespace_yields_only_to_a_contexts_own(pod, monkeypatch, tmp_path):
    monkeypatch.setenv("POD_NAMESPACE", "given")
    assert load_config().namespace == "given"
    assert load_config(write(tmp_path / "a", kubeconfig())).namespace == "given"
    assert load_config(write(tmp_path / "b", kubeconfig(namespace="own"))).namespace == "own"
    monkeypatch.setenv("POD_NAMESPACE", "$(NAMESPACE)")
    with pytest.raises(ConfigError, match="POD_NAMESPACE"):
        load_config()


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(json.dumps(kubeconfig(), indent="\t"), id="json-with-tabs"),
        pytest.param(yaml.safe_dump(kubeconfig(name="N1")).replace("N1", "2026-03-04"), id="date"),
        pytest.param(yaml.safe_dump(kubeconfig(name="N1")).replace("N1", "12:30:00"), id="time"),
        pytest.param(yaml.safe_dump(kubeconfig()) + "---\n", id="trailing-separator"),
        pytest.param(f"---\n{yaml.safe_dump(kubeconfig())}---\nusers: 1\n", id="second-document"),
    ],
)
def test_a_file_that_kubectl_reads_is_read(text, tmp_path):
    assert load_config(write(tmp_path / "config", text.encode())).token == SECRET
