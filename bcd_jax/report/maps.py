"""Edge probabilities as grids, for the macro `map` of templates/charts.html."""

from typing import NamedTuple

import numpy as np

from bcd_jax.graphs.distribution import GraphDistribution
from bcd_jax.graphs.paths import causal_order
from bcd_jax.report.labels import shortened, text_width

_FONT_SIZE = 11
_FAINTEST = 0.01


class Cell(NamedTuple):
    row: int
    column: int
    probability: float
    selected: bool


class Map(NamedTuple):
    kind: str
    names: list[str]
    labels: list[str]
    margin: float  # for the labels
    side: int  # of a cell
    cells: list[Cell]


def probability_maps(graphs: GraphDistribution) -> list[Map]:
    """A map of each kind, causes first, which puts the selected edges above the diagonal."""
    order = causal_order(graphs.selected["any"])
    names = [graphs.names[node] for node in order]
    labels = [shortened(name, 20) for name in names]
    margin = max(text_width(label, _FONT_SIZE) for label in labels) + 26
    side = int(np.clip(360 // len(names), 15, 36))
    maps = []
    for kind in graphs.kinds:
        chances = graphs.probabilities[kind][np.ix_(order, order)]
        selected = graphs.selected[kind][np.ix_(order, order)]
        shown = np.argwhere((chances >= _FAINTEST) | selected).tolist()
        cells = [Cell(i, j, chances[i, j], selected[i, j]) for i, j in shown]
        maps.append(Map(kind, names, labels, margin, side, cells))
    return maps
