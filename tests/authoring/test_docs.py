"""Runs the Python in the docs: today's, and that of each release.

A block whose first line is `# name.py` is that file. A page's other blocks are one file together.
Tests in them are run, and every manager that they declare is started under its own RBAC.
"""

import re
import subprocess
from collections import defaultdict
from pathlib import Path

import pytest

from hack import reference
from tests.authoring.projects import run_pytest

ROOT = Path(__file__).parents[2]
RELEASES = ["46f94f7"]
# These pages of that release showed fragments, of which only the imports can be run.
FRAGMENTS = {("46f94f7", page) for page in ("admission", "cloud", "connecting")}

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


def files_of(text):
    files = defaultdict(str)
    for block in re.findall(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
        named = re.match(r"# (\w+)\.py\n", block)
        files[named[1] if named else "test_page"] += block
    return dict(files)


def run_pages(folder, pages, more_files=()):
    project, tests = {"conftest.py": CONFTEST, **dict(more_files)}, {"test_it_starts"}
    for page, files in pages.items():
        if files:
            starter = {"test_starting": STARTER.format(modules=list(files))}
            project |= {f"{page}/{name}.py": text for name, text in (files | starter).items()}
    tests.update(re.findall(r"^(?:async )?def (test_\w+)", "".join(project.values()), re.MULTILINE))
    status, output = run_pytest(folder, project)
    assert status == 0, output
    assert tests == set(re.findall(r"^PASSED \S+::(\w+)", output, re.MULTILINE))


def test_the_code_in_the_docs_runs(tmp_path):
    pages = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    run_pages(tmp_path, {page.stem: files_of(page.read_text()) for page in pages})


@pytest.mark.parametrize("release", RELEASES)
def test_the_programs_of_a_release_still_run(tmp_path, release):
    def git(*words):
        return subprocess.check_output(["git", *words], cwd=ROOT, text=True)

    if not (ROOT / ".git").exists():
        pytest.skip("this copy has no history")
    paths = git("ls-tree", "-r", "--name-only", release, "README.md", "docs", "examples").split()
    texts = {Path(path): git("show", f"{release}:{path}") for path in paths}
    pages = {path.stem: files_of(text) for path, text in texts.items() if path.suffix == ".md"}
    for page, files in pages.items():
        if (release, page) in FRAGMENTS:
            imports = re.findall(r"^(?:from|import) .*\n", files["test_page"], re.MULTILINE)
            pages[page] = {"test_page": "".join(imports)}
    examples = {
        f"{path.parent.name}/{path.name}": text
        for path, text in texts.items()
        if path.parent.parent.name == "examples"
    }
    run_pages(tmp_path, pages, examples)


def test_the_first_controller_takes_15_lines():
    (program,) = files_of((ROOT / "README.md").read_text()).values()
    assert len(program.splitlines()) - 1 <= 15


def test_the_reference_has_each_public_name_as_it_is_in_the_code():
    assert reference.PAGE.read_text() == reference.render(), "run hack/reference.py"


def test_every_link_leads_somewhere():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings}

    broken = []
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert not broken
