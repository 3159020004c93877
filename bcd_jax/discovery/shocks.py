"""What hits all rows of one date alike: a holiday, the weather, the economy.

Rows that share a date are a second grouping, across the first. So each column gets its level on
each date, as it does in each group, and edges are found within dates (two-way fixed effects). A
column with one value for each date is itself such a shock, and counts once for each.
"""

import dataclasses
from collections.abc import Iterator

import numpy as np
from scipy import special

from bcd_jax.discovery.groups import Groups, lines
from bcd_jax.tables.keys import repeats
from bcd_jax.tables.table import CONTINUOUS, LAG, SHOCK, Column, Table, Term

_FALSE_ALARMS = 0.005  # over all columns


def with_dates(table: Table) -> tuple[Table, int | None]:
    """If rows share their times. Or else a variable that, like a year, each group has once.

    Returns the place of that variable too. One with few values needs nothing of this, since its
    own terms give each value a level.
    """
    for place, times in _possible_times(table):
        distinct, dates = np.unique(times, return_inverse=True)
        if 2 * len(distinct) <= table.observations and not np.isnan(distinct).any():
            shared = ~dataclasses.replace(table, groups=dates).varying
            names = tuple(np.compress(shared, table.names[: table.variables]).tolist())
            return dataclasses.replace(table, dates=dates, shared=names), place
    return table, None


def _possible_times(table: Table) -> Iterator[tuple[int | None, np.ndarray]]:
    if table.times is not None:
        yield None, table.times
    elif not table.lags:
        for place in np.flatnonzero(are_crossed(table)).tolist():
            if table.columns[place].kind == CONTINUOUS:
                yield place, table.values[:, place]


def are_crossed(table: Table) -> np.ndarray:
    """[variables] Those whose values recur, but never within a group, as the waves of a panel."""
    if table.groups is None:
        return np.zeros(table.variables, bool)
    return np.array(
        [
            2 * len(np.unique(own)) <= len(own) and not repeats(own, table.groups).any()
            for own in table.values.T[: table.variables]
        ]
    )


def by_date(table: Table) -> Table:
    """Its variables, with the dates as their groups."""
    size = table.variables
    return dataclasses.replace(
        table,
        columns=table.columns[:size],
        values=table.values[:, :size],
        intervened=table.intervened[:, :size],
        terms=(),
        groups=table.dates,
    )


def within_groups(table: Table, values: np.ndarray) -> np.ndarray:
    """[rows, …] less their groups' means, so that it does not matter which groups a date has."""
    if table.groups is None:
        return values
    groups = Groups(table)
    return values - groups.means(values)[groups.of_rows]


def within_dates(table: Table, values: np.ndarray) -> np.ndarray:
    return within_groups(by_date(table), values)


def show_shocks(table: Table, residuals: np.ndarray) -> bool:
    """Whether some of these [rows, columns] differ between dates by more than chance, by F."""
    dates, weights = len(Groups(by_date(table)).sizes), table.weights
    residuals = within_groups(table, residuals)
    whole, left = (weights @ own**2 for own in (residuals, within_dates(table, residuals)))
    freedom = table.observations - dates - (0 if table.groups is None else len(Groups(table).sizes))
    ratios = (whole - left) / (dates - 1) / (left + 1e-6) * freedom
    chances = special.fdtrc(dates - 1, max(freedom, 1), ratios.clip(0))
    return bool((chances < _FALSE_ALARMS / max(len(chances), 1)).any())


def levels(table: Table) -> Iterator[tuple[Term, Column, np.ndarray]]:
    """Of each variable that varies within dates, and of each of its lags."""
    dates = Groups(by_date(table))
    for owner in np.flatnonzero(table.varying_freely).tolist():
        for place in owner, *table.places_of(LAG, owner):
            own = np.where(table.intervened[:, [place]], np.nan, lines(table, place))
            means = np.nan_to_num(dates.means(within_groups(table, own)))
            column = Column(f"the date's level of {table.names[place]}")
            yield from ((Term(SHOCK, place), column, one) for one in means[dates.of_rows].T)
