"""A graph as boxes and arrows, for templates/graph.html and for graph_figure.py."""

import itertools
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bcd_jax.discovery.result import Result
from bcd_jax.graphs.edges import Edge, selected_edges
from bcd_jax.report.edge_marks import Marks, marks
from bcd_jax.report.labels import text_width, wrapped
from bcd_jax.report.layers import Layout, arrange

FONT_SIZE, LABEL_FONT_SIZE = 13, 11
_BOX_HEIGHT = 32
_PORT_WIDTH = 11
_HEAD_LENGTH = 9
_LABEL_SIZE = (30, 13)  # of a usual one
_TIER_MARGIN, _TIER_LABEL_WIDTH = 6, 36

Point = tuple[float, float]


class Box(NamedTuple):
    name: str
    lines: list[str]
    x: float  # of the centre
    y: float
    width: float
    linked: bool


class Arrow(NamedTuple):
    edge: Edge
    ends: tuple[int, int]
    points: list[Point]  # the start, and then a corner and a cubic curve's three for each layer
    tip: Point
    marks: Marks
    label_at: Point | None
    marked: bool

    @property
    def tail(self) -> Point:
        return self.points[0]

    @property
    def path(self) -> str:
        """As SVG writes it."""
        commands = itertools.chain("M", itertools.cycle("LC  "))
        return "".join(
            f"{c}{x:.1f} {y:.1f}" for c, (x, y) in zip(commands, self.points, strict=False)
        )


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


def draw_result(result: Result, marked: Collection[Edge] = ()) -> Drawing:
    """The selected graph, in the tiers of its knowledge."""
    tiers = (result.config.get("knowledge") or {}).get("tiers", ())
    return draw(result.graphs.names, selected_edges(result.graphs), marked, tiers)


def draw(
    names: Sequence[str],
    edges: Sequence[Edge],
    marked: Collection[Edge] = (),
    tiers: Sequence[Sequence[str]] = (),
) -> Drawing:
    """The DAG of these edges, with a highlight on the `marked` ones."""
    by_ends = {(names.index(edge.cause), names.index(edge.effect)): edge for edge in edges}
    lanes = np.zeros((len(names), len(names)))
    for ends, edge in by_ends.items():
        lanes[ends] = max(marks(edge).label_width + 3, _PORT_WIDTH)
    labels = [wrapped(name) for name in names]
    ports = np.maximum(np.count_nonzero(lanes, axis=0), np.count_nonzero(lanes, axis=1))
    texts = np.array([max(text_width(line, FONT_SIZE) for line in label) for label in labels])
    widths = np.maximum(texts + 16, _PORT_WIDTH * ports + 8)
    tier_of = {name: index for index, tier in enumerate(filter(None, tiers)) for name in tier}
    numbers = np.array([tier_of.get(name, np.nan) for name in names])
    layout = arrange(lanes, widths, numbers)
    # A band would seem to hold the boxes of no tier that lie in it.
    banded = bool(tier_of) and not np.isnan(numbers[ports > 0]).any()
    layout = layout.indented(_TIER_LABEL_WIDTH * banded)
    y = _heights(layout) + _TIER_MARGIN * banded
    boxes = [
        Box(name, label, layout.x[node], y[layout.layer[node]], widths[node], ports[node] > 0)
        for node, (name, label) in enumerate(zip(names, labels, strict=True))
    ]
    routes = _with_ports(layout, widths)
    arrows: list[Arrow] = []
    for ends, edge in by_ends.items():
        xs, ys = routes[ends], y[layout.layer[ends[0]] : layout.layer[ends[1]] + 1].tolist()
        label_at = None
        if marks(edge).label_width:
            label_at = _label_place(xs, ys, [other.label_at for other in arrows if other.label_at])
        tip = xs[-1], ys[-1] - _BOX_HEIGHT / 2
        arrows.append(
            Arrow(edge, ends, _points(xs, ys), tip, marks(edge), label_at, edge in marked)
        )
    bands = _bands(numbers, y[layout.layer]) if banded else []
    height = y[-1] + _BOX_HEIGHT / 2 + 2 + _TIER_MARGIN * banded
    return Drawing(layout.width, height, _BOX_HEIGHT, boxes, arrows, bands)


def _bands(tiers: np.ndarray, heights: np.ndarray) -> list[Band]:
    reach = _BOX_HEIGHT / 2 + _TIER_MARGIN
    each = [heights[tiers == tier] for tier in range(int(np.nanmax(tiers)) + 1)]
    return [Band(f"tier {n}", ys.min() - reach, ys.max() + reach) for n, ys in enumerate(each, 1)]


def _heights(layout: Layout) -> np.ndarray:
    """The y of each layer, with more room where lines run far sideways and less where none runs."""
    gaps = np.full(layout.layer.max(), 14.0)
    for (cause, _), route in layout.routes.items():
        crossed = slice(layout.layer[cause], layout.layer[cause] + len(route) - 1)
        gaps[crossed] = np.maximum(gaps[crossed], (abs(np.diff(route)) / 4).clip(50, 100))
    return np.cumsum([_BOX_HEIGHT / 2 + 2, *(gaps + _BOX_HEIGHT)])


def _with_ports(layout: Layout, widths: np.ndarray) -> dict[tuple[int, int], list[float]]:
    """The routes with their ends side by side on each box, so that no arrowhead hides another."""
    routes = {edge: list(route) for edge, route in layout.routes.items()}
    for node, (end, beside) in itertools.product(range(len(widths)), [(0, 1), (-1, -2)]):
        meeting = sorted(
            (route[beside], edge) for edge, route in layout.routes.items() if edge[end] == node
        )
        step = min(2 * _PORT_WIDTH, (widths[node] - 8) / max(len(meeting), 1))
        for index, (_, edge) in enumerate(meeting):
            routes[edge][end] += step * (index - (len(meeting) - 1) / 2)
    return routes


def _curves(xs: Sequence[float], ys: Sequence[float]) -> Iterator[tuple[float, ...]]:
    """Where a line leaves each layer and where it enters the next: x, y, x, y."""
    for step in range(1, len(xs)):
        short = _BOX_HEIGHT / 2 + _HEAD_LENGTH * (step == len(xs) - 1)
        yield xs[step - 1], ys[step - 1] + _BOX_HEIGHT / 2, xs[step], ys[step] - short


def _points(xs: Sequence[float], ys: Sequence[float]) -> list[Point]:
    """A line that runs straight down through each layer and curves between them."""
    points = [(xs[0], ys[0] + _BOX_HEIGHT / 2)]
    for start, top, end, bottom in _curves(xs, ys):
        bend = (top + bottom) / 2
        points += [(start, top), (start, bend), (end, bend), (end, bottom)]
    return points


def _label_place(xs: Sequence[float], ys: Sequence[float], taken: Sequence[Point]) -> Point:
    """A waypoint, whose lane has room for a label, or else a point of the curve clear of others."""
    if len(xs) > 2:
        return xs[len(xs) // 2], ys[len(xs) // 2]
    ((start, top, end, bottom),) = _curves(xs, ys)
    bend = (top + bottom) / 2
    controls = np.array([(start, top), (start, bend), (end, bend), (end, bottom)])
    t = np.array([0.5, 0.3, 0.7, 0.15, 0.85])
    points = np.transpose([(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t), t**3]) @ controls
    overlaps = (_LABEL_SIZE - abs(points[:, None] - np.reshape(taken, (-1, 2)))).clip(0)
    x, y = points[overlaps.prod(axis=2).sum(axis=1).argmin()]
    return x, y
