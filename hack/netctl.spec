# What PyInstaller puts in dist/netctl. hack/build.sh runs it.
from pathlib import Path

from PyInstaller.building.api import EXE, PYZ
from PyInstaller.building.build_main import Analysis
from PyInstaller.utils.hooks import copy_metadata

root = Path(SPECPATH).parent  # noqa: F821 - PyInstaller defines it

# netctl imports many of its modules by name, which no analysis can follow: take them all.
own = [
    path.relative_to(root)
    for path in sorted((root / "netctl").rglob("*"))
    if path.is_file() and not {"__pycache__", "testing", "dev"} & set(path.relative_to(root).parts)
]
modules = [".".join(path.with_suffix("").parts) for path in own if path.suffix == ".py"]
data = [(root / path, path.parent) for path in own if path.suffix != ".py"]

unused = [
    # The sidecar's kinds are all netctl's own models.
    "kubernetes",
    "pydantic",
    "netctl.testing",
    "netctl.cli.dev",
    # Reached only through optional imports of other packages.
    "markdown_it",
    "pygments",
    "readline",
    "setuptools",
    "sqlite3",
    "tkinter",
]


def is_needed(name):
    path = Path(name)
    if path.match("discovery_cache/documents/*"):
        return path.name in ("compute.v1.json", "container.v1.json")
    # These two describe the build machine.
    return not (path.match("*.dist-info/RECORD") or path.match("*.dist-info/direct_url.json"))


found = Analysis(
    [root / "cmd" / "launcher.py"],
    pathex=[root],
    hiddenimports=[name.removesuffix(".__init__") for name in modules],
    # The metadata gives `--version`, and carries each dependency's licence.
    datas=[*data, *copy_metadata("netctl", recursive=True)],
    excludes=unused,
)
EXE(
    PYZ(found.pure),
    found.scripts,
    found.binaries,
    [entry for entry in found.datas if is_needed(entry[0])],
    # The executable ignores PYTHON* variables, and a container has no locale.
    [("X utf8", None, "OPTION")],
    name="netctl",
    strip=True,
    upx=False,
)
