"""The main results as bars, in SVG."""

from html import escape
from statistics import median

from tools.benchmarks.streams.routes import ROUTES
from tools.benchmarks.streams.rows import ROWS
from tools.benchmarks.targets import rounded

_GROUPS = {
    "Direct, encrypted": ["trio", "blocking", "asyncio", "forward", "ssl", "trio-ssl", "ssh", "libp2p"],
    "Relayed, encrypted": ["trio-1", "trio-2", "forward-1", "ssh-1", "ssh-2", "libp2p-1"],
    "Unencrypted": ["clear", "plain", "haproxy"],
}
_PANELS = {"1m": "more is better", "round-trip": "less is better"}
_LABELS, _PANEL, _LONGEST, _LINE = 220, 330, 250, 22
_OURS, _THEIRS, _INK = "#1f6fd0", "#aab2bd", "#24292f"
_OUTLIER = 4  # a bar this many times the median one is cut short, so that the others stay readable


def draw(samples):
    panels = [row for row in _PANELS if row in samples]
    groups = {
        title: shown
        for title, routes in _GROUPS.items()
        if (shown := [route for route in routes if any(samples[row].get(route) for row in panels)])
    }
    parts, heights, y = [], {}, 44
    for title, routes in groups.items():
        y += _LINE + 8
        parts.append(_text(12, y, title, 'font-weight="bold"'))
        for route in routes:
            heights[route] = y = y + _LINE
            parts.append(_text(_LABELS - 10, y, ROUTES[route].label, 'text-anchor="end"'))
    for number, row in enumerate(panels):
        parts += _panel(row, samples[row], heights, _LABELS + number * _PANEL)
    size = f'width="{_LABELS + len(panels) * _PANEL}" height="{y + _LINE}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    return "\n".join([opening, f'<rect {size} fill="white"/>', *parts, "</svg>\n"])


def _panel(row, figures, heights, x):
    yield _text(x, 24, f"{ROWS[row].title}, {ROWS[row].unit}", 'font-weight="bold" font-size="15"')
    yield _text(x, 42, _PANELS[row], 'opacity="0.7"')
    medians = {route: median(figures[route]) for route in heights if figures.get(route)}
    for route, figure in medians.items():
        full = max(each for each in medians.values() if each <= _OUTLIER * median(medians.values()))
        y, length = heights[route], max(1, _LONGEST * min(1, figure / full))
        colour = _OURS if ROUTES[route].is_ours else _THEIRS
        yield f'<rect x="{x}" y="{y - 12}" width="{length:.1f}" height="15" fill="{colour}"/>'
        if figure > full:
            yield f'<path d="M{x + length - 22} {y + 5}l8 -19" stroke="white" stroke-width="4"/>'
        yield _text(x + length + 6, y, rounded(figure))


def _text(x, y, words, style=""):
    return f'<text x="{x:.0f}" y="{y}" fill="{_INK}" {style}>{escape(words)}</text>'
