"""How often each value of a column occurs."""

from typing import NamedTuple, Self

import numpy as np


class Tally(NamedTuple):
    values: np.ndarray  # [K] ascending, or descending once reversed
    counts: np.ndarray  # [K]

    @classmethod
    def of(cls, numbers: np.ndarray, weights: np.ndarray | None = None) -> Self:
        """Of the cells that are observed and have a weight."""
        weights = np.ones(len(numbers)) if weights is None else weights
        seen = ~np.isnan(numbers) & (weights > 0)
        if (weights[seen] == 1).all():  # which needs a sort alone, in a fifth of the time
            values, counts = np.unique(numbers[seen], return_counts=True)
            return cls(values, counts.astype(float))
        values, places = np.unique(numbers[seen], return_inverse=True)
        return cls(values, np.bincount(places, weights[seen], len(values)))

    @property
    def whole(self) -> bool:
        return bool((self.values == self.values.round()).all())

    def pick(self, places: slice | np.ndarray) -> Self:
        return type(self)(self.values[places], self.counts[places])

    def reversed(self) -> Self:
        return self.pick(slice(None, None, -1))

    def mean(self) -> float:
        return float(self.values @ (self.counts / self.counts.sum()))

    def quantile(self, share: float) -> float:
        reached = np.searchsorted(self.counts.cumsum(), share * self.counts.sum())
        return float(self.values[reached])
