"""A table in the order of its times: its steps, its past, and what the calendar adds."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from bcd_jax.tables.table import NOMINAL, Column, Table

TREND = "trend"
_APART = 2**20  # steps between two series, and the most that a gap counts for
# Steps are even if most are single ones, and nearly all are within a quarter of a whole number.
_SINGLE_STEPS, _WHOLE_STEPS, _JITTER = 0.5, 0.9, 0.25
_MOST_PHASES = 24  # of a season, for each to have a level of its own
_YEAR = 365.2425
# Of the past volatility, from one step to the next. Fits of GARCH(1, 1) typically find about this.
_MEMORY = 0.9


def in_order(table: Table) -> Table:
    """Series by series, and without the rows that have no time."""
    times = np.arange(len(table.values)) if table.times is None else table.times
    order = np.lexsort((times, _groups(table)))
    return table.take(order[~np.isnan(times[order])])


def steps_of(table: Table) -> np.ndarray | None:
    """[rows] Rising whole numbers, with series far apart. None if the times are not so spaced."""
    goes_on = np.diff(_groups(table)) == 0
    times = np.arange(len(table.values)) if table.times is None else table.times
    if table.keys.has_dates and (times == times.round()).all():
        days = times.astype(int).astype("datetime64[D]")
        if np.is_busday(days).all() and (np.diff(times) == 1).any():
            times = np.busday_count(days.min(), days)
    gaps = np.diff(times)[goes_on]
    if not len(gaps) or not gaps.all() or table.observations > len(times):
        return None
    lengths = gaps / np.quantile(gaps, 0.4, method="lower")
    whole = lengths.round().clip(1, _APART)
    # Months and years vary a little, which adds up over a long gap.
    is_whole = abs(lengths - whole) <= _JITTER + 0.03 * (whole - 1)
    if (whole == 1).mean() < _SINGLE_STEPS or is_whole.mean() < _WHOLE_STEPS:
        return None
    steps = np.full(len(goes_on), _APART)
    steps[goes_on] = whole
    return np.append(0, steps.cumsum())


def first_rows(table: Table) -> np.ndarray:
    """[rows] That of each one's series."""
    return _groups(table).searchsorted(_groups(table))


def _groups(table: Table) -> np.ndarray:
    return np.zeros(len(table.values), int) if table.groups is None else table.groups


def earlier(values: np.ndarray, steps: np.ndarray, lag: int) -> np.ndarray:
    """The rows of `values` so many steps before, and NaN where the table lacks that step."""
    rows = steps.searchsorted(steps - lag)
    return np.where((steps[rows] == steps - lag)[:, None], values[rows], np.nan)


def calendar(table: Table) -> Iterator[tuple[Column, np.ndarray]]:
    """The trend, and the seasons through which the dates go at least twice."""
    times = np.arange(len(table.values)) - first_rows(table) if table.times is None else table.times
    phases: dict[str, tuple[float, Any]] = {TREND: (0, times - times.min())}
    if table.keys.has_dates:
        dates = pd.to_datetime((times * 86400).round(), unit="s")
        is_monthly = len(np.unique(dates.to_period("M"))) == len(np.unique(times))
        phases |= {
            "time of day": (1, dates.hour + dates.minute / 60),
            "time of year": (_YEAR, dates.month if is_monthly else dates.day_of_year),
        }
        phases |= {} if is_monthly else {"day of the week": (7, dates.day_of_week)}
    for name, (period, phase) in phases.items():
        levels, codes = np.unique(phase, return_inverse=True)
        if np.ptp(times) >= 1.9 * period and len(levels) > 1:
            if period and len(levels) <= _MOST_PHASES:
                yield Column(name, NOMINAL, tuple(map(str, levels))), 1.0 * codes
            else:
                yield Column(name), np.asarray(phase, float)


def past_volatility(table: Table, surprises: np.ndarray) -> np.ndarray:
    """[rows] The log of a moving mean of the sizes of a column's earlier surprises."""
    from scipy import signal

    sizes = abs(surprises)
    excess = np.nan_to_num(sizes / (np.nanmean(sizes) + 1e-9) - 1)
    moving, first = signal.lfilter([0, 1 - _MEMORY], [1, -_MEMORY], excess), first_rows(table)
    moving -= moving[first] * _MEMORY ** (np.arange(len(sizes)) - first)
    return np.log(1.01 + moving)
