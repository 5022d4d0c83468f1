"""Runs the Python in the docs.

A block whose first line is `# name.py` is that file. A page's other blocks are one file together.
Tests in them are run, and every manager that they declare is started under its own RBAC.
"""

import re
from collections import defaultdict
from pathlib import Path

import netctl
from tests.authoring.projects import run_pytest

ROOT = Path(__file__).parents[2]
PAGES = ["tutorial", "reference", "testing", "coming-from"]

CONFTEST = """
import sys
from pathlib import Path

import netctl
import pytest

netctl.Manager.main = lambda *_, **__: None  # a block may call it with no guard


def pytest_collectstart(collector):
    # Two pages may use one file name.
    if isinstance(collector, pytest.Module):
        for name, module in list(sys.modules.items()):
            folder = Path(vars(module).get("__file__") or "/").parent
            if folder.parent == Path(__file__).parent and folder != collector.path.parent:
                del sys.modules[name]
"""

STARTER = """
import netctl
import pytest

found = [value for name in {modules} for value in vars(__import__(name)).values()]
managers = list(dict.fromkeys(value for value in found if isinstance(value, netctl.Manager)))


@pytest.mark.parametrize("manager", managers, ids=lambda manager: manager.name)
async def test_it_starts(manager, run_manager):
    await run_manager(manager)
    await manager.settled()
"""


def files_of(page):
    files = defaultdict(str)
    for block in re.findall(r"^```python\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL):
        named = re.match(r"# (\w+)\.py\n", block)
        files[named[1] if named else "test_page"] += block
    return dict(files)


def test_the_code_in_the_docs_runs(tmp_path):
    project, tests = {"conftest.py": CONFTEST}, []
    for page in [ROOT / "README.md", *(ROOT / "docs" / f"{name}.md" for name in PAGES)]:
        files = files_of(page)
        assert files or page.stem == "README"
        tests += re.findall(r"^(?:async )?def (test_\w+)", "".join(files.values()), re.MULTILINE)
        files["test_starting"] = STARTER.format(modules=list(files))
        project |= {f"{page.stem}/{name}.py": text for name, text in files.items()}
    status, output = run_pytest(tmp_path, project)
    assert status == 0, output
    assert {*tests, "test_it_starts"} == set(
        re.findall(r"^PASSED \S+::(\w+)", output, re.MULTILINE)
    )


def test_a_controller_takes_15_lines_and_its_test_10():
    files = files_of(ROOT / "docs/tutorial.md")
    lines = {name: len(text.splitlines()) - 1 for name, text in files.items()}
    assert lines["greeter"] <= 15
    assert lines["test_greeter"] <= 10


def test_every_public_name_is_documented():
    text = "".join((ROOT / f"docs/{name}.md").read_text() for name in ("reference", "admission"))
    assert not set(netctl.__all__) - set(re.findall(r"\w+", text))
