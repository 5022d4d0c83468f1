"""`netctl new NAME`: a folder with a small operator, ready to run, test and deploy."""

import argparse
import shutil
from importlib.metadata import version
from pathlib import Path
from string import Template

from netctl.api.names import is_dns_label
from netctl.base.errors import ConfigError
from netctl.base.text import quoted
from netctl.cli.output import emit

_TEMPLATES = Path(__file__).with_name("template")
_NEXT = """\
Made {name}/, with an operator, its tests and a Dockerfile. Next:

  cd {name}
  python main.py dev -f sample.yaml   # run it on a throw-away cluster
  pytest                              # test it on one
"""


def add_flags(parser: argparse.ArgumentParser) -> None:
    """Add the command's flags."""
    parser.add_argument("name", metavar="NAME", help="of the operator, and of its new folder")


def run(args: argparse.Namespace) -> int:
    """Make the folder. If that fails half-way, nothing of it is left."""
    name, folder = args.name, Path(args.name)
    if not (is_dns_label(name) and name[0].isalpha()):
        raise ConfigError(
            f"{quoted(name)} cannot name a Kubernetes Service: use up to 63 of a-z, 0-9 and "
            "dashes, starting with a letter and not ending with a dash"
        )
    files = _render(name)
    try:
        folder.mkdir()
        try:
            for file, text in files.items():
                (folder / file).write_text(text, encoding="utf-8")
        except BaseException:
            shutil.rmtree(folder)
            raise
    except FileExistsError:
        raise ConfigError(f"{name} already exists: choose another name, or remove it") from None
    except OSError as error:
        raise ConfigError(f"cannot make {name}: {error.strerror}") from None
    emit(_NEXT.format(name=name))
    return 0


def _render(name: str) -> dict[str, str]:
    values = {"name": name, "version": version("netctl")}
    return {
        # Build tools treat files named `.gitignore` specially, so the templates spell the dot out.
        path.stem.replace("dot-", "."): Template(path.read_text("utf-8")).substitute(values)
        for path in _TEMPLATES.glob("*.tmpl")
    }
