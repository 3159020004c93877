"""The rows that a fitted model keeps, over which effects are averaged."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from bcd_jax.tables.table import Table

# So many rows fix a coefficient to under a hundredth of the noise, and take a few megabytes.
MOST_ROWS = 20_000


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
        cls, table: Table, kept: np.ndarray, worth: np.ndarray, fillings: Sequence[np.ndarray]
    ) -> Self:
        share = float(worth[kept].sum() / worth.sum())
        part = table.take(kept)
        return cls(
            part.values, np.array(fillings), part.intervened, part.weights, worth[kept], share
        )

    def completed(self, filling: int) -> np.ndarray:
        values = self.values.copy()
        values[np.isnan(values)] = self.fillings[filling]
        return values


def rows_to_keep(random: np.random.Generator, rows: int) -> np.ndarray:
    return np.sort(random.choice(rows, min(rows, MOST_ROWS), replace=False))
