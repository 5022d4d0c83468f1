"""Saves are noticed however editors and git make them."""

import asyncio
import contextlib
import shutil

import pytest

from netctl.cli.dev.watcher import Watcher


def write(path, text="new"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


@pytest.fixture
async def saved(tmp_path):
    """Give a function that waits until exactly these files have been reported."""
    for name in ("app/main.py", "app/lib/old.py", "objects/a.yaml", "shared/util.py"):
        write(tmp_path / name, "")
    reports = asyncio.Queue()

    async def expect(*names):
        wanted, seen = {tmp_path / name for name in names}, set()
        async with asyncio.timeout(30):
            while not wanted <= seen:
                seen |= await reports.get()
        assert seen == wanted

    watcher = Watcher(reports.put_nowait, tmp_path / "app", [tmp_path / "objects"])
    async with contextlib.aclosing(watcher):
        watcher.add([str(tmp_path / "shared")])
        yield expect


async def test_a_save_by_rename_is_one_change(tmp_path, saved):
    write(tmp_path / "app/.main.py")
    (tmp_path / "app/.main.py").replace(tmp_path / "app/main.py")
    await saved("app/main.py")


async def test_a_folder_that_comes_back_is_watched_again(tmp_path, saved):
    shutil.rmtree(tmp_path / "app/lib")
    await saved("app/lib/old.py")
    write(tmp_path / "app/lib/new.py")
    await saved("app/lib/new.py")
    write(tmp_path / "app/lib/new.py", "newer")
    await saved("app/lib/new.py")


async def test_only_sources_and_given_objects_count(tmp_path, saved):
    write(tmp_path / "app/venv/lib/installed.py")
    write(tmp_path / "app/other.yaml")
    write(tmp_path / "objects/more/b.yaml")
    write(tmp_path / "shared/util.py")
    await saved("objects/more/b.yaml", "shared/util.py")
