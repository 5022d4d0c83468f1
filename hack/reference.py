"""Writes docs/reference.md from the signatures and docstrings of the public names."""

import ast
import functools
import importlib
import inspect
import re
from collections.abc import Iterator
from pathlib import Path

PAGE = Path(__file__).parents[1] / "docs" / "reference.md"

_PACKAGES = ("netctl", "netctl.admission", "netctl.testing", "netctl.controllers", "netctl.cloud")
# By the start of the defining module's name; the first that matches wins.
_SECTIONS = {
    "netctl.api.crd": "[CRDs](crds.md)",
    "netctl.api.validation": "[Webhooks](admission.md)",
    "netctl.api": "[Models](models.md)",
    "netctl.runtime": "[Managers and controllers](controllers.md)",
    "netctl.client": "[The client](client.md)",
    "netctl.cache": "[Caches](caches.md)",
    "netctl.workqueue": "[The workqueue](caches.md#the-workqueue)",
    "netctl.admission": "[Webhooks](admission.md)",
    "netctl.base": "Logs, metrics and time",
    "netctl.testing": "[The test kit](testing.md)",
    "netctl.controllers": "[Sidecar plugins](operating.md)",
    "netctl.cloud": "[Google Cloud](cloud.md)",
}
# Members that have no underscore only because other parts of netctl call them.
_INTERNAL = {
    "Client": "belongs_to_another_controller for_controller reporting_writes restore_listeners",
    "Context": "log_fields",
    "DaemonContext": "log_fields",
    "Kind": "decode meta metadata_only overwrite pack read read_from remember status_of unpack",
    "LeaderElector": "failing_for keep last_error overdue",
    "Review": "log_fields",
    "Shared": "open",
    "Webhooks": "manifests registration self_signed_grants serve",
    "Informer": "all_readable cached controlled_by followers not_synced own_writes until_synced",
    "Subscription": "deliver extend report reset run",
}
# Classes that netctl makes, so that their constructors are of no use to authors.
_GIVEN = "Change Context Controller DaemonContext Kind Lister Review Shared Subscription"
_HEAD = """# Reference

Every public name, with its signature. The headings link to the pages that explain them.
Durations are in seconds. `netctl.field` and `netctl.Meta` are msgspec's.
`hack/reference.py` writes this page from the code.
"""

_Function = ast.FunctionDef | ast.AsyncFunctionDef


@functools.cache
def _source(module: str) -> tuple[ast.Module, list[str]]:
    text = inspect.getsource(importlib.import_module(module))
    return ast.parse(text), text.splitlines()


def _definition(module: str, name: str) -> tuple[str, ast.stmt] | None:
    """Follow a name through imports to where netctl defines it."""
    found = None
    for node in ast.walk(_source(module)[0]):
        if isinstance(node, ast.ImportFrom) and any(a.name == name for a in node.names):
            ours = node.module and node.module.startswith("netctl")
            return _definition(node.module or "", name) if ours else None
    for node in _source(module)[0].body:
        if _name(node) == name:
            found = module, node  # the last, as overloads come first
    return found


def _name(node: ast.stmt) -> str:
    if isinstance(node, ast.Assign):
        return ast.unparse(node.targets[0])
    return (
        ast.unparse(node.target) if isinstance(node, ast.AnnAssign) else getattr(node, "name", "")
    )


def _summary(module: str, node: ast.stmt) -> str:
    """Return the first paragraph of a docstring, or else the `#:` comment above."""
    if isinstance(node, _Function | ast.ClassDef):
        return " ".join((ast.get_docstring(node) or "").partition("\n\n")[0].split())
    above = "\n".join(_source(module)[1][: node.lineno - 1]) + "\n"
    comment = re.search(r"(?:^ *#: .*\n)*\Z", above, re.MULTILINE)
    return " ".join(comment[0].replace("#:", "").split()) if comment else ""


def _parameters(function: _Function) -> str:
    text = re.sub(r"^(self|cls)(, /)?(, )?", "", ast.unparse(function.args))
    text = re.sub(r"(?<=[\w\]\"'])=(?!=)", " = ", text)
    return "(" + text.replace("'", '"') + ")"


def _signature(node: ast.stmt) -> str:
    if not isinstance(node, _Function):
        return ast.unparse(node).replace("'", '"')
    marks = {ast.unparse(mark).rpartition(".")[2] for mark in node.decorator_list}
    result = ast.unparse(node.returns).replace("'", "") if node.returns else "None"
    if marks & {"property", "cached_property"}:
        return f"{node.name}: {result}"
    prefix = "async " if isinstance(node, ast.AsyncFunctionDef) else ""
    if marks & {"contextmanager", "asynccontextmanager"}:
        result = result.partition("[")[2].removesuffix("]")
        return f"{prefix}with {node.name}{_parameters(node)} as {result}"
    return f"{prefix}{node.name}{_parameters(node)} -> {result}"


def _members(cls: type, public: set[str]) -> Iterator[tuple[str, ast.stmt]]:
    """Yield the statements of a class, and of its bases that have no entry of their own."""
    for base in reversed(cls.__mro__):
        ours = base.__module__.startswith("netctl")
        listed = any(base in b.__mro__ and b.__name__ in public for b in cls.__mro__[1:])
        if ours and not listed and (found := _definition(base.__module__, base.__name__)):
            assert isinstance(found[1], ast.ClassDef)
            yield from ((found[0], node) for node in found[1].body)


def _line(signature: str, summary: str, indent: str = "") -> str:
    return f"{indent}- `{signature}`" + (f"<br>{summary}" if summary else "")


def _entry(package: str, name: str, module: str, node: ast.stmt, public: set[str]) -> list[str]:
    prefix = "" if package == "netctl" else f"{package}."
    if not isinstance(node, ast.ClassDef):
        return [_line(_signature(node).replace(name, prefix + name, 1), _summary(module, node))]
    cls = getattr(importlib.import_module(package), name)
    members = {_name(member): (home, member) for home, member in _members(cls, public)}
    constructor = members.get("__init__", ("", None))[1]
    takes = isinstance(constructor, _Function) and name not in _GIVEN.split()
    bases = [base.__name__ for base in cls.__bases__ if base.__name__ in public]
    head = f"class {prefix}{name}{_parameters(constructor) if takes else ''}"
    lines = [_line(head, _summary(module, node) + "".join(f" A `{base}`." for base in bases))]
    hidden = _INTERNAL.get(name, "").split()
    for member, (home, found) in members.items():
        if member and not member.startswith("_") and member not in hidden:
            lines.append(_line(_signature(found), _summary(home, found), "  "))
    for found in constructor.body if isinstance(constructor, _Function) else ():
        attribute = re.fullmatch(r"self\.([a-z]\w*)", _name(found))
        summary = _summary(members["__init__"][0], found)
        if attribute and summary and attribute[1] not in hidden:
            lines.insert(1, _line(attribute[1], summary, "  "))
    return lines


def render() -> str:
    """Return the page."""
    homes: dict[str, str] = {}
    for package in _PACKAGES:
        homes = dict.fromkeys(importlib.import_module(package).__all__, package) | homes
    sections: dict[str, list[str]] = {title: [] for title in _SECTIONS.values()}
    found = {name: at for name, package in homes.items() if (at := _definition(package, name))}
    for name, (module, node) in sorted(found.items(), key=lambda at: (at[1][0], at[1][1].lineno)):
        title = next(title for start, title in _SECTIONS.items() if module.startswith(start))
        sections[title] += _entry(homes[name], name, module, node, set(homes))
    return _HEAD + "".join(
        f"\n## {t}\n\n" + "\n".join(lines) + "\n" for t, lines in sections.items()
    )


if __name__ == "__main__":
    PAGE.write_text(render())
