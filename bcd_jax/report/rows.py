"""Which rows stand behind the plot of an edge."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bcd_jax.tables.table import NOMINAL, Column, Table

# With fewer, the fit that adjusts for a cause would take off noise as well.
_ROWS_A_CAUSE = 40
_ROWS_A_LEVEL = 5
# A cause that is mostly missing would cost a plot more than adjusting for it gains.
_LEAST_SHARE_KEPT = 1 / 3


class EdgeRows(NamedTuple):
    """The rows that have all of a plot's columns, and in which its effect was not intervened on."""

    columns: tuple[Column, ...]  # the cause, the effect, and the causes to adjust for
    values: np.ndarray  # [rows, columns]
    weights: np.ndarray  # [rows]
    lost: int  # observations that gaps cost

    @property
    def used(self) -> int:
        return int(self.weights.sum())

    @property
    def adjusted_for(self) -> list[str]:
        return [column.name for column in self.columns[2:]]


def edge_rows(table: Table, cause: int, effect: int, others: Sequence[int] = ()) -> EdgeRows:
    """With as many of the effect's `others` causes as leave enough rows, the fullest first."""
    natural = ~table.intervened[:, effect]
    usable = natural & table.observed[:, cause] & table.observed[:, effect]
    kept = [cause, effect]
    needed, least = _rows_to_fit(table.columns[cause]), _LEAST_SHARE_KEPT * (table.weights @ usable)
    for other in sorted(others, key=lambda other: table.weights @ ~table.observed[:, other]):
        left, more = usable & table.observed[:, other], _rows_to_fit(table.columns[other])
        if table.weights @ left >= max(needed + more, least):
            kept, usable, needed = [*kept, other], left, needed + more
    return EdgeRows(
        tuple(table.columns[index] for index in kept),
        table.values[np.ix_(usable, kept)],
        table.weights[usable],
        lost=int(table.weights @ (natural & ~usable)),
    )


def _rows_to_fit(cause: Column) -> int:
    indicators = len(cause.levels) if cause.kind == NOMINAL else 0
    return max(_ROWS_A_CAUSE, _ROWS_A_LEVEL * indicators)


def sample(weights: np.ndarray, most: int) -> np.ndarray:
    """The rows of at most so many observations, drawn without replacement, in a shuffled order.

    It draws places in the table as it would be written out, so both forms give the same sample.

    >>> sorted(sample(np.array([2, 0, 1]), most=10).tolist())
    [0, 0, 2]
    """
    total = int(weights.sum())
    places = np.random.default_rng(0).choice(total, min(total, most), replace=False)
    return weights.cumsum().searchsorted(places, side="right")
