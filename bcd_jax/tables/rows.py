"""What is known of each row beside its values."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from bcd_jax.tables.sheet import Places
from bcd_jax.tables.table import Table


@dataclasses.dataclass(frozen=True)
class Rows:
    """Rules about rows count them here, so that counts and rows written out are read alike."""

    places: Places
    weights: np.ndarray  # [rows] int64
    experiment: np.ndarray  # [rows] positions in `targets`
    targets: tuple[frozenset[str], ...]  # the columns that each experiment sets

    @functools.cached_property
    def total(self) -> int:
        return int(self.weights.sum())

    def count(self, rows: np.ndarray) -> int:
        """How many observations a mask picks."""
        if self.total == len(self.weights):
            return int(np.count_nonzero(rows))
        return int(self.weights.sum(where=rows))

    def keep(self, rows: np.ndarray) -> "Rows":
        return Rows(self.places.keep(rows), self.weights[rows], self.experiment[rows], self.targets)

    def intervened(self, names: Sequence[str]) -> np.ndarray:
        """[rows, names] bool, the cells that were set."""
        marks = [[name in targets for name in names] for targets in self.targets]
        return np.array(marks, bool)[self.experiment]


def sample_of(table: Table, size: int) -> np.ndarray:
    """The values of at most `size` observations, always the same ones."""
    total = table.observations
    picked = np.random.default_rng(0).choice(total, min(size, total), replace=False)
    return table.values[np.searchsorted(table.weights.cumsum(), np.sort(picked), side="right")]
