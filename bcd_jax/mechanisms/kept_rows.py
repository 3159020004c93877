"""The rows that a fitted model keeps, over which effects are averaged."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from bcd_jax.tables.table import Table

# For effects and for the checks of a fit. So many fix a coefficient to under a hundredth of the
# noise, and are twice the longest of the tables on which the doubt was calibrated.
MOST_ROWS = 20_000
_MOST_CELLS = 4_000_000  # over all completed tables. Their functions then take about 0.5 GB


class KeptRows(NamedTuple):
    """All rows of a table, or a random sample of a long one."""

    values: np.ndarray  # [rows, N], NaN in the gaps
    fillings: np.ndarray  # [completed tables, gaps]  what each put in the gaps, row by row
    intervened: np.ndarray  # [rows, N]
    weights: np.ndarray  # [rows]  how many times each was seen
    worth: np.ndarray  # [rows]  what each counted in the fits: less if it resembles others
    share: float  # of the whole table's worth

    @classmethod
    def of(
        cls, table: Table, counts: np.ndarray, worth: np.ndarray, fillings: Sequence[np.ndarray]
    ) -> Self:
        """With so many `counts` of each row of the table."""
        part, kept = table.take(counts > 0), (worth * counts / table.weights)[counts > 0]
        share = float(kept.sum() / worth.sum())
        return cls(
            part.values, np.array(fillings), part.intervened, counts[counts > 0], kept, share
        )

    def completed(self, filling: int) -> np.ndarray:
        values = self.values.copy()
        values[np.isnan(values)] = self.fillings[filling]
        return values


def counts_to_keep(random: np.random.Generator, table: Table, fillings: int) -> np.ndarray:
    """Of each row. Every observation has the same chance, however the rows are counted."""
    most = min(MOST_ROWS, max(_MOST_CELLS // (len(table.columns) * fillings), MOST_ROWS // 20))
    if len(table.values) <= most:
        return table.weights
    chosen = random.choice(table.observations, most, replace=False)
    rows = table.weights.cumsum().searchsorted(chosen, side="right")
    return np.bincount(rows, minlength=len(table.values))
