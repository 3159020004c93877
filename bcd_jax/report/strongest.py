"""Which edges get a sentence and a plot."""

from collections.abc import Sequence

import numpy as np

from bcd_jax.discovery.bias_check import entropies
from bcd_jax.graphs.edges import Edge
from bcd_jax.tables.table import Table

_MOST_EDGES = 12
_MOST_ROWS = 5000
_BINS = 5


def strongest(edges: Sequence[Edge], table: Table) -> list[Edge]:
    """The likeliest edges of each kind, so that many mean edges do not crowd out the others.

    Many edges are often all but certain. Among those, a closer dependence comes first.
    """
    rows = table.values[:: 1 + len(table.values) // _MOST_ROWS]
    codes = dict(zip(table.names, rows.T, strict=True))
    if table.kind == "continuous":
        cuts = np.arange(1, _BINS) / _BINS
        codes = {name: np.quantile(x, cuts).searchsorted(x) for name, x in codes.items()}

    def strength(edge: Edge) -> tuple[float, float]:
        return round(edge.probability, 2), _information(codes[edge.cause], codes[edge.effect])

    ranked = sorted(edges, key=strength, reverse=True)
    kinds = [edge.kind for edge in ranked]
    turns = [kinds[:index].count(kind) for index, kind in enumerate(kinds)]
    return [ranked[index] for index in sorted(np.argsort(turns, kind="stable")[:_MOST_EDGES])]


def _information(first: np.ndarray, second: np.ndarray) -> float:
    """The mutual information of two columns of codes."""
    pairs = first.astype(np.int64) * (second.max() + 1) + second
    one, other, joint = entropies(np.column_stack([first, second, pairs]))
    return one + other - joint
