"""The public list, what importing it costs, and who keeps to it."""

import ast
import importlib
import subprocess
import sys
from pathlib import Path

import pytest

import netctl
import netctl.testing

PACKAGE = Path(netctl.__file__).parent
PUBLIC = ("netctl", "netctl.admission", "netctl.cloud")


def imports(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.ImportFrom):
            yield from ((node.module, alias.name) for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from ((alias.name, None) for alias in node.names)
        elif isinstance(node, ast.Attribute) and getattr(node.value, "id", "") == "netctl":
            yield "netctl", node.attr


def loaded_by(code):
    script = f"import sys; old = set(sys.modules); {code}; print(*set(sys.modules) - old)"
    return set(subprocess.check_output([sys.executable, "-c", script], text=True).split())


@pytest.mark.parametrize("package", [netctl, netctl.testing], ids=lambda found: found.__name__)
def test_each_name_is_the_object_that_a_type_checker_sees(package):
    declared = {
        name: module
        for module, name in imports(Path(package.__file__))
        if module not in ("importlib", "typing")
    }
    assert sorted(declared) == sorted(package.__all__)
    for name, module in declared.items():
        assert package.__getattr__(name) is getattr(importlib.import_module(module), name), name


def test_a_misspelt_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="no attribute 'Manger'"):
        _ = netctl.Manger


def test_the_package_and_the_plugin_load_nothing_else():
    loaded = loaded_by("import pytest; old = set(sys.modules); import netctl.testing.plugin")
    assert loaded - sys.stdlib_module_names == {"netctl", "netctl.testing", "netctl.testing.plugin"}


def test_declaring_a_manager_loads_no_heavy_library():
    loaded = loaded_by("import netctl; netctl.Manager('light'), netctl.Resource")
    heavy = {"kubernetes", "pydantic", "google", "googleapiclient", "rattler", "yaml", "pytest"}
    assert not loaded & heavy


@pytest.mark.parametrize("folder", ["netctl/controllers", "netctl/webhooks", "examples"])
def test_what_ships_uses_only_the_public_api(folder):
    own = folder.replace("/", ".")
    public = {name: importlib.import_module(name).__all__ for name in PUBLIC}
    if folder == "examples":
        public["netctl.testing"] = netctl.testing.__all__
    files = sorted((PACKAGE.parent / folder).rglob("*.py"))
    private = [
        f"{path.name}: {module} {name}"
        for path in files
        for module, name in imports(path)
        if module.partition(".")[0] == "netctl" and not module.startswith(own)
        if module not in public or name not in (None, *public[module])
    ]
    assert files
    assert not private
