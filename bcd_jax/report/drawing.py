"""A graph as boxes and arrows, on a page (templates/graph.html) and on paper (graph_figure.py).

A line shows its edge's kind, probability, sign and strength.
"""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bcd_jax.graphs.edges import Edge, selected_edges
from bcd_jax.graphs.influence import NEGATIVE, NON_MONOTONE, POSITIVE
from bcd_jax.graphs.metrics import SURE
from bcd_jax.report.labels import text_width, wrapped
from bcd_jax.report.layout import BOX_HEIGHT, Ends, Route, lay_out

if TYPE_CHECKING:
    from bcd_jax.discovery.result import Result

COLOURS = {"mean": "#0072B2", "variance": "#C85200", "both": "#5B3794", "any": "#33475B"}
MEANINGS = {
    "mean": "moves the mean",
    "variance": "moves the variance",
    "both": "moves both",
    "any": "direct cause",
}
_SIGNS = {POSITIVE: "+", NEGATIVE: "−", NON_MONOTONE: "~"}
SIGN_MEANINGS = {"+": "raises it", "−": "lowers it", "~": "not monotone"}

# All lengths are in pixels.
FONT_SIZE, LABEL_FONT_SIZE = 13, 11
SIGN_RADIUS = 6
_CHANCE_WIDTH = 22
_THINNEST, _WIDEST, _USUAL = 0.8, 3.4, 1.8  # at the strengths 0 and 1, and without one
_PORT_WIDTH = 11  # of a box, for each line that ends on it
_TIER_MARGIN, _TIER_LABEL_WIDTH = 6, 36


class Sign(NamedTuple):
    """In a disc, so that it is not read as the sign of the probability beside it."""

    symbol: str
    colour: str  # of what it is about: the mean or the variance
    offset: float  # to the right of the line

    @property
    def is_hollow(self) -> bool:
        """In a small disc, a tilde alone would pass for a minus."""
        return self.symbol == _SIGNS[NON_MONOTONE]


class Marks(NamedTuple):
    width: float
    opacity: float
    signs: list[Sign]
    chance: str  # empty for a sure edge, unless it has lags to show

    @property
    def chance_width(self) -> float:
        return max(_CHANCE_WIDTH, text_width(self.chance, LABEL_FONT_SIZE) + 4)

    @property
    def chance_offset(self) -> float:
        return self.reach - self.chance_width / 2

    @property
    def reach(self) -> float:
        """How far the signs and then the chance go to the right. The first is on the line."""
        widths = [2 * SIGN_RADIUS] * len(self.signs) + [self.chance_width] * bool(self.chance)
        return sum(widths) - sum(widths[:1]) / 2


class Arrow(NamedTuple):
    edge: Edge
    ends: Ends
    curve: np.ndarray  # as in `Route`
    head: np.ndarray  # [3, 2], its corners
    rings: list[np.ndarray]  # their centres, in place of the head if the direction is open
    label_at: np.ndarray
    marks: Marks
    marked: bool

    @property
    def path(self) -> str:
        """As SVG writes it."""
        start, *rest = (f"{x:.1f} {y:.1f}" for x, y in self.curve)
        return f"M{start}C{' '.join(rest)}"


class Box(NamedTuple):
    name: str
    lines: list[str]
    x: float  # of the centre
    y: float
    width: float
    linked: bool


class Band(NamedTuple):
    """Behind the boxes of one tier."""

    label: str
    top: float
    bottom: float


class Drawing(NamedTuple):
    width: float
    height: float
    box_height: float
    boxes: list[Box]
    arrows: list[Arrow]
    bands: list[Band]


def draw_result(result: "Result") -> Drawing:
    """The selected graph, in the tiers of its knowledge."""
    tiers = (result.config.get("knowledge") or {}).get("tiers", ())
    return draw(result.graphs.names, selected_edges(result.graphs), tiers)


def draw(
    names: Sequence[str], edges: Sequence[Edge], tiers: Sequence[Sequence[str]] = ()
) -> Drawing:
    """The graph of these edges."""
    place = {name: index for index, name in enumerate(names)}
    by_ends = {(place[edge.cause], place[edge.effect]): edge for edge in edges}
    members = [[place[name] for name in tier] for tier in tiers if tier]
    lines = [wrapped(name) for name in names]
    texts = np.array([max(text_width(line, FONT_SIZE) for line in label) for label in lines])
    causes, effects = np.array(list(by_ends), int).reshape(-1, 2).T
    ports = np.maximum(*(np.bincount(ends, minlength=len(names)) for ends in (causes, effects)))
    widths = np.maximum(texts + 16, _PORT_WIDTH * ports + 8)

    # A band would seem to hold the boxes of no tier that lie in it.
    banded = bool(members) and set(np.flatnonzero(ports)) <= set().union(*members)
    labels = {ends: _marks(edge).reach for ends, edge in by_ends.items()}
    layout = lay_out(widths, labels, members, indent=_TIER_LABEL_WIDTH * banded)
    boxes = [
        Box(names[box], lines[box], x, y, widths[box], linked=ports[box] > 0)
        for box, (x, y) in enumerate(layout.centres)
    ]
    arrows = [_arrow(edge, ends, layout.routes[ends]) for ends, edge in by_ends.items()]
    bands = _bands([layout.centres[tier, 1] for tier in members]) if banded else []
    return Drawing(layout.width, layout.height, BOX_HEIGHT, boxes, arrows, bands)


def highlighted(drawing: Drawing, edges: Collection[Edge]) -> Drawing:
    """With a mark on each arrow that is not among these edges, or is the reverse of one."""
    common = {edge[:2] for edge in edges}
    arrows = [arrow._replace(marked=arrow.edge[:2] not in common) for arrow in drawing.arrows]
    return drawing._replace(arrows=arrows)


def _bands(heights: Sequence[np.ndarray]) -> list[Band]:
    reach = BOX_HEIGHT / 2 + _TIER_MARGIN
    return [Band(f"tier {n}", y.min() - reach, y.max() + reach) for n, y in enumerate(heights, 1)]


def _arrow(edge: Edge, ends: Ends, route: Route) -> Arrow:
    start, end = route.curve[0], route.curve[-1]
    onward = _direction(end, route.tip)
    across = 4 * onward[::-1] * [1, -1]
    head = np.array([end + 8 * onward, end + across, end - across])
    towards = route.curve[(route.curve != start).any(axis=1)][0]
    rings = [start + 5 * _direction(start, towards), end + 4 * onward] if edge.is_open else []
    return Arrow(edge, ends, route.curve, head, rings, route.label_at, _marks(edge), marked=False)


def _direction(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    return (end - start) / np.hypot(*(end - start))


def _marks(edge: Edge) -> Marks:
    strength = max((one.strength for one in edge.shown_influences), default=None)
    width = _USUAL if strength is None else _THINNEST + (_WIDEST - _THINNEST) * min(strength, 1)
    probability, is_sure = edge.shown_probability, edge.shown_probability >= SURE
    opacity, chance = (1, "") if is_sure else (0.2 + 0.5 * probability, f"{probability:.2f}"[1:])
    if edge.lags:
        chance = f"lag {edge.shown_lags}{': ' if chance else ''}{chance}"
    signs = [
        Sign(
            _SIGNS[one.sign],
            COLOURS["any" if edge.kind == "any" else one.moment],
            offset=2 * SIGN_RADIUS * place,
        )
        for place, one in enumerate(one for one in edge.shown_influences if one.sign in _SIGNS)
    ]
    return Marks(round(width, 2), round(opacity, 2), signs, chance)
