"""The score of a family: the one place where its evidence and its prior are pooled."""

from collections.abc import Sequence

import numpy as np

from bcd_jax.graphs.knowledge import Constraints
from bcd_jax.mechanisms.families import Family, as_mask, at_any_lag

# A misfit gains in proportion to the rows, so on a long table any prior would give way to it. Each
# row beyond those on which the recalibration was fitted therefore raises an edge's price, in nats.
TRUSTED_ROWS = 10_000
# Checks read at most twice those. So many fix a coefficient to under a hundredth of the noise.
MOST_CHECKED_ROWS = 20_000
_ANY_EDGE = 1e-4  # what a correlation of 0.014 gains
# What a change of the spread by 5% for each standard deviation gains. A slightly wrong curve looks
# like that, and so this is asked of a variance edge beside a mean edge.
_SECOND_ROLE = 2.5e-3


class Prior:
    """Each edge of each graph has prior odds of 1 to N, given an order that permits it.

    A column then expects about half a parent of each kind, however wide the table is. So the
    number of false edges does not grow with the square of the columns. In a series those are the
    odds of a pair, which its lags share: each of them then has odds of 1 to their number.
    """

    def __init__(self, known: Constraints, surplus_rows: float = 0.0) -> None:
        """`surplus_rows` are beyond the trusted ones, unless the model is taken to be right."""
        self._free = known.free
        self._free_masks = [list(map(as_mask, graph.T)) for graph in self._free]
        self._shape = variables, lags = len(known.before), known.lags
        places = np.arange(known.allowed.shape[1])
        self._pairs = np.where(places < (lags + 1) * variables, places % variables, places)
        self._of_a_pair, self._of_a_second_role = np.log(variables), surplus_rows * _SECOND_ROLE
        self._of_an_edge = np.log(lags + 1) + surplus_rows * _ANY_EDGE

    def priced(self, family: Family) -> tuple[int, int]:
        """Its mean and its variance parents, without the free ones."""
        of_mean, of_variance = self._free_masks
        return family.mean & ~of_mean[family.child], family.variance & ~of_variance[family.child]

    def log_odds(self, child: int, present: np.ndarray) -> np.ndarray:
        """[2, parents], of having each in each role, beside the others of these [2, parents]."""
        priced = ~self._free[..., child]
        present = present & priced
        of_the_pair = [np.bincount(self._pairs, own)[self._pairs] - own for own in present]
        prices = self._of_an_edge + self._of_a_pair * (np.array(of_the_pair) == 0)
        return -(prices + self._of_a_second_role * present[::-1]) * priced

    def log_prior(self, family: Family) -> float:
        mean, variance = roles = self.priced(family)
        pairs = sum(at_any_lag(own, *self._shape).bit_count() for own in roles)
        prices = pairs * self._of_a_pair + (mean & variance).bit_count() * self._of_a_second_role
        return -prices - (mean.bit_count() + variance.bit_count()) * self._of_an_edge

    def log_scores(self, families: Sequence[Family], log_evidence: np.ndarray) -> np.ndarray:
        """In an order, a graph's posterior is proportional to the product of its families'."""
        return log_evidence + np.array(list(map(self.log_prior, families)))
