"""The edges that get a sentence and a plot, and the rows that stand behind each plot."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from bcd_jax.diagnostics.bias_check import entropy_of
from bcd_jax.graphs.edges import Edge
from bcd_jax.report.plots import Bars, PlotData, Strips, Trend, bars, strips, trend
from bcd_jax.report.series import as_compared
from bcd_jax.report.summaries import sample, winsorised
from bcd_jax.tables.sheet import MANY_ROWS
from bcd_jax.tables.table import CONTINUOUS, NOMINAL, Column, Table

_MOST_CARDS = 12
_ROWS_TO_RANK, _BINS_TO_RANK = 5000, 5
_ROWS_TO_PLOT = 4 * MANY_ROWS  # so that most rows are left as they are by winsorising
# With fewer, the fit that adjusts for a cause would take off noise as well.
_ROWS_A_CAUSE = 40
_ROWS_A_LEVEL = 5
# A cause that is mostly missing would cost a plot more than adjusting for it gains.
_LEAST_SHARE_KEPT = 1 / 3

_PLOTS: dict[str, Callable[[PlotData], Trend | Strips | Bars | None]] = {
    "trend": trend,
    "strips": strips,
    "bars": bars,
}


class Card(NamedTuple):
    edge: Edge
    chart: str  # "trend", "strips" or "bars"
    plot: Trend | Strips | Bars | None  # None if the rows are too few
    adjusted_for: list[str]
    used: int  # observations
    lost: int  # to gaps


def card(table: Table, edge: Edge, edges: Sequence[Edge]) -> Card:
    """A continuous effect is adjusted for the other `edges` that move its mean."""
    cause, effect = table.names.index(edge.cause), table.names.index(edge.effect)
    beside = [x for x in edges if x.effect == edge.effect and x != edge and x.kind != "variance"]
    others, size = [table.names.index(other.cause) for other in beside], len(table.columns)
    table = as_compared(table, [edge, *beside])
    others += range(size, len(table.columns))
    chart = "trend" if table.columns[cause].kind == CONTINUOUS else "strips"
    if table.columns[effect].kind != CONTINUOUS:
        chart, others = "bars", []
    data = plot_data(table, cause, effect, others)
    used, natural = int(data.weights.sum()), int(table.weights @ ~table.intervened[:, effect])
    plot = _PLOTS[chart](data) if used >= _ROWS_TO_PLOT else None
    return Card(edge, chart, plot, [one.name for one in data.columns[2:]], used, natural - used)


def plot_data(table: Table, cause: int, effect: int, others: Sequence[int] = ()) -> PlotData:
    """The rows that have all of a plot's columns, and in which its effect was not intervened on.

    It takes as many of the effect's `others` causes as leave enough rows, the fullest first.
    """
    usable = ~table.intervened[:, effect] & table.observed[:, cause] & table.observed[:, effect]
    kept = [cause, effect]
    needed, least = _rows_to_fit(table.columns[cause]), _LEAST_SHARE_KEPT * (table.weights @ usable)
    for other in sorted(others, key=lambda other: table.weights @ ~table.observed[:, other]):
        left, more = usable & table.observed[:, other], _rows_to_fit(table.columns[other])
        if table.weights @ left >= max(needed + more, least):
            kept, usable, needed = [*kept, other], left, needed + more
    columns, values = tuple(table.columns[i] for i in kept), table.values[np.ix_(usable, kept)]
    # Bars only sort the rows into ranges, and would take five winsorised rows for a common value.
    for index, column in enumerate(columns):
        if column.kind == columns[1].kind == CONTINUOUS and usable.any():
            values[:, index] = winsorised(values[:, index], table.weights[usable])
    return PlotData(columns, values, table.weights[usable])


def _rows_to_fit(cause: Column) -> int:
    indicators = len(cause.levels) if cause.kind == NOMINAL else 0
    return max(_ROWS_A_CAUSE, _ROWS_A_LEVEL * indicators)


def strongest(edges: Sequence[Edge], table: Table) -> list[Edge]:
    """The likeliest edges of each kind, so that many mean edges do not crowd out the others.

    Many edges are often all but certain. Among those, a closer dependence comes first.
    """
    rows = sample(table.weights, _ROWS_TO_RANK)
    sampled = dataclasses.replace(table.take(rows), weights=np.ones_like(rows))

    def strength(edge: Edge) -> tuple[float, float]:
        data = plot_data(sampled, table.names.index(edge.cause), table.names.index(edge.effect))
        plotted = len(data.values) >= _ROWS_TO_PLOT
        closeness = _information(*map(_codes, data.columns, data.values.T)) if plotted else -np.inf
        return round(edge.shown_probability, 2), closeness

    ranked = sorted(edges, key=strength, reverse=True)
    kinds = [edge.kind for edge in ranked]
    turns = [kinds[:index].count(kind) for index, kind in enumerate(kinds)]
    return [ranked[index] for index in sorted(np.argsort(turns, kind="stable")[:_MOST_CARDS])]


def _codes(column: Column, values: np.ndarray) -> np.ndarray:
    if column.kind == CONTINUOUS:
        return np.quantile(values, np.arange(1, _BINS_TO_RANK) / _BINS_TO_RANK).searchsorted(values)
    return values.astype(np.int64)


def _information(first: np.ndarray, second: np.ndarray) -> float:
    """The mutual information of two columns of codes, less what chance gives: df / 2n.

    Many levels, or the few rows that gaps leave, would otherwise pass for a close dependence.
    """
    counts = [np.bincount(codes) for codes in (first, second, first * (second.max() + 1) + second)]
    one, other, joint = map(entropy_of, counts)
    freedom = (np.count_nonzero(counts[0]) - 1) * (np.count_nonzero(counts[1]) - 1)
    return one + other - joint - freedom / (2 * len(first))


def what_moves(effect: Column) -> dict[str, str]:
    """The words for what each kind of edge does to this column.

    Nominal or two levels have neither a mean nor a spread, though their edges count as mean edges.
    """
    if effect.kind == CONTINUOUS:
        mean, variance, either = "mean", "variance", "distribution"
    elif effect.has_only_shares:
        return dict.fromkeys(["mean", "variance", "both", "any"], "shares")
    else:
        mean, variance, either = "level", "spread", "shares"
    return {"mean": mean, "variance": variance, "both": f"{mean} and {variance}", "any": either}
