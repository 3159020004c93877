"""What a page shows of time and groups: a map of the lags, bands over time, and rows for a plot."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bcd_jax.graphs.distribution import GraphDistribution
from bcd_jax.graphs.edges import Edge
from bcd_jax.report.plots import Axis
from bcd_jax.report.summaries import deciles
from bcd_jax.tables.sheet import MANY_ROWS
from bcd_jax.tables.table import CONTINUOUS, Table

OWN_PAST = "its own past"
_MOST_PAIRS, _MOST_SERIES = 60, 6
_MOST_STRETCHES, _ROWS_IN_A_STRETCH = 60, 5 * MANY_ROWS
_YEAR = 365.2425


class LagRow(NamedTuple):
    cause: str
    effect: str
    chances: dict[str, list[float]]  # of each lag from 0, for each kind


class Band(NamedTuple):
    """A column over time, by the median and the middle 80% of each stretch of rows."""

    name: str
    unit: str  # of the time
    x: Axis
    y: Axis
    median: np.ndarray  # [stretches, 2]  places on the axes
    outline: np.ndarray


def lag_rows(graphs: GraphDistribution, edges: Sequence[Edge]) -> list[LagRow]:
    """The selected edges, and then each column's own past."""
    if not graphs.lags:
        return []
    pairs = [edge[:2] for edge in edges] + [(name, name) for name in graphs.names]
    kinds = [kind for kind in graphs.lags if kind != "any"] or ["any"]
    return [
        LagRow(
            *pair,
            {kind: graphs.lags[kind].T[graphs.places(*pair[::-1])].tolist() for kind in kinds},
        )
        for pair in pairs[:_MOST_PAIRS]
    ]


def bands(table: Table, edges: Sequence[Edge]) -> Iterator[Band]:
    """Of the numbers at the ends of the first edges. Groups are taken together."""
    from bcd_jax.discovery import series  # here, so that other pages load neither pandas nor JAX

    table = series.in_order(table)
    steps = np.arange(len(table.values)) - series.first_rows(table)
    times, unit = (steps, "step") if table.times is None else (table.times, table.keys.time or "")
    if table.keys.has_dates:
        is_long = np.ptp(times) > 3 * _YEAR
        times, unit = (1970 + times / _YEAR, "year") if is_long else (times - times.min(), "day")
    names = dict.fromkeys(name for edge in edges for name in edge[:2])
    numbers = [i for i in map(table.names.index, names) if table.columns[i].kind == CONTINUOUS]
    for index in numbers[:_MOST_SERIES]:
        rows = np.flatnonzero(table.observed[:, index])
        if (count := min(len(rows) // _ROWS_IN_A_STRETCH, _MOST_STRETCHES)) < 2:
            continue
        stretches = np.array_split(rows[times[rows].argsort(kind="stable")], count)
        middles = np.array([times[own].mean() for own in stretches])
        found = np.array([deciles(table.values[own, index]) for own in stretches])
        x, y = Axis.around(middles), Axis.around(found)
        low, median, high = (np.column_stack([x.place(middles), y.place(own)]) for own in found.T)
        yield Band(table.names[index], unit, x, y, median, np.vstack([low, high[::-1]]))


def as_compared(table: Table, edges: Sequence[Edge]) -> Table:
    """For the plots of these edges into one effect: each cause at its best lag, and within groups.

    A series gets the effect's own past as a last column.
    """
    from bcd_jax.discovery import series
    from bcd_jax.discovery.groups import Groups

    effect = table.names.index(edges[0].effect)
    causes = [table.names.index(edge.cause) for edge in edges]
    if edges[0].lags and (steps := series.steps_of(table := series.in_order(table))) is not None:
        values = np.column_stack(
            [table.values, series.earlier(table.values[:, [effect]], steps, 1)]
        )
        for cause, edge in zip(causes, edges, strict=True):
            values[:, [cause]] = series.earlier(table.values[:, [cause]], steps, edge.lags[0])
        columns = (*table.columns, table.columns[effect]._replace(name=OWN_PAST))
        intervened = np.pad(table.intervened, ((0, 0), (0, 1)))
        table = dataclasses.replace(table, columns=columns, values=values, intervened=intervened)
    if table.groups is None or not table.varying[[causes[0], effect]].all():
        return table
    groups, values = Groups(table), table.values.copy()
    for index in (i for i, column in enumerate(table.columns) if column.kind == CONTINUOUS):
        own = values[:, index]
        size = np.nanmax(abs(own))
        own += np.nanmean(own) - size * groups.means(own / size)[groups.of_rows]
    return dataclasses.replace(table, values=values)
