"""The command line that `Manager.main` gives a program."""

import argparse

import pytest

import netctl
from netctl.runtime.command import process


@pytest.fixture
def settings_of(monkeypatch):
    """Call `main`, and return the settings that it would have run the manager with."""

    def parse(*words, flags=None, manager=None):
        manager, given = manager or netctl.Manager("sites"), []
        monkeypatch.setattr(manager, "run", given.append)
        monkeypatch.setattr(process, "serve", lambda run, stop, **_: run() or 0)
        with pytest.raises(SystemExit) as raised:
            manager.main(words, flags=flags)
        return given[0] if given else raised.value.code

    return parse


def test_the_defaults_suit_production(settings_of):
    settings = settings_of()
    assert (settings.leader_elect, settings.lease_name) == (True, "sites")
    assert (settings.metrics_address, settings.health_address) == (":8080", ":8081")
    assert (settings.namespaces, settings.workers) == (None, None)


@pytest.mark.parametrize(
    ("words", "name", "expected"),
    [
        pytest.param("--workers=3", "workers", 3, id="equals"),
        pytest.param("--workers 3", "workers", 3, id="space"),
        pytest.param("--workers=3 --workers 5", "workers", 5, id="last-wins"),
        pytest.param("--leader-elect=false", "leader_elect", False, id="false"),
        pytest.param("--leader-elect=F --leader-elect -v=2", "leader_elect", True, id="bare"),
        pytest.param("--watch-namespace=a,b", "namespaces", ("a", "b"), id="list"),
        pytest.param("--watch-namespace=a --watch-namespace=", "namespaces", None, id="emptied"),
        pytest.param("--metrics-bind-address=0", "metrics_address", None, id="off"),
        pytest.param("--metrics-bind-address [::1]:80", "metrics_address", "[::1]:80", id="ipv6"),
        pytest.param("--kube-api-qps -1", "transport", netctl.TransportSettings(), id="negative"),
        pytest.param(
            "--leader-elect-lease-duration=1m30s --leader-elect-retry-period=500ms",
            "election",
            netctl.ElectionSettings(lease_duration=90, retry_period=0.5),
            id="durations",
        ),
    ],
)
def test_go_spelling(words, name, expected, settings_of):
    assert getattr(settings_of(*words.split()), name) == expected


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        pytest.param("--work=3", "unrecognized arguments: --work=3", id="abbreviated"),
        pytest.param("--workers", "expected one argument", id="no-value"),
        pytest.param("--workers=0", "no whole number from 1", id="zero"),
        pytest.param("--leader-elect=maybe", "neither true nor false", id="boolean"),
        pytest.param("--leader-elect-retry-period=2", "no duration, such as 15s", id="no-unit"),
        pytest.param("--leader-elect-lease-duration=5s", "> renew deadline", id="short-lease"),
        pytest.param("--metrics-bind-address=8080", "use host:port, or :port", id="bare-port"),
        pytest.param("--kube-api-qps=nan", "is no number", id="nan"),
        pytest.param("manifest", "unrecognized arguments: manifest", id="misspelt-command"),
        pytest.param("manifests --workers=2", "unrecognized arguments", id="other-command"),
        pytest.param("--\x1b[2J", "unrecognized arguments", id="escape"),
    ],
)
def test_a_mistake_is_one_line_and_status_2(words, cause, settings_of, capsys):
    assert settings_of(*words.split()) == 2
    printed = capsys.readouterr()
    [line] = printed.err.splitlines()
    assert line.startswith("sites: ")
    assert cause in line
    assert line.isprintable()
    assert not printed.out


@pytest.mark.parametrize("add_help", [True, False])
def test_flags_of_ones_own(add_help, settings_of, capsys):
    flags, manager = argparse.ArgumentParser(add_help=add_help), netctl.Manager("sites")
    flags.add_argument("--zone")
    assert settings_of("--zone=a", "--workers=2", flags=flags, manager=manager).workers == 2
    assert manager.args.zone == "a"
    assert settings_of("--help", flags=flags) == 0
    assert {"--zone", "--workers"} <= set(capsys.readouterr().out.split())


def test_a_flag_that_netctl_has_already(settings_of, capsys):
    flags = argparse.ArgumentParser()
    flags.add_argument("--workers")
    assert settings_of(flags=flags) == 2
    assert capsys.readouterr().err == "sites: rename your flag --workers: netctl has one\n"
