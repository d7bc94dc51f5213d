"""The topology as SVG: a card for each router with its nodes, in columns by distance from the busiest."""

from collections import defaultdict
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement

from gridnet.doctor.reports import LinkStatus, RouterStatus, Status
from gridnet.doctor.units import counted, duration, some

_WIDTH, _GAP_X, _GAP_Y, _MARGIN = 250, 140, 24, 12
_HEAD, _LINE, _PADDING = 54, 19, 12
_BOW = 70  # how far a link within one column swings out
_CHARACTERS = 31
_SITES_SHOWN = 8


class _Card(NamedTuple):
    x: float
    y: float
    height: float


def add(parent: Element, tag: str, text: str = "", style: str = "", **attributes: object) -> Element:
    """Whatever `text` and `attributes` hold is escaped when the tree is written."""
    element = SubElement(
        parent, tag, {name.replace("_", "-"): str(value) for name, value in attributes.items()}
    )
    element.text = text
    if style:
        element.set("class", style)
    return element


def draw_topology(parent: Element, status: Status) -> None:
    lines = {router.id: _lines(router, status) for router in status.routers}
    cards = _place(status, {router: _HEAD + _LINE * len(each) + _PADDING for router, each in lines.items()})
    links = [link for link in status.links if cards.keys() >= set(link.ids)]
    width = max(card.x for card in cards.values()) + _WIDTH + _MARGIN
    width += _BOW * 1.5 * any(cards[link.ids[0]].x == cards[link.ids[1]].x for link in links)
    height = max(card.y + card.height for card in cards.values()) + _MARGIN
    svg = add(parent, "svg", viewBox=f"0 0 {width} {height}", width=width, role="img", aria_label="Topology")
    marker = add(svg, "marker", id="tip", viewBox="0 0 10 10", refX=10, refY=5, orient="auto")
    marker.attrib |= {"markerWidth": "6", "markerHeight": "6"}
    add(marker, "path", style="tip", d="M0 0 10 5 0 10z")
    for link in links:
        _draw_link(svg, link, cards[link.ids[0]], cards[link.ids[1]])
    for router in status.routers:
        _draw_card(svg, router, cards[router.id], lines[router.id])


def _lines(router: RouterStatus, status: Status) -> list[tuple[str, str]]:
    """The style and the text of each line under a router's name."""
    sites = defaultdict(list)
    for node in status.nodes:
        if node.router_id == router.id:
            sites[node.site].append(node.name)
    lines = []
    for site, names in list(sites.items())[:_SITES_SHOWN]:
        lines += [("site", f"{site}: {counted(len(names), 'node')}"), ("faint", some(names, 3))]
    if len(sites) > _SITES_SHOWN:
        lines.append(("faint", f"and {counted(len(sites) - _SITES_SHOWN, 'more site')}"))
    return lines or [("faint", "no nodes")]


def _place(status: Status, heights: dict[str, int]) -> dict[str, _Card]:
    neighbours = defaultdict(list)
    for one, other in (link.ids for link in status.links):
        neighbours[one].append(other)
        neighbours[other].append(one)
    unplaced = dict.fromkeys(sorted(heights, key=lambda router: -len(set(neighbours[router]))))
    columns: list[list[str]] = []
    while unplaced:
        beside = [each for router in (columns[-1] if columns else ()) for each in neighbours[router]]
        columns.append([each for each in dict.fromkeys(beside) if each in unplaced] or [next(iter(unplaced))])
        for router in columns[-1]:
            del unplaced[router]
    totals = [sum(heights[router] + _GAP_Y for router in column) for column in columns]
    cards = {}
    for position, (column, total) in enumerate(zip(columns, totals, strict=True)):
        y = _MARGIN + (max(totals) - total) / 2
        for router in column:
            cards[router] = _Card(_MARGIN + position * (_WIDTH + _GAP_X), y, heights[router])
            y += heights[router] + _GAP_Y
    return cards


def _draw_link(svg: Element, link: LinkStatus, start: _Card, end: _Card) -> None:
    x1, x2 = start.x + _WIDTH * (start.x <= end.x), end.x + _WIDTH * (end.x <= start.x)
    y1, y2 = start.y + start.height / 2, end.y + end.height / 2
    # Links that share a card fan out along its edge.
    y1, y2 = y1 + _lean(y2 - y1, start), y2 + _lean(y1 - y2, end)
    bend = x1 + _BOW if x1 == x2 else (x1 + x2) / 2
    over_ssh = link.address.startswith("ssh://")
    style = "link" + " ssh" * over_ssh + " quiet" * link.doubtful
    path = add(
        svg, "path", style=style, d=f"M{x1} {y1}C{bend} {y1} {bend} {y2} {x2} {y2}", marker_end="url(#tip)"
    )
    add(path, "title", f"{link.dialler} dials {link.listener} at {link.address}")
    label = "SSH, " * over_ssh + ("quiet" if link.doubtful else duration(link.round_trip))
    add(svg, "text", label, "label", x=(x1 + x2 + 6 * bend) / 8, y=(y1 + y2) / 2 + 4)


def _lean(towards: float, card: _Card) -> float:
    limit = card.height / 2 - _PADDING
    return max(-limit, min(limit, towards / 5))


def _draw_card(svg: Element, router: RouterStatus, card: _Card, lines: list[tuple[str, str]]) -> None:
    group = add(svg, "g", transform=f"translate({card.x} {card.y})")
    add(group, "rect", style="card", width=_WIDTH, height=card.height, rx=8)
    add(group, "path", style="rule", d=f"M0 {_HEAD - 4}h{_WIDTH}")
    rows = [("name", router.name, 21), ("faint", router.address, 40)]
    rows += [(style, text, _HEAD + _LINE * row + 15) for row, (style, text) in enumerate(lines)]
    for style, text, y in rows:
        room = _CHARACTERS - 7 * (style != "faint")
        short = text if len(text) <= room else f"{text[: room - 1]}…"
        add(add(group, "text", short, style, x=_PADDING, y=y), "title", text)
