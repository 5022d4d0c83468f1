"""Notices saves of the project's sources, and of the files given with `-f`."""

import asyncio
import contextlib
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

_OBJECT_FILES = (".yaml", ".yml", ".json")


class Watcher:
    """Reports changed Python files of a project, and object files at or below `given`.

    An event only prompts a comparison of the files with the last look. So nothing is missed while
    the watch is renewed, or in a folder that is new, or that a change of branch has replaced.
    """

    def __init__(
        self, on_save: Callable[[set[Path]], None], project: Path | None, given: Sequence[Path]
    ) -> None:
        self._on_save, self._project, self._given = on_save, project, given
        self._other_sources: set[Path] = set()
        self._folders = self._find_folders()
        self._stamps = self._stamps_in(self._folders)
        self._closed = asyncio.Event()
        self._task = asyncio.create_task(self._run())

    def add(self, source_folders: Iterable[str]) -> None:
        """Watch these folders as well, from their present state."""
        folders = set(map(Path, source_folders))
        new = folders - self._other_sources - self._folders
        self._other_sources |= folders
        self._stamps |= self._stamps_in(new)
        self._folders = self._folders | new

    async def aclose(self) -> None:
        """Stop watching."""
        self._closed.set()
        await self._task

    async def _run(self) -> None:
        from watchfiles import awatch

        while not self._closed.is_set():
            watched, compared = self._folders, False
            batches = awatch(
                *watched,
                watch_filter=lambda _, name: self._prompts_a_look(Path(name)),
                debounce=300,
                rust_timeout=200,
                yield_on_timeout=True,
                stop_event=self._closed,
                recursive=False,
                ignore_permission_denied=True,
            )
            try:
                async with contextlib.aclosing(batches):
                    async for changes in batches:
                        if changes or not compared:
                            compared = True
                            self._compare()
                        if changes or self._folders != watched:
                            break
            except FileNotFoundError:  # a folder has gone since the last look
                self._compare()

    def _compare(self) -> None:
        self._folders = self._find_folders()
        before, self._stamps = self._stamps, self._stamps_in(self._folders)
        if changed := {path for path, _ in before.items() ^ self._stamps.items()}:
            self._on_save(changed)

    def _find_folders(self) -> set[Path]:
        folders = {*self._other_sources, *(_python_folders(self._project) if self._project else ())}
        for path in self._given:
            folders.update([Path(parent) for parent, _, _ in os.walk(path)] or [path.parent])
        return set(filter(os.path.isdir, folders))

    def _stamps_in(self, folders: Iterable[Path]) -> dict[Path, tuple[int, int, int]]:
        stamps = {}
        for folder in folders:
            for path in filter(self._matters, folder.glob("*")):
                with contextlib.suppress(OSError):  # gone already, or a link to nothing
                    found = path.stat()
                    stamps[path] = found.st_mtime_ns, found.st_size, found.st_ino
        return stamps

    def _prompts_a_look(self, path: Path) -> bool:
        return self._matters(path) or path in self._folders or os.path.isdir(path)

    def _matters(self, path: Path) -> bool:
        if path in self._given:
            return path not in self._folders
        listed = path.suffix in _OBJECT_FILES and any(map(path.is_relative_to, self._given))
        return (listed or path.suffix == ".py") and not path.name.startswith(".")


def _python_folders(top: Path) -> Iterator[Path]:
    """Yield a folder, and those below it that are reached through folders with Python files.

    That covers modules which are imported late, cannot be imported as they stand or are yet to be
    written, and leaves out the insides of virtual environments and data.
    """
    for parent, folders, files in os.walk(top):
        yield Path(parent)
        python = any(name.endswith(".py") for name in files)
        folders[:] = [n for n in folders if python and not n.startswith((".", "__pycache__"))]
