"""Draws results as a row of bar charts, in SVG."""

from collections.abc import Iterable, Mapping
from html import escape

from hack.bench.harness import Figures, number

_LABELS, _PANEL, _BAR, _ROW, _TOP = 110, 240, 180, 24, 56


def chart(title: str, results: Mapping[str, Figures], keys: Iterable[str]) -> str:
    """Draw a panel for each key, with a bar from zero for each subject."""
    keys = list(keys)
    width, height = _LABELS + _PANEL * len(keys), _TOP + _ROW * len(results) + 8
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        'font-family="sans-serif" font-size="13" fill="#222">',
        f'<rect width="{width}" height="{height}" fill="#fff"/>',
        f'<text x="10" y="20" font-weight="bold">{escape(title)}</text>',
    ]
    for row, name in enumerate(results):
        parts.append(f'<text x="10" y="{_TOP + row * _ROW + 13}">{escape(name)}</text>')
    for column, key in enumerate(keys):
        x, longest = _LABELS + column * _PANEL, max(found[key] for found in results.values())
        parts.append(f'<text x="{x}" y="{_TOP - 10}">{escape(key)}</text>')
        for row, (name, found) in enumerate(results.items()):
            y, length = _TOP + row * _ROW, round(_BAR * found[key] / longest)
            colour = "#2a6fd6" if name.startswith("netctl") else "#a9b0b8"
            parts.append(f'<rect x="{x}" y="{y}" width="{length}" height="17" fill="{colour}"/>')
            parts.append(f'<text x="{x + length + 5}" y="{y + 13}">{number(found[key])}</text>')
    return "\n".join([*parts, "</svg>", ""])
