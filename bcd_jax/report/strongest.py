"""Which edges get a sentence and a plot."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from bcd_jax.diagnostics.bias_check import entropy_of
from bcd_jax.graphs.edges import Edge
from bcd_jax.report.rows import edge_rows, sample
from bcd_jax.tables.table import CONTINUOUS, Column, Table

_MOST_EDGES = 12
_MOST_ROWS = 5000
_BINS = 5


def strongest(edges: Sequence[Edge], table: Table) -> list[Edge]:
    """The likeliest edges of each kind, so that many mean edges do not crowd out the others.

    Many edges are often all but certain. Among those, a closer dependence comes first.
    """
    rows = sample(table.weights, _MOST_ROWS)
    sampled = dataclasses.replace(table.take(rows), weights=np.ones_like(rows))

    def strength(edge: Edge) -> tuple[float, float]:
        data = edge_rows(sampled, table.names.index(edge.cause), table.names.index(edge.effect))
        closeness = (
            _information(*map(_codes, data.columns, data.values.T)) if data.used else -np.inf
        )
        return round(edge.shown_probability, 2), closeness

    ranked = sorted(edges, key=strength, reverse=True)
    kinds = [edge.kind for edge in ranked]
    turns = [kinds[:index].count(kind) for index, kind in enumerate(kinds)]
    return [ranked[index] for index in sorted(np.argsort(turns, kind="stable")[:_MOST_EDGES])]


def _codes(column: Column, values: np.ndarray) -> np.ndarray:
    if column.kind == CONTINUOUS:
        return np.quantile(values, np.arange(1, _BINS) / _BINS).searchsorted(values)
    return values.astype(np.int64)


def _information(first: np.ndarray, second: np.ndarray) -> float:
    """The mutual information of two columns of codes, less what shuffled rows show.

    Many levels, or the few rows that gaps leave, would otherwise pass for a close dependence.
    """

    def joint_entropy(codes: np.ndarray) -> float:
        return entropy_of(np.bincount(first * (second.max() + 1) + codes))

    return joint_entropy(np.random.default_rng(0).permutation(second)) - joint_entropy(second)
