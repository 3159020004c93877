"""What a page may say of a column's values: only what several rows have in common.

A page gets passed around, and its table may be confidential. So no number, tile or label on it
stands for fewer than `MANY_ROWS`. Throughout, a row counts as often as it was seen.
"""

import math
from collections.abc import Sequence

import numpy as np

from bcd_jax.tables.sheet import MANY_ROWS

_ROWS_FOR_DECILES = 5 * MANY_ROWS  # which puts the middle of the lowest five at a tenth
_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2


def quantiles(values: np.ndarray, shares: Sequence[float]) -> np.ndarray:
    """Each is the mean of the `MANY_ROWS` around its rank, where a plain one is a row's value.

    >>> quantiles(np.arange(100.0), [0, 0.1, 0.5]).tolist()
    [2.0, 9.5, 49.5]
    """
    last, reach = len(values) - 1, MANY_ROWS // 2
    ranks = (np.array(shares) * len(values) - 0.5).clip(reach, last - reach)
    around = ranks[:, None] + np.arange(-reach, reach + 1)
    return np.interp(around, np.arange(last + 1), np.sort(values)).mean(axis=1)


def deciles(values: np.ndarray) -> np.ndarray:
    """The first, the fifth and the ninth. Too few rows have only the fifth, between two NaN."""
    found = quantiles(values, [0.1, 0.5, 0.9])
    return found if len(values) >= _ROWS_FOR_DECILES else found * [np.nan, 1, np.nan]


def winsorised(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """With the outermost rows moved in, until `MANY_ROWS` share each end.

    >>> winsorised(np.array([-9.0, 1, 2, 3, 99]), np.array([1, 4, 1, 9, 2])).tolist()
    [1.0, 1.0, 2.0, 3.0, 3.0]
    """

    def lower_end(signed: np.ndarray) -> float:
        lowest = np.argpartition(signed, min(MANY_ROWS, len(signed)) - 1)[:MANY_ROWS]
        return np.sort(signed[lowest].repeat(weights[lowest].clip(max=MANY_ROWS)))[:MANY_ROWS][-1]

    return values.clip(lower_end(values), -lower_end(-values))


def density(places: np.ndarray, tiles: int, shades: int = 4) -> np.ndarray:
    """A shade from 1 up for each tile that has enough rows, and 0 for the others.

    `places` is [rows, axes]. Each axis runs from 0 to 1, and is cut into so many `tiles`.
    """
    counts, _ = np.histogramdd(places, tiles, range=[(0, 1)] * places.shape[1])
    counts[counts < MANY_ROWS] = 0
    return np.ceil(shades * np.sqrt(counts / max(counts.max(), 1))).astype(int)


def rounded_if_few(counts: np.ndarray) -> np.ndarray:
    """Counts below `MANY_ROWS` become that or none, whichever is nearer."""
    return np.where(counts < MANY_ROWS, MANY_ROWS * (2 * counts > MANY_ROWS), counts)


def sample(weights: np.ndarray, most: int) -> np.ndarray:
    """The rows of at most so many observations: one from each equal stretch of the table.

    The stretches are those of the table as it would be written out, so both forms give the same
    sample. Steps of the golden ratio pick within them, since those fall in with no period.

    >>> sample(np.array([2, 0, 1]), most=10).tolist()
    [0, 0, 2]
    """
    total = int(weights.sum())
    starts = np.linspace(0, total, min(total, most) + 1).round().astype(np.int64)
    within = np.arange(len(starts) - 1) * _GOLDEN_RATIO % 1 * np.diff(starts)
    return weights.cumsum().searchsorted(starts[:-1] + within.astype(np.int64), side="right")
