"""What a person sees: steps, the operator's logs, and the tree, live on a terminal."""

import contextlib
import json
import time
from collections.abc import Iterator, Sequence
from typing import Any, Self

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text
from rich.tree import Tree

from netctl.base.text import printable
from netctl.cli.dev.view.tree import Node, walk

_COLOURS = {"ready": "green", "waiting": "yellow", "unready": "yellow", "failed": "red"}
_LEVELS = {"debug": "dim", "info": "dim", "warning": "yellow", "error": "red", "critical": "red"}
# Fields of a log record that add nothing here. The tree counts the attempts.
_UNSHOWN = ("timestamp", "logger", "reconcile_id", "retry_in", "attempts")
_UNLIMITED = 1 << 20
_WIDEST_NAMES = 60
_FEWEST_ROWS = 8


class Display:
    """Draws on a console. Text from objects and logs is never markup or an escape code.

    Off a terminal no line is wrapped, and each change is a line of its own.
    """

    def __init__(self, *, stderr: bool = False) -> None:
        self._console = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
        self._interactive = self._console.is_terminal and not self._console.is_dumb_terminal
        if not self._interactive:
            self._console.size = _UNLIMITED, _UNLIMITED
        self._live = Live(
            console=self._console, auto_refresh=False, transient=True, redirect_stdout=False
        )
        self._nodes: Sequence[Node] = ()
        self._lines: dict[str, tuple[str, str]] = {}
        self._logged: set[str] = set()
        self._spinner: Spinner | None = None
        self._footer: Sequence[Text] = ()
        self._size = self._console.size

    def __enter__(self) -> Self:
        if self._interactive:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def say(self, text: str, style: str = "") -> None:
        """Print a line. The terminal wraps it, so that it can be copied whole."""
        self._console.print(Text(printable(text), style), soft_wrap=True)

    @contextlib.contextmanager
    def step(self, doing: str) -> Iterator[None]:
        """Show what a block is doing and, on a terminal, how long it took."""
        began = time.monotonic()
        if self._interactive:
            self._spinner = Spinner("dots", Text(printable(doing)), style="cyan")
            self._draw()
        else:
            self.say(f"{doing}...")
        try:
            yield
        finally:
            self._spinner = None
            self._draw()
        if self._interactive:
            self.say(f"{doing}: {time.monotonic() - began:.1f} s", "dim")

    def tick(self) -> None:
        """Turn the spinner, and follow the terminal's size. An idle tree is left selectable."""
        if self._spinner or self._console.size != self._size:
            self._draw()

    def set_footer(self, *lines: tuple[str, str]) -> None:
        """Keep these lines, each with its style, below the live tree."""
        footer = [Text(printable(text), style) for text, style in lines]
        if footer != self._footer:
            self._footer = footer
            self._draw()

    def log(self, line: str) -> None:
        """Print a line of the operator's output. A warning or error that repeats shows once."""
        record = _record(line)
        if record is None:
            self.say(line.expandtabs())
            return
        if record["event"] == "shutting down":  # the sandbox has said why
            return
        level, trace = str(record.pop("level")), str(record.pop("exception", ""))
        fields = (
            f"{k}={v}" for k, v in record.items() if k not in ("event", *_UNSHOWN) and v != ""
        )
        text = " ".join([f"{level}: {record['event']}", *fields])
        if level not in ("debug", "info"):
            if text in self._logged:
                return
            self._logged.add(text)
        self.say(text, _LEVELS.get(level, ""))
        if trace not in self._logged:
            self._logged.add(trace)
            for part in trace.splitlines():
                self.say(f"  {part}")

    def forget_logs(self) -> None:
        """Show each error once more, as is right for new code."""
        self._logged.clear()

    def show(self, nodes: Sequence[Node]) -> None:
        """Redraw the tree or, off a terminal, print a line for each root that has changed."""
        if nodes == self._nodes:
            return
        self._nodes = nodes
        if self._interactive:
            self._draw()
            return
        lines = {
            node.name: (_line(node), node.failure.error if node.failure else "") for node in nodes
        }
        for name in self._lines.keys() - lines.keys():
            self.say(f"{name} deleted")
        for name, (line, error) in lines.items():
            if (line, error) != self._lines.get(name) and (line != name or error):
                self.say(f"{line} error: {error}" if error else line)
        self._lines = lines

    def print_tree(self, *, last: bool) -> None:
        """Print the whole tree. On a terminal that is needed only as the live one ends."""
        if last:
            self._live.stop()
        if self._nodes and (last or not self._interactive):
            self._console.print("", _trees(self._nodes), "")

    def _draw(self) -> None:
        if not self._live.is_started:
            return
        self._size = self._console.size
        parts: list[RenderableType] = [Text()] if self._nodes or self._footer else []
        # A third of the screen stays free for logs.
        rows = max(_FEWEST_ROWS, self._size.height * 2 // 3 - len(self._footer))
        shown = _fitting(self._nodes, rows)
        parts.append(_trees(shown))
        if hidden := len(self._nodes) - len(shown):
            parts.append(Text(f"and {hidden} more; troubled objects come first", "dim"))
        parts += [self._spinner] if self._spinner else self._footer
        self._live.update(Group(*parts), refresh=True)


def _record(line: str) -> dict[str, Any] | None:
    with contextlib.suppress(ValueError):
        match json.loads(line):
            case {"event": _, "level": _} as record:
                return dict(record)
    return None


def _line(node: Node) -> str:
    return " ".join(filter(None, (node.name, *node.summary[:3])))


def _fitting(nodes: Sequence[Node], rows: int) -> Sequence[Node]:
    """Return all the nodes if they fit, else as many as do, troubled ones first."""

    def height(node: Node) -> int:
        return sum(1 + bool(n.failure) + bool(n.summary.conditions) for n in walk([node]))

    if sum(map(height, nodes)) <= rows:
        return nodes
    shown: list[Node] = []
    for node in sorted(nodes, key=lambda top: not any(n.troubled for n in walk([top]))):
        rows -= height(node)
        if shown and rows < 1:
            break
        shown.append(node)
    return shown


def _trees(nodes: Sequence[Node]) -> Group:
    def names(node: Node, depth: int) -> Iterator[int]:
        yield 4 * depth + len(_short_name(node, depth))
        for child in node.children:
            yield from names(child, depth + 1)

    width = min(_WIDEST_NAMES, max((size for node in nodes for size in names(node, 0)), default=0))

    def tree(node: Node, depth: int) -> Tree:
        state, reason, detail, conditions = node.summary
        name = printable(_short_name(node, depth)).ljust(width - 4 * depth)
        label = Text.assemble(
            (name, "" if depth else "bold"),
            (f"  {state:<7}", _COLOURS.get(state, "")),
            f"  {printable(reason)}",
            (f"  {printable(detail)}", "dim"),
        )
        label.rstrip()
        if conditions:
            label.append(f"\n  {printable(', '.join(conditions))}", "dim")
        if node.failure:
            error, attempts = node.failure
            count = f" ({attempts} attempts)" if attempts > 1 else ""
            label.append(f"\n  error: {printable(error)}{count}", "red")
        branch = Tree(label, guide_style="dim")
        branch.children = [tree(child, depth + 1) for child in node.children]
        return branch

    return Group(*(tree(node, 0) for node in nodes))


def _short_name(node: Node, depth: int) -> str:
    """Leave out a child's namespace, which the line of its owner has given."""
    kind, *_, name = node.name.split("/")
    return f"{kind}/{name}" if depth else node.name
