"""Draws a summary as a tree. Text from objects is never markup or an escape code."""

import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator

from rich.console import Console
from rich.segment import Segment, Segments
from rich.style import Style

from netctl.base.text import printable
from netctl.cli.output import counted
from netctl.cli.status.summary import FINE, Entry, NetworkEntry, ParamSetEntry, State, Summary

Line = list[Segment]

_DIM, _BOLD, _CIDR = Style(dim=True), Style(bold=True), Style(color="cyan")
_STATES: dict[State, tuple[str, Style]] = {
    "Ready": ("ready", Style(color="green")),
    "NotReady": ("not ready", Style(color="red")),
    "Pending": ("pending", Style(color="yellow")),
    "Terminating": ("terminating", Style(color="yellow")),
    "Unmanaged": ("unmanaged", _DIM),
}
_PARAM_SET = "GKENetworkParamSet"
_NARROWEST = 30


class Tree:
    """Remembers what it has drawn, so that each later drawing holds only what has changed."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._width = console.width if console.is_terminal else None
        self._elbow, self._bar = ("`- ", "|  ") if console.options.ascii_only else ("└─ ", "│  ")
        self._drawn: dict[str, tuple[NetworkEntry | None, ParamSetEntry | None]] = {}

    def draw(self, summary: Summary, heading: str = "") -> str:
        """Give the text to print. What needs attention comes last, where it stays on the screen."""
        param_sets = {entry.name: entry for entry in summary.param_sets}
        now: dict[str, tuple[NetworkEntry | None, ParamSetEntry | None]] = {
            f"Network {entry.name}": (entry, param_sets.get(entry.param_set or ""))
            for entry in summary.networks
        }
        used = {entry.param_set for entry in summary.networks}
        now |= {
            f"{_PARAM_SET} {name}": (None, entry)
            for name, entry in param_sets.items()
            if name not in used
        }
        changed = [branch for title, branch in now.items() if self._drawn.get(title) != branch]
        changed.sort(key=lambda branch: any(entry and entry.state not in FINE for entry in branch))
        before, after = _titles(self._drawn.values()), _titles(now.values())
        self._drawn = now

        lines = [[], [Segment(heading, _DIM)]] if heading else []
        lines += (
            [Segment(printable(f"{title} deleted"), _DIM)] for title in sorted(before - after)
        )
        for branch in changed:
            lines += self._branch(*branch)
        lines += [[], _totals(summary)] if lines and not heading else [_totals(summary)]
        with self._console.capture() as captured:
            segments = [segment for line in lines for segment in (*line, Segment.line())]
            self._console.print(Segments(segments), crop=False)
        return captured.get()

    def _branch(
        self, network: NetworkEntry | None, param_set: ParamSetEntry | None
    ) -> Iterator[Line]:
        depth = 0
        if network:
            yield from self._entry(
                0, "Network", network, network.type, parent=param_set is not None
            )
            depth = 1
        if param_set:
            leaves = list(_leaves(param_set))
            remarks = filter(None, (param_set.device_mode, "" if network else "no Network"))
            yield from self._entry(
                depth, _PARAM_SET, param_set, ", ".join(remarks), parent=bool(leaves)
            )
            for level, leaf in enumerate(leaves, depth + 1):
                yield [self._guide(level), *leaf]

    def _entry(
        self, depth: int, kind: str, entry: Entry, remark: str, *, parent: bool
    ) -> Iterator[Line]:
        word, style = _STATES[entry.state]
        if entry.state not in FINE and entry.reason:
            word += f": {entry.reason}"
        yield [
            self._guide(depth),
            Segment(f"{kind} "),
            Segment(printable(entry.name), _BOLD),
            Segment(printable(f" ({remark})  " if remark else "  "), _DIM),
            Segment(printable(word), style),
        ]
        margin = "   " * depth + (self._bar if parent else "   ")
        message = printable(entry.message)
        parts = [message] if message else []
        if self._width and message:
            room = max(self._width - len(margin), _NARROWEST)
            parts = textwrap.wrap(message, room, break_long_words=False, break_on_hyphens=False)
        for part in parts:
            yield [Segment(margin, _DIM), Segment(part, style)]

    def _guide(self, depth: int) -> Segment:
        return Segment("   " * (depth - 1) + self._elbow if depth else "", _DIM)


def _titles(branches: Iterable[tuple[NetworkEntry | None, ParamSetEntry | None]]) -> set[str]:
    return {
        f"{kind} {entry.name}"
        for branch in branches
        for kind, entry in zip(("Network", _PARAM_SET), branch, strict=True)
        if entry
    }


def _leaves(param_set: ParamSetEntry) -> Iterator[Line]:
    if param_set.network_attachment:
        yield [Segment(printable(f"attachment {param_set.network_attachment}"))]
    elif param_set.subnet:
        where = f" in VPC {param_set.vpc}" if param_set.vpc else ""
        yield [Segment(printable(f"subnet {param_set.subnet}")), Segment(printable(where), _DIM)]
    if param_set.cidrs:
        kept = (
            " (from when it was last ready)" if param_set.state in ("NotReady", "Pending") else ""
        )
        yield [Segment(printable(", ".join(param_set.cidrs)), _CIDR), Segment(kept, _DIM)]


def _totals(summary: Summary) -> Line:
    counts = Counter(entry.state for entry in (*summary.networks, *summary.param_sets))
    if not counts:
        return [Segment(f"The cluster has no Networks and no {_PARAM_SET}s.")]
    networks, param_sets = len(summary.networks), len(summary.param_sets)
    line = [Segment(f"{counted(networks, 'Network')}, {counted(param_sets, _PARAM_SET)}")]
    for state, (word, style) in _STATES.items():
        if counts[state]:
            line += Segment(", " if line[1:] else ": "), Segment(f"{counts[state]} {word}", style)
    return line
