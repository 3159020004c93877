"""Rows that are repeated more often than chance allows.

Rows of levels or of coarse numbers agree by chance all the time. Two things tell copies from
that: a copied row's values are together too rare to be drawn twice, and rows that differ from it
by the smallest step, which chance gives more often than exact ties, are lacking.
"""

import numpy as np

from bcd_jax.tables.sheet import Remarks
from bcd_jax.tables.table import CONTINUOUS, Table

# A row is rare if independent columns would give it this many times at most. A table of 20
# different rows without ties in two columns just qualifies.
_RARE = 0.1
# Along one column a value has two neighbours, so chance gives at most half as many repeats as
# near misses. Asking for twice as many and a few more leaves a factor of four to spare.
_REPEATS_PER_NEAR_MISS = 2
_FEWEST_REPEATS = 5
# Fewer copies than this share of the rows move no standard error by more than about 1%.
_LEAST_SHARE = 0.01
# These bound the cost of the search for near misses. Leaving columns out only finds more of them.
_SEARCH_ROWS = 2000
_SEARCH_COLUMNS = 6


def copies(table: Table) -> np.ndarray:
    """[rows] How many rows are copies of each row, itself included, or 1 where chance may do it.

    A table whose rows have counts says itself how often each was seen, and has no copies.
    """
    single = np.ones(len(table.values), np.int64)
    measured = np.array([column.kind == CONTINUOUS for column in table.columns])
    if table.observations > len(single) or not measured.any():
        return single
    _, first, pattern, counts = np.unique(
        _row_keys(table), return_index=True, return_inverse=True, return_counts=True
    )
    fewest = max(_FEWEST_REPEATS, _LEAST_SHARE * len(single))
    if len(single) - len(first) < fewest:
        return single
    distinct = table.values[first]
    rare = _is_rare(distinct) & ~_at_limits(distinct[:, measured])
    if (counts[rare] - 1).sum() < fewest:
        return single
    if not _outnumber_near_misses(distinct[:, measured], counts, rare):
        return single
    return np.where(rare, counts, 1)[pattern]


def report(copies: np.ndarray, remarks: Remarks) -> None:
    rows, different = len(copies), round(float((1 / copies).sum()))
    if different < rows:
        remarks.warn(
            "duplicate_rows",
            f"{rows - different:,} of the {rows:,} rows are exact copies of others, which is far "
            f"more than chance allows, and only {different:,} remain without them. Copies make "
            "chance patterns look sure, so --method order counts each such row once. Delete them "
            "if they come from a merge or from resampling. If each really was observed that "
            "often, give the counts as --weight-column.",
            figure=1 - different / rows,
        )


def _row_keys(table: Table) -> np.ndarray:
    """[rows] Whole numbers that are equal where rows agree in their values and their targets."""
    keys = np.zeros(len(table.values), np.int64)
    for values, intervened in zip(table.values.T, table.intervened.T, strict=True):
        codes = 2 * _places(values) + intervened
        keys = _places(keys * (codes.max() + 1) + codes)
        if keys.max() == len(keys) - 1:
            break
    return keys


def _places(values: np.ndarray) -> np.ndarray:
    """Each value's position among the different values, with gaps last."""
    return np.unique(values, return_inverse=True)[1]


def _is_rare(distinct: np.ndarray) -> np.ndarray:
    """[rows] Ties are counted among the different rows, so that copies do not excuse themselves."""
    expected = np.full(len(distinct), float(len(distinct)))
    for places in map(_places, distinct.T):
        expected *= np.bincount(places)[places] / len(distinct)
    return expected <= _RARE


def _at_limits(measurements: np.ndarray) -> np.ndarray:
    """[rows] Zeros, floors, ceilings and gaps come together, as in those who never smoked."""
    low, high = np.nanmin(measurements, axis=0), np.nanmax(measurements, axis=0)
    inside = (measurements > low) & (measurements < high) & (measurements != 0)
    return ~np.asarray(inside.any(axis=1))


def _outnumber_near_misses(measurements: np.ndarray, counts: np.ndarray, rare: np.ndarray) -> bool:
    """A near miss has the same or the next value in every column, however they are related."""
    from scipy.spatial import KDTree

    places = np.column_stack([_places(column) for column in measurements.T])
    places = places[:, np.argsort(-places.max(axis=0), kind="stable")[:_SEARCH_COLUMNS]]
    picked = np.random.default_rng(0).permutation(np.flatnonzero(rare))[:_SEARCH_ROWS]
    repeats = (counts[picked] - 1).sum()
    within_a_step = KDTree(places[picked]).count_neighbors(
        KDTree(places), r=1, p=np.inf, weights=(None, counts.astype(float))
    )
    near_misses = within_a_step - counts[picked].sum()
    return bool(repeats >= _REPEATS_PER_NEAR_MISS * near_misses + _FEWEST_REPEATS)
