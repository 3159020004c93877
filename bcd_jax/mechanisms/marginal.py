"""A column's own distribution, from which its scale, its basis and its levels' cuts are set."""

from typing import NamedTuple, Self

import numpy as np


class Marginal(NamedTuple):
    """Only these enter a column's model, so weights and repeated rows give the same one."""

    values: np.ndarray  # distinct and rising
    counts: np.ndarray

    @classmethod
    def of(cls, column: np.ndarray, weights: np.ndarray | None = None) -> Self:
        """Of the cells that are observed and have a weight."""
        weights = np.ones(len(column)) if weights is None else weights
        counted = ~np.isnan(column) & (weights > 0)
        values, places = np.unique(column[counted], return_inverse=True)
        return cls(values, np.bincount(places, weights[counted]))

    @property
    def shares(self) -> np.ndarray:
        return self.counts / self.counts.sum()

    @property
    def ranks(self) -> np.ndarray:
        """The share of the column below each value, with equal values counting half."""
        return (self.counts.cumsum() - self.counts / 2) / self.counts.sum()

    def quantiles(self, shares: np.ndarray) -> np.ndarray:
        """As `numpy.quantile` gives them for the column written out."""
        ends = self.counts.cumsum()
        places = shares * (ends[-1] - 1)
        below, above = (
            self.values[ends.searchsorted(side(places), "right")] for side in (np.floor, np.ceil)
        )
        return below + (above - below) * (places % 1)

    def moments(self, values: np.ndarray) -> tuple[float, float]:
        """The mean and the standard deviation of a function with these values."""
        mean = float(values @ self.shares)
        return mean, float(np.sqrt((values - mean) ** 2 @ self.shares))


class Units(NamedTuple):
    """Standard units that a few gross outliers do not set. All priors are stated in them."""

    magnitude: float  # divided out first, so that no square overflows
    centre: float
    spread: float

    @classmethod
    def of(cls, marginal: Marginal) -> Self:
        magnitude = float(np.abs(marginal.values).max())
        scaled = marginal._replace(values=marginal.values / magnitude)
        core = scaled.values.clip(*scaled.quantiles(np.array([0.01, 0.99])))
        return cls(magnitude, *marginal.moments(core if np.ptp(core) > 0 else scaled.values))

    def standard(self, values: np.ndarray) -> np.ndarray:
        return (values / self.magnitude - self.centre) / self.spread

    def original(self, standard: np.ndarray) -> np.ndarray:
        return (standard * self.spread + self.centre) * self.magnitude


def standardise(column: np.ndarray) -> np.ndarray:
    return Units.of(Marginal.of(column)).standard(column)


def quantile_ranks(column: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """`Marginal.ranks`, for each row of a complete column."""
    marginal = Marginal.of(column, weights)
    return marginal.ranks[marginal.values.searchsorted(column)]
