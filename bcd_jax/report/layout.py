"""Where the boxes, lines and labels of a graph go, as Graphviz's `dot` places them.

Graphviz gets numbers and sizes, and never a name: it would read markup in one, and look for fonts.
Lengths are pixels, and y grows downwards.
"""

import contextlib
import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from pygraphviz import AGraph

BOX_HEIGHT = 32
_LABEL_HEIGHT = 12
_HEAD_LENGTH = 9
_BOX_GAP = 12
_LEAST_RANK_GAP, _MOST_RANK_GAP = 22, 100
_MARGIN = 8
_PAGE_WIDTH = 680
_INCH = 72
# An edge has a waypoint in each rank that it crosses, and time grows faster than their square.
_FEW_WAYPOINTS, _MOST_WAYPOINTS = 500, 5000

Ends = tuple[int, int]  # the places of a cause and its effect


class Route(NamedTuple):
    curve: np.ndarray  # [1 + 3n, 2]: the start, and three points for each cubic Bézier piece
    tip: np.ndarray  # [2], on the effect's box, an arrowhead's length beyond the curve
    label_at: np.ndarray  # [2], on the curve


class Layout(NamedTuple):
    width: float
    height: float
    centres: np.ndarray  # [boxes, 2]
    routes: dict[Ends, Route]


def lay_out(
    widths: np.ndarray,
    labels: Mapping[Ends, float],
    tiers: Sequence[Sequence[int]] = (),
    indent: float = 0,
) -> Layout:
    """Causes lie above their effects, and each of the `tiers` of boxes above the next.

    An edge that closes a cycle runs upwards, and has to have a label.

    `widths` are those of the boxes. `labels` has every edge, and how far its label reaches from
    the line. So much `indent` is left free on the left.
    """
    ranks = _ranks(labels, tiers)
    by_span = sorted(labels, key=lambda ends: abs(ranks[ends[1]] - ranks[ends[0]]))
    waypoints = np.cumsum([abs(ranks[effect] - ranks[cause]) - 1 for cause, effect in by_span])
    routed = set(by_span[: waypoints.searchsorted(_MOST_WAYPOINTS)])
    statements = _statements(widths, ranks, {e: labels[e] for e in labels if e in routed})
    # Fewer rounds of untangling and straightening keep a large graph to seconds.
    effort = "nslimit=0.2 mclimit=0.1" if (waypoints > _FEW_WAYPOINTS).any() else "mclimit=4"

    centres = np.zeros((len(widths), 2))
    with _laid_out([effort, *statements]) as graph:
        for box in ranks:
            centres[box] = _points(graph.get_node(box).attr["pos"])
        routes = {
            ends: _route(graph, ends) if ends in routed else _straight(*centres[list(ends)])
            for ends in labels
        }
    loose = [box for box in range(len(widths)) if box not in ranks]
    centres[loose] = _in_rows(widths[loose], below=centres[list(ranks) or [0]])

    corner = np.column_stack([widths, np.full(len(widths), BOX_HEIGHT)]) / 2
    drawn = [centres - corner, centres + corner]
    for ends, route in routes.items():
        drawn += [route.curve, route.label_at + np.array([labels[ends], 0])]
    origin = np.vstack(drawn).min(axis=0) - [_MARGIN + indent, _MARGIN]
    width, height = np.vstack(drawn).max(axis=0) + _MARGIN - origin
    moved = {ends: Route(*(points - origin for points in route)) for ends, route in routes.items()}
    return Layout(width, height, centres - origin, moved)


@contextlib.contextmanager
def _laid_out(statements: Iterable[str]) -> Iterator["AGraph"]:
    from pygraphviz import AGraph

    with AGraph(string='digraph { node [label=""]\n' + "\n".join(statements) + "}") as graph:
        graph.layout("dot")
        yield graph


def _ranks(edges: Iterable[Ends], tiers: Sequence[Sequence[int]]) -> dict[int, int]:
    """Of the boxes that have an edge or a tier. They are even, which leaves the odd for labels."""
    boxes = sorted(set(itertools.chain(*edges, *tiers)))
    statements = ["phase=1", *map(str, boxes), *(f"{cause} -> {effect}" for cause, effect in edges)]
    for index, (upper, lower) in enumerate(itertools.pairwise(tiers)):
        statements += [f"{box} -> border{index} [minlen=0 weight=0]" for box in upper]
        statements += [f"border{index} -> {box} [weight=0]" for box in lower]
    with _laid_out(statements) as graph:
        ranks = [int(graph.get_node(box).attr["rank"]) for box in boxes]
    return dict(zip(boxes, (2 * np.unique_inverse(ranks).inverse_indices).tolist(), strict=True))


def _statements(
    widths: np.ndarray, ranks: Mapping[int, int], labels: Mapping[Ends, float]
) -> Iterator[str]:
    """A label is a node that its line runs through, since lines would cross an edge's own label."""
    nodes = [(str(box), rank, widths[box], BOX_HEIGHT) for box, rank in ranks.items()]
    for ends in filter(labels.get, labels):
        middle = (ranks[ends[0]] + ranks[ends[1]] - 1) // 4 * 2 + 1
        nodes.append((_label(ends), middle, 2 * labels[ends], _LABEL_HEIGHT))

    yield f"node [shape=box fixedsize=true] edge [arrowsize={_HEAD_LENGTH / 10}]"
    filled = Counter[int]()
    for name, rank, width, height in nodes:
        size = f"width={width / _INCH:.3f} height={height / _INCH:.3f}"
        yield f"subgraph rank{rank} {{ rank=same {name} [{size}] }}"
        filled[rank] += width + _BOX_GAP
    # The lines of a wide graph run far sideways, and merge unless the ranks are further apart.
    gap = np.clip(max(filled.values(), default=0) / 20, _LEAST_RANK_GAP, _MOST_RANK_GAP)
    yield f"nodesep={_BOX_GAP / _INCH:.3f} ranksep={gap / _INCH:.3f}"
    for ends, reach in labels.items():
        if ranks[ends[0]] > ranks[ends[1]]:
            yield f"{ends[1]} -> {_label(ends)} [headclip=false dir=back]"
            yield f"{_label(ends)} -> {ends[0]} [tailclip=false dir=none]"
        elif reach:
            yield f"{ends[0]} -> {_label(ends)} [headclip=false dir=none]"
            yield f"{_label(ends)} -> {ends[1]} [tailclip=false]"
        else:
            yield f"{ends[0]} -> {ends[1]} [minlen=2]"
    # An unseen chain holds the ranks in their order.
    for rank in range(max(filled, default=0) + 1):
        yield f"subgraph rank{rank} {{ rank=same link{rank} [width=0.01 height=0.01] }}"
        yield f"link{rank} -> link{rank + 1}"


def _label(ends: Ends) -> str:
    return f"label{ends[0]}_{ends[1]}"


def _route(graph: "AGraph", ends: Ends) -> Route:
    if graph.has_edge(ends[1], _label(ends)):
        legs = (ends[1], _label(ends)), (_label(ends), ends[0])
        upper, lower = (_points(graph.get_edge(*x).attr["pos"].removeprefix("s,")) for x in legs)
        return Route(np.vstack([upper[1:-1], lower])[::-1], upper[0], label_at=lower[0])
    stops = [ends[0], _label(ends), ends[1]] if graph.has_node(_label(ends)) else ends
    *first, last = (graph.get_edge(*leg).attr["pos"] for leg in itertools.pairwise(stops))
    tip, joint, *rest = _points(last.removeprefix("e,"))
    return Route(np.vstack([_points(" ".join(first))[:-1], joint, *rest]), tip, label_at=joint)


def _points(text: str) -> np.ndarray:
    """[n, 2], of an attribute such as "1,2 3,4"."""
    return np.array(text.replace(",", " ").split(), float).reshape(-1, 2) * [1, -1]


def _straight(cause: np.ndarray, effect: np.ndarray) -> Route:
    down = np.array([0, np.copysign(BOX_HEIGHT / 2, effect[1] - cause[1])])
    start, tip = cause + down, effect - down
    end = tip - (tip - start) * _HEAD_LENGTH / np.hypot(*(tip - start))
    return Route(np.linspace(start, end, 4), tip, label_at=(start + end) / 2)


def _in_rows(widths: np.ndarray, below: np.ndarray) -> np.ndarray:
    """The centres of boxes that nothing ties, which Graphviz would put in one endless row."""
    left, right = below[:, 0].min(), below[:, 0].max()
    room = widths + _BOX_GAP
    rows = (room.cumsum() - room / 2) // max(right - left, _PAGE_WIDTH)
    x = np.zeros(len(widths))
    for row in np.unique(rows):
        inside = room[rows == row]
        x[rows == row] = inside.cumsum() - inside / 2 + (left + right - inside.sum()) / 2
    return np.column_stack([x, below[:, 1].max() + (rows + 1) * (BOX_HEIGHT + 2 * _MARGIN)])
