"""Where the boxes and lines of a DAG go, with causes above their effects.

This is Sugiyama's method: put the variables in layers, give each edge a waypoint in every layer
that it crosses, and sort each layer by where its neighbours are.
"""

import itertools
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from bcd_jax.graphs.paths import causal_order

_GAP = 16
_WIDEST_LAYER = 680  # of boxes, which leaves a page room for the lines between them
_SWEEPS = 12


class Layout(NamedTuple):
    layer: np.ndarray  # [d]
    x: np.ndarray  # [d], of the centres
    routes: dict[tuple[int, int], list[float]]  # x in each layer from the cause's to the effect's
    width: float

    def indented(self, by: float) -> "Layout":
        routes = {edge: [x + by for x in route] for edge, route in self.routes.items()}
        return Layout(self.layer, self.x + by, routes, self.width + by)


def arrange(lanes: np.ndarray, widths: np.ndarray, tiers: np.ndarray) -> Layout:
    """Lay out boxes of these widths. Those without edges go in layers of their own at the end.

    `lanes` is [d, d]: the width that an edge needs beside the boxes, and 0 where there is none.
    `tiers` has a number for each box, which is below all those with smaller ones, or NaN.
    """
    graph, room = lanes > 0, widths + _GAP
    layer = _assign_layers(graph, room, tiers)
    # The slots of the variables come first, and then those of the waypoints.
    levels, slots, chains = layer.tolist(), room.tolist(), {}
    for cause, effect in np.argwhere(graph).tolist():
        crossed = range(layer[cause] + 1, layer[effect])
        chains[cause, effect] = [cause, *range(len(levels), len(levels) + len(crossed)), effect]
        levels += crossed
        slots += [lanes[cause, effect]] * len(crossed)
    links = [link for chain in chains.values() for link in itertools.pairwise(chain)]
    sizes = np.array(slots)
    x = _positions(np.array(levels), np.array(links, int).reshape(-1, 2), sizes)
    x -= (x - sizes / 2).min()
    routes = {edge: x[chain].tolist() for edge, chain in chains.items()}
    return Layout(layer, x[: len(graph)], routes, float((x + sizes / 2).max()))


def _assign_layers(graph: np.ndarray, room: np.ndarray, tiers: np.ndarray) -> np.ndarray:
    layer, used = np.zeros(len(graph), int), defaultdict[int, float](float)
    linked = (graph | graph.T).any(axis=0) | ~np.isnan(tiers)
    above = graph | (tiers[:, None] < tiers)
    order = [node for node in causal_order(above) if linked[node]]

    def place(node: int, first: int, step: int) -> None:
        free = (n for n in itertools.count(first, step) if used[n] + room[node] <= _WIDEST_LAYER)
        layer[node] = at = next(free) if room[node] <= _WIDEST_LAYER else first
        used[at] += room[node]

    for node in order:
        place(node, layer[above[:, node]].max(initial=-1) + 1, 1)
    # Moving down to its children shortens more lines than it stretches.
    for node in reversed(order):
        if graph[node].sum() > graph[:, node].sum():
            used[layer[node]] -= room[node]
            place(node, layer[above[node]].min() - 1, -1)
    below = layer[linked].max(initial=-1) + 1
    for node in np.flatnonzero(~linked).tolist():
        place(node, below, 1)
    return np.unique_inverse(layer).inverse_indices


def _positions(levels: np.ndarray, links: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Each slot's x: in the order with the fewest crossings found, and near its neighbours."""
    rows = [np.flatnonzero(levels == level) for level in range(levels.max() + 1)]
    x, width = np.zeros(len(levels)), max(sizes[row].sum() for row in rows)

    def sweep(pulls: np.ndarray, step: int, reorder: bool) -> None:
        """Move the second slot of each pull towards the first, a layer at a time."""
        counts = np.bincount(pulls[:, 1], minlength=len(x))
        for row in rows[::step]:
            totals = np.bincount(pulls[:, 1], x[pulls[:, 0]], minlength=len(x))
            wanted = np.where(counts > 0, totals / counts.clip(1), x)
            order = row[np.lexsort((x[row], wanted[row] if reorder else x[row]))]
            x[order] = _spread(wanted[order], sizes[order], width)

    tried = []
    for step in [1, -1] * (_SWEEPS // 2):
        sweep(links[:, ::step], step, reorder=True)
        tried.append((_crossings(x[links], levels[links[:, 0]]), x.copy()))
    x[:] = min(tried, key=lambda one: one[0])[1]
    for step in [1, -1] * (_SWEEPS // 2):
        sweep(np.vstack([links, links[:, ::-1]]), step, reorder=False)
    return x


def _spread(wanted: np.ndarray, sizes: np.ndarray, width: float) -> np.ndarray:
    """Centres near those wanted, in the same order, without overlap and within ± width / 2."""
    packed = sizes.cumsum() - sizes / 2
    slack = wanted - packed
    pushed_right, pushed_left = np.maximum.accumulate(slack), np.minimum.accumulate(slack[::-1])
    shift = (pushed_right + pushed_left[::-1]) / 2
    return packed + shift.clip(-width / 2, width / 2 - sizes.sum())


def _crossings(ends: np.ndarray, levels: np.ndarray) -> int:
    """Of lines that go from x = ends[:, 0] in their level to x = ends[:, 1] in the next."""
    total = 0
    for level in np.unique(levels):
        top, bottom = ends[levels == level].T
        total += int(((top[:, None] < top) & (bottom[:, None] > bottom)).sum())
    return total
