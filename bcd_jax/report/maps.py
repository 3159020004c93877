"""Edge probabilities as grids, for the macro `map` of templates/charts.html."""

from typing import NamedTuple

import numpy as np

from bcd_jax.graphs.paths import causal_order
from bcd_jax.graphs.posterior import Posterior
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


def probability_maps(posterior: Posterior) -> list[Map]:
    """A map of each kind, causes first, which puts the selected edges above the diagonal."""
    names = [posterior.names[node] for node in causal_order(posterior.selected().to_numpy())]
    labels = [shortened(name, 20) for name in names]
    margin = max(text_width(label, _FONT_SIZE) for label in labels) + 26
    side = int(np.clip(360 // len(names), 15, 36))
    maps = []
    for kind in posterior.kinds:
        chances = posterior.probabilities(kind).loc[names, names].to_numpy()
        selected = posterior.selected(kind).loc[names, names].to_numpy()
        shown = np.argwhere((chances >= _FAINTEST) | selected).tolist()
        cells = [Cell(i, j, chances[i, j], selected[i, j]) for i, j in shown]
        maps.append(Map(kind, names, labels, margin, side, cells))
    return maps
