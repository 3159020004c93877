"""A column's own distribution, from which its scale, its basis and its levels' cuts are set."""

from typing import NamedTuple, Self

import numpy as np
from scipy import special

from bcd_jax.tables.point_masses import ValueCounts


class Marginal(ValueCounts):
    """Only these enter a column's model, so weights and repeated rows give the same one."""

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

    def grouped(self, most: int) -> Self:
        """With neighbouring values merged, if there are more than this many.

        The median of a group stands for it, so that a point mass stays one.
        """
        if len(self.values) <= most:
            return self
        starts = np.linspace(0, len(self.values), most, endpoint=False).astype(int)
        counts = np.add.reduceat(self.counts, starts)
        middles = self.counts.cumsum().searchsorted(counts.cumsum() - counts / 2)
        return self._replace(values=self.values[middles], counts=counts)

    def moments(self, values: np.ndarray) -> tuple[float, float]:
        """The mean and the standard deviation of a function with these values."""
        mean = float(values @ self.shares)
        return mean, float(np.sqrt((values - mean) ** 2 @ self.shares))

    def core(self) -> np.ndarray:
        """The values, with the outer 1% at each end drawn in, so that no outlier weighs much."""
        core = self.values.clip(*self.quantiles(np.array([0.01, 0.99])))
        return core if core[-1] > core[0] else self.values

    def skewness(self) -> float:
        """Of the core."""
        core = self.core() / np.abs(self.values).max()
        mean, spread = self.moments(core)
        return float(((core - mean) / spread) ** 3 @ self.shares)


class Units(NamedTuple):
    """Standard units that a few gross outliers do not set. All priors are stated in them."""

    magnitude: float = 1.0  # divided out first, so that no square overflows
    centre: float = 0.0
    spread: float = 1.0

    @classmethod
    def of(cls, marginal: Marginal) -> Self:
        if len(marginal.values) == 1:  # as the past of a column that changes late can be
            return cls(centre=float(marginal.values[0]))
        magnitude = float(np.abs(marginal.values).max())
        core = marginal._replace(values=marginal.values / magnitude).core()
        return cls(magnitude, *marginal.moments(core))

    def standard(self, values: np.ndarray) -> np.ndarray:
        return (values / self.magnitude - self.centre) / self.spread

    def original(self, standard: np.ndarray) -> np.ndarray:
        return (standard * self.spread + self.centre) * self.magnitude

    @property
    def log_slope(self) -> float:
        return -np.log(self.magnitude) - np.log(self.spread)


def standardise(column: np.ndarray) -> np.ndarray:
    return Units.of(Marginal.of(column)).standard(column)


def quantile_ranks(column: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """`Marginal.ranks`, for each row of a complete column."""
    marginal = Marginal.of(column, weights)
    return marginal.ranks[marginal.values.searchsorted(column)]


def normal_scores(values: np.ndarray) -> np.ndarray:
    """With 0 in the gaps."""
    seen, scores = ~np.isnan(values), np.zeros(len(values))
    scores[seen] = special.ndtri(quantile_ranks(values[seen]))
    return scores
