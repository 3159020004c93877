"""Levels that were cut from a number, as an age group is from the age, or a pass from a mark.

Two things give them away: no two levels overlap in the number, and rows crowd up to a cut from both
sides. Levels that cause a number, as species do a size, either overlap or leave a gap.
"""

import itertools
from collections.abc import Iterator

import numpy as np

from bcd_jax.tables.table import Table, sampled_rows

_SAMPLE_ROWS = 1000  # that propose. All rows judge
_NEAR = 0.25  # of the way from a cut to the nearer median
# Beside the other level, a normal tail has a fifth of the even density or less.
_LEAST_DENSITY, _LEAST_ROWS = 0.6, 8


def bands(table: Table) -> Iterator[tuple[int, int]]:
    """Each such column, with the one that it was cut from."""
    columns = table.columns[: table.variables]
    ordered = np.flatnonzero([column.has_order for column in columns])
    rows = sampled_rows(table.weights, _SAMPLE_ROWS)
    sample = table.values[np.ix_(rows, ordered)]
    for band, column in enumerate(columns):
        if not column.levels or column.name in table.context or table.intervened[:, band].any():
            continue
        codes = table.values[:, band]
        # A law that came in once would seem to be cut from whatever grows with the time.
        if table.times is not None and _are_apart(codes, table.times[:, None]).all():
            continue
        sources = [
            source
            for source in ordered[_are_apart(codes[rows], sample)].tolist()
            if not 0 < len(columns[source].levels) < 2 * len(column.levels)
            and _is_cut_from(codes, columns[source].as_numbers(table.values[:, source]))
        ]
        if len(sources) == 1:
            yield band, sources[0]


def _are_apart(codes: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """For each of the `numbers` [rows, N]. Neighbouring levels may share a rounded value."""
    each = [numbers[codes == code] for code in np.unique(codes[~np.isnan(codes)])]
    if len(each) < 2:
        return np.zeros(numbers.shape[1], bool)
    lows, highs = (np.sort([end.reduce(own) for own in each], axis=0) for end in (np.fmin, np.fmax))
    return np.asarray((highs[:-1] <= lows[1:]).all(axis=0))


def _is_cut_from(codes: np.ndarray, numbers: np.ndarray) -> bool:
    seen = ~np.isnan(codes + numbers)
    codes, numbers = codes[seen], numbers[seen]
    if not _are_apart(codes, numbers[:, None]).all():
        return False
    levels = sorted((numbers[codes == code] for code in np.unique(codes)), key=np.mean)
    step = np.diff(np.unique(numbers)).min(initial=np.inf).clip(1e-9 * np.ptp(numbers))
    return any(_crowd_a_cut(*pair, step) for pair in itertools.pairwise(levels))


def _crowd_a_cut(below: np.ndarray, above: np.ndarray, step: float) -> bool:
    """Whether rows are not much sparser there than between it and the sparser level's median.

    A level of one value is a cause, as smoking or not is of the number of cigarettes.
    """
    cut = (below.max() + above.min()) / 2
    distances = [np.abs(own - cut) for own in (below, above)]
    halfway = np.array(list(map(np.median, distances)))
    if (halfway < step).any():
        return False
    # A rounded value stands for any within half a step.
    reach = _NEAR * halfway.min()
    ends = np.add.outer([-step / 2, step / 2], np.concatenate(distances))
    near = np.diff(ends.clip(-reach, reach), axis=0).sum() / step
    if_even = reach * np.min([len(below), len(above)] / halfway)
    return bool(near >= max(_LEAST_DENSITY * if_even, _LEAST_ROWS))
