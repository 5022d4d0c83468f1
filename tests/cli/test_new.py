"""`netctl new`. tests/shipping/test_tutorial.py runs what it makes."""

import pytest

from netctl.cli import main


def new(name):
    with pytest.raises(SystemExit) as stopped:
        main(["new", "--", name])
    return stopped.value.code


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "name", ["9lives", "Shop", "my_shop", "shop-", "-shop", "a.b", "../shop", "", "é", "a" * 64]
)
def test_a_name_that_kubernetes_would_refuse_makes_nothing(name, tmp_path, capsys):
    assert new(name) == 2
    assert "cannot name a Kubernetes Service" in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == []


def test_nothing_is_overwritten(tmp_path, capsys):
    assert new("shop") == 0
    assert {path.name for path in (tmp_path / "shop").iterdir()} == {
        *("main.py", "test_main.py", "sample.yaml", "pyproject.toml", "README.md"),
        *("Dockerfile", ".dockerignore", ".gitignore"),
    }
    (tmp_path / "shop/main.py").write_text("mine")
    assert new("shop") == 2
    assert "shop already exists" in capsys.readouterr().err
    assert (tmp_path / "shop/main.py").read_text() == "mine"
